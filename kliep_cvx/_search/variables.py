"""Turn coded columns into variables that ignore units, offsets and outliers.

Each variable has two forms: *standard*, a clipped z-score, and *ranked*, a normal score. The
density ratio is the same in either, but may be much simpler in one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from .._data.schema import MAX_LEVELS, Schema
from .._types import Floats, Indices

_KNOTS = 65


@dataclass(frozen=True)
class Indicator:
    """Whether a column has one value, or with a NaN ``value``, is missing."""

    column: int
    value: float
    share: float
    opposite: float | None = None  # in a column of two values, the other; any third maps to 0

    def form(self, coded: Floats, ranked: bool) -> Floats:
        cells = coded[:, self.column]
        holds = np.isnan(cells) if np.isnan(self.value) else cells == self.value
        scores = 2 * (holds - self.share)  # as wide as a z-score when the share is a half
        return scores if self.opposite is None else scores * (holds | (cells == self.opposite))


@dataclass(frozen=True)
class Measure:
    """A number or a date, mapped through straight lines between knots. Missing maps to 0."""

    column: int
    limits: Floats
    limit_scores: Floats
    knots: Floats
    knot_scores: Floats
    discrete: bool  # every value is a knot and occurs often, as codes for categories do

    def form(self, coded: Floats, ranked: bool) -> Floats:
        line = (self.knots, self.knot_scores) if ranked else (self.limits, self.limit_scores)
        scores = np.interp(coded[:, self.column], *line)
        scores[np.isnan(scores)] = 0
        return scores


Variable = Indicator | Measure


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
            variables += [Indicator(index, *level) for level in zip(values, shares, strict=True)]
        elif len(values) > 1:
            discrete = bool(len(values) <= min(MAX_LEVELS, size * shares.sum() / 5))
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
            low, high = variable.limits / 2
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
    return Measure(column, limits, limit_scores, values[at], ndtri(ranks[at]), discrete)
