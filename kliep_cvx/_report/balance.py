"""Compare one column between the samples, before and after weighting."""

from collections.abc import Callable

import numpy as np

from .._tables.schema import Column
from .._types import Floats
from .noise import ordered_noise, unordered_noise
from .result import MOST_LEVELS, ColumnBalance, Histogram
from .tally import Bins, Tally

_LARGEST_SMD = 100  # stands for the difference of two constants, which have no deviation
_ROUNDING = 1e-6  # a deviation below this, in the column's own units, is none
_OTHER = -2  # the bin of texts that are no level
_SEEN_ONCE = 1.5  # rows; with weights or groups, a level's number of them is not whole


def column_balance(
    column: Column, tally: Tally, sizes: Floats, reach: float, contribution: float
) -> ColumnBalance:
    """``sizes`` are the samples' numbers of independent rows in this column."""
    bins, counts, moments = tally
    missing, pooled = counts[:, -1], sizes @ counts[::2] / sizes.sum()
    if column.kind == "text":
        differences = _standardized(counts, counts * (1 - counts))
        distance = np.abs(counts[:2] - counts[2]).sum(axis=1) / 2
        noise = unordered_noise(pooled, sizes)
        unmatched = _unmatched_levels(counts[0], counts[2], sizes[0], reach)
    else:
        observed = counts[:, :-1].sum(axis=1)
        mean, square = (moments / np.maximum(observed, np.finfo(float).tiny)[:, None]).T
        differences = _standardized(
            np.array([mean, missing]).T, np.array([square - mean**2, missing * (1 - missing)]).T
        )
        differences[:, 0] *= (observed[:2] > 0) & (observed[2] > 0)
        distance = np.abs(np.cumsum(counts[:2] - counts[2], axis=1)).max(axis=1)
        noise = ordered_noise(pooled, sizes)
        excess = counts[2] - reach * counts[0]
        unmatched = _unmatched_in_tails(excess[:-1]) + max(excess[-1], 0)
    smd = differences[[0, 1], np.abs(differences).argmax(axis=1)]
    return ColumnBalance(
        name=column.name,
        kind=column.kind,
        smd_before=float(smd[0]),
        smd_after=float(smd[1]),
        ks_before=_share(distance[0]),
        ks_after=_share(distance[1]),
        missing_train=_share(missing[0]),
        missing_test=_share(missing[2]),
        unmatched_share=_share(unmatched),
        _histogram=_histogram(column, bins, counts),
        ks_noise=_share(noise),
        contribution=contribution,
    )


def _share(value: float) -> float:
    return min(max(float(value), 0.0), 1.0)


def _unmatched_levels(train: Floats, test: Floats, size: float, reach: float) -> float:
    """Return the test rows' excess, less Good and Turing's share of levels that are new by chance.

    Pooled texts share a code, but the training rows among them stand for none of the test rows.
    """
    named = train.copy()
    named[_OTHER] = 0
    seen_once = train[_OTHER] + named[named * size < _SEEN_ONCE].sum()
    return float(np.maximum(test - reach * named, 0).sum() - min(seen_once, test[named == 0].sum()))


def _unmatched_in_tails(excess: Floats) -> float:
    """Return the largest sum of ``excess`` over a lower and an upper tail that do not meet."""
    below = np.concatenate([[0], np.cumsum(excess)])
    return float(np.max(np.maximum.accumulate(below) - below) + below[-1])


def _standardized(means: Floats, variances: Floats) -> Floats:
    """Return test minus training, before and after, in one pooled deviation from before."""
    difference = means[2] - means[:2]
    deviation = np.sqrt(np.maximum(variances[0] + variances[2], 0) / 2)
    floor = np.maximum(np.abs(difference[0]) / _LARGEST_SMD, _ROUNDING)
    return difference / np.maximum(deviation, floor)


def _histogram(column: Column, bins: Bins, counts: Floats) -> Histogram:
    if len(bins.bars):
        # The outer bars take in the far tails.
        ends = np.searchsorted(bins.edges, bins.bars[1:-1], side="right")
        shares = np.add.reduceat(counts[:, :-1], np.append(0, ends), axis=1)
        shares[:, :-1] *= np.diff(ends, prepend=0) > 0  # reduceat fills an empty bar from the next
        return Histogram(bins.bars, (), shares)
    labels = [*(column.levels or map(_label(column.kind), bins.edges)), "(other)", "(missing)"]
    shown = np.flatnonzero(counts.any(axis=0))
    histogram = Histogram(np.empty(0), tuple(labels[index] for index in shown), counts[:, shown])
    return histogram.commonest(MOST_LEVELS) if column.kind == "text" else histogram


def _label(kind: str) -> Callable[[float], str]:
    if kind == "date":
        return lambda days: str(np.datetime64(round(days * 86400), "s")).removesuffix("T00:00:00")
    return "{:.10g}".format
