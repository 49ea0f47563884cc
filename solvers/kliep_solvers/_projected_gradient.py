"""The reference: projected gradient ascent with an exact projection and a line search."""

import numpy as np

from ._likelihood import Likelihood
from ._problem import Problem
from ._rows import Floats
from ._solver import Answer


def projected_gradient(problem: Problem, *, tol: float, max_iter: int = 20_000) -> Answer:
    """Climb with Barzilai-Borwein steps, shortened until they beat the recent worst value."""
    model = Likelihood(problem.matrix, problem.share)
    x = model.em(1) if problem.start is None else model.rescale(model.cover(problem.start))
    fitted = model.matrix @ x
    gradient = model.gradient(x, fitted)
    rate, recent = 1.0, [0.0]  # the latest objectives, less the current one
    for iteration in range(max_iter):
        if gradient.max() - 1 <= tol / 2:
            return Answer(x, iteration, "converged")
        # A constant changes no projection, and without the 1 the small slopes keep their digits.
        step = _project(x + rate * (gradient - 1)) - x
        change = model.matrix @ step / fitted
        length = 0.9 / max(0.9, -change.min())
        promised = 1e-4 * (gradient - 1) @ step
        while True:
            gain = model.share @ np.log1p(length * change) - length * step.sum()
            if gain >= min(recent) + length * promised:
                break
            length /= 2
            if length < 1e-20:
                return Answer(x, iteration, "stalled")
        step *= length
        x = x + step
        fitted = model.matrix @ x
        previous, gradient = gradient, model.gradient(x, fitted)
        curvature = step @ (previous - gradient)
        rate = min(float(step @ step / curvature), 1e8) if curvature > 0 else 1.0
        recent = [value - gain for value in recent[-9:]] + [0.0]
    return Answer(x, max_iter, "iteration limit")


def _project(point: Floats) -> Floats:
    """Return the nearest point of the simplex."""
    point = point - point.max()
    thresholds = (np.cumsum(np.sort(point)[::-1]) - 1) / np.arange(1, len(point) + 1)
    return np.maximum(point - thresholds.max(), 0)
