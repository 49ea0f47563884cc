"""Sequential quadratic programming: Newton's method with a choice of QP solver.

It minimises ``sum(x) - share @ log(matrix @ x)`` over ``x >= 0``, whose optimum sums to 1.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._programs.mixture.constraints import Constraints
from ..._programs.mixture.likelihood import Likelihood
from ..._programs.program import Answer
from ..._rows import Floats, Indices

_ROUNDING = 1e-14  # in a sum that should be 1
_IDLE = 1e-12  # a step that promises less is of use only if it narrows the gap
_NARROWER = 0.9  # of the smallest gap so far; any less of a fall may be rounding
_MAX_IDLE_STEPS = 5  # rounding sometimes frees a stuck point, so a few are allowed
_NEW_COLUMNS = 20  # may enter at any step; more only in proportion, as a QP's cost is cubic

# qp(hessian, slope, x, rows) minimises d @ hessian @ d / 2 - slope @ d subject to x + d >= 0
# and rows @ (x + d) <= 0, and returns x + d.
QuadraticSolver = Callable[[Floats, Floats, Floats, Floats], Floats]
# Returns a point to start from that neglects no row of the model.
Starter = Callable[[Likelihood, Constraints], Floats]


def sqp(
    model: Likelihood,
    x: Floats,
    constraints: Constraints,
    qp: QuadraticSolver,
    tol: float,
    max_iter: int,
) -> Answer:
    """Improve ``x`` until its gap is within ``tol``, keeping it under the cap's known rows."""
    x = constraints.repair(x)
    idle_steps, best_gap, promised = 0, np.inf, np.inf
    for iteration in range(max_iter):
        x = model.rescale(x)
        fitted = model.matrix @ x
        gradient = model.gradient(x, fitted)
        reduced = constraints.reduced(gradient)
        gap = reduced.max() - 1
        if gap <= tol and abs(x @ gradient - x.sum()) <= max(tol, _ROUNDING):
            return Answer(x, iteration, "converged")
        idle_steps += bool(promised < _IDLE and gap > _NARROWER * best_gap)
        best_gap = min(gap, best_gap)
        if idle_steps == _MAX_IDLE_STEPS:
            return Answer(x, iteration, "stalled")
        columns = _working_columns(x, reduced, constraints)
        hessian = model.hessian(columns, fitted)
        step = (
            constraints.enforce(partial(_target, qp, hessian, gradient, x, columns, constraints))
            - x
        )
        change = model.matrix @ step / fitted
        x = x + _step_length(change, model.share) * step
        promised = float(step[columns] @ hessian @ step[columns])
    return Answer(model.rescale(x), max_iter, "iteration limit")


def _working_columns(x: Floats, reduced: Floats, constraints: Constraints) -> Indices:
    """Return the columns in use and the most promising of the others."""
    working = x > 0
    promising = constraints.promising(reduced) & ~working
    room = max(_NEW_COLUMNS, int(np.count_nonzero(working)) // 2)
    if np.count_nonzero(promising) > room:
        promising[np.argsort(np.where(promising, reduced, -np.inf))[:-room]] = False
    working[-1] |= constraints.capped  # the constant keeps every step feasible
    return (working | promising).nonzero()[0]


def _target(
    qp: QuadraticSolver,
    hessian: Floats,
    gradient: Floats,
    x: Floats,
    columns: Indices,
    constraints: Constraints,
) -> Floats:
    """Minimise the quadratic model, in variables scaled to a curvature of at most 1."""
    rows = constraints.rows[:, columns]
    size = np.sqrt(np.maximum(hessian.diagonal(), 1))
    if len(rows):
        size = np.maximum(size, np.abs(rows).max(axis=0))
    target = np.zeros(len(x))
    slope = (gradient[columns] - 1) / size
    target[columns] = (
        qp(hessian / size / size[:, None], slope, x[columns] * size, rows / size) / size
    )
    return target if target.any() else x / 2


def _step_length(change: Floats, share: Floats) -> float:
    """Return a length that lowers the objective, given each row's relative change.

    The QP's linear gain is at least ``share @ change**2``, and ``log1p(t) >= t - 0.9 t**2``
    for ``t >= -0.6``: only longer steps need a test. No row may lose over 90% of its value.
    """
    drop = -change.min(initial=0)
    if drop <= 0.6:
        return 1.0
    length = min(1.0, 0.9 / drop)
    moved = length * change
    return length if share @ (np.log1p(moved) - moved + 0.9 * moved * change) >= 0 else 0.6 / drop
