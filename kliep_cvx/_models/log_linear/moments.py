"""One pass over a sample for the means, deviations and shares of the balanced columns."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from kliep_solvers import block_rows

from ..._data.column import Column
from ..._data.stream import RowStream
from ..._types import Floats

_SQUARABLE = 1e-140, 1e140  # deviations whose squares keep their digits


class Moments(NamedTuple):
    """Each column's figures. ``mean`` and ``deviation`` are those of its observed values."""

    observed: Floats  # as shares of the sample
    missing: Floats
    mean: Floats
    deviation: Floats
    shares: dict[int, Floats]  # for each text column, its levels' shares of the sample


def measure(rows: RowStream, columns: tuple[Column, ...]) -> Moments:
    """Measure coded rows, which may have further columns after ``columns``."""
    sizes = {index: len(c.levels) for index, c in enumerate(columns) if c.kind == "text"}
    return rows.reduce(partial(_of_chunk, len(columns), sizes), _merge)


def _of_chunk(width: int, sizes: dict[int, int], coded: Floats, share: Floats) -> Moments:
    size = block_rows(width)
    blocks = (slice(start, start + size) for start in range(0, len(share), size))
    return reduce(_merge, (_of_block(sizes, coded[b, :width], share[b]) for b in blocks))


def _of_block(sizes: dict[int, int], cells: Floats, share: Floats) -> Moments:
    if not share.all():
        cells, share = cells[share > 0], share[share > 0]
    total, gaps = share @ cells, None
    observed, missing = np.full(len(total), share.sum()), np.zeros(len(total))
    if np.isnan(total).any():
        gaps = np.isnan(cells)
        cells = np.where(gaps, 0, cells)
        total, observed, missing = share @ cells, share @ ~gaps, share @ gaps
    divisor = np.where(observed, observed, 1)
    mean = total / divisor
    centered = cells - mean
    if gaps is not None:
        centered[gaps] = 0
    drift = share @ centered / divisor  # the rounding in the mean
    with np.errstate(over="ignore", invalid="ignore"):
        deviation = np.sqrt(np.maximum(share @ centered**2 / divisor - drift**2, 0))
    for index in np.flatnonzero(~((deviation > _SQUARABLE[0]) & (deviation < _SQUARABLE[1]))):
        values = centered[:, index] - drift[index] * (1 if gaps is None else ~gaps[:, index])
        reach = np.abs(values).max(initial=0) or 1.0
        deviation[index] = reach * np.sqrt(share @ (values / reach) ** 2 / divisor[index])
    shares = {}
    for index, size in sizes.items():
        weight = share if gaps is None else share * ~gaps[:, index]
        shares[index] = np.bincount(cells[:, index].astype(np.intp), weight, size)[:size]
    return Moments(observed, missing, mean + drift, deviation, shares)


def _merge(one: Moments, two: Moments) -> Moments:
    observed = one.observed + two.observed
    divisor = np.where(observed, observed, 1)
    first, second, apart = one.observed / divisor, two.observed / divisor, two.mean - one.mean
    within = np.hypot(np.sqrt(first) * one.deviation, np.sqrt(second) * two.deviation)
    return Moments(
        observed,
        one.missing + two.missing,
        one.mean + second * apart,
        np.hypot(within, np.sqrt(first * second) * apart),
        {index: shares + two.shares[index] for index, shares in one.shares.items()},
    )
