"""The range of logarithms that floating point handles well."""

import numpy as np

from ._rows import Floats

# Terms are raised to exp(-100) of the largest: far too small to change a sum that matters, yet
# large enough that their products are never denormal numbers, which slow exp and BLAS many times.
LOG_FLOOR = -100.0
# exp overflows above 709.78; this leaves room to add up some thousands of such terms.
LOG_CEILING = 700.0


def log_or_minus_inf(x: Floats) -> Floats:
    """Take logarithms of non-negative numbers without a warning for zeros."""
    return np.log(x, out=np.full(x.shape, -np.inf), where=x > 0)
