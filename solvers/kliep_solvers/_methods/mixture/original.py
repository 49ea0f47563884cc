"""The fixed-step iteration of Sugiyama et al. (2007), as pykliep runs it."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ..._errors import SolverError
from ..._programs.mixture.problem import Problem
from ..._programs.program import Answer
from ..._rows import Floats


def original(
    problem: Problem, *, max_iter: int = 5000, step: float = 1e-4, alpha_0: ArrayLike | None = None
) -> Answer:
    """Ascend the summed log likelihood in ``alpha``, with no scaling and no stopping test."""
    if not (isinstance(step, Real) and 0 < step < np.inf):
        raise ValueError(f"step must be a positive number, got {step!r}.")
    alpha = _first_alpha(alpha_0, problem.shape[1])
    log_kernel, share = problem._test_rows
    count = share * len(share)
    with np.errstate(all="ignore"):
        kernel, b = np.exp(log_kernel), np.exp(problem._log_b)
        kernel[kernel < np.finfo(float).tiny] = 0  # denormal numbers are slow
        for _ in range(max_iter):
            alpha = alpha + step * ((count / (kernel @ alpha)) @ kernel)
            alpha = np.maximum(alpha + (1 - b @ alpha) * b / (b @ b), 0)
            alpha /= b @ alpha
            if not np.isfinite(alpha).all():
                raise SolverError(
                    "Solver 'original' reached NaN: some test row has no weight, or some kernel "
                    "no training mass, in floating point. Use a wider kernel or solver='auto'."
                )
    return Answer(b * alpha, max_iter, "iteration limit")


def _first_alpha(alpha_0: ArrayLike | None, n_basis: int) -> Floats:
    if alpha_0 is None:
        return np.full(n_basis, 1 / n_basis)
    alpha = np.asarray(alpha_0, dtype=float).ravel()
    if len(alpha) != n_basis or not (alpha.min() >= 0 and 0 < alpha.max() < np.inf):
        raise ValueError(
            f"alpha_0 must hold {n_basis} finite, non-negative numbers, one for each basis "
            "function, not all zero."
        )
    return alpha
