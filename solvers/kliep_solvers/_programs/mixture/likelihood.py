"""The log likelihood of rows held in memory, and good points to start maximising it from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._rows import Floats, Indices

_VANISHED = 1e-100  # an entry is zeroed here, before it becomes a slow denormal number
_START_COLUMNS = 20  # a first Hessian this small costs less than a gradient on all columns
_LEFT_OUT = 0.1  # a row that keeps less of its value would hold up Newton's method


@dataclass(frozen=True)
class Likelihood:
    """The function ``share @ log(matrix @ x)``. ``fitted`` always means ``matrix @ x``."""

    matrix: Floats
    share: Floats

    def gradient(self, x: Floats, fitted: Floats) -> Floats:
        return (self.share / fitted) @ self.matrix

    def hessian(self, columns: Indices, fitted: Floats) -> Floats:
        """Return minus the second derivatives on ``columns``."""
        scaled = self.matrix.T[columns]
        scaled *= np.sqrt(self.share) / fitted
        return scaled @ scaled.T

    def rescale(self, x: Floats) -> Floats:
        """Return the best multiple of ``x``."""
        return x / x.sum()

    def em(self, steps: int) -> Floats:
        """Take expectation-maximisation steps from the centre of the simplex."""
        x = np.full(self.matrix.shape[1], 1 / self.matrix.shape[1])
        for _ in range(steps):
            x = x * self.gradient(x, self.matrix @ x)
            x[x < _VANISHED] = 0
        return x

    def cover(self, x: Floats) -> Floats:
        """Give each row that ``x`` neglects its own share, on its best column.

        At the optimum no row's fitted value is below its share. Newton's method only doubles
        a value that is too small at each step, so it would need hundreds to get there.
        """
        return self._lift(x, self.matrix @ x < self.share / 2)

    def start(self, guess: Floats | None) -> Floats:
        """Return a point with few columns in use that neglects no row."""
        if guess is not None:
            return self.cover(guess)
        return self.thin(self.em(2), _START_COLUMNS)

    def thin(self, x: Floats, count: int) -> Floats:
        """Keep ``count`` entries, the largest, and the best column of each row they leave out."""
        thinned = x.copy()
        thinned[np.argsort(x)[:-count]] = 0
        return self._lift(thinned, self.matrix @ thinned < _LEFT_OUT * (self.matrix @ x))

    def _lift(self, x: Floats, rows: NDArray[np.bool_]) -> Floats:
        if not rows.any():
            return x
        return x + np.bincount(self.matrix[rows].argmax(axis=1), self.share[rows], len(x))
