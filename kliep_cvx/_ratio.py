"""The fitted density ratio, as a function of coded rows."""

from dataclasses import dataclass

import numpy as np

from ._kernel import Basis
from ._search.axis import Axis
from ._space import ColumnSpace
from ._types import Floats

_LOG_LARGEST = 700.0


@dataclass(frozen=True)
class Ratio:
    """A weighted sum of basis functions in a space."""

    space: Axis | ColumnSpace
    basis: Basis
    log_alpha: Floats

    def log_weights(self, coded: Floats) -> Floats:
        return self.basis.log_ratio(self.log_alpha, self.space.place(coded))

    def weights(self, coded: Floats, cap: float | None = None) -> Floats:
        """Return finite weights. A ``cap`` that the program already holds removes rounding."""
        weights = finite_exp(self.log_weights(coded))
        return weights if cap is None else np.minimum(weights, cap)


def finite_exp(exponents: Floats) -> Floats:
    return np.exp(np.minimum(exponents, _LOG_LARGEST))
