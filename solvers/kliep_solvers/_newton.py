"""Active-set Newton."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.optimize import nnls

from ._problem import Problem
from ._solver import Answer


def newton(problem: Problem, *, tol: float, max_iter: int = 200) -> Answer:
    """Minimise ``sum(x) - share @ log(matrix @ x)`` over ``x >= 0``; the optimum sums to 1."""
    matrix, share = problem.matrix, problem.share
    x = np.full(matrix.shape[1], 1 / matrix.shape[1])
    for _ in range(5):
        x *= (share / (matrix @ x)) @ matrix
    for iteration in range(max_iter):
        x /= x.sum()
        fitted = matrix @ x
        gradient = (share / fitted) @ matrix
        if gradient.max() <= 1 + tol / 2:
            return Answer(x, iteration, "converged")
        columns = np.flatnonzero((x > 0) | (gradient > 1))
        scaled = matrix[:, columns] * (np.sqrt(share) / fitted)[:, None]
        hessian = scaled.T @ scaled
        hessian += np.diag(1e-10 * np.maximum(hessian.diagonal(), 1))
        factor = dpotrf(hessian)[0]
        linear = hessian @ x[columns] + gradient[columns] - 1
        step = -x
        step[columns] += nnls(factor, dtrtrs(factor, linear, trans=1)[0], maxiter=30 * len(x))[0]
        change = matrix @ step / fitted
        length = 0.9 / max(0.9, -change.min())
        while length > 1e-12 and share @ np.log1p(length * change) < length * step.sum():
            length /= 2
        x += length * step
    return Answer(x, max_iter, "iteration limit")
