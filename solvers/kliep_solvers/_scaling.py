"""From logarithms of any size to matrices that floating point can hold."""

import numpy as np

from ._rows import Floats

# Entries are raised to exp(-100): far too small to change a sum that matters, yet large
# enough that their products are never denormal numbers, which slow exp and BLAS many times.
LOG_FLOOR = -100.0


def scale_rows(log_kernel: Floats, log_divisor: Floats, out: Floats) -> Floats:
    """Write kernel / divisor to ``out``, each row's maximum 1; return the log row scales."""
    np.subtract(log_kernel, log_divisor, out=out)
    log_scale = out.max(axis=1)
    if not np.isfinite(log_scale).all():
        raise ValueError("log_kernel has NaN, +inf, or a row where every basis function is zero.")
    out -= log_scale[:, None]
    np.exp(np.maximum(out, LOG_FLOOR, out=out), out=out)
    return log_scale


def relative_kernel(log_kernel: Floats, log_mass: Floats) -> Floats:
    """Return each basis function at training rows, divided by its mean over them."""
    relative = log_kernel - log_mass
    # Only a row with no share in the mean can be large enough to overflow.
    return np.exp(np.clip(relative, LOG_FLOOR, 700.0, out=relative), out=relative)


def log_or_minus_inf(x: Floats) -> Floats:
    """Take logarithms of non-negative numbers without a warning for zeros."""
    return np.log(x, out=np.full(x.shape, -np.inf), where=x > 0)


def drop_tiny(matrix: Floats) -> Floats:
    """Zero the entries that a conic backend gains nothing from but trouble."""
    return np.where(matrix < 1e-14, 0, matrix)
