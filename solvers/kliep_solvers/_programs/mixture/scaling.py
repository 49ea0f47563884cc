"""From logarithms of any size to matrices that floating point can hold."""

import numpy as np

from ..._log_domain import LOG_CEILING, LOG_FLOOR
from ..._rows import Floats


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
    return np.exp(np.clip(relative, LOG_FLOOR, LOG_CEILING, out=relative), out=relative)
