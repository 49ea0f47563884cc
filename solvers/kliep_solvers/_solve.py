"""Run any solver, then have the program repair and certify its answer."""

import math
import time
import warnings
from collections.abc import Mapping
from importlib import import_module
from numbers import Real
from typing import Any

from ._errors import ConvergenceWarning, SolverError
from ._programs import program_of
from ._programs.program import AnyProblem, UnusablePointError
from ._registry import SolverLike, check_size, solver_for
from ._solution import Solution


def solve(
    problem: AnyProblem,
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
    program, solver = program_of(problem), solver_for(problem, solver)
    check_size(solver, *problem.shape, program=program.name)
    method = solver._on(program.name)
    if options is not None:
        method._check_options(options)
    for package in method.requires:  # an import is not solve time
        import_module(package)

    began = time.perf_counter()
    answer = program.forced_answer(problem) or method._run(problem, tol, options or {})
    try:
        certificate = program.certify(problem, answer, tol)
    except UnusablePointError as error:
        raise SolverError(f"Solver {solver.name!r} {error}") from None
    solution = program.solution_type(
        **certificate._asdict(),
        iterations=answer.iterations,
        seconds=time.perf_counter() - began,
        solver=solver.name,
        status=answer.status,
        remedy=method.remedy,
    )
    if warn and not solution.certified:
        warnings.warn(solution.advice, ConvergenceWarning, stacklevel=2)
    return solution


def check_tol(tol: float) -> None:
    """Raise a ValueError unless ``tol`` is a positive number."""
    if not (isinstance(tol, Real) and 0 < tol < math.inf):
        raise ValueError(f"tol must be a positive number, got {tol!r}.")
