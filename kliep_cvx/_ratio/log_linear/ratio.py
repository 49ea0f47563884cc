"""What a log-linear fit keeps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kliep_solvers import LOG_CEILING, LOG_FLOOR, Solution, block_rows

from ..._sampling.margins import MISSING
from ..._tables.schema import Column
from ..._types import Floats, Indices
from ..interface import Ratio
from .moments import Moments, layout

VALUE, GAP = -2, -1  # in place of a level's code
_NO_SPREAD = 1e-14  # of the mean: a deviation this small is rounding
_SAME = 2e-7  # of a constant: a target this near it was perhaps stored as float32


@dataclass(frozen=True, eq=False)
class BalancedFeatures:
    """The values come first, then each text column's levels in order, then the gaps.

    A value or a level is balanced among the rows that have one, so a missing cell, like a text
    that the fit never saw, sits at the target.
    """

    column: Indices
    code: Indices  # of the level, or VALUE or GAP
    target: Floats
    unit: Floats  # the training deviation; infinite for a feature that is met by any weights

    def __len__(self) -> int:
        return len(self.code)

    def differences(self, coded: Floats) -> Floats:
        """Return each feature less its target, in its unit, for coded rows."""
        values, levels, gaps = self._layout
        result = np.empty((len(self), len(coded)), order=layout(coded))
        numbers = result[: self._n_values]
        np.subtract(coded.T[values], self.target[: len(numbers), None], out=numbers)
        if np.isnan(numbers.min(initial=0)):
            numbers[np.isnan(numbers)] = 0
        for column, span in levels:
            cells, codes = coded[:, column], self.code[span, None]
            np.subtract(cells == codes, self.target[span, None], out=result[span])
            result[span, ~(cells < len(codes))] = 0
        if len(gaps):
            result[gaps] = np.isnan(coded.T[self.column[gaps]]) - self.target[gaps, None]
        result *= 1 / self.unit[:, None]
        return result.T

    def weighted_means(self, coded: Floats, share: Floats, weights: Floats) -> Floats:
        """Return a chunk's part of the mean differences under ``weights``."""
        size = block_rows(len(self))
        blocks = (slice(start, start + size) for start in range(0, len(coded), size))
        sums = [(share[b] * weights[b]) @ self.differences(coded[b]) for b in blocks]
        return np.sum(sums, axis=0)

    def levels(self, columns: tuple[Column, ...]) -> list[str | None]:
        """Name each feature within its column; None stands for the column's value."""
        return [
            None if code == VALUE else MISSING if code == GAP else columns[column].levels[code]
            for column, code in zip(self.column.tolist(), self.code.tolist(), strict=True)
        ]

    @cached_property
    def _n_values(self) -> int:
        return int(np.count_nonzero(self.code == VALUE))

    @cached_property
    def _layout(self) -> tuple[Indices | slice, list[tuple[int, slice]], Indices]:
        if self._n_values == len(self) == self.column[-1] + 1:
            return slice(len(self)), [], self.column[:0]
        values, levels = self.column[self.code == VALUE], []
        for start in np.flatnonzero(self.code == 0).tolist():
            count = np.sum((self.column == self.column[start]) & (self.code >= 0))
            levels.append((int(self.column[start]), slice(start, start + int(count))))
        leading = not len(values) or values[-1] == len(values) - 1  # a slice copies nothing
        return slice(len(values)) if leading else values, levels, np.flatnonzero(self.code == GAP)


def learn_features(
    columns: tuple[Column, ...], train: Moments, goal: Moments
) -> tuple[BalancedFeatures, Floats]:
    """Return the features, and their means before weighting."""
    # A mean among some of the rows moves further than the feature's mean, by their share.
    among = np.minimum(train.observed, goal.observed).tolist()
    rows = [
        (index, VALUE, mean, target, among[index] * _value_unit(column, mean, target, deviation))
        for index, (column, mean, target, deviation) in enumerate(
            zip(
                columns,
                train.mean.tolist(),
                goal.mean.tolist(),
                train.deviation.tolist(),
                strict=True,
            )
        )
        if column.kind != "text" and among[index]
    ]
    for index in (index for index in train.shares if among[index]):
        before, after = (side.shares[index] / side.observed[index] for side in (train, goal))
        rows += [
            (index, code, share, target, among[index] * _share_unit(share, target))
            for code, (share, target) in enumerate(zip(before, after, strict=True))
        ]
    for index in (train.missing + goal.missing).nonzero()[0].tolist():
        share, target = train.missing[index], goal.missing[index]
        rows.append((index, GAP, share, target, _share_unit(share, target)))
    column, code, before, targets, units = map(np.array, zip(*rows, strict=True))
    return BalancedFeatures(column, code, targets, units), before


def _value_unit(column: Column, mean: float, target: float, deviation: float) -> float:
    if deviation > _NO_SPREAD * abs(mean):
        return deviation
    if abs(target - mean) > _SAME * abs(mean):
        figures = f" ({mean:.6g}, against a target of {target:.6g})" * (column.kind == "number")
        raise ValueError(
            f"Column {column.name!r} is constant in X_train{figures}, so no weights can move its "
            "mean, and no slack in standard deviations would do. Leave it out of the balance."
        )
    return np.inf


def _share_unit(share: float, target: float) -> float:
    """Return the training deviation, or the target's if all training rows or none are in."""
    for value in (share, target):
        if 0 < value < 1 - 100 * _NO_SPREAD:
            return float(np.sqrt(value * (1 - value)))
    return np.inf if round(share) == round(target) else 0.5  # the largest deviation of a share


@dataclass(frozen=True)
class BaseRatio:
    """The ratio to start from. Its columns come after the balanced ones in a coded row."""

    ratio: Ratio
    first_column: int

    def log_weights(self, coded: Floats) -> Floats:
        """Keep every row within reach, however little the base thinks of it."""
        return np.clip(
            self.ratio.log_weights(coded[:, self.first_column :]), LOG_FLOOR, LOG_CEILING
        )


@dataclass(frozen=True)
class LogLinearRatio:
    """The base, times the exponential of a linear function of the features, up to the cap."""

    features: BalancedFeatures
    coefficients: Floats  # of the standardised differences
    intercept: float
    cap: float | None
    base: BaseRatio | None

    @property
    def n_dimensions(self) -> int:
        return len(self.features) + (0 if self.base is None else self.base.ratio.n_dimensions)

    def log_weights(self, coded: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):  # new rows can be any distance away
            scores = self.features.differences(coded) @ self.coefficients
        if self.base is not None:
            scores += self.base.log_weights(coded)
        return self.scaled(scores)

    def scaled(self, scores: Floats) -> Floats:
        """Add the intercept, and keep the weights positive and within the cap."""
        log_weights = np.fmax(scores + self.intercept, -LOG_CEILING)
        return log_weights if self.cap is None else np.minimum(log_weights, np.log(self.cap))


@dataclass(frozen=True)
class LogLinearModel:
    """The ratio, how it was chosen, and what it did to the features' means."""

    ratio: LogLinearRatio
    solution: Solution
    slack: float | dict[str, float]
    cv_results: dict[str, np.ndarray]
    before: Floats  # each feature's training mean
    left: Floats  # each weighted mean less its target, in its unit
