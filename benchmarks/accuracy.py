"""Weight error of the default fit and of the peers, on shifts whose true ratio is known."""

import argparse
import warnings

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from kliep_cvx import KLIEP, OverlapWarning
from markdown_table import print_table
from shifts import FURTHER, TWELVE, weight_error

METHODS = {
    "no weights": lambda train, test: np.ones(len(train)),
    "kliep_cvx": lambda train, test: KLIEP().fit(train, test).weights_,
}


def mean_errors(draw, seeds):
    samples = [draw(np.random.default_rng(seed)) for seed in seeds]
    return [
        np.mean([weight_error(method(train, test), truth) for train, test, truth in samples])
        for method in METHODS.values()
    ]


def row(name, errors):
    cells = [f"{error:.3f}" for error in errors]
    cells[np.argmin(errors)] = f"**{min(errors):.3f}**"
    return [name, *cells]


def report(cases, seeds, peers):
    errors = np.array([mean_errors(draw, seeds) for draw in tqdm(cases.values(), disable=None)])
    print_table(["case", *METHODS], map(row, [*cases, "mean"], [*errors, errors.mean(axis=0)]))
    if not peers:
        return
    column = dict(zip(METHODS, errors.T, strict=True))
    best_package, best_peer = (np.min([column[name] for name in names], axis=0) for names in peers)
    print(
        f"Ahead of every KLIEP package in {np.sum(column['kliep_cvx'] < best_package)} of "
        f"{len(cases)} cases. The best peer, picked case by case: {best_peer.mean():.3f}.\n",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--alone", action="store_true", help="leave out the peers, which are slow")
    args, peers = parser.parse_args(), ()
    if not args.alone:
        from peers import KLIEP_PACKAGES, PEERS

        METHODS |= PEERS
        peers = KLIEP_PACKAGES, PEERS
    warnings.simplefilter("ignore", OverlapWarning)
    with threadpool_limits(1):
        report(TWELVE, args.seeds, peers)
        report(FURTHER, args.seeds, peers)
