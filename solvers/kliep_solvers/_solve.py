"""Run any solver, then repair and certify its answer."""

import math
import time
import warnings
from collections.abc import Mapping
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np

from ._cap import constraints_of
from ._errors import ConvergenceWarning, SolverError
from ._passes import evaluate
from ._problem import Problem
from ._registry import SolverLike, check_size, get_solver
from ._rows import Floats
from ._solution import Solution
from ._solver import Answer


def solve(
    problem: Problem,
    solver: SolverLike = "auto",
    *,
    tol: float = 1e-6,
    options: Mapping[str, Any] | None = None,
    warn: bool = True,
) -> Solution:
    """Solve a problem and certify the answer by its duality gap.

    Parameters
    ----------
    problem : Problem
        The program to solve.
    solver : str, Solver or callable, default "auto"
        See :func:`get_solver`.
    tol : float, default 1e-6
        The gap at or below which the answer is certified.
    options : dict, optional
        Keyword arguments for the solver, such as ``max_iter``.
    warn : bool, default True
        Whether an answer that is not certified raises a :class:`ConvergenceWarning`.

    Returns
    -------
    Solution
        Always feasible, whether certified or not.

    Raises
    ------
    ValueError
        If the solver is unknown, or cannot take these options or this problem.
    SolverError
        If the solver gives no usable point.
    """
    check_tol(tol)
    solver = get_solver(solver, capped=problem.max_weight is not None)
    check_size(solver, *problem.shape)
    if options is not None:
        solver._check_options(options)

    if solver.name in {"ECOS", "CLARABEL", "SCS", "OSQP"}:  # an import is not solve time
        import_module("osqp" if solver.name == "OSQP" else "cvxpy")

    began = time.perf_counter()
    if problem._only_constant:
        x = np.append(np.zeros(problem.shape[1] - 1), 1)
        answer = Answer(x, status="a cap of 1 leaves only the constant")
        objective, gap, violation = evaluate(problem, x)[0], 0.0, 0.0
    else:
        answer = solver._run(problem, tol, options or {})
        cap = answer.cap or constraints_of(problem)
        x, violation = _onto_simplex(answer.x, problem.shape[1], solver.name)
        cap.scan(x)
        x, violation = cap.repair(x), max(violation, cap.excess(x))
        objective, gradient = evaluate(problem, x)
        gap = max(cap.gap(gradient, tol), 0.0) if np.isfinite(gradient).all() else math.inf
    solution = Solution(
        x=x,
        log_alpha=problem._log_alpha(x),
        objective=objective,
        gap=gap,
        certified=bool(gap <= tol),
        violation=violation,
        iterations=answer.iterations,
        seconds=time.perf_counter() - began,
        solver=solver.name,
        status=answer.status,
    )
    if warn and not solution.certified:
        warnings.warn(solution.advice, ConvergenceWarning, stacklevel=2)
    return solution


def check_tol(tol: float) -> None:
    """Raise a ValueError unless ``tol`` is a positive number."""
    if not (isinstance(tol, Real) and 0 < tol < math.inf):
        raise ValueError(f"tol must be a positive number, got {tol!r}.")


def _onto_simplex(point: Any, n_basis: int, name: str) -> tuple[Floats, float]:
    """Return the point clipped and rescaled onto the simplex, and how far off it was."""
    try:
        x = np.asarray(point, dtype=float)
    except (TypeError, ValueError):
        x = np.empty(())
    if x.shape != (n_basis,):
        raise SolverError(
            f"Solver {name!r} must return an array of {n_basis} numbers, one for each basis "
            f"function; it returned {type(point).__name__} of shape {x.shape}."
        )
    if not (np.isfinite(x).all() and x.max() > 0):
        raise SolverError(
            f"Solver {name!r} returned a point with NaN, infinity or no positive entry. "
            "Use solver='auto' or a wider kernel."
        )
    violation = float(max(abs(x.sum() - 1), -x.min()))
    x = np.maximum(x, 0)
    # Dividing by a sum that is 1 but for rounding would make the solver's last pass stale.
    return (x if violation < 1e-14 else x / x.sum()), violation
