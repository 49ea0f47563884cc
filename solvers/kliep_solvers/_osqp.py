"""OSQP, which has no exponential cone, as the QP solver in Newton's method."""

import numpy as np
from scipy import sparse

from ._newton import dense_sqp
from ._problem import Problem
from ._rows import Floats
from ._solver import Answer


def osqp_sqp(problem: Problem, *, tol: float, max_iter: int = 200) -> Answer:
    """Solve by sequential quadratic programming, with OSQP for every step."""
    return dense_sqp(problem, _osqp_qp, tol, max_iter)


def _osqp_qp(hessian: Floats, slope: Floats, x: Floats, rows: Floats) -> Floats:
    import osqp

    n = len(x)
    # Polishing prints to stdout if no constraint is active, so one spare variable always is.
    solver = osqp.OSQP()
    solver.setup(
        P=sparse.csc_matrix(np.pad(np.triu(hessian + 1e-10 * np.eye(n)), (0, 1))),
        q=np.append(-slope, 1),
        A=sparse.csc_matrix(np.vstack([np.eye(n + 1), np.pad(-rows, ((0, 0), (0, 1)))])),
        l=np.concatenate([-x, [0], rows @ x]),
        u=np.full(n + 1 + len(rows), np.inf),
        polishing=True,
        verbose=False,
        eps_abs=1e-6,
        eps_rel=1e-6,
        max_iter=4000,
    )
    result = solver.solve(raise_error=False)
    if result.info.status_val == osqp.SolverStatus.OSQP_SIGINT:
        raise KeyboardInterrupt
    target = x + result.x[:n]
    return np.where(target > 1e-12, target, 0)
