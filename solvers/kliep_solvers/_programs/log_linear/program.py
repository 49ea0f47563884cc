"""The log-linear program's own certificate, which trusts no solver."""

from functools import partial
from operator import add
from typing import Any

import numpy as np

from ..._rows import Floats
from ..._solution import Solution
from ..program import Answer, Certificate, Program, UnusablePointError
from .feasibility import refuse_if_impossible
from .passes import Evaluation
from .problem import LogLinearProblem, block_weights
from .rows import Block

_LARGEST = 1e100  # a larger coefficient could overflow a log weight


class LogLinearSolution(Solution):
    """A solution whose weights always have mean 1, but meet the targets only if it is certified."""

    @property
    def advice(self) -> str:
        """Why the answer is not certified and what to do; empty if it is certified."""
        if self.certified:
            return ""
        return (
            f"Solver {self.solver!r} stopped with means up to {self.violation:.3g} standard "
            f"deviations further from their targets than allowed, and a duality gap of "
            f"{self.gap:.3g} (status: {self.status}). {self.remedy}"  # type: ignore[attr-defined]
        )


def _certify(problem: LogLinearProblem, answer: Answer, tol: float) -> Certificate:
    x, slack, at = _checked(answer.x, problem.shape[1]), problem._slack, answer.findings
    if not (isinstance(at, Evaluation) and at.x is x):
        at = problem._evaluate(x)
    violation, gap = at.violation(slack), at.gap(slack)
    if not violation <= tol:
        refuse_if_impossible(problem, tol)
    objective = at.objective(slack) + problem._log_mean_base
    certified = violation <= tol and gap <= tol
    return Certificate(x, np.array([at.intercept]), objective, gap, certified, violation)


def _checked(point: Any, n_features: int) -> Floats:
    try:
        x = np.asarray(point, dtype=float)
    except (TypeError, ValueError):
        x = np.empty(())
    if x.shape != (n_features,):
        raise UnusablePointError(
            f"must return an array of {n_features} coefficients, one for each feature; it "
            f"returned {type(point).__name__} of shape {x.shape}."
        )
    if not np.abs(x).max() < _LARGEST:
        raise UnusablePointError("returned a point with NaN or infinity. Use solver='auto'.")
    return x


def _forced_answer(problem: LogLinearProblem) -> Answer | None:
    if problem.max_weight != 1:
        return None
    return Answer(np.zeros(problem.shape[1]), status="a cap of 1 leaves only equal weights")


def _distance(problem: LogLinearProblem, x: Floats, other: Floats) -> float:
    points = [(point, problem._evaluate(point).intercept) for point in (x, other)]
    return problem._rows.reduce(partial(_moved_weight, points, problem.max_weight), add)


def _moved_weight(points: list[tuple[Floats, float]], cap: float | None, block: Block) -> float:
    one, two = (block_weights(x, intercept, cap, *block)[0] for x, intercept in points)
    return float(block.share @ np.abs(one - two)) / 2


LOG_LINEAR = Program(
    name="log-linear",
    problem_type=LogLinearProblem,
    row_noun="training rows",
    column_noun="features",
    fewer_columns="Balance fewer columns, or merge rare levels: each level is a feature.",
    forced_answer=_forced_answer,
    certify=_certify,
    distance=_distance,
    solution_type=LogLinearSolution,
)
