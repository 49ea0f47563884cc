"""The time of the default fit beside the peers', from a thousand rows to a million."""

import argparse
import warnings
from functools import partial

import dask.array as da
import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

from kliep_cvx import KLIEP, OverlapWarning
from markdown_table import print_table
from peers import KLIEP_PACKAGES
from shifts import TWELVE, normal, weight_error
from timing import peak_megabytes, race

ROWS = (1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000)
MOST_ROWS = {"densratio": 30_000, "skada": 10_000, "ADAPT": 10_000}  # to keep the run short


def ours(train, test):
    return KLIEP().fit(train, test).weights_


METHODS = {"kliep_cvx": ours, **KLIEP_PACKAGES}


def sample(rows):
    return normal(rows, rows, 10, [1.0])(np.random.default_rng(0))


def twelve_cases():
    samples = [draw(np.random.default_rng(0))[:2] for draw in TWELVE.values()]

    def on_all(method):
        return lambda: [method(*pair) for pair in samples]

    seconds = race({name: on_all(METHODS[name]) for name in ("kliep_cvx", "densratio")}, 3)
    print_table(
        ["twelve cases", "seconds in all", "against kliep_cvx"],
        ([name, f"{t:.2f}", f"{t / seconds['kliep_cvx']:.1f}×"] for name, t in seconds.items()),
    )


def at_size(rows):
    """Return each method's seconds and weight error."""
    train, test, truth = sample(rows)
    errors = {}

    def run(name):
        errors[name] = weight_error(METHODS[name](train, test), truth)

    calls = {name: partial(run, name) for name in METHODS if rows <= MOST_ROWS.get(name, rows)}
    return {name: (seconds, errors[name]) for name, seconds in race(calls, 1).items()}


def against_rows(figure_path):
    results = {rows: at_size(rows) for rows in ROWS}

    def cell(found, name):
        if name not in found:
            return ""
        seconds, error = found[name]
        time = (
            f"{seconds:.2f} s" if name == "kliep_cvx" else f"{seconds / found['kliep_cvx'][0]:.1f}×"
        )
        return f"{time} ({error:.2f})"

    print_table(
        ["rows a side", *METHODS],
        ([f"{n:,}", *(cell(found, name) for name in METHODS)] for n, found in results.items()),
    )
    figure = Figure((6.5, 4), layout="constrained")
    ax = figure.subplots()
    for name in METHODS:
        points = [(rows, found[name][0]) for rows, found in results.items() if name in found]
        ax.loglog(*zip(*points, strict=True), "o-", label=name, linewidth=1 + (name == "kliep_cvx"))
    ax.set(xlabel="rows in each sample, of 10 columns", ylabel="seconds", title="A tuned fit")
    ax.legend()
    figure.savefig(figure_path, dpi=90, metadata={"Software": None})


def a_million_rows():
    train, test, _ = sample(1_000_000)
    centers, model = test[:100], KLIEP()

    def kernels_whole():
        for rows in (train, test):
            rbf_kernel(rows, centers)

    def kernels_in_blocks():
        for block in np.split(train, 1000) + np.split(test, 1000):
            np.exp(-0.1 * cdist(block, centers, "sqeuclidean"))

    def with_two_blas_threads():
        with threadpool_limits(2):
            ours(train, test)

    def with_two_dask_threads():
        lazy = (da.from_array(rows, (125_000, -1), name=False) for rows in (train, test))
        ours(*lazy).compute()

    calls = {
        "default fit": partial(model.fit, train, test),
        "default fit, two BLAS threads": with_two_blas_threads,
        "default fit, Dask's threads": with_two_dask_threads,
        "100 kernels on both samples, by `rbf_kernel`": kernels_whole,
        "100 kernels on both samples, in cache-sized blocks": kernels_in_blocks,
    }
    seconds = race(calls, 3)
    fit_seconds = seconds.pop("default fit")
    print_table(
        ["a million rows a side", "the default fit's time over this"],
        ([name, f"{fit_seconds / t:.1f}×"] for name, t in seconds.items()),
    )
    peak = peak_megabytes(calls["default fit"])
    print(f"Gap {model.solution_.gap:.0e}; peak memory {peak:.0f} MB beyond the inputs.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", default="speed.png")
    figure_path = parser.parse_args().figure
    warnings.simplefilter("ignore", OverlapWarning)
    at_size(100)  # loads the libraries
    with threadpool_limits(1):
        twelve_cases()
        against_rows(figure_path)
        a_million_rows()
