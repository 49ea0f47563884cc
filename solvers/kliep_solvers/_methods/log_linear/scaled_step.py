"""A Newton step as a quadratic program, in units that make a backend's tolerances relative."""

from collections.abc import Callable

import numpy as np

from ..._programs.log_linear.ascent import split_by_sign
from ..._programs.log_linear.passes import Slack
from ..._rows import Floats

# Minimises ``y @ hessian @ y / 2 + slope @ y`` for ``y >= lower``, where that is finite.
QuadraticSolver = Callable[[Floats, Floats, Floats], Floats]

_FAR = 1e3  # times a usual step; a further bound only costs a backend its digits
_UNUSED = 1e-7  # of a usual step: a backend's rounding around a coefficient of 0


def scaled_step(
    qp: QuadraticSolver, hessian: Floats, damping: float, means: Floats, x: Floats, slack: Slack
) -> Floats:
    """Solve one step by ``qp``, with a unit diagonal and a steepest slope of 1."""
    slope, room = means, np.full(len(x), np.inf)
    if slack is not None:
        hessian, slope, room = split_by_sign(hessian, means, x, slack)
    hessian = hessian + damping * np.eye(len(slope))
    size = np.sqrt(np.maximum(np.diag(hessian), damping))
    unit = np.abs(np.where(room > 0, slope, np.minimum(slope, 0)) / size).max()
    scale = unit / size
    lower = -room / scale if slack is None else -np.minimum(room / scale, _FAR)
    step = scale * qp(hessian / np.outer(size, size), np.minimum(slope / size / unit, _FAR), lower)
    if slack is None:
        return step
    up, down = np.where(room + step > _UNUSED * scale, room + step, 0).reshape(2, -1)
    return up - down - x
