"""The sampling noise of sums over units, and the interval that it gives."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from .._types import Floats, Indices, sum_by

_NORMAL = 1e6  # degrees of freedom


class Term(NamedTuple):
    """A weighted mean of some rows. The shares sum to 1."""

    unit: Indices
    share: Floats
    values: Floats
    counts: Floats | None = None

    def totals(self, n_clusters: int) -> Floats:
        """Return each unit's part in the mean's error, enlarged for its own pull on the mean."""
        parts = self.share * (self.values - self.share @ self.values)
        if self.counts is not None:
            return sum_by(self.unit, parts / np.sqrt(self.counts), n_clusters)
        shares = sum_by(self.unit, self.share, n_clusters)
        kept = np.maximum(1 - 2 * shares + shares @ shares, np.finfo(float).eps)
        return sum_by(self.unit, parts, n_clusters) / np.sqrt(kept)

    @property
    def freedom(self) -> float:
        """Return Satterthwaite's degrees of freedom: few, if a few units hold the weight."""
        if self.counts is not None:
            return max(self.counts.sum() - 1, 1)
        squares = sum_by(self.unit, self.share) ** 2
        return max(float(squares.sum() ** 2 / (squares @ squares)) - 1, 1)


class Noise(NamedTuple):
    """An estimate's variance, the degrees of freedom behind that, and its third cumulant."""

    variance: float
    freedom: float = _NORMAL
    third: float = 0.0

    def plus(self, variance: float) -> "Noise":
        return self._replace(variance=self.variance + variance)

    def among(self, support: float) -> "Noise":
        """Allow for a figure, such as a recall, that only some of the rows bear on."""
        return self._replace(freedom=min(self.freedom, max(support - 1, 1)))

    def margins(self, level: float) -> tuple[float, float]:
        """Return the distances to an interval's ends.

        Where outcomes are skewed, a sample that misses the long tail looks too sure. So each end
        gets the variance that it would have there; for a share, this is close to Wilson's interval.
        """
        if not self.variance:
            return 0.0, 0.0
        quantile = float(stdtrit(self.freedom, (1 + level) / 2))
        lean = quantile**2 * self.third / self.variance / 2
        half = math.sqrt(quantile**2 * self.variance + lean**2)
        return half - lean, half + lean

    def p_value(self, difference: float) -> float:
        if not self.variance:
            return float(math.isclose(difference, 0, abs_tol=1e-12))
        return float(2 * stdtr(self.freedom, -abs(difference) / math.sqrt(self.variance)))


def noise_of(*terms: Term) -> Noise:
    """Return the noise of a sum of terms. A unit that is in several counts once, as a whole."""
    n_clusters = 1 + max(term.unit.max() for term in terms)
    parts = [term.totals(n_clusters) for term in terms]
    total, variances = np.sum(parts, axis=0), np.array([part @ part for part in parts])
    if not variances.any():
        return Noise(0.0)
    shares = variances / variances.sum()
    freedom = 1 / np.sum(shares**2 / [term.freedom for term in terms])
    return Noise(float(total @ total), float(freedom), float(np.sum(total**3)))
