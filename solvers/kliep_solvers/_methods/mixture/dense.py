"""Newton's method for test rows that are held in memory."""

from ..._programs.mixture.constraints import Constraints
from ..._programs.mixture.likelihood import Likelihood
from ..._programs.mixture.problem import Problem
from ..._programs.mixture.program import Findings
from ..._programs.program import Answer
from .sqp import QuadraticSolver, Starter, sqp


def dense_sqp(
    problem: Problem, qp: QuadraticSolver, tol: float, max_iter: int, start: Starter | None = None
) -> Answer:
    """Solve without the cap unless the start met it, then until no training row is above it."""
    model, constraints = Likelihood(problem.matrix, problem.share), Constraints(problem)
    x = start(model, constraints) if start else model.start(problem.start)
    first = constraints if len(constraints.rows) else Constraints(problem, ignore_cap=True)
    answer = sqp(model, x, first, qp, tol / 2, max_iter)
    iterations = answer.iterations
    while constraints.add_violated(answer.x) or constraints.scan(answer.x):
        answer = sqp(model, answer.x, constraints, qp, tol / 2, max_iter - iterations)
        iterations += answer.iterations
    return Answer(answer.x, iterations, answer.status, Findings(constraints))
