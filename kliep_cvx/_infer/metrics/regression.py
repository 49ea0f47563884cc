"""Influence functions of a mean and of the metrics for numbers."""

import numpy as np

from .interface import Linear, Rows, UndefinedError, averaged


def mean(rows: Rows) -> Linear:
    return averaged(rows.y, rows)


def mae(rows: Rows) -> Linear:
    return averaged(np.abs(rows.y - rows.predicted), rows)


def mse(rows: Rows) -> Linear:
    return averaged((rows.y - rows.predicted) ** 2, rows)


def rmse(rows: Rows) -> Linear:
    squared = mse(rows)
    root = squared.value**0.5
    return Linear(root, squared.influence / (2 * root or 1))


def r2(rows: Rows) -> Linear:
    if not np.ptp(rows.y[rows.share > 0]):
        raise UndefinedError("their outcomes are all equal")
    error, spread = mse(rows), averaged((rows.y - rows.share @ rows.y) ** 2, rows)
    ratio = error.value / spread.value
    return Linear(1 - ratio, (ratio * spread.influence - error.influence) / spread.value)
