"""Cut columns into bins for the trees, so that units and extreme values cannot matter to them."""

from typing import NamedTuple

import numpy as np

from ..._types import Floats, Indices, sum_by
from ..trees import Cells
from ..variables import Lookup
from .measures import Tabulated

BINS = 63  # as accurate as 255 on public tables, in two thirds of the time
_MAX_COLUMNS = 48  # bounds the time; the smooth terms see the others
_FEW_ROWS = 10  # a level with fewer gets no place of its own in the order


class Binned(NamedTuple):
    """A column as the trees see it."""

    source: Cells | Lookup
    bins: Floats  # of each row; NaN for missing
    edges: Floats  # between the bins, on the source's scale


def bin_columns(tables: list[Tabulated], is_test: Floats, weight: Floats) -> list[Binned]:
    """Bin the columns that differ most. Rows of weight 0 have no say, so they can be held out."""
    residual = weight * (is_test - weight @ is_test / weight.sum())
    if len(tables) > _MAX_COLUMNS:
        signal = [_best_split(table, residual, weight) for table in tables]
        tables = [tables[index] for index in np.sort(np.argsort(signal)[-_MAX_COLUMNS:])]
    return [_binned(table, residual, weight) for table in tables]


def quantile_bins(shares: Floats) -> Indices:
    """Return a bin for each of some sorted values."""
    if len(shares) <= BINS:
        return np.arange(len(shares))
    middle = (np.cumsum(shares) - shares / 2) / shares.sum()
    return np.minimum(middle * BINS, BINS - 1).astype(np.intp)


def _binned(table: Tabulated, residual: Floats, weight: Floats) -> Binned:
    source, values, rank = _ordered(table, residual, weight)
    last = np.flatnonzero(np.diff(quantile_bins(sum_by(rank, table.shares[:-1]))))
    bins = np.append(np.searchsorted(last, rank), np.nan)[table.position]
    return Binned(source, bins, values[last] / 2 + values[last + 1] / 2)


def _ordered(
    table: Tabulated, residual: Floats, weight: Floats
) -> tuple[Cells | Lookup, Floats, Indices]:
    """Return a source, its sorted values, and the rank of each of the column's values in them."""
    if not table.is_text or len(table.values) <= 2:
        return Cells(table.column), table.values, np.arange(len(table.values))
    excess, rows = (table.totals(values)[:-1] for values in (residual, weight))
    shift = np.where(rows < _FEW_ROWS, 0, excess / (rows + _FEW_ROWS))
    values, rank = np.unique(shift, return_inverse=True)
    return Lookup(table.column, table.values, shift), values, rank


def _best_split(table: Tabulated, residual: Floats, weight: Floats) -> float:
    rank = _ordered(table, residual, weight)[2]
    rank = np.append(rank, len(rank))
    excess, rows = (np.cumsum(sum_by(rank, table.totals(v))) for v in (residual, weight))
    return float(np.max(excess**2 / (rows * (1 - rows / rows[-1]) + _FEW_ROWS)))
