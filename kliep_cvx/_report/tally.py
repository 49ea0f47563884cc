"""Count each column's values in the training, the weighted training and the test sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._sampling.ranks import Ranked
from .._sampling.samples import Samples
from .._tables.schema import Column
from .._tables.sealing import SHARED_BY, coarse
from .._tables.stream import RowStream
from .._types import Floats

_FINE_BINS = 1000  # so a distance is off by 0.001 or so
_MOST_EXACT_VALUES = 4 * _FINE_BINS
_BARS = 24
TAIL = 0.005  # at each end, so that an outlier does not squeeze the bars
_LARGEST = np.finfo(float).max
_FARTHEST = 1e100  # in a column's own units; the square is still finite


@dataclass(frozen=True)
class Bins:
    """Bin k holds values above ``edges[k - 1]`` up to ``edges[k]``; the very last, the missing."""

    edges: Floats
    bars: Floats  # evenly spaced, to draw with; empty if each value gets a bar
    center: float = 0.0
    unit: float = 1.0  # moments are taken about the centre in this unit, to keep their digits

    def moments(self, cells: Floats, shares: Floats) -> Floats:
        """Return for each row of ``shares`` the sums of the observed values and their squares."""
        with np.errstate(over="ignore"):
            values = np.clip((cells - self.center) / self.unit, -_FARTHEST, _FARTHEST)
        values[np.isnan(values)] = 0
        return np.array([shares @ values, shares @ values**2]).T


class Tally(NamedTuple):
    """One column. Arrays have a row for the training, weighted training and test sample."""

    bins: Bins
    counts: Floats
    moments: Floats


def tallies(samples: Samples, weights: RowStream, drawn_weighted: Floats) -> Iterator[Tally]:
    """Use the subsamples if they hold every row, and else pass once over the samples.

    Margins have no rows, so their counts repeat those of the training rows.
    """
    train, test = samples.train, samples.sides[-1]
    if train.drawn_share == test.drawn_share == 1:
        return map(
            partial(_of_draws, samples, drawn_weighted), samples.schema.columns, samples.ranked
        )
    pooled = np.concatenate([side.subsample.share for side in samples.sides])
    bins = [
        _thinned(_bins(samples, column, ranked, totals := ranked.totals(pooled)), column, totals)
        for column, ranked in zip(samples.schema.columns, samples.ranked, strict=True)
    ]
    task = partial(_of_chunk, bins)
    first = train.rows.reduce_beside(weights, task, _add)
    second = [sums[:1] for sums in first] if test is train else test.rows.reduce(task, _add)
    both = [np.vstack(pair) for pair in zip(first, second, strict=True)]
    return map(Tally, bins, both[::2], both[1::2])


def _of_draws(samples: Samples, weighted: Floats, column: Column, ranked: Ranked) -> Tally:
    last = samples.sides[-1].subsample
    train, test = slice(len(weighted)), slice(-len(last.share), None)
    parts = (
        (samples.train.subsample.share, train),
        (weighted, train),
        (last.share, test),
    )
    totals = np.array([ranked.totals(*part) for part in parts])
    bins, observed = _bins(samples, column, ranked, totals[0] + totals[2]), ranked.n_observed
    counts = np.zeros((3, len(bins.edges) + 2))
    at = ranked.values[:observed].astype(np.intp) if ranked.is_text else slice(observed)
    counts[:, at], counts[:, -1] = totals[:, :observed], totals[:, observed:].sum(axis=1)
    return Tally(bins, counts, bins.moments(ranked.values, totals))


def _bins(samples: Samples, column: Column, ranked: Ranked, totals: Floats) -> Bins:
    """Give each level, or each drawn value, a bin."""
    values = ranked.values[: ranked.n_observed]
    if column.kind == "text" or not len(values):
        return Bins(np.arange(len(column.levels), dtype=float), np.empty(0))
    below = np.cumsum(totals[: len(values)])
    quantiles = np.array([TAIL, 0.5, 1 - TAIL])
    low, middle, high = values[np.searchsorted(below, below[-1] * quantiles)]
    if low == high:
        low, high = values[0], values[-1]
    # A saved report shows no row's own number, neither as a label nor as the end of a bar.
    first, last = coarse(float(low), float(high))
    bars = np.empty(0)
    if first < last and (len(values) > _BARS or _has_rare_value(samples, ranked)):
        bars = 2 * np.linspace(first / 2, last / 2, _BARS + 1)  # the whole range can overflow
    return Bins(values, bars, float(middle), float(high / 2 - low / 2) or 1.0)


def _has_rare_value(samples: Samples, ranked: Ranked) -> bool:
    counts = np.concatenate([side.subsample.counts for side in samples.sides])
    return bool(ranked.totals(counts)[: ranked.n_observed].min() < SHARED_BY)


def _thinned(bins: Bins, column: Column, totals: Floats) -> Bins:
    """Keep quantiles of very many values. A value that many rows share keeps its own bin."""
    edges = bins.edges
    if column.kind != "text" and len(edges) > _MOST_EXACT_VALUES:
        below = np.cumsum(totals[: len(edges)])
        edges = edges[np.searchsorted(below, np.linspace(0, below[-1], _FINE_BINS))]
        edges = np.append(edges, np.nextafter(edges, -np.inf)[1:][np.diff(edges) == 0])
    return Bins(np.union1d(edges, bins.bars), bins.bars, bins.center, bins.unit)


def _of_chunk(
    bins: list[Bins], coded: Floats, share: Floats, weights: Floats | None = None
) -> list[Floats]:
    """Return each column's counts and moments in turn."""
    shares = share[None] if weights is None else np.array([share, share * weights])
    return [
        sums
        for column, cells in zip(bins, coded.T, strict=True)
        for sums in (_count(cells, shares, column.edges), column.moments(cells, shares))
    ]


def _count(cells: Floats, shares: Floats, edges: Floats) -> Floats:
    """Sum the shares in each bin. Sorting is several times faster than a search for each cell."""
    cells = np.where(np.isnan(cells), np.inf, cells)
    order = np.argsort(cells)
    below = np.zeros((len(shares), len(cells) + 1))
    np.cumsum(shares.take(order, axis=1), axis=1, out=below[:, 1:])
    ends = np.searchsorted(cells[order], np.append(edges, [_LARGEST, np.inf]), side="right")
    return np.diff(below.take(np.append(0, ends), axis=1))


def _add(first: list[Floats], second: list[Floats]) -> list[Floats]:
    return list(map(np.add, first, second))
