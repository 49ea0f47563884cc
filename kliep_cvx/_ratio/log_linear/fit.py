"""From the program to a ratio and the training weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from kliep_solvers import InfeasibleError, LogLinearProblem

from ..._sampling.design import Tables
from ..._sampling.samples import Samples
from ..._tables.stream import RowStream
from ..._types import Floats, Indices
from ..interface import Solved, finite_exp, training_weights
from .lcv import Validation, cross_validate
from .program import Balancing, Settings
from .ratio import LogLinearModel, LogLinearRatio

_MAX_CELLS = 2**19  # 4 MB for each chunk's counts
_FEW_ROWS = 2000  # they are solved sooner than pooled


@dataclass(frozen=True)
class Pooled:
    """The same program on the cells that have rows."""

    program: Balancing
    sizes: tuple[int, ...]
    cells: Indices

    def spread(self, weights: RowStream, rows: RowStream) -> RowStream:
        """Give each of the coded ``rows`` its cell's weight."""
        table = np.zeros(math.prod(self.sizes))
        table[self.cells] = weights.through_steps(weights.parts)[0]
        return rows.then(partial(_look_up, self.sizes, table), 1).cached()


def pool(program: Balancing) -> Pooled | None:
    """Pool the rows in one pass, or return None if that is not possible or not worth it."""
    columns, rows = program.columns, program.rows
    sizes = tuple(len(column.levels) + 2 for column in columns)  # an unknown text, and missing
    if program.base or rows.n_rows <= _FEW_ROWS or any(c.kind != "text" for c in columns):
        return None
    if math.prod(sizes) > _MAX_CELLS:
        return None
    share, count = rows.reduce(partial(_totals, sizes), add)
    cells = np.flatnonzero(count)
    coded = np.column_stack(np.unravel_index(cells, sizes)).astype(float)
    coded[coded == np.subtract(sizes, 1)] = np.nan
    stream = RowStream(rows.role, None, [(coded, share[cells])], [len(cells)], len(sizes), 1.0)
    return Pooled(replace(program, rows=stream), sizes, cells)


def _cell_numbers(sizes: tuple[int, ...], coded: Floats) -> Indices:
    number = np.zeros(len(coded))
    for size, cells in zip(sizes, coded.T, strict=True):
        number = number * size + np.fmin(cells, size - 1)
    return number.astype(np.intp)


def _look_up(sizes: tuple[int, ...], table: Floats, coded: Floats) -> Floats:
    return table[_cell_numbers(sizes, coded)]


def _totals(sizes: tuple[int, ...], coded: Floats, share: Floats) -> Floats:
    number = _cell_numbers(sizes, coded)
    return np.array([np.bincount(number, part, math.prod(sizes)) for part in (share, None)])


def validate(
    program: Balancing, tables: Tables, samples: Callable[[], Samples], settings: Settings
) -> Validation:
    """Rank the candidates for the slack. A lone one needs no folds, and so no samples."""
    if len(settings.slacks) > 1:
        return cross_validate(program, tables, samples(), settings)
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
        return stream, rows.reduce_beside(stream, ratio.features.weighted_means, add)
    scores = problem.matrix @ ratio.coefficients
    weights = finite_exp(
        ratio.scaled(scores if problem.log_base is None else scores + problem.log_base)
    )
    weights = weights if ratio.cap is None else np.minimum(weights, ratio.cap)
    stream = replace(rows, parts=[(weights, rows.parts[0][1])], steps=(), widest=1)
    return stream, (problem.share * weights) @ problem.matrix
