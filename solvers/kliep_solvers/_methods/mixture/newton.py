"""Active-set Newton on NumPy and SciPy: the fast default."""

import numpy as np
from scipy.linalg.lapack import dtrtrs
from scipy.optimize import nnls

from ..._backends.cholesky import RIDGE, ridge_cholesky
from ..._backends.clarabel_qp import solve_qp
from ..._programs.mixture.problem import Problem
from ..._programs.program import Answer
from ..._rows import Floats
from .dense import dense_sqp
from .streamed import streamed_sqp


def newton(problem: Problem, *, tol: float, max_iter: int = 200) -> Answer:
    """Solve by Newton steps, in a few passes if the test rows are streamed."""
    if isinstance(problem.log_kernel, np.ndarray):
        return dense_sqp(problem, _exact_qp, tol, max_iter)
    return streamed_sqp(problem, problem.log_kernel, _exact_qp, tol, max_iter)


def _exact_qp(hessian: Floats, slope: Floats, x: Floats, rows: Floats) -> Floats:
    """Solve a step's QP as non-negative least squares, or by interior points under a cap."""
    if not len(rows):
        hessian.ravel()[:: len(x) + 1] += RIDGE  # a column may reach no row at all
        factor = ridge_cholesky(hessian)
        right = factor @ x + dtrtrs(factor, slope, trans=1)[0]
        unconstrained = dtrtrs(factor, right)[0]
        if unconstrained.min() >= 0:
            return unconstrained
        return nnls(factor, right, maxiter=100 * len(x))[0]
    return solve_qp(hessian, slope + hessian @ x, rows, np.zeros(len(rows)))[0]
