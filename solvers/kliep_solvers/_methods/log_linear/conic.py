"""The exponential-cone program through a cvxpy backend."""

import numpy as np

from ..._backends.cvxpy_backend import Backend
from ..._programs.log_linear.feasibility import refuse_if_impossible
from ..._programs.log_linear.passes import Evaluation
from ..._programs.log_linear.problem import LogLinearProblem
from ..._programs.log_linear.rows import Block, positive
from ..._programs.program import Answer
from ..._rows import Floats

_MAX_ROUNDS = 20
_FLAT = 1e-12  # of the largest mean square: along such a direction no weight changes
_FIRST_RADIUS = 4.0  # of a round after a failed one, in standard deviations


def conic(
    backend: Backend, problem: LogLinearProblem, *, tol: float, max_iter: int | None = None
) -> Answer:
    """Solve the whole program, and again around the answer until the certificate holds.

    Backends fail when the optimum is far off, and their status cannot be trusted. So a round
    that brings nothing is repeated within a radius, and the smallest error wins.
    """
    backend, slack = backend.limited_to(max_iter), problem.slack
    rows = positive(problem._whole)
    basis = _independent_directions(rows, slack == 0)
    best = at = problem._evaluate(np.zeros(problem.shape[1]))
    iterations, status, radius, gave_point = 0, "not needed", None, False
    for attempt in range(_MAX_ROUNDS):
        if best.error(slack) <= tol / 2:
            return Answer(best.x, iterations, status, best)
        if attempt == 1 and best.violation(slack) > tol:
            refuse_if_impossible(problem, tol)
        x, steps, status = _solve_around(backend, problem, rows, basis, at, radius, attempt % 2)
        iterations, gave_point = iterations + steps, gave_point or x is not None
        tried = at if x is None else problem._evaluate(x)
        if tried.error(slack) < best.error(slack):
            best = at = tried
        elif tried.objective(slack) > at.objective(slack):
            at = tried
        else:
            radius = _FIRST_RADIUS if radius is None else radius / 2
    if not gave_point:
        raise backend.no_point(status)
    return Answer(best.x, iterations, status, best)


def _independent_directions(rows: Block, exact: np.ndarray) -> Floats:
    """Whiten the features that have no slack, since backends need a matrix of full rank."""
    matrix = rows.matrix[:, exact]
    values, vectors = np.linalg.eigh((rows.share * matrix.T) @ matrix)
    kept = values > _FLAT * values.max(initial=0)
    identity = np.eye(len(exact))
    whitened = identity[:, exact] @ vectors[:, kept] / np.sqrt(values[kept])
    return np.hstack([whitened, identity[:, ~exact]])


def _solve_around(
    backend: Backend,
    problem: LogLinearProblem,
    rows: Block,
    basis: Floats,
    at: Evaluation,
    radius: float | None,
    averaged: int,
) -> tuple[Floats | None, int, str]:
    """Return the backend's point if it has one, its iterations and its status."""
    import cvxpy as cp

    slack, cap = problem.slack, problem.max_weight
    step, shift = cp.Variable(basis.shape[1]), cp.Variable()
    log_weight = rows.log_weights(at.x) + at.intercept
    change = (rows.matrix @ basis) @ step + shift
    if cap is None:
        mass = np.exp(np.log(rows.share) + log_weight) @ cp.exp(change)
    else:
        excess = cp.Variable(len(log_weight), nonneg=True)  # of a log weight over the cap's
        mass = rows.share @ (cp.exp(log_weight + change - excess) + cap * excess)
    objective = shift - mass
    if (loose := slack > 0).any():
        objective -= slack[loose] @ cp.abs(at.x[loose] + basis[loose] @ step)
    program = cp.Problem(
        cp.Maximize(objective * (1 if averaged else len(log_weight))),
        [] if radius is None else [step <= radius, step >= -radius],
    )
    found, steps, status = backend.run(program, step)
    return None if found is None else at.x + basis @ found[0], steps, status
