"""OSQP, which has no exponential cone, as the QP solver in Newton's method."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dtrtri

from ._interior_point import ridge_cholesky
from ._newton import dense_sqp
from ._problem import Problem
from ._rows import Floats
from ._solver import Answer

_SETTINGS = {
    "eps_abs": 1e-8,
    "eps_rel": 1e-8,
    "max_iter": 20_000,
    "scaling": 0,
    "polishing": True,
    "delta": 1e-10,
    "polish_refine_iter": 10,
    "verbose": False,
}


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
    curvature, limits = hessian + 1e-10 * identity, np.vstack([identity, -rows])
    attempts = []
    for ridge in (1e-6, 1):
        basis = dtrtri(ridge_cholesky(hessian + ridge * identity, 1e-11))[0]
        whitened = limits @ basis
        norms = np.maximum(np.linalg.norm(whitened, axis=1), 1e-100)
        result = _run(
            basis.T @ curvature @ basis,
            -slope @ basis,
            whitened / norms[:, None],
            -limits @ x / norms,
            duals[rows.shape] * norms if rows.shape in duals else np.zeros(len(norms)),
        )
        residual = max(result.info.prim_res, result.info.dual_res)
        attempts.append((residual, x + basis @ result.x[:-1], result.y[:-1] / norms))
        if residual < 1e-5:
            break
    _, target, duals[rows.shape] = min(attempts, key=lambda attempt: attempt[0])
    return np.where(target > 1e-12, target, 0)


def _run(curvature: Floats, linear: Floats, limits: Floats, lower: Floats, duals: Floats) -> Any:
    """Call OSQP with a spare last variable held at its bound.

    Polishing prints to stdout if no constraint is active.
    """
    import osqp

    limits = np.pad(limits, (0, 1))
    limits[-1, -1] = 1
    solver = osqp.OSQP(algebra="builtin")
    solver.setup(
        P=sparse.csc_matrix(np.pad(np.triu(curvature), (0, 1))),
        q=np.append(linear, 1),
        A=sparse.csc_matrix(limits),
        l=np.append(lower, 0),
        u=np.full(len(limits), np.inf),
        **_SETTINGS,
    )
    solver.warm_start(x=np.zeros(len(linear) + 1), y=np.append(duals, -1))
    result = solver.solve(raise_error=False)
    if result.info.status_val == osqp.SolverStatus.OSQP_SIGINT:
        raise KeyboardInterrupt
    return result
