"""Measure the influence function of a user's metric by calling it with changed weights.

Similar rows share one measurement. A bootstrap over the units then checks the result, and gives the
variance that it misses: that within those cells, and that of a metric with jumps, such as a median.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._sampling.subsample import distinct_rows
from ..._types import Floats, Indices, sum_by
from .interface import Linear, Rows, UndefinedError, worth

_CELLS = 64  # enough to guide the outcome model; the bootstrap finds the rest
_DRAWS = 100  # even if the cells explain nothing, the standard error is then right to 7%
_STEP = 0.25  # of a cell's weight: small for a curved metric, yet large enough to move a median


def call_function(function: Callable[..., Any], rows: Rows) -> float:
    weight = rows.share * (len(rows.share) / rows.share.sum())
    try:
        result = function(rows.y, rows.predicted, sample_weight=weight)
    except ValueError as error:
        raise UndefinedError(f"it raised this error: {str(error).rstrip('.')}") from error
    if np.ndim(result) or np.asarray(result).dtype.kind not in "biuf":
        raise TypeError(f"metric must return one number, got {result!r}.")
    if not np.isfinite(result):
        raise UndefinedError(f"it returned {result}")
    return float(result)


def linearize_function(function: Callable[..., Any], rows: Rows) -> Linear:
    def at(share: Floats) -> float:
        return call_function(function, rows._replace(share=share))

    value = at(rows.share)
    cell = _cells(rows)
    masses, slopes = sum_by(cell, rows.share), np.zeros(cell.max() + 1)
    for index in np.flatnonzero(masses):
        added = _STEP * masses[index]
        slopes[index] = (at(rows.share * (1 + _STEP * (cell == index))) - value) * (1 + 1 / added)
    influence = slopes[cell] - masses @ slopes
    # The same draws for any predictions, so that two models' can be paired.
    unit, rng = np.unique(rows.unit, return_inverse=True)[1], np.random.default_rng(0)
    changes = np.empty((2, _DRAWS))
    for draw in range(_DRAWS):
        share = rows.share * rng.exponential(size=unit.max() + 1)[unit]
        changes[:, draw] = share @ influence / share.sum(), at(share) - value
    return Linear(value, influence, 0.0, worth(rows, rows.share), changes).checked()


def _cells(rows: Rows) -> Indices:
    """Give equal rows a cell if there are few, and else cut by what most metrics depend on."""
    y, predicted = (_as_numbers(values) for values in (rows.y, rows.predicted))
    distinct, cell = distinct_rows(np.column_stack([y, predicted]))
    if len(distinct) <= _CELLS:
        return cell
    classes, kind = np.unique(y, return_inverse=True)
    if predicted.ndim > 1 and len(classes) == predicted.shape[1]:
        hit = predicted.argmax(axis=1) == kind
        return _cut(2 * (kind % (_CELLS // 8)) + hit, predicted[np.arange(len(y)), kind])
    predicted = predicted.reshape(len(y), -1)[:, -1]
    if len(classes) <= _CELLS // 8:
        return _cut(kind, predicted)
    return _cut(_quantile(y, 4), y - predicted)


def _cut(kind: Indices, values: Floats) -> Indices:
    cell, kinds = np.empty(len(kind), dtype=np.intp), np.unique(kind)
    count = _CELLS // len(kinds)
    for index, own in enumerate(kinds):
        cell[kind == own] = index * count + _quantile(values[kind == own], count)
    return cell


def _quantile(values: Floats, count: int) -> Indices:
    """Cut more finely in the tails, where influences differ most."""
    levels = (1 - np.cos(np.linspace(0, np.pi, count + 1)[1:-1])) / 2
    return np.searchsorted(np.quantile(values, levels), values)


def _as_numbers(values: Any) -> Floats:
    if values.dtype.kind not in "biuf":
        values = np.unique(values, return_inverse=True)[1]
    return values.astype(float)
