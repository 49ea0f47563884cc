"""The default fit beside bagged LightGBM, on shifts in public tables."""

import argparse
import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from kliep_cvx import KLIEP, OverlapWarning
from markdown_table import print_table
from more_natural_shifts import MORE
from natural_shifts import CASES, bagged_trees, held_out_gain, replant
from shifts import weight_error

LARGE = ("hotel-summer", "crashes-later", "diamonds-ideal", "flights-summer", "films-later")


def ours(train, test):
    return KLIEP().fit(train, test).predict_log


def theirs(train, test):
    log_ratio = bagged_trees(train, test)
    log_ratio(train)  # a fit of ours includes the training weights too
    return log_ratio


def both(train, test):
    """Return our log ratio and theirs, and our time over theirs."""
    ratios, seconds = [], []
    for method in ours, theirs:
        began = time.perf_counter()
        ratios.append(method(train, test))
        seconds.append(time.perf_counter() - began)
    return ratios, seconds[0] / seconds[1]


def measure(case, teacher, seed):
    train, _, test, _ = case.draw(np.random.default_rng(seed))
    ratios, slower = both(train[::2], test[::2])
    gain, their_gain = (held_out_gain(ratio, train[1::2], test[1::2]) for ratio in ratios)
    train, _, test, _, truth = replant(case, np.random.default_rng(seed), teacher)
    error, their_error = (weight_error(np.exp(r(train)), truth) for r in both(train, test)[0])
    return their_gain, gain / their_gain, their_error, error / their_error, slower


def accuracy(cases, seed):
    teachers = ["forest", "network"] * len(cases)
    figures = np.array(
        [measure(*pair, seed) for pair in zip(cases.values(), teachers, strict=False)]
    )
    rows = {
        **dict(zip(cases, figures, strict=True)),
        "median": np.median(figures, axis=0),
        "mean": figures.mean(axis=0),
    }
    print_table(
        [
            "shift",
            "their gain",
            "ours over theirs",
            "their error",
            "ours over theirs",
            "time over theirs",
        ],
        (
            [name, *(f"{value:.3f}" for value in row[:4]), f"{row[4]:.1f}×"]
            for name, row in rows.items()
        ),
    )


def at_16_000_rows(seed):
    def row(name):
        train, _, test, _ = CASES[name].draw(np.random.default_rng(seed), 16_000)
        return [name, f"{len(train):,} and {len(test):,}", f"{both(train, test)[1]:.1f}×"]

    print_table(["shift", "rows", "time over theirs"], map(row, LARGE))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    warnings.simplefilter("ignore", OverlapWarning)
    with threadpool_limits(1):
        measure(CASES["wages-south"], "forest", seed)  # loads the libraries
        accuracy(CASES, seed)
        accuracy(MORE, seed)
        at_16_000_rows(seed)
