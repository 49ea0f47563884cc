"""The objective and its gradient on every test row and every basis function."""

import numpy as np

from ._problem import Problem
from ._rows import Floats


def evaluate(problem: Problem, x: Floats) -> tuple[float, Floats]:
    """Return the objective and the gradient at ``x``."""
    fitted = problem.matrix @ x
    objective = problem.share @ np.log(fitted) + problem.offset
    return float(objective), (problem.share / fitted) @ problem.matrix
