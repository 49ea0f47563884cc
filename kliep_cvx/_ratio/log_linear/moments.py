"""One pass over a sample for the means, deviations and shares of the balanced columns."""

import math
from functools import partial, reduce
from typing import Any, Literal, NamedTuple

import numpy as np

from kliep_solvers import block_rows

from ..._sampling.margins import MISSING, read_mean
from ..._tables.schema import Column
from ..._tables.stream import RowStream
from ..._types import Floats

_SQUARABLE = 1e-280, 1e280  # sums of squares that have kept their digits
_TINY = float(np.finfo(float).tiny)
_WIDE = 16  # columns; with fewer, transposing the rows pays for itself in longer inner loops


class Moments(NamedTuple):
    """Each column's figures. ``mean`` and ``deviation`` are those of its observed values."""

    observed: Floats  # as shares of the sample
    missing: Floats
    mean: Floats
    deviation: Floats
    shares: dict[int, Floats]  # for each text column, its levels' shares of the sample


def measure(rows: RowStream, columns: tuple[Column, ...], spread: bool = True) -> Moments:
    """Measure coded rows, which may have further columns. Without ``spread``, deviations are 0."""
    sizes = {index: len(c.levels) for index, c in enumerate(columns) if c.kind == "text"}
    return rows.reduce(partial(_of_chunk, len(columns), sizes, spread), _merge)


def target_moments(columns: tuple[Column, ...], margins: dict[str, Any], train: Moments) -> Moments:
    """Restate the margins. A missing share that they do not give stays as it is in training."""
    missing, mean, shares = train.missing.copy(), np.zeros(len(columns)), {}
    for index, column in enumerate(columns):
        figure = margins[column.name]
        if isinstance(figure, dict):
            shares[index] = np.array([figure.get(level, 0.0) for level in column.levels])
            if MISSING in figure and MISSING not in column.levels:
                missing[index] = figure[MISSING]
                continue
            shares[index] *= 1 - missing[index]
        else:
            mean[index] = read_mean(column, figure)
        if not train.observed[index]:
            raise ValueError(
                f"Column {column.name!r} of X_train has only missing values, so no weights can "
                "meet its margin. Leave it out."
            )
    return Moments(1 - missing, missing, mean, np.zeros(len(columns)), shares)


def by_column(cells: Floats, origin: Floats) -> Floats:
    """Return ``(cells - origin).T``, laid out in memory whichever way is faster."""
    return np.subtract(cells.T, origin[:, None], order=layout(cells))


def layout(cells: Floats) -> Literal["C", "F"]:
    return "F" if cells.shape[1] >= _WIDE and cells.flags.c_contiguous else "C"


def _of_chunk(
    width: int, sizes: dict[int, int], spread: bool, coded: Floats, share: Floats
) -> Moments:
    size = block_rows(width)
    if len(share) <= size:
        return _of_block(sizes, spread, coded[:, :width], share)
    blocks = (slice(start, start + size) for start in range(0, len(share), size))
    return reduce(_merge, (_of_block(sizes, spread, coded[b, :width], share[b]) for b in blocks))


def _of_block(sizes: dict[int, int], spread: bool, cells: Floats, share: Floats) -> Moments:
    """Measure from the heaviest row, so that an offset costs no digits and a constant is exact."""
    width, gaps = cells.shape[1], None
    origin = cells[share.argmax()]
    centered = by_column(cells, origin)
    total = centered.dot(share)
    missing = np.zeros(width)
    observed = missing + share.sum()
    if math.isnan(sum(total.tolist())):
        gaps = np.isnan(cells.T)
        origin = np.nan_to_num(cells[(share * ~gaps).argmax(axis=1), np.arange(width)])
        centered = np.where(gaps, 0, by_column(cells, origin))
        total, observed, missing = centered.dot(share), ~gaps @ share, gaps @ share
    divisor = np.maximum(observed, _TINY)
    mean = total / divisor
    deviation = _deviation(centered, share, divisor, mean) if spread else np.zeros(width)
    shares: dict[int, Any] = {}
    for index, size in sizes.items():
        codes, weight = cells[:, index], share
        if gaps is not None:
            codes, weight = codes[~gaps[index]], share[~gaps[index]]
        shares[index] = np.bincount(codes.astype(np.intp), weight, size)[:size]
    return Moments(observed, missing, origin + mean, deviation, shares)


def _deviation(centered: Floats, share: Floats, divisor: Floats, mean: Floats) -> Floats:
    squares = np.einsum("ij,ij,j->i", centered, centered, share)
    if all(_SQUARABLE[0] < square < _SQUARABLE[1] for square in squares.tolist()):
        return np.sqrt(np.abs(squares / divisor - mean * mean))
    centered = centered * (share > 0)
    reach = np.maximum(np.abs(centered).max(axis=1), _TINY)
    squares = (centered / reach[:, None]) ** 2 @ share
    return reach * np.sqrt(np.abs(squares / divisor - (mean / reach) ** 2))


def _merge(one: Moments, two: Moments) -> Moments:
    observed = one.observed + two.observed
    divisor = np.where(observed, observed, 1)
    first, second, apart = one.observed / divisor, two.observed / divisor, two.mean - one.mean
    within = np.hypot(np.sqrt(first) * one.deviation, np.sqrt(second) * two.deviation)
    return Moments(
        observed,
        one.missing + two.missing,
        np.where(first, one.mean + second * apart, two.mean),
        np.hypot(within, np.sqrt(first * second) * apart),
        {index: shares + two.shares[index] for index, shares in one.shares.items()},
    )
