"""One pass over a sample that counts each column's values in fine bins."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._data.prepare import Sample
from .._data.schema import Column, Schema
from .._data.stream import RowStream
from .._types import Floats

_FINE_BINS = 1000
_BARS = 24
_LARGEST = np.finfo(float).max
_MAX_WEIGHT_EXPONENT = 10
WEIGHT_EDGES = np.logspace(-6, _MAX_WEIGHT_EXPONENT, 8 * (_MAX_WEIGHT_EXPONENT + 6) + 1)


@dataclass(frozen=True)
class Bins:
    """Bin k holds values above ``edges[k - 1]`` up to ``edges[k]``; the very last, the missing."""

    edges: Floats
    bars: Floats  # some of the edges, evenly spaced, to draw with; empty if each value gets a bar
    center: float
    unit: float  # moments are taken about the centre in this unit, to keep their digits


@dataclass(frozen=True)
class Tally:
    """Sums over rows. Arrays have a row for the plain shares and, if weighed, one for weighted."""

    counts: list[Floats]
    moments: Floats  # by column: the sums of the observed values, and of their squares
    weight_counts: Floats
    squares: Floats  # sum of share x weight, and of share x weight squared
    largest: Floats  # weight, and share x weight

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            list(map(np.add, self.counts, other.counts)),
            self.moments + other.moments,
            self.weight_counts + other.weight_counts,
            self.squares + other.squares,
            np.maximum(self.largest, other.largest),
        )


def choose_bins(schema: Schema, train: Sample, test: Sample) -> list[Bins]:
    """Put edges at the observations' values, or at quantiles if there are very many."""
    rows = np.vstack([side.draw.rows.take(side.draw.origin, axis=0) for side in (train, test)])
    return list(map(_bins, schema.columns, rows.T))


def tally(side: Sample, bins: list[Bins], weights: RowStream | None) -> Tally:
    if weights is None:
        return side.rows.reduce(partial(_tally_chunk, bins), Tally.__add__)
    return side.rows.reduce_beside(weights, partial(_tally_chunk, bins), Tally.__add__)


def _bins(column: Column, cells: Floats) -> Bins:
    if column.kind == "text":
        return Bins(np.arange(len(column.levels), dtype=float), np.empty(0), 0.0, 1.0)
    values = np.sort(cells[~np.isnan(cells)])
    if not len(values):
        return Bins(np.empty(0), np.empty(0), 0.0, 1.0)
    tail = len(values) // 200
    low, high = values[tail], values[-1 - tail]
    if low == high:
        low, high = values[0], values[-1]
    edges, bars = np.unique(values), np.empty(0)
    if len(edges) > _BARS:
        if len(edges) > 4 * _FINE_BINS:
            edges = values[np.linspace(0, len(values) - 1, _FINE_BINS).astype(np.intp)]
            edges = np.append(edges, np.nextafter(edges, -np.inf)[1:][np.diff(edges) == 0])
        bars = 2 * np.linspace(low / 2, high / 2, _BARS + 1)
        edges = np.union1d(edges, bars)
    return Bins(edges, bars, float(values[len(values) // 2]), float(high / 2 - low / 2) or 1.0)


def _count(cells: Floats, shares: Floats, edges: Floats) -> Floats:
    """Sum the shares in each bin. Sorting is several times faster than a search for each cell."""
    order = np.argsort(cells)
    below = np.zeros((len(shares), len(cells) + 1))
    np.cumsum(shares.take(order, axis=1), axis=1, out=below[:, 1:])
    ends = np.searchsorted(cells[order], np.append(edges, [_LARGEST, np.inf]), side="right")
    return np.diff(below.take(np.append(0, ends), axis=1))


def _tally_chunk(
    bins: list[Bins], coded: Floats, share: Floats, weights: Floats | None = None
) -> Tally:
    shares = share[None]
    weight_counts: Any = np.zeros(0)
    squares, largest = np.zeros(2), np.zeros(2)
    if weights is not None:
        weights = np.where(share > 0, weights, 0)
        shares = np.array([share, share * weights])
        position = np.searchsorted(WEIGHT_EDGES[1:-1], weights)
        weight_counts = np.bincount(position, share, len(WEIGHT_EDGES) - 1)
        squares = np.array([shares[1].sum(), shares[1] @ weights])
        largest = np.array([weights.max(), shares[1].max()])
    counts, moments = [], np.empty((len(shares), len(bins), 2))
    for index, (column, cells) in enumerate(zip(bins, coded.T, strict=True)):
        missing = np.isnan(cells)
        counts.append(_count(np.where(missing, np.inf, cells), shares, column.edges))
        with np.errstate(over="ignore"):
            values = np.clip((cells - column.center) / column.unit, -1e100, 1e100)
        values[missing] = 0
        moments[:, index, 0], moments[:, index, 1] = shares @ values, shares @ values**2
    return Tally(counts, moments, weight_counts, squares, largest)
