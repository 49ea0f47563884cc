"""LogLinearKLIEP beside empirical_calibration, balance and plain cvxpy, with each one's violation.

Needs `pip install empirical_calibration balance`. A method is left out of the larger sizes once it
has taken too long. Times are processor seconds on one thread.
"""

import logging
import time
import warnings
from functools import partial

import balance
import cvxpy as cp
import empirical_calibration
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kliep_cvx import LogLinearKLIEP
from markdown_table import print_table
from timing import peak_megabytes

SIZES = 1000, 10_000, 100_000, 1_000_000
TOO_LONG = 1.2  # seconds; ten times the rows would take over ten
REPEAT_FOR = 0.5  # seconds


def numbers(n_rows, n_columns=10):
    """Skewed, correlated columns, whose means differ by half a deviation in all."""
    rng = np.random.default_rng(0)

    def draw(n, shift):
        rows = rng.normal(shift, 1, (n, n_columns))
        rows[:, 1:] += 0.5 * rows[:, :1]
        rows[:, ::3] = np.exp(0.5 * rows[:, ::3])
        return rows

    return draw(n_rows, 0), draw(min(n_rows, 100_000), 0.5 / n_columns**0.5)


def categories(n_rows):
    """Four columns of five levels."""
    rng = np.random.default_rng(0)

    def draw(n, shares):
        codes = {name: rng.choice(5, n, p=rng.permutation(shares)) for name in "abcd"}
        return pd.DataFrame({k: pd.Categorical.from_codes(v, [*"vwxyz"]) for k, v in codes.items()})

    return draw(n_rows, [0.2] * 5), draw(min(n_rows, 100_000), [0.1, 0.15, 0.2, 0.25, 0.3])


def as_matrix(table):
    """Leave a level of each column out, as the methods that take only numbers need."""
    if isinstance(table, np.ndarray):
        return table
    return pd.get_dummies(table, drop_first=True).to_numpy(float)


def ours(train, test):
    return LogLinearKLIEP().fit(train, test).weights_


def ours_with_report(train, test):
    model = LogLinearKLIEP().fit(train, test)
    model.report()
    return model.weights_


def calibration(train, test):
    entropy = empirical_calibration.Objective.ENTROPY
    return empirical_calibration.calibrate(as_matrix(train), as_matrix(test), objective=entropy)[0]


def balance_package(train, test):
    """Rake categories. For numbers, its method that aims at equal means is CBPS."""
    frames = [pd.DataFrame(table).add_prefix("x") for table in (train, test)]
    first, second = ((frame, pd.Series(np.ones(len(frame)))) for frame in frames)
    if isinstance(train, np.ndarray):
        method, options = balance.weighting_methods.cbps.cbps, {"cbps_method": "exact"}
        options["weight_trimming_mean_ratio"] = None
    else:
        method, options = balance.weighting_methods.rake.rake, {}
    return method(*first, *second, transformations=None, **options)["weight"]


def plain_cvxpy(train, test):
    weights = cp.Variable(len(train))
    means = as_matrix(train).T @ weights == len(train) * as_matrix(test).mean(axis=0)
    program = cp.Problem(cp.Maximize(cp.sum(cp.entr(weights))), [means, cp.mean(weights) == 1])
    program.solve("ECOS")
    return weights.value


METHODS = {
    "LogLinearKLIEP": ours,
    "the same, with report()": ours_with_report,
    "empirical_calibration": calibration,
    "balance": balance_package,
    "cvxpy with ECOS": plain_cvxpy,
}


def violation(weights, train, test):
    """Return the largest difference of means that is left, in training deviations."""
    train, test = as_matrix(train), as_matrix(test)
    weighted = np.average(train, axis=0, weights=np.asarray(weights, dtype=float))
    return np.max(np.abs(weighted - test.mean(axis=0)) / train.std(axis=0))


def measure(method, train, test):
    """Return the shortest time, and a cell for the table."""
    times = []
    while sum(times) < REPEAT_FOR:
        began = time.process_time()
        try:
            weights = method(train, test)
        except cp.SolverError:
            return time.process_time() - began, "failed"
        times.append(time.process_time() - began)
    return min(times), f"{min(times):.2g} s, {violation(weights, train, test):.0e}"


def race(title, make, sizes, names):
    rows, running = [], set(names)
    for n_rows in sizes:
        samples, cells = make(n_rows), []
        for name in names:
            seconds, cell = measure(METHODS[name], *samples) if name in running else (0, "")
            cells.append(cell)
            if seconds > TOO_LONG and METHODS[name] not in (ours, calibration):
                running.remove(name)
        rows.append([f"{n_rows:,}", *cells])
    print(f"{title}: time, and the largest violation in standard deviations\n")
    print_table(["rows", *names], rows)


def memory():
    peak = peak_megabytes(partial(ours, *numbers(1_000_000, 50)))
    print(f"A million rows by 50 columns: {peak:.0f} MB beyond the inputs")


if __name__ == "__main__":
    threadpool_limits(1)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    race("Ten numbers", numbers, SIZES, list(METHODS))
    race("Four columns of five levels", categories, SIZES, list(METHODS))
    fastest = ["LogLinearKLIEP", "empirical_calibration"]
    race("Fifty numbers", lambda n_rows: numbers(n_rows, 50), SIZES, fastest)
    memory()
