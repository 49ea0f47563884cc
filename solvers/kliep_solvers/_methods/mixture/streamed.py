"""Newton's method for test rows that can only be visited in passes.

A sample gives the start. Each pass then gives a model that fits in memory, exact for the rows
that are fitted worst and quadratic for the rest, and the model's optimum is the next point.
"""

from dataclasses import dataclass

import numpy as np

from ..._programs.mixture.constraints import Constraints
from ..._programs.mixture.likelihood import Likelihood
from ..._programs.mixture.passes import Evaluation, make_pass, stack
from ..._programs.mixture.problem import Problem
from ..._programs.mixture.program import Findings
from ..._programs.mixture.scaling import scale_rows
from ..._programs.program import Answer
from ..._rows import Floats, Indices, KernelRows, load_rows
from .sqp import QuadraticSolver, Starter, sqp

_HARD_ROWS = 4000  # a step on these costs little beside a pass
_MODEL_STEPS = 100  # a guard only: a model takes about ten
_MAX_IDLE_PASSES = 5  # the gap does not fall at every pass, so a few may bring nothing
_PROGRESS = 1e-9  # a smaller gain in the objective may be rounding
_MAX_SLOPE = 1e50  # stands in for infinity at a row that the point leaves nothing
_MIN_MARGIN = 1e-3  # columns this near to entering often do, even at the last step
_CURVED_COLUMNS = (32, 128)  # the fewest and the most that are curved before they are in use


@dataclass(frozen=True)
class _Model(Likelihood):
    """The hard rows' likelihood plus a quadratic around ``base``, curved only on ``columns``."""

    base: Floats
    slope: Floats
    columns: Indices
    curvature: Floats

    def gradient(self, x: Floats, fitted: Floats) -> Floats:
        # Without its curvature a column's gain would be overrated, so only hard rows vouch for it.
        slope = np.zeros(len(x))
        moved = (x - self.base)[self.columns]
        slope[self.columns] = self.slope[self.columns] - self.curvature @ moved
        return super().gradient(x, fitted) + slope

    def hessian(self, columns: Indices, fitted: Floats) -> Floats:
        hessian = super().hessian(columns, fitted)
        _, here, there = np.intersect1d(columns, self.columns, return_indices=True)
        hessian[np.ix_(here, here)] += self.curvature[np.ix_(there, there)]
        return hessian

    def rescale(self, x: Floats) -> Floats:
        return x


def streamed_sqp(
    problem: Problem,
    rows: KernelRows,
    qp: QuadraticSolver,
    tol: float,
    max_iter: int,
    start: Starter | None = None,
) -> Answer:
    """Solve with one pass over the test rows for each iteration, and one to confirm the last."""
    constraints = Constraints(problem)
    log_kernel, share = load_rows(*rows.sample())
    sample = Likelihood(np.empty(log_kernel.shape, order="F"), share)
    scale_rows(log_kernel, problem._log_b, out=sample.matrix)
    x = start(sample, constraints) if start else sample.start(problem.start)
    x = sqp(sample, x, constraints, qp, tol / 10, _MODEL_STEPS).x
    gradient = sample.gradient(x, sample.matrix @ x)
    hard_share = min(_HARD_ROWS / rows.shape[0], 1)
    best_x, best_objective, best_gap, idle_passes = x, -np.inf, np.inf, 0

    for iteration in range(max_iter):
        columns = _curved_columns(
            x, constraints.reduced(gradient), margin=max(best_gap, _MIN_MARGIN)
        )
        hard_below = np.quantile(
            sample.matrix @ x, hard_share, method="inverted_cdf", weights=share
        )
        sums = make_pass(problem, rows, x, columns, hard_below)
        objective, gradient = sums.objective, np.minimum(sums.gradient, _MAX_SLOPE)
        gap = np.log(constraints.reduced(gradient).max())
        if gap <= tol and not constraints.scan(x):
            findings = Findings(constraints, Evaluation(x, objective, sums.gradient))
            return Answer(x, iteration, "converged", findings)
        progressed = gap < best_gap or objective > best_objective + _PROGRESS
        idle_passes = 0 if progressed else idle_passes + 1
        if idle_passes == _MAX_IDLE_PASSES:
            return Answer(best_x, iteration, "stalled", Findings(constraints))
        best_gap = min(gap, best_gap)
        if iteration and objective > best_objective:  # the sample's point may break the cap
            best_x, best_objective = x, objective
        hard = stack(sums.hard, len(x))
        model = _Model(hard.matrix, hard.share, x, sums.easy_gradient, columns, sums.easy_hessian)
        x = _model_optimum(model, constraints, qp, tol / 10)
    return Answer(x, max_iter, "iteration limit", Findings(constraints))


def _model_optimum(
    model: _Model, constraints: Constraints, qp: QuadraticSolver, tol: float
) -> Floats:
    x = model.cover(model.base)
    while True:
        x = sqp(model, x, constraints, qp, tol, _MODEL_STEPS).x
        x = x / x.sum()
        if not constraints.scan(x):
            return constraints.repair(x)


def _curved_columns(x: Floats, reduced: Floats, margin: float) -> Indices:
    """Return the columns in use, and those nearest to entering: up to ``margin``, within reason.

    The Hessian on a hundred columns doubles the cost of a pass, but a missing column adds one.
    """
    near = np.clip(np.count_nonzero(reduced > 1 - margin), *_CURVED_COLUMNS)
    count = max(int(near), 2 * int(np.count_nonzero(x)))
    return np.sort(np.argsort(np.where(x > 0, -np.inf, -reduced))[:count])
