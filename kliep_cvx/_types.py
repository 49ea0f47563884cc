"""Array types."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def sum_by(position: Indices, values: Floats, length: int = 0) -> Floats:
    """Sum the values at each position: ``bincount``, which NumPy types as integers."""
    return np.bincount(position, values, length).astype(float, copy=False)
