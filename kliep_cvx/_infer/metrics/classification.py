"""Influence functions of the metrics for classes.

An outcome is the position of its class. A prediction is a row with a number for each class.
"""

from collections.abc import Callable, Iterable

import numpy as np

from ..._types import Floats, sum_by
from .interface import Linear, Rows, UndefinedError, averaged, worth

_SUREST = np.finfo(float).eps  # as in scikit-learn, so that a sure mistake has a finite loss


def accuracy(rows: Rows) -> Linear:
    return averaged((rows.predicted.argmax(axis=1) == rows.y).astype(float), rows)


def log_loss(rows: Rows) -> Linear:
    return averaged(-np.log(np.clip(_of_outcome(rows), _SUREST, 1 - _SUREST)), rows)


def brier(rows: Rows) -> Linear:
    squares = np.maximum(np.sum(rows.predicted**2, axis=1) - 2 * _of_outcome(rows) + 1, 0)
    return averaged(squares / 2 if rows.predicted.shape[1] == 2 else squares, rows)


def precision(rows: Rows, macro: bool = False) -> Linear:
    return _hit_rate(rows, macro, lambda called, actual: called, "predicted to be")


def recall(rows: Rows, macro: bool = False) -> Linear:
    return _hit_rate(rows, macro, lambda called, actual: actual, "of")


def f1(rows: Rows, macro: bool = False) -> Linear:
    return _hit_rate(rows, macro, lambda called, actual: (called + actual) / 2, "of")


def roc_auc(rows: Rows) -> Linear:
    present = np.unique(rows.y[rows.share > 0])
    if len(present) < 2:
        raise UndefinedError("they are all of one class")
    return _mean_of(_auc(rows, k) for k in ([1] if rows.predicted.shape[1] == 2 else present))


def _of_outcome(rows: Rows) -> Floats:
    return rows.predicted[np.arange(len(rows.y)), rows.y]


def _hit_rate(
    rows: Rows, macro: bool, among: Callable[[Floats, Floats], Floats], relation: str
) -> Linear:
    """Divide the hits of the second class of two, or of each class, by the rows ``among``."""
    called = rows.predicted.argmax(axis=1)

    def of_class(k: int) -> Linear:
        base = among(1.0 * (called == k), 1.0 * (rows.y == k))
        hits, total = (called == k) & (rows.y == k), rows.share @ base
        if not total:
            return Linear(0.0, np.zeros(len(base)), support=0)  # scikit-learn's value
        rate = float(rows.share @ (1.0 * hits) / total)
        return Linear(rate, (hits - rate * base) / total, support=worth(rows, rows.share * base))

    if macro or rows.predicted.shape[1] > 2:
        return _mean_of(map(of_class, np.union1d(called[rows.share > 0], rows.y[rows.share > 0])))
    if not (positive := of_class(1)).support:
        raise UndefinedError(f"none of them is {relation} the positive class")
    return positive


def _auc(rows: Rows, k: int) -> Linear:
    """Compare one class with the rest. A row's influence comes from the pairs that it wins."""
    is_positive = rows.y == k
    rank = np.unique(rows.predicted[:, k], return_inverse=True)[1]
    shares = rows.share * is_positive, rows.share * ~is_positive
    positive, negative = (sum_by(rank, share) for share in shares)
    beats = ((np.cumsum(negative) - negative / 2) / negative.sum())[rank]
    beaten = 1 - ((np.cumsum(positive) - positive / 2) / positive.sum())[rank]
    area = float(shares[0] @ beats / positive.sum())
    placed = np.where(is_positive, beats, beaten).round(12) - round(area, 12)
    influence = placed / np.where(is_positive, positive.sum(), negative.sum())
    return Linear(area, influence, support=min(worth(rows, share) for share in shares))


def _mean_of(classes: Iterable[Linear]) -> Linear:
    values, influences, _, supports, _ = zip(*classes, strict=True)
    support = max(min(supports), 1) * len(supports)
    return Linear(float(np.mean(values)), np.mean(influences, axis=0), support=support)
