"""The axis: one number for each row, an estimate of its log density ratio.

The ratio of the samples' densities along the true log ratio is the ratio itself. So nothing is
lost by placing the kernels on this one axis, however many columns there are.
"""

from dataclasses import dataclass

import numpy as np

from .._types import Floats
from .terms import Bumps, LevelTerm, SmoothTerm
from .trees import TreeTerm

Term = SmoothTerm | LevelTerm | TreeTerm

_NAMED_COLUMNS = 4


@dataclass(frozen=True)
class Axis:
    """A sum of terms. With none, the samples were not told apart and the axis is constant."""

    terms: tuple[Term, ...]
    intercept: float

    n_dimensions = 1

    @property
    def n_flexible(self) -> int:
        """The number of terms that are sums of bumps."""
        return sum(isinstance(t, SmoothTerm) and isinstance(t.shape, Bumps) for t in self.terms)

    @property
    def has_trees(self) -> bool:
        return any(isinstance(term, TreeTerm) for term in self.terms)

    def place(self, coded: Floats) -> Floats:
        """Return each row's position, as a matrix of one column."""
        position = np.full(len(coded), self.intercept)
        for term in self.terms:
            position += term.value(coded)
        return position[:, None]

    def influence(self, coded: Floats) -> Floats:
        """Return how far each column moves some shuffled rows: for a line, slope times spread."""
        change = np.zeros(coded.shape[::-1])
        for term in self.terms:
            change[term.columns] += term.changes(coded, np.arange(len(coded)) - 1)
        return np.sqrt(np.mean(change**2, axis=1) / 2)

    def describe(self, names: tuple[str, ...]) -> str:
        """Name each term's shape and columns."""
        parts = []
        for term in self.terms:
            shown = ", ".join(names[column] for column in sorted(term.columns))
            if len(term.columns) > _NAMED_COLUMNS:
                shown = f"{len(term.columns)} columns"
            parts.append(f"{term.label}({shown})")
        return " + ".join(dict.fromkeys(parts)) or "constant"
