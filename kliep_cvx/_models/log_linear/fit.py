"""From the program to a ratio and the training weights."""

from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from kliep_solvers import InfeasibleError, LogLinearProblem

from ..._data.groups import Groups
from ..._data.stream import RowStream
from ..._types import Floats
from ..interface import Solved, finite_exp, training_weights
from .features import BalancedFeatures
from .lcv import Validation, cross_validate
from .model import LogLinearModel, LogLinearRatio
from .pooling import pool
from .problem import Balancing
from .settings import Settings


def validate(
    program: Balancing, train: RowStream, test: RowStream | None, groups: Groups, settings: Settings
) -> Validation:
    """Rank the candidates for the slack. A lone one needs no folds."""
    if len(settings.slacks) > 1:
        return cross_validate(program, train, test, groups, settings)
    slack = settings.slacks[0]
    return Validation(
        np.array([np.nan if isinstance(slack, dict) else slack]), np.full((1, 1), np.nan)
    )


def fit_log_linear(
    program: Balancing, validation: Validation, settings: Settings
) -> Solved[LogLinearModel]:
    """Solve with the best slack that all the rows can meet."""
    order, rows, pooled = validation.order, program.rows, pool(program)
    program = program if pooled is None else pooled.program
    for index in order:
        problem = program.problem(settings.slacks[index])
        try:
            solution = settings.method.solve(problem)
            break
        except InfeasibleError:
            if index == order[-1] or validation.slack[index] == validation.slack.max():
                raise
            validation.scores[index] = -np.inf
    intercept = float(solution.log_alpha[0])
    ratio = LogLinearRatio(program.features, solution.x, intercept, program.cap, program.base)
    weights, left = _weigh(program, problem, ratio)
    weights = weights if pooled is None else pooled.spread(weights, rows)
    slack = program.by_name(settings.slacks[index])
    model = LogLinearModel(ratio, solution, slack, validation.table(), program.before, left)
    return Solved(model, weights, validation.trouble)


def _weigh(
    program: Balancing, problem: LogLinearProblem, ratio: LogLinearRatio
) -> tuple[RowStream, Floats]:
    """Return the training weights, and what is left of each difference under them."""
    rows = program.rows
    if not isinstance(problem.differences, np.ndarray):
        stream = training_weights(rows.then(ratio.log_weights, ratio.n_dimensions), ratio.cap)
        stream = stream.cached() if stream.lazy else stream
        wide = replace(rows, widest=len(ratio.features))
        return stream, wide.reduce_beside(stream, partial(_means, ratio.features), add)
    scores = problem.matrix @ ratio.coefficients
    weights = finite_exp(
        ratio.scaled(scores if problem.log_base is None else scores + problem.log_base)
    )
    weights = weights if ratio.cap is None else np.minimum(weights, ratio.cap)
    stream = replace(rows, parts=[(weights, rows.parts[0][1])], steps=(), widest=1)
    return stream, (problem.share * weights) @ problem.matrix


def _means(features: BalancedFeatures, coded: Floats, share: Floats, weights: Floats) -> Floats:
    return (share * weights) @ features.differences(coded)
