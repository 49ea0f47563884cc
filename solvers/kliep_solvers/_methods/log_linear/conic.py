"""The program through a cvxpy backend: as exponential cones, and then as quadratic steps."""

from functools import partial

import numpy as np

from ..._backends.cholesky import ridge_cholesky
from ..._backends.cvxpy_backend import Backend, BackendCalls
from ..._programs.log_linear.feasibility import refuse_if_impossible
from ..._programs.log_linear.problem import LogLinearProblem
from ..._programs.log_linear.rows import Block, positive
from ..._programs.program import Answer
from ..._rows import Floats
from .newton import newton_steps
from .scaled_step import scaled_step

# A cone for each of more rows takes seconds, and often ends in a numerical failure.
_MAX_CONES, _MAX_CONE_ENTRIES = 2000, 100_000
_MAX_STEPS = 100
_FLAT = 1e-12  # of the largest mean square: along such a direction no weight changes


def conic(
    backend: Backend, problem: LogLinearProblem, *, tol: float, max_iter: int | None = None
) -> Answer:
    """Hand a small program to the backend whole, and Newton steps for whatever is left to do.

    Backends fail on many or badly scaled cones, and their status cannot be trusted.
    """
    calls, slack = BackendCalls(backend.limited_to(max_iter)), problem._slack
    n_rows, n_features = problem.shape
    at = problem._evaluate(np.zeros(n_features), True)
    if at.error(slack) <= tol:
        return Answer(at.x, 0, "not needed", at)
    small = n_rows <= _MAX_CONES and n_rows * n_features <= _MAX_CONE_ENTRIES
    if small and (x := _solve_cones(calls, problem)) is not None:
        tried = problem._evaluate(x, True)
        if tried.error(slack) <= tol:
            return Answer(tried.x, calls.iterations, calls.status, tried)
        at = tried if tried.error(slack) < at.error(slack) else at
    answer = newton_steps(problem, partial(scaled_step, partial(_qp, calls)), tol, _MAX_STEPS, at)
    if not calls.gave_point:
        refuse_if_impossible(problem, tol)
        raise backend.no_point(calls.status)
    return answer._replace(iterations=calls.iterations, status=calls.status)


def _solve_cones(calls: BackendCalls, problem: LogLinearProblem) -> Floats | None:
    import cvxpy as cp

    rows, slack, cap = positive(problem._whole), problem.slack, problem.max_weight
    basis = _independent_directions(rows, slack == 0)
    y, intercept = cp.Variable(basis.shape[1]), cp.Variable()
    log_base = problem._log_base[problem.share > 0]
    log_weight = log_base + (rows.matrix @ basis) @ y + intercept
    if cap is None:
        mass = rows.share @ cp.exp(log_weight)
    else:
        excess = cp.Variable(len(log_base), nonneg=True)  # of a log weight over the cap's
        mass = rows.share @ (cp.exp(log_weight - excess) + cap * excess)
    objective = intercept - mass
    if (loose := slack > 0).any():
        objective -= slack[loose] @ cp.abs(basis[loose] @ y)
    found = calls.run(cp.Problem(cp.Maximize(len(log_base) * objective)), y)
    return None if found is None else basis @ found[0]


def _independent_directions(rows: Block, exact: np.ndarray) -> Floats:
    """Whiten the features that have no slack, since backends need a matrix of full rank."""
    matrix = rows.matrix[:, exact]
    values, vectors = np.linalg.eigh((rows.share * matrix.T) @ matrix)
    kept = values > _FLAT * values.max(initial=0)
    identity = np.eye(len(exact))
    whitened = identity[:, exact] @ vectors[:, kept] / np.sqrt(values[kept])
    return np.hstack([whitened, identity[:, ~exact]])


def _qp(calls: BackendCalls, hessian: Floats, slope: Floats, lower: Floats) -> Floats:
    """Return no step at all if the backend has no point, which ends the climb."""
    import cvxpy as cp

    y = cp.Variable(len(slope))
    objective = cp.sum_squares(ridge_cholesky(hessian) @ y) / 2 + slope @ y
    bounds = [y >= lower] if np.isfinite(lower).all() else []
    found = calls.run(cp.Problem(cp.Minimize(objective), bounds), y)
    return np.zeros(len(slope)) if found is None else found[0]
