"""Numbers for each drawn row, chosen without regard to the sample that it is in."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array

from ..._types import Floats, Indices, sum_by


class Scores(Protocol):
    """A matrix with a row for each row of both draws, and a column for each score."""

    def sums(self, weights: Floats, rows: slice) -> tuple[Floats, Floats]:
        """Return the sums of the scores and of their squares, for each row of ``weights``."""

    def matrix(self, rows: slice) -> Any: ...


@dataclass(frozen=True)
class Dense:
    """Scores that are written out."""

    values: Floats

    def sums(self, weights: Floats, rows: slice) -> tuple[Floats, Floats]:
        values = self.values[rows]
        return weights @ values, weights @ values**2

    def matrix(self, rows: slice) -> Floats:
        return self.values[rows]


@dataclass(frozen=True)
class Levels:
    """For each of ``count`` levels, whether a row has it."""

    position: Indices
    count: int

    def sums(self, weights: Floats, rows: slice) -> tuple[Floats, Floats]:
        position = self.position[rows]
        totals = np.array([sum_by(position, weight, self.count) for weight in weights])
        return totals, totals

    def matrix(self, rows: slice) -> Any:
        position = self.position[rows]
        entries = np.ones(len(position)), position, np.arange(len(position) + 1)
        return csr_array(entries, shape=(len(position), self.count))


@dataclass(frozen=True)
class Tabled:
    """Scores that are looked up in a table with a row for each level."""

    position: Indices
    table: Floats

    def sums(self, weights: Floats, rows: slice) -> tuple[Floats, Floats]:
        totals, _ = Levels(self.position, len(self.table)).sums(weights, rows)
        return totals @ self.table, totals @ self.table**2

    def matrix(self, rows: slice) -> Floats:
        return self.table.take(self.position[rows], axis=0)
