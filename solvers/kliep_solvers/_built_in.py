"""The table of built-in solvers: the only file that knows solvers by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ._backends.cvxpy_backend import Backend
from ._methods.log_linear.conic import conic as log_linear_conic
from ._methods.log_linear.newton import newton as log_linear_newton
from ._methods.log_linear.osqp import osqp_sqp as log_linear_osqp
from ._methods.log_linear.projected_gradient import projected_gradient as log_linear_gradient
from ._methods.mixture.conic import CONIC_LIMITS, conic
from ._methods.mixture.newton import newton
from ._methods.mixture.original import original
from ._methods.mixture.osqp import osqp_sqp
from ._methods.mixture.projected_gradient import projected_gradient
from ._programs import LOG_LINEAR
from ._solver import Solver

# At their own tolerances, about 1e-8, the backends' points miss a gap of 1e-6.
_BACKENDS = (
    Backend(
        "ECOS",
        {"abstol": 1e-10, "reltol": 1e-10, "feastol": 1e-10},
        iteration_option="max_iters",
        interrupt=("exitFlag", -4),
        quiet=True,
    ),
    Backend(
        "CLARABEL",
        {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12},
        iteration_option="max_iter",
        quiet=True,
    ),
    Backend(
        "SCS",
        {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 1000},
        iteration_option="max_iters",
        interrupt=("status_val", -5),
        loses_interrupt=True,  # while it factors its matrix
    ),
)


def _log_linear(function: Callable[..., Any], **details: Any) -> dict[str, Solver]:
    """Declare a solver's log-linear method. All take the cap, and any number of rows."""
    details = {"max_columns": 5000, "max_entries": None} | details
    return {LOG_LINEAR.name: Solver("", function, takes_cap=True, **details)}


def conic_solver(backend: Backend, *packages: str) -> Solver:
    """Return the solver that hands every step to a cvxpy backend."""
    return Solver(
        backend.name,
        partial(conic, backend),
        takes_cap=True,
        requires=(*packages, "cvxpy"),
        other_programs=_log_linear(partial(log_linear_conic, backend)),
        **CONIC_LIMITS,
    )


# The limits on columns keep a dense Hessian, or a backend's factors, under a gigabyte.
DEFAULT = Solver(
    "newton",
    newton,
    takes_cap=True,
    max_columns=10_000,
    max_entries=None,
    remedy="Raise tol or the option max_iter, or use a wider kernel.",
    other_programs=_log_linear(
        log_linear_newton, remedy="Raise slack, tol or the option max_iter."
    ),
)
_REFERENCE = Solver(
    "projected-gradient", projected_gradient, other_programs=_log_linear(log_linear_gradient)
)
BUILT_IN = (
    DEFAULT,
    *(conic_solver(backend, backend.name.lower()) for backend in _BACKENDS),
    Solver(
        "OSQP",
        osqp_sqp,
        takes_cap=True,
        max_columns=5000,
        requires=("osqp",),
        other_programs=_log_linear(log_linear_osqp),
    ),
    _REFERENCE,
    Solver(
        "original",
        original,
        remedy="The paper's fixed step stops short; use solver='auto' for the optimum.",
    ),
)
# `compare` measures from the first of these that takes the problem.
REFERENCES = (_REFERENCE, DEFAULT)


def further_backends() -> dict[str, bool]:
    """Map cvxpy's other backends with exponential cones to whether they are installed."""
    from cvxpy.constraints import ExpCone
    from cvxpy.reductions.solvers.defines import INSTALLED_SOLVERS, SOLVER_MAP_CONIC

    return {
        name: name in INSTALLED_SOLVERS
        for name, backend in SOLVER_MAP_CONIC.items()
        # MOSEK declares its cones only once it is imported.
        if (ExpCone in backend.SUPPORTED_CONSTRAINTS or name == "MOSEK")
        # ECOS_BB is ECOS with branch and bound, which no program here has a use for.
        and name not in {"ECOS_BB", *(known.name for known in _BACKENDS)}
    }
