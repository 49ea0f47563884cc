"""OSQP, which has no exponential cone, as the QP solver in Newton's method."""

import numpy as np

from ..._backends.osqp_qp import run_osqp
from ..._programs.log_linear.ascent import split_by_sign
from ..._programs.log_linear.passes import Slack
from ..._programs.log_linear.problem import LogLinearProblem
from ..._programs.program import Answer
from ..._rows import Floats
from .newton import newton_steps

_UNUSED = 1e-12  # OSQP's rounding around a coefficient of 0


def osqp_sqp(problem: LogLinearProblem, *, tol: float, max_iter: int = 300) -> Answer:
    """Solve by sequential quadratic programming, with OSQP for every step."""
    return newton_steps(problem, _osqp_step, tol, max_iter)


def _osqp_step(hessian: Floats, damping: float, means: Floats, x: Floats, slack: Slack) -> Floats:
    """Solve one step, in units that make OSQP's absolute tolerances relative ones."""
    if slack is None:
        values, vectors = np.linalg.eigh(hessian)
        whiten = vectors / np.sqrt(np.maximum(values, 0) + damping)
        slope, identity = means @ whiten, np.eye(len(x))
        unit = np.abs(slope).max()
        result = run_osqp(identity, slope / unit, identity, np.full(len(x), -np.inf))
        return unit * whiten @ result.x
    hessian, slope, parts = split_by_sign(hessian, means, x, slack)
    identity = np.eye(len(parts))
    hessian = hessian + damping * identity
    size = np.sqrt(np.maximum(np.diag(hessian), damping))
    unit = np.abs(np.where(parts > 0, slope, np.minimum(slope, 0)) / size).max()
    scale = unit / size
    result = run_osqp(hessian / np.outer(size, size), slope / size / unit, identity, -parts / scale)
    parts = parts + scale * result.x
    up, down = np.where(parts > _UNUSED, parts, 0).reshape(2, -1)
    return up - down - x
