"""Turn coded columns into variables that ignore units, offsets and outliers."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ..._data.schema import SPREAD_LEVELS, Schema
from ..._types import Floats, Indices
from ..variables import Indicator, Score

_KNOTS = 65


@dataclass(frozen=True)
class Measure:
    """A number's two forms. The ratio is the same in either, but may be much simpler in one."""

    column: int
    standard: Score  # a clipped z-score
    ranked: Score  # a normal score
    discrete: bool  # every value is a knot and occurs often, as codes for categories do


Variable = Indicator | Measure


def in_form(variable: Variable, ranked: bool) -> Indicator | Score:
    if isinstance(variable, Indicator):
        return variable
    return variable.ranked if ranked else variable.standard


def learn_variables(schema: Schema, coded: Floats, weight: Floats) -> list[Variable]:
    """Return the variables of both samples' pooled rows. A constant column gives none."""
    size = weight.sum()
    share = weight / size
    variables: list[Variable] = []
    for index, column in enumerate(schema.columns):
        cells = coded[:, index]
        present = ~np.isnan(cells)
        values, position = np.unique(cells[present], return_inverse=True)
        shares = np.bincount(position, share[present])
        if len(values) == 2:
            variables.append(Indicator(index, values[1], shares[1] / shares.sum(), values[0]))
        elif len(values) > 1 and column.kind == "text":
            common = np.sort(np.argsort(-shares, kind="stable")[:SPREAD_LEVELS])
            variables += [Indicator(index, values[k], shares[k]) for k in common]
        elif len(values) > 1:
            discrete = bool(len(values) <= min(SPREAD_LEVELS, size * shares.sum() / 5))
            variables.append(
                _measure(index, values, shares / shares.sum(), len(position), discrete)
            )
        if len(values) and not present.all():
            variables.append(Indicator(index, np.nan, share[~present].sum()))
    return variables


def far_outliers(variables: list[Variable], coded: Floats) -> Indices:
    """Return the few rows that lie farthest beyond a column's limits, if any lie far beyond."""
    reach = np.zeros(len(coded))
    for variable in variables:
        if isinstance(variable, Measure):
            low, high = variable.standard.knots / 2
            with np.errstate(over="ignore"):
                distance = np.abs(coded[:, variable.column] - (low + high)) / (high - low)
            np.fmax(reach, distance, out=reach)
    far = np.flatnonzero(reach > 2)
    return far[np.argsort(-reach[far])[: _few(len(coded))]]


def _few(n_rows: int) -> int:
    return max(2, n_rows // 500)


def _measure(column: int, values: Floats, shares: Floats, n_rows: int, discrete: bool) -> Measure:
    below = np.cumsum(shares)
    # Clip a little beyond the k-th most extreme values, so that a few outliers set no scale.
    tail = (_few(n_rows) + 0.5) / max(n_rows, 10)
    low, high = values[np.searchsorted(below, [tail, 1 - tail])]
    if low == high:
        low, high = values[0], values[-1]
    quarter = high / 4 - low / 4
    limits = np.array([low - quarter, high + quarter])
    unit = np.interp(values, limits, [0, 1])
    mean = shares @ unit
    limit_scores = (np.array([0, 1]) - mean) / np.sqrt(shares @ (unit - mean) ** 2)

    ranks = np.clip(below - shares / 2, 1e-5, 1 - 1e-5)
    at = np.arange(len(values))
    if len(values) > _KNOTS and not discrete:
        even = np.linspace(ndtri(ranks[0]), ndtri(ranks[-1]), _KNOTS)
        at = np.searchsorted(ranks[:-1], ndtr(even))
        at = np.unique(np.concatenate([at, np.maximum(at - 1, 0)]))  # both sides of a mass point
    return Measure(
        column,
        Score(column, limits, limit_scores),
        Score(column, values[at], ndtri(ranks[at])),
        discrete,
    )
