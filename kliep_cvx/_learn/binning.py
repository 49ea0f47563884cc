"""Cut columns into ordered bins for trees, and shrink the means of levels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types import Floats, Indices, sum_by
from .variables import Cells, Lookup

BINS = 63  # as accurate as 255 on public tables
_FEW_ROWS = 10  # a level with fewer gets no place of its own in the order


class Binned(NamedTuple):
    """A column as each fold's trees see it. A missing cell lies below or above all others."""

    sources: Sequence[Cells | Lookup]  # for each fold
    edges: Sequence[Floats]  # for each fold, the upper end of each bin on the source's scale
    bins: NDArray[np.uint8]  # folds x rows
    missing_right: bool

    @property
    def width(self) -> int:
        return max(map(len, self.edges)) + self.missing_right


def _quantile_bins(shares: Floats) -> Indices:
    """Return a bin for each of some sorted values."""
    if len(shares) <= BINS:
        return np.arange(len(shares))
    middle = (np.cumsum(shares) - shares / 2) / shares.sum()
    return np.minimum(middle * BINS, BINS - 1).astype(np.intp)


def bin_column(
    column: int, cells: Floats, is_text: bool, residual: Floats, fitted: Floats
) -> list[Binned]:
    """Bin a column; twice if it has gaps, so that a split can send them either way.

    Numbers are binned once for all folds. Levels are put in the order of their mean residual on
    each fold's own rows. ``residual`` is weighted already, and has a row for each fold.
    """
    values, position = np.unique(cells, return_inverse=True)
    has_gaps = bool(np.isnan(values[-1]))
    values = values[: len(values) - has_gaps]
    if not len(values):
        return []
    shares = sum_by(position, fitted.sum(axis=0))[: len(values)]
    sources: list[Cells | Lookup] = [Cells(column)] * len(fitted)
    cuts = [_cut(values, shares)] * len(fitted)
    if is_text and len(values) > 2:
        for fold, weight in enumerate(fitted):
            sums, rows = (sum_by(position, v)[: len(values)] for v in (residual[fold], weight))
            means = np.where(rows < _FEW_ROWS, 0, sums / (rows + _FEW_ROWS)).astype(np.float32)
            distinct, rank = np.unique(means.astype(float), return_inverse=True)
            bins, ends = _cut(distinct, sum_by(rank, shares))
            sources[fold], cuts[fold] = Lookup(column, values, distinct[rank]), (bins[rank], ends)
    edges, found = [ends for _, ends in cuts], []
    for right in [False, True][: 1 + has_gaps]:
        table = np.array([np.append(bins, len(ends) if right else 0) for bins, ends in cuts])
        found.append(Binned(sources, edges, table.astype(np.uint8).take(position, axis=1), right))
    return [binned for binned in found if binned.width > 1]


def _cut(values: Floats, shares: Floats) -> tuple[Indices, Floats]:
    last = np.flatnonzero(np.diff(_quantile_bins(shares + np.finfo(float).tiny)))
    middle = values[last] / 2 + values[last + 1] / 2
    edges = np.where(middle < values[last + 1], middle, values[last])  # neighbouring floats
    return np.searchsorted(last, np.arange(len(values))), np.append(edges, np.inf)


def level_means(column: int, cells: Floats, residual: Floats, weight: Floats) -> Lookup:
    """Return each level's mean residual, shrunk as far as the variance between levels says.

    Rows of weight 0 have no say, so they can be held out.
    """
    known = ~np.isnan(cells) & (weight > 0)
    if not known.any():
        return Lookup(column, np.zeros(1), np.zeros(1))
    values, level = np.unique(cells[known], return_inverse=True)
    residual, weight = residual[known], weight[known]
    rows, sums = sum_by(level, weight), sum_by(level, weight * residual)
    pairs = rows @ rows - weight @ weight
    products = sums @ sums - np.sum((weight * residual) ** 2)
    if len(values) == len(level) or pairs <= 0 or products <= 0:
        return Lookup(column, values, np.zeros(len(values)))
    between, total = products / pairs, weight @ residual**2 / weight.sum()
    return Lookup(column, values, sums / (rows + max(total / between - 1, 0)))
