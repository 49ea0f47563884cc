"""One pass over the test rows: the objective, the gradient and a model for the next step."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._log_domain import log_or_minus_inf
from ..._rows import Floats, Indices, KernelRows, positive_rows
from .likelihood import Likelihood
from .problem import Problem
from .scaling import scale_rows

_MAX_HARD_ENTRIES = 2_000_000  # 16 MB
_NEAR_FLOOR = 1e-25  # below this, a fitted value may owe digits to the floor on the matrix


class Evaluation(NamedTuple):
    """The objective and the gradient at a point, on every row and every column."""

    x: Floats
    objective: float
    gradient: Floats


@dataclass(frozen=True)
class Sums:
    """What some rows add up to at a point.

    Hard rows, which the point fits badly, are kept whole instead of entering the easy rows'
    derivatives: a quadratic describes their logarithms poorly.
    """

    objective: float
    gradient: Floats
    easy_gradient: Floats
    easy_hessian: Floats
    hard: list[Likelihood]


def evaluate(problem: Problem, x: Floats) -> Evaluation:
    """Evaluate a point exactly, in one pass if the rows are streamed."""
    if not isinstance(problem.log_kernel, np.ndarray):
        sums = make_pass(problem, problem.log_kernel, x, np.empty(0, dtype=np.intp), 0.0)
        return Evaluation(x, sums.objective, sums.gradient)
    fitted = problem.matrix @ x
    if fitted.min() < _NEAR_FLOOR:
        return Evaluation(x, *_below_floor(problem._log_b, x, *problem._test_rows))
    objective = problem.share @ np.log(fitted) + problem.offset
    return Evaluation(x, float(objective), (problem.share / fitted) @ problem.matrix)


def make_pass(
    problem: Problem, rows: KernelRows, x: Floats, columns: Indices, hard_below: float
) -> Sums:
    """Sum over all rows, with the Hessian on ``columns``."""
    return rows.reduce(
        partial(_summarize, problem._log_b, x, columns, hard_below), partial(_merge, x, columns)
    )


def _summarize(
    log_b: Floats, x: Floats, columns: Indices, hard_below: float, block: Floats, share: Floats
) -> Sums:
    block, share = positive_rows(block, share)
    matrix = np.empty(block.shape, order="F")
    offset = share @ scale_rows(block, log_b, out=matrix)
    fitted = matrix @ x
    objective, gradient = float(share @ np.log(fitted) + offset), (share / fitted) @ matrix
    easy = Likelihood(matrix, share)
    easy_gradient, hard = gradient, []
    if (is_hard := fitted < hard_below).any():
        hard = [Likelihood(matrix[is_hard], share[is_hard])]
        easy = Likelihood(matrix, np.where(is_hard, 0, share))
        easy_gradient = easy.gradient(x, fitted)
    if fitted.min(initial=1) < _NEAR_FLOOR:
        objective, gradient = _below_floor(log_b, x, block, share)
    return Sums(objective, gradient, easy_gradient, easy.hessian(columns, fitted), hard)


def _merge(x: Floats, columns: Indices, one: Sums, two: Sums) -> Sums:
    gradient, hessian = one.easy_gradient + two.easy_gradient, one.easy_hessian + two.easy_hessian
    hard = one.hard + two.hard
    if sum(rows.matrix.size for rows in hard) > _MAX_HARD_ENTRIES:
        rows = stack(hard, len(x))
        fitted = rows.matrix @ x
        keep, fold = np.array_split(np.argsort(fitted), 2)
        folded = Likelihood(rows.matrix[fold], rows.share[fold])
        gradient += folded.gradient(x, fitted[fold])
        hessian += folded.hessian(columns, fitted[fold])
        hard = [Likelihood(rows.matrix[keep], rows.share[keep])]
    return Sums(one.objective + two.objective, one.gradient + two.gradient, gradient, hessian, hard)


def stack(parts: list[Likelihood], n_basis: int) -> Likelihood:
    """Join sets of rows, of which there may be none."""
    matrix = np.vstack([np.empty((0, n_basis)), *(part.matrix for part in parts)])
    return Likelihood(matrix, np.concatenate([np.empty(0), *(part.share for part in parts)]))


def _below_floor(
    log_b: Floats, x: Floats, log_kernel: Floats, share: Floats
) -> tuple[float, Floats]:
    """Evaluate in the log domain, for a point that leaves some row almost nothing."""
    log_matrix = log_kernel - log_b
    used = x > 0
    log_fitted = np.logaddexp.reduce(log_matrix[:, used] + log_or_minus_inf(x[used]), axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        gradient = share @ np.exp(log_matrix - log_fitted[:, None])
    return float(share @ log_fitted), np.nan_to_num(gradient, nan=np.inf, posinf=np.inf)
