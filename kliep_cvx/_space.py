"""The space of the textbook program: the data's own columns, each divided by a scale."""

from dataclasses import dataclass

import numpy as np

from ._data.observations import Observations
from ._data.schema import Schema
from ._types import Floats


@dataclass(frozen=True)
class ColumnSpace:
    """Numbers as they are, and a further dimension for each level and each kind of gap."""

    scale: Floats
    fill: Floats  # what stands for a missing number; NaN marks a text column
    flags: tuple[tuple[int, float, float], ...]  # column, value or NaN for missing, height

    @property
    def n_dimensions(self) -> int:
        return int(np.sum(~np.isnan(self.fill))) + len(self.flags)

    def place(self, coded: Floats) -> Floats:
        """Return each row's coordinates."""
        missing = np.isnan(coded)
        if not (self.flags or missing.any()) and (self.scale == 1).all():
            return coded
        with np.errstate(over="ignore"):
            numbers = (np.where(missing, self.fill, coded) / self.scale)[:, ~np.isnan(self.fill)]
        flags = [
            height * (missing[:, column] if np.isnan(value) else coded[:, column] == value)
            for column, value, height in self.flags
        ]
        return np.column_stack([numbers, *flags]) if flags else numbers


def column_space(
    schema: Schema, train: Observations, test: Observations, standardize: bool
) -> ColumnSpace:
    """Fill gaps with the training mean, and scale by the training standard deviation if asked."""
    scale, fill = np.ones(len(schema.columns)), np.full(len(schema.columns), np.nan)
    flags: list[tuple[int, float, float]] = []
    for index, column in enumerate(schema.columns):
        height = 1.0
        if column.kind == "text":
            flags += [(index, float(level), height) for level in range(len(column.levels) + 1)]
        else:
            fill[index], spread = mean_and_spread(train, test, index)
            scale[index], height = (spread, 1.0) if standardize else (1.0, spread)
        if any(np.isnan(seen.rows[:, index]).any() for seen in (train, test)):
            flags.append((index, np.nan, height))
    return ColumnSpace(scale, fill, tuple(flags))


def mean_and_spread(train: Observations, test: Observations, column: int) -> tuple[float, float]:
    """Return the training mean and deviation, or the test sample's if the column is all one."""
    means = []
    for seen in (train, test):
        present = ~np.isnan(seen.rows[:, column])
        values, share = seen.rows[present, column], seen.share[present]
        if len(values):
            means.append(float(share @ values / share.sum()))
            if values.min() < values.max():
                reach = np.abs(values).max()  # keeps the squares finite
                variance = share @ ((values - means[-1]) / reach) ** 2 / share.sum()
                return means[0], float(reach * np.sqrt(variance))
    return means[0] if means else 0.0, 1.0
