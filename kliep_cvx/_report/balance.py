"""Compare one column between the samples, before and after weighting."""

from collections.abc import Callable

import numpy as np

from .._data.schema import Column
from .._types import Floats
from .result import ColumnBalance, Histogram
from .tally import Bins


def column_balance(
    column: Column, bins: Bins, counts: Floats, moments: Floats, reach: float
) -> ColumnBalance:
    """Rows of ``counts`` and ``moments`` are the training, weighted training and test sample."""
    missing = counts[:, -1]
    if column.kind == "text":
        differences = _standardized(counts, counts * (1 - counts))
        distance = np.abs(counts[:2] - counts[2]).sum(axis=1) / 2
        unmatched = max(np.maximum(counts[2] - reach * counts[0], 0).sum(), column.novel_share)
    else:
        observed = counts[:, :-1].sum(axis=1)
        mean, square = (moments / np.maximum(observed, 1e-300)[:, None]).T
        differences = _standardized(
            np.column_stack([mean, missing]),
            np.column_stack([square - mean**2, missing * (1 - missing)]),
        )
        differences[:, 0] *= (observed[:2] > 0) & (observed[2] > 0)
        below = np.cumsum(counts, axis=1)
        distance = np.abs(below[:2] - below[2]).max(axis=1)
        excess = counts[2] - reach * counts[0]
        unmatched = _unmatched_in_tails(excess[:-1]) + max(excess[-1], 0)
    smd = differences[[0, 1], np.abs(differences).argmax(axis=1)]
    return ColumnBalance(
        name=column.name,
        kind=column.kind,
        smd_before=float(smd[0]),
        smd_after=float(smd[1]),
        ks_before=min(float(distance[0]), 1.0),
        ks_after=min(float(distance[1]), 1.0),
        missing_train=float(missing[0]),
        missing_test=float(missing[2]),
        unmatched_share=min(float(unmatched), 1.0),
        _histogram=_histogram(column, bins, counts),
    )


def _unmatched_in_tails(excess: Floats) -> float:
    """Return the largest sum of ``excess`` over a lower and an upper tail that do not meet."""
    below = np.concatenate([[0], np.cumsum(excess)])
    return float(np.max(np.maximum.accumulate(below) + below[-1] - below))


def _standardized(means: Floats, variances: Floats) -> Floats:
    """Return test minus training, before and after, in one pooled unweighted deviation."""
    difference = means[2] - means[:2]
    deviation = np.sqrt(np.maximum(variances[0] + variances[2], 0) / 2)
    # Two different constants have no deviation; the floor keeps their difference finite.
    floor = np.maximum(np.abs(difference[0]) / 100, 1e-6)
    return difference / np.maximum(deviation, floor)


def _histogram(column: Column, bins: Bins, counts: Floats) -> Histogram:
    if len(bins.bars):
        # The outer bars take in the far tails.
        starts = np.append(0, np.searchsorted(bins.edges, bins.bars[1:-1]) + 1)
        return Histogram(bins.bars, (), np.add.reduceat(counts[:, :-1], starts, axis=1))
    labels = [*(column.levels or map(_label(column.kind), bins.edges)), "(other)", "(missing)"]
    shown = np.flatnonzero(counts.any(axis=0))
    return Histogram(np.empty(0), tuple(labels[index] for index in shown), counts[:, shown])


def _label(kind: str) -> Callable[[float], str]:
    if kind == "date":
        return lambda days: str(np.datetime64(round(days * 86400), "s")).removesuffix("T00:00:00")
    return "{:.10g}".format
