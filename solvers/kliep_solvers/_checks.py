"""Checks of the arrays that state a problem."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._rows import Floats, KernelRows


def checked_kernel(name: str, kernel: Any, n_basis: int) -> Floats | KernelRows:
    """Return a stream as it is, and anything else as an array of floats."""
    if not hasattr(kernel, "reduce"):
        kernel = np.asarray(kernel, dtype=float)
    if len(kernel.shape) != 2 or 0 in kernel.shape or kernel.shape[1] != n_basis:
        raise ValueError(
            f"{name} must be a non-empty matrix with a column for each of the {n_basis} "
            f"entries of log_mass, got shape {kernel.shape}."
        )
    return kernel


def checked_shares(name: str, values: ArrayLike, length: int) -> Floats:
    """Return ``values`` scaled to sum to 1."""
    weight = np.asarray(values, dtype=float)
    if weight.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},), got {weight.shape}.")
    largest = weight.max()
    if not (weight.min() >= 0 and 0 < largest < np.inf):
        raise ValueError(f"{name} must be finite, non-negative and not all zero.")
    weight = weight / largest
    return weight / weight.sum()
