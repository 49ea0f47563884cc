"""The default fit beside bagged LightGBM, on shifts in public tables."""

import argparse
import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from kliep_cvx import KLIEP, OverlapWarning
from markdown_table import print_table
from more_natural_shifts import FURTHER, MORE
from natural_shifts import CASES, bagged_trees, held_out_gain, replant
from shifts import weight_error

SETS = {"natural": CASES, "more": MORE, "further": FURTHER}
LEAST_GAIN = 0.01  # nats; a ratio to less is mostly noise
LARGE = ("hotel-summer", "crashes-later", "diamonds-ideal", "flights-summer", "films-later")


def timed(method, *arguments):
    began = time.perf_counter()
    return method(*arguments), time.perf_counter() - began


def theirs(train, test):
    log_ratio = bagged_trees(train, test)
    log_ratio(train)  # a fit of ours includes the training weights too
    return log_ratio


def gains(case, seed):
    train, _, test, _ = case.draw(np.random.default_rng(seed))
    (train, fresh_train), (test, fresh_test) = case.halves(train), case.halves(test)
    model, seconds = timed(KLIEP().fit, train, test)
    log_ratio, their_seconds = timed(theirs, train, test)
    gain, their_gain = (
        held_out_gain(ratio, fresh_train, fresh_test) for ratio in (model.predict_log, log_ratio)
    )
    fresh = np.asarray(model.predict(fresh_train))
    mean = np.nan if model.report().verdict == "poor overlap" else fresh.mean()
    noise = fresh.std() / np.sqrt(len(fresh))
    ratio = gain / their_gain if their_gain > LEAST_GAIN else np.nan
    return their_gain, gain, ratio, mean, noise, seconds / their_seconds


def errors(case, seed, teacher):
    train, _, test, _, truth = replant(case, np.random.default_rng(seed), teacher)
    their_error = weight_error(np.exp(bagged_trees(train, test)(train)), truth)
    return their_error, weight_error(KLIEP().fit(train, test).weights_, truth) / their_error


def show(header, figures):
    table = np.array(list(figures.values()))
    summaries = {"median": np.nanmedian, "least": np.nanmin, "most": np.nanmax}
    rows = figures | {name: summary(table, axis=0) for name, summary in summaries.items()}
    print_table(["shift", *header], ([name, *(f"{v:.3f}" for v in r)] for name, r in rows.items()))


def print_gains(sets, seed):
    header = ["their gain", "ours", "ratio", "fresh mean", "its noise", "time over theirs"]
    for cases in sets:
        show(header, {name: gains(case, seed) for name, case in cases.items()})


def print_errors(sets, seed):
    for cases in sets:
        taught = zip(cases.items(), ["forest", "network"] * len(cases), strict=False)
        figures = {name: errors(case, seed, teacher) for (name, case), teacher in taught}
        show(["their error", "ours over theirs"], figures)


def print_jobs(sets, seed):
    def row(name):
        train, _, test, _ = CASES[name].draw(np.random.default_rng(seed), 16_000)
        methods = theirs, KLIEP().fit, KLIEP(n_jobs=2).fit
        seconds = np.min([[timed(m, train, test)[1] for m in methods] for _ in range(2)], axis=0)
        ratios = (f"{ratio:.2f}" for ratio in seconds[1:] / seconds[:-1])
        return [name, f"{len(train):,} and {len(test):,}", f"{seconds[1]:.2f}", *ratios]

    header = ["shift", "rows", "seconds", "time over theirs", "two jobs over one"]
    print_table(header, map(row, LARGE))


if __name__ == "__main__":
    parts = {"gains": print_gains, "errors": print_errors, "jobs": print_jobs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, default="gains")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", OverlapWarning)
    with threadpool_limits(1):
        gains(CASES["wages-south"], args.seed)  # loads the libraries
        parts[args.part]([SETS[name] for name in args.sets], args.seed)
