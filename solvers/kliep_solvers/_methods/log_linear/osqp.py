"""OSQP, which has no exponential cone, as the QP solver in Newton's method."""

from functools import partial

import numpy as np

from ..._backends.osqp_qp import run_osqp
from ..._programs.log_linear.problem import LogLinearProblem
from ..._programs.program import Answer
from ..._rows import Floats
from .newton import newton_steps
from .scaled_step import scaled_step


def osqp_sqp(problem: LogLinearProblem, *, tol: float, max_iter: int = 100) -> Answer:
    """Solve by sequential quadratic programming, with OSQP for every step."""
    return newton_steps(problem, partial(scaled_step, _osqp), tol, max_iter)


def _osqp(hessian: Floats, slope: Floats, lower: Floats) -> Floats:
    return run_osqp(hessian, slope, np.eye(len(slope)), lower).x
