"""OSQP, which has no exponential cone, as the QP solver in Newton's method."""

from functools import partial

import numpy as np
from scipy.linalg.lapack import dtrtri

from ..._backends.cholesky import ridge_cholesky
from ..._backends.osqp_qp import run_osqp
from ..._programs.mixture.problem import Problem
from ..._programs.program import Answer
from ..._rows import Floats
from .dense import dense_sqp

_CURVATURE = 1e-10  # added to every column's, since one may reach no row at all
_WHITENING_RIDGES = (1e-6, 1)  # nearly full whitening, then nearly none
_CONVERGED = 1e-5  # a step with this residual is good enough; the next one corrects it
_UNUSED = 1e-12  # OSQP's rounding around an entry of 0
_SMALLEST_NORM = 1e-100  # guards the division for a constraint that is all zeros


def osqp_sqp(problem: Problem, *, tol: float, max_iter: int = 60) -> Answer:
    """Solve by sequential quadratic programming, with OSQP for every step."""
    return dense_sqp(problem, partial(_osqp_qp, {}), tol, max_iter)


def _osqp_qp(
    duals: dict[tuple[int, ...], Floats], hessian: Floats, slope: Floats, x: Floats, rows: Floats
) -> Floats:
    """Solve one step, starting from the ``duals`` of the last step that had the same shape.

    A first-order method crawls on nearly collinear columns unless they are whitened, and on
    nearly linear steps if they are. So try both.
    """
    identity = np.eye(len(x))
    curvature, limits = hessian + _CURVATURE * identity, np.vstack([identity, -rows])
    attempts = []
    for ridge in _WHITENING_RIDGES:
        basis = dtrtri(ridge_cholesky(hessian + ridge * identity))[0]
        whitened = limits @ basis
        norms = np.maximum(np.linalg.norm(whitened, axis=1), _SMALLEST_NORM)
        result = run_osqp(
            basis.T @ curvature @ basis,
            -slope @ basis,
            whitened / norms[:, None],
            -limits @ x / norms,
            duals=duals[rows.shape] * norms if rows.shape in duals else None,
        )
        attempts.append((result.residual, x + basis @ result.x, result.duals / norms))
        if result.residual < _CONVERGED:
            break
    _, target, duals[rows.shape] = min(attempts, key=lambda attempt: attempt[0])
    return np.where(target > _UNUSED, target, 0)
