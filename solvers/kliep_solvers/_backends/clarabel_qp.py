"""A small dense quadratic program with inequality constraints, by Clarabel.

A cap gives many nearly identical constraints. They defeat active-set methods, but an
interior-point method does not have to choose among them.
"""

import numpy as np
from scipy import sparse

from .._numerics import Floats
from .containment import errors_as_solver_error

# The multipliers become a certificate, so they are wanted to nearly the last digit. Callers scale
# their data; Clarabel's own scaling and regularisation left 1 hard problem in 50 uncertified.
_SETTINGS = {
    "tol_gap_abs": 1e-13,
    "tol_gap_rel": 1e-13,
    "tol_feas": 1e-13,
    "equilibrate_enable": False,
    "dynamic_regularization_enable": False,
    "static_regularization_constant": 1e-13,
    "iterative_refinement_abstol": 1e-15,
    "iterative_refinement_reltol": 1e-15,
    "max_threads": 1,
    "verbose": False,
}
_UNUSED = 1e-10  # an interior point never reaches 0, so less than this counts as 0


def solve_qp(
    hessian: Floats, linear: Floats, rows: Floats, bounds: Floats
) -> tuple[Floats, Floats]:
    """Minimise ``x @ hessian @ x / 2 - linear @ x`` for ``x >= 0`` and ``rows @ x <= bounds``.

    Returns ``x`` and the multipliers of ``rows``.
    """
    import clarabel

    n = len(linear)
    settings = clarabel.DefaultSettings()
    for name, value in _SETTINGS.items():
        setattr(settings, name, value)
    with errors_as_solver_error("CLARABEL"):
        result = clarabel.DefaultSolver(
            sparse.csc_array(np.triu(hessian)),
            -linear,
            sparse.csc_array(np.vstack([-np.eye(n), rows])),
            np.append(np.zeros(n), bounds),
            [clarabel.NonnegativeConeT(n + len(rows))],
            settings,
        ).solve()
    x, duals = np.array(result.x), np.maximum(result.z, 0)  # only duals >= 0 prove a bound
    return np.where(x < np.minimum(duals[:n], _UNUSED), 0, np.maximum(x, 0)), duals[n:]
