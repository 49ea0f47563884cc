"""What ten times the rows, the columns or the levels cost in time and memory.

Times are processor seconds on one thread. Name parts on the command line to run only those.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kliep_cvx import KLIEP, LogLinearKLIEP, OverlapWarning, load
from markdown_table import print_table
from shifts import normal
from timing import peak_megabytes

CALLS = ["fit", "report", "predict", "save", "load"]


def numbers(n_rows, n_columns):
    train, test, _ = normal(n_rows, n_rows, n_columns, [1.0])(np.random.default_rng(0))
    return train, {"X_test": test}


def towns(n_levels, as_margins=False, n_rows=100_000):
    """Return a town, a sex and an age for each person. Every town has training rows."""
    rng = np.random.default_rng(0)
    names, shares = (
        np.char.add("town ", np.arange(n_levels).astype(str)),
        rng.dirichlet([9] * n_levels),
    )

    def people(town, age):
        sex = rng.choice(["f", "m"], n_rows)
        return pd.DataFrame({"town": town, "sex": sex, "age": rng.normal(age, 12, n_rows)})

    train = people(rng.permutation(np.resize(names, n_rows)), 44)
    if not as_margins:
        return train, {"X_test": people(rng.choice(names, n_rows, p=shares), 46)}
    margins = {"town": dict(zip(names, shares, strict=True)), "sex": {"f": 52, "m": 48}, "age": 46}
    return train, {"margins": margins}


STEPS = {
    "10,000 to 100,000 rows": [partial(numbers, n, 10) for n in (10_000, 100_000)],
    "100,000 to 1,000,000 rows": [partial(numbers, n, 10) for n in (100_000, 1_000_000)],
    "10 to 100 columns": [partial(numbers, 3000, d) for d in (10, 100)],
    "100 to 1,000 columns": [partial(numbers, 3000, d) for d in (100, 1000)],
    "400 to 4,000 levels": [partial(towns, n) for n in (400, 4000)],
}
RAKING = {
    "raking, 400 to 4,000 levels": [partial(towns, n, True) for n in (400, 4000)],
    "raking, 4,000 to 40,000 levels": [partial(towns, n, True) for n in (4000, 40_000)],
}
PARTS = {
    "default": (lambda n_columns: KLIEP(), STEPS),
    "textbook": (lambda n_columns: KLIEP(np.sqrt(n_columns)), STEPS),
    "log-linear": (lambda n_columns: LogLinearKLIEP(slack=0.02), STEPS),
    "raking": (lambda n_columns: LogLinearKLIEP(), RAKING),
}


def seconds(make_model, train, target):
    model, times = make_model(train.shape[1]), []
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.npz"
        for call in (
            partial(model.fit, train, **target),
            model.report,
            partial(model.predict, train),
            partial(model.save, path),
            partial(load, path),
        ):
            began = time.process_time()
            call()
            times.append(time.process_time() - began)
    return times


def row(make_model, name, makers):
    small, large = (make() for make in makers)
    pairs = zip(seconds(make_model, *small), seconds(make_model, *large), strict=True)
    cells = [f"{b:.2g} s, {b / a:.1f}×" if b > 0.001 else "" for a, b in pairs]
    train, target = large
    peak = peak_megabytes(partial(make_model(train.shape[1]).fit, train, **target))
    return [name, *cells, f"{peak:.0f} MB"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", OverlapWarning)
    with threadpool_limits(1):
        for part in sys.argv[1:] or PARTS:
            make_model, steps = PARTS[part]
            seconds(make_model, *towns(10, n_rows=500))  # imports and caches
            print(f"{part}: the larger size's time, and its ratio to the smaller one's\n")
            rows = (row(make_model, name, makers) for name, makers in steps.items())
            print_table(["step", *CALLS, "memory of fit"], rows)
