"""Damped Newton on NumPy and SciPy: the fast default, in one pass over the rows for each step."""

import numpy as np

from ..._programs.log_linear.ascent import StepSolver, ascend, exact_step
from ..._programs.log_linear.passes import Evaluation
from ..._programs.log_linear.problem import LogLinearProblem
from ..._programs.program import Answer

_AIM = 0.01  # of the tolerance: users expect exact means, and it takes at most one more step


def newton(problem: LogLinearProblem, *, tol: float, max_iter: int = 300) -> Answer:
    """Solve by Newton steps, each of them by Cholesky or non-negative least squares."""
    return newton_steps(problem, exact_step, tol, max_iter)


def newton_steps(
    problem: LogLinearProblem,
    solve: StepSolver,
    tol: float,
    max_iter: int,
    start: Evaluation | None = None,
) -> Answer:
    """Climb until the certificate holds with room to spare, or the targets prove impossible."""
    slack = problem._slack
    best = start or problem._evaluate(np.zeros(problem.shape[1]), True)
    least, iterations, status = best.error(slack), 0, "stalled"
    steps = ascend(problem._evaluate, best, slack, solve)
    while least > _AIM * tol and (tried := next(steps, None)):
        iterations += 1
        error, before = tried.error(slack), least
        if error < least:
            best, least = tried, error
        if before <= tol and error > before / 2:
            break  # only rounding in the targets is left
        if least > tol and tried.shortfall(slack) > tol:
            status = "infeasible"
            break
        if iterations == max_iter:
            status = "iteration limit"
            break
    return Answer(best.x, iterations, "converged" if least <= tol else status, best)
