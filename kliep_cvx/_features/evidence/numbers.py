"""Tests of one column of numbers at a time. Each gives p-values, which may be dependent."""

import numpy as np
from scipy.special import betaln

from ..._types import Floats, Indices
from .pair import NORMAL, RANKS, Pair
from .scores import Tabled

_TAILS = np.array(
    [0.002, 0.012, 0.06]
)  # five times apart, so that one of them suits any few outliers
_SHAPES = np.column_stack(
    [
        np.cos(np.pi * np.outer(RANKS, np.arange(3, 9))),  # humps and waves; 1 and 2 are covered
        RANKS[:, None] < _TAILS,
        RANKS[:, None] > 1 - _TAILS,
    ]
)
_CONTINUOUS_VALUES = 10  # fewer may be codes, whose distances mean nothing


def locations(pair: Pair) -> Floats:
    """Test whether a column's values are higher or lower."""
    return _of_ranks(pair, NORMAL[:, None], pair.bins)


def spreads(pair: Pair) -> Floats:
    """Test whether they are further from the middle."""
    return _of_ranks(pair, NORMAL[:, None] ** 2, pair.fine_bins)


def shapes(pair: Pair) -> Floats:
    """Test for humps, and for more or fewer rows in a tail."""
    return _of_ranks(pair, _SHAPES, pair.fine_bins)


def gaps(pair: Pair) -> Floats:
    """Test whether a handful of rows lie wholly, and far, outside the other sample."""
    sizes = [min(draw.size, draw.n_units) for draw in pair.draws]
    by_rank = 2 * np.exp(betaln(sizes[0] + 1, sizes[1] + 1)) * (sum(sizes) + 1)
    larger, found = int(sizes[1] > sizes[0]), []
    for column in pair.numbers:
        cells = [column.values[column.position[side.rows]] / 2 for side in pair.contrast.sides]
        many, few = (cells[k][~np.isnan(cells[k])] for k in (larger, 1 - larger))
        gap = 0.0
        if len(few) == len(cells[1 - larger]) and len(many) >= len(cells[larger]) / 2:
            gap = max(few.min() - many.max(), many.min() - few.max())
        # As in Chebyshev's bound, chance falls with the square of the distance.
        varied = gap > 0 and len(np.unique(many)) >= _CONTINUOUS_VALUES
        far = (np.ptp(many) / (np.ptp(many) + gap)) ** 2 if varied else 1
        found.append(min(1, by_rank * far * len(cells[larger]) / len(many)) if gap > 0 else 1)
    return np.array(found)


def _of_ranks(pair: Pair, table: Floats, bins: list[Indices]) -> Floats:
    table = np.vstack([table - table.mean(axis=0), np.zeros(table.shape[1])])
    return pair.p([Tabled(column, table) for column in bins])
