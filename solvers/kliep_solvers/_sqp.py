"""Sequential quadratic programming: Newton's method with a choice of QP solver.

It minimises ``sum(x) - share @ log(matrix @ x)`` over ``x >= 0``, whose optimum sums to 1.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ._cap import NoCap
from ._likelihood import Likelihood
from ._rows import Floats, Indices
from ._solver import Answer

# qp(hessian, slope, x, rows) minimises d @ hessian @ d / 2 - slope @ d subject to x + d >= 0
# and rows @ (x + d) <= 0, and returns x + d.
QuadraticSolver = Callable[[Floats, Floats, Floats, Floats], Floats]


def sqp(
    model: Likelihood, x: Floats, cap: NoCap, qp: QuadraticSolver, tol: float, max_iter: int
) -> Answer:
    """Improve ``x`` until its gap is within ``tol``, keeping it under the cap's known rows."""
    x = cap.repair(x)
    idle_steps = 0
    for iteration in range(max_iter):
        x = model.rescale(x)
        fitted = model.matrix @ x
        gradient = model.gradient(x, fitted)
        reduced = cap.reduced(gradient)
        if reduced.max() - 1 <= tol and abs(x @ gradient - x.sum()) <= max(tol, 1e-14):
            return Answer(x, iteration, "converged", cap)
        if idle_steps == 5:
            return Answer(x, iteration, "stalled", cap)
        columns = _working_columns(x, reduced, cap)
        hessian = model.hessian(columns, fitted)
        step = cap.enforce(partial(_target, qp, hessian, gradient, x, columns, cap)) - x
        change = model.matrix @ step / fitted
        x = x + _step_length(change, model.share) * step
        idle_steps += bool(step[columns] @ hessian @ step[columns] < 1e-18)
    return Answer(model.rescale(x), max_iter, "iteration limit", cap)


def _working_columns(x: Floats, reduced: Floats, cap: NoCap) -> Indices:
    """Return the columns in use and the most promising of the others."""
    working = x > 0
    promising = cap.promising(reduced) & ~working
    room = max(20, int(np.count_nonzero(working)) // 2)
    if np.count_nonzero(promising) > room:
        promising[np.argsort(np.where(promising, reduced, -np.inf))[:-room]] = False
    working[-1] |= type(cap) is not NoCap  # the constant keeps every step feasible
    return (working | promising).nonzero()[0]


def _target(
    qp: QuadraticSolver, hessian: Floats, gradient: Floats, x: Floats, columns: Indices, cap: NoCap
) -> Floats:
    """Minimise the quadratic model, in variables scaled to a curvature of at most 1."""
    rows = cap.rows[:, columns]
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
