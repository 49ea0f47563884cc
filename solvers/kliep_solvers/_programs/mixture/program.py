"""The mixture program's own repair and certificate, which trust no solver."""

import math
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ..._rows import Floats, load_rows
from ..program import Answer, Certificate, Program, UnusablePointError
from .constraints import Constraints
from .passes import Evaluation, evaluate
from .problem import Problem
from .scaling import relative_kernel

_ROUNDING = 1e-14  # in a sum of some thousands of entries that should be 1


class Findings(NamedTuple):
    """What a built-in method learnt at the cost of passes over the rows."""

    constraints: Constraints  # with the capped rows that it met
    evaluation: Evaluation | None = None  # used only if the repair leaves its point as it is


def _forced_answer(problem: Problem) -> Answer | None:
    if not problem._only_constant:
        return None
    x = np.append(np.zeros(problem.shape[1] - 1), 1)
    return Answer(x, status="a cap of 1 leaves only the constant")


def _certify(problem: Problem, answer: Answer, tol: float) -> Certificate:
    x, violation = _onto_simplex(answer.x, problem.shape[1])
    if problem._only_constant:
        return Certificate(x, problem._log_alpha(x), evaluate(problem, x).objective, 0.0, True, 0.0)
    constraints, known = answer.findings or Findings(Constraints(problem))
    constraints.scan(x)
    x, violation = constraints.repair(x), max(violation, constraints.excess(x))
    at_x = known if known is not None and np.array_equal(known.x, x) else evaluate(problem, x)
    gap = math.inf
    if np.isfinite(at_x.gradient).all():
        gap = max(constraints.gap(at_x.gradient, tol), 0.0)
    return Certificate(x, problem._log_alpha(x), at_x.objective, gap, bool(gap <= tol), violation)


def _onto_simplex(point: Any, n_basis: int) -> tuple[Floats, float]:
    """Return the point clipped and rescaled onto the simplex, and how far off it was."""
    try:
        x = np.asarray(point, dtype=float)
    except (TypeError, ValueError):
        x = np.empty(())
    if x.shape != (n_basis,):
        raise UnusablePointError(
            f"must return an array of {n_basis} numbers, one for each basis "
            f"function; it returned {type(point).__name__} of shape {x.shape}."
        )
    if not (np.isfinite(x).all() and x.max() > 0):
        raise UnusablePointError(
            "returned a point with NaN, infinity or no positive entry. "
            "Use solver='auto' or a wider kernel."
        )
    violation = float(max(abs(x.sum() - 1), -x.min()))
    x = np.maximum(x, 0)
    # Dividing by a sum that is 1 but for rounding would make the solver's last pass stale.
    return (x if violation < _ROUNDING else x / x.sum()), violation


def _distance(problem: Problem, x: Floats, other: Floats) -> float:
    """Return the total variation distance between two points' training weights."""
    kernel = problem.train_log_kernel
    if kernel is None:
        return math.nan
    measure = partial(
        _moved_weight, problem.log_mass, problem._mixture(x) - problem._mixture(other)
    )
    if isinstance(kernel, np.ndarray):
        return measure(*load_rows(kernel, problem.train_weight))
    return kernel.reduce(measure, add)


def _moved_weight(log_mass: Floats, moved: Floats, log_kernel: Floats, share: Floats) -> float:
    return float(share @ np.abs(relative_kernel(log_kernel, log_mass) @ moved)) / 2


MIXTURE = Program(
    name="mixture",
    problem_type=Problem,
    row_noun="test rows",
    column_noun="centres",
    fewer_columns="Use fewer centres; a few hundred are usually enough.",
    forced_answer=_forced_answer,
    certify=_certify,
    distance=_distance,
)
