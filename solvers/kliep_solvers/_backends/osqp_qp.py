"""One quadratic program, by OSQP."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._numerics import Floats
from .containment import errors_as_solver_error

_SETTINGS = {
    "eps_abs": 1e-8,  # polishing supplies the remaining digits
    "eps_rel": 1e-8,
    "max_iter": 20_000,
    "scaling": 0,  # callers scale, knowing their problem
    "polishing": True,
    "delta": 1e-10,  # the default's 1e-6 would bound the accuracy of polishing
    "polish_refine_iter": 10,
    "verbose": False,
}


class OsqpResult(NamedTuple):
    """OSQP's last iterate, whether it converged or not."""

    x: Floats
    duals: Floats  # negative at a lower bound, positive at an upper one
    residual: float  # the larger of the primal and the dual one


def run_osqp(
    curvature: Floats,
    linear: Floats,
    limits: Floats,
    lower: Floats,
    upper: Floats | None = None,
    duals: Floats | None = None,
) -> OsqpResult:
    """Minimise ``x @ curvature @ x / 2 + linear @ x`` for ``lower <= limits @ x <= upper``.

    It starts from 0 and ``duals``. Nothing is printed, and Ctrl-C is passed on.
    """
    import osqp

    upper = np.full(len(lower), np.inf) if upper is None else upper
    duals = np.zeros(len(lower)) if duals is None else duals
    # Polishing prints if no constraint is active, so a spare variable is held at its bound.
    limits = np.pad(limits, (0, 1))
    limits[-1, -1] = 1
    with errors_as_solver_error("OSQP"):
        solver = osqp.OSQP(algebra="builtin")
        solver.setup(
            P=sparse.csc_matrix(np.pad(np.triu(curvature), (0, 1))),
            q=np.append(linear, 1),
            A=sparse.csc_matrix(limits),
            l=np.append(lower, 0),
            u=np.append(upper, np.inf),
            **_SETTINGS,
        )
        solver.warm_start(x=np.zeros(len(linear) + 1), y=np.append(duals, -1))
        result = solver.solve(raise_error=False)
    if result.info.status_val == osqp.SolverStatus.OSQP_SIGINT:
        raise KeyboardInterrupt
    return OsqpResult(result.x[:-1], result.y[:-1], max(result.info.prim_res, result.info.dual_res))
