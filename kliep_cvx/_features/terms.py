"""The terms that an axis is a sum of. Arrays here have one column for each row of data."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from .._types import Floats, Indices
from .variables import Lookup, Variable

_LOWEST_EXPONENT = -30  # a bump this low adds nothing, and lower ones give slow denormal numbers


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Products of variables. Each row of ``monomials`` lists the factors of one feature."""

    monomials: Indices

    @property
    def is_additive(self) -> bool:
        return bool((self.monomials == self.monomials[:, :1]).all())

    def features(self, forms: Floats) -> Floats:
        result = forms[self.monomials[:, 0]]
        for factors in self.monomials.T[1:]:
            result *= forms[factors]
        return result


@dataclass(frozen=True, eq=False)
class Bumps:
    """A Gaussian bump at each anchor.

    Each row of data is scaled to length 1, so that the prior is as wide in the tails as inside.
    """

    anchors: Floats  # a row for each bump, and a column for each variable
    width: float

    def features(self, forms: Floats) -> Floats:
        exponent = cdist(self.anchors, forms.T, "sqeuclidean")
        exponent -= exponent.min(axis=0)
        exponent /= -2 * self.width**2
        heights = np.exp(np.maximum(exponent, _LOWEST_EXPONENT, out=exponent), out=exponent)
        heights /= np.sqrt(np.einsum("kn,kn->n", heights, heights))
        return heights


@dataclass(frozen=True, eq=False)
class Ramps:
    """A rise from 0 to 1 between each two knots, which are ranks. Only saved models have it."""

    knots: Floats

    def features(self, forms: Floats) -> Floats:
        rise = (ndtr(forms[0]) - self.knots[:-1, None]) / np.diff(self.knots)[:, None]
        return np.clip(rise, 0, 1, out=rise)


Shape = Polynomial | Bumps | Ramps


@dataclass(frozen=True, eq=False)
class SmoothTerm:
    """A weighted sum of a shape's features over some variables."""

    label: str
    variables: tuple[Variable, ...]
    shape: Shape
    coefficients: Floats

    @property
    def columns(self) -> list[int]:
        return list(dict.fromkeys(variable.column for variable in self.variables))

    def value(self, coded: Floats) -> Floats:
        return self.coefficients @ self.shape.features(self._forms(coded))

    def changes(self, coded: Floats, other: Indices) -> Floats:
        """Return the change in value if each of ``columns`` were as in the ``other`` rows."""
        forms = self._forms(coded)
        borrowed = forms[:, other]
        owner = np.array([variable.column for variable in self.variables])[:, None]
        if isinstance(self.shape, Polynomial) and self.shape.is_additive:
            moved = self.shape.features(borrowed) - self.shape.features(forms)
            return (
                (owner[self.shape.monomials[:, 0]] == self.columns).T * self.coefficients
            ) @ moved
        mixed = (np.where(owner == column, borrowed, forms) for column in self.columns)
        after = np.array([self.coefficients @ self.shape.features(swapped) for swapped in mixed])
        return after - self.coefficients @ self.shape.features(forms)

    def scaled(self, factor: float) -> "SmoothTerm":
        return replace(self, coefficients=factor * self.coefficients)

    def _forms(self, coded: Floats) -> Floats:
        return np.array([variable.of(coded[:, variable.column]) for variable in self.variables])


@dataclass(frozen=True, eq=False)
class LevelTerm:
    """An effect for each level of one column."""

    effects: Lookup

    label = "levels"

    @property
    def columns(self) -> list[int]:
        return [self.effects.column]

    def value(self, coded: Floats) -> Floats:
        return self.effects.of(coded[:, self.effects.column])

    def changes(self, coded: Floats, other: Indices) -> Floats:
        value = self.value(coded)
        return (value[other] - value)[None]

    def scaled(self, factor: float) -> "LevelTerm":
        return LevelTerm(replace(self.effects, scores=factor * self.effects.scores))
