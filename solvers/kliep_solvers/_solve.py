"""Run any solver, then repair and certify its answer."""

import math
import time
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._errors import ConvergenceWarning, SolverError
from ._evaluate import evaluate
from ._problem import Problem
from ._registry import SolverLike, check_size, get_solver
from ._rows import Floats
from ._solution import Solution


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
    if not 0 < tol < math.inf:
        raise ValueError(f"tol must be a positive number, got {tol!r}.")
    solver = get_solver(solver, capped=problem.max_weight is not None)
    check_size(solver, *problem.shape)
    if options is not None:
        solver._check_options(options)

    began = time.perf_counter()
    answer = solver._run(problem, tol, options or {})
    x, violation = _onto_simplex(answer.x, problem.shape[1], solver.name)
    objective, gradient = evaluate(problem, x)
    gap = max(math.log(gradient.max()), 0.0)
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
    violation = float(max(-x.min(), abs(x.sum() - 1)))
    x = np.maximum(x, 0)
    return x / x.sum(), violation
