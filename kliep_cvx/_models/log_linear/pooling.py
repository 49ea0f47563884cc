"""When only levels are balanced, rows in one cell of their table get one weight."""

import math
from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from ..._data.stream import RowStream
from ..._types import Floats, Indices
from .problem import Balancing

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
