"""The reference: gradient ascent with a line search, and no second derivatives."""

import numpy as np

from ..._programs.log_linear.problem import LogLinearProblem
from ..._programs.program import Answer

_SUFFICIENT = 1e-4  # Armijo's usual share of the gain that the slope promises
_MEMORY = 10  # the usual number of values that a non-monotone search may fall back to
_RATES = 1e-20, 1e8  # a smaller one changes no float, and a larger one loses half the digits
_ROUNDING = 1e-15  # in the objective


def projected_gradient(problem: LogLinearProblem, *, tol: float, max_iter: int = 5000) -> Answer:
    """Climb with Barzilai-Borwein steps, shortened until they beat the recent worst value.

    Shrinking a coefficient towards 0 by its slack projects its two parts onto the positive numbers.
    """
    slack = problem.slack
    at = problem._evaluate(np.zeros(problem.shape[1]))
    rate, recent = 1.0, [at.objective(slack)]
    for iteration in range(max_iter):
        if at.error(slack) <= tol / 2:
            return Answer(at.x, iteration, "converged", at)
        if at.shortfall(slack) > tol:
            return Answer(at.x, iteration, "infeasible", at)
        while True:
            moved = at.x - rate * at.means
            tried = problem._evaluate(np.sign(moved) * np.maximum(np.abs(moved) - rate * slack, 0))
            step = tried.x - at.x
            if tried.objective(slack) >= min(recent) + _SUFFICIENT * step @ step / rate - _ROUNDING:
                break
            if (rate := rate / 2) < _RATES[0]:
                return Answer(at.x, iteration, "stalled", at)
        curvature = float(step @ (tried.means - at.means))
        rate = min(float(step @ step) / curvature if curvature > 0 else 2 * rate, _RATES[1])
        at, recent = tried, [*recent[1 - _MEMORY :], tried.objective(slack)]
    return Answer(at.x, max_iter, "iteration limit", at)
