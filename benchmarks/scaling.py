"""What ten times the rows, or the columns, costs in time and memory."""

import warnings
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from kliep_cvx import KLIEP, OverlapWarning
from markdown_table import print_table
from shifts import normal
from timing import peak_megabytes, race

STEPS = [
    ((10_000, 10), (100_000, 10)),
    ((100_000, 10), (1_000_000, 10)),
    ((1000, 10), (1000, 100)),
    ((1000, 100), (1000, 1000)),
    ((100_000, 10), (100_000, 100)),
]


def cells(sigma, shapes):
    fits = {}
    for rows, columns in shapes:
        train, test, _ = normal(rows, rows, columns, [1.0])(np.random.default_rng(0))
        fits[rows, columns] = partial(KLIEP(sigma or np.sqrt(columns)).fit, train, test)
    small, large = race(fits, 3).values()
    return [f"{large / small:.1f}×", f"{peak_megabytes(fits[shapes[1]]):.0f} MB"]


def row(shapes):
    names = [f"{rows:,} × {columns:,}" for rows, columns in shapes]
    return [" to ".join(names), *cells("auto", shapes), *cells(None, shapes)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", OverlapWarning)
    header = ["rows a side × columns", "default: time", "memory", "σ = √columns: time", "memory"]
    with threadpool_limits(1):
        print_table(header, map(row, STEPS))
