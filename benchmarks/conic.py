"""The time of a whole fit with a conic backend, as a multiple of the default solver's."""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

from kliep_cvx import KLIEP
from markdown_table import print_table

SETTINGS = {"default": {}, "sigma=2": {"sigma": 2.0}, "max_weight=3": {"max_weight": 3}}
N_COLUMNS = 5


def samples(n_rows):
    rng = np.random.default_rng(0)
    return rng.normal(0, 1, (n_rows, N_COLUMNS)), rng.normal(0.4, 0.9, (n_rows, N_COLUMNS))


def timed_fit(train, test, solver, settings):
    began = time.perf_counter()
    solution = KLIEP(solver=solver, **settings).fit(train, test).solution_
    return time.perf_counter() - began, solution


def row(n_rows, name, solvers):
    train, test = samples(n_rows)
    default, _ = timed_fit(train, test, "auto", SETTINGS[name])
    cells = [f"{n_rows:,} rows, {name}", f"{default:.2f}"]
    for solver in solvers:
        seconds, solution = timed_fit(train, test, solver, SETTINGS[name])
        cells += [f"{seconds / default:.1f}×", f"{solution.seconds:.2f}", f"{solution.gap:.0e}"]
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 5000, 20_000, 200_000])
    parser.add_argument("--solvers", nargs="+", default=["ECOS"])
    arguments = parser.parse_args()
    for solver in arguments.solvers:  # imports are not timed
        timed_fit(*samples(500), solver, {})
    header = ["fit", "default solver, s"]
    for solver in arguments.solvers:
        header += [solver, "its solve, s", "gap"]
    print_table(header, (row(n, s, arguments.solvers) for n in arguments.rows for s in SETTINGS))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
