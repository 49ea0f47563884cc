"""Figures of the training weights themselves."""

from dataclasses import dataclass

import numpy as np

from .._sampling.samples import Sample
from .._tables.stream import RowStream
from .._types import Floats, sum_by

WEIGHT_EDGES = np.logspace(-6, 10, 8 * 16 + 1)  # eight bars to a factor of ten
NEGLIGIBLE = 0.01  # such a row hardly sways a model


@dataclass(frozen=True)
class WeightFigures:
    """A row's part is its share of the sample's own weight, times its importance weight."""

    histogram: Floats
    largest: float
    largest_part: float
    negligible_share: float
    effective_size: float  # in rows, or in the observations that a table of counts stands for
    effective_share: float
    kept_share: float  # of the effective size before weighting


def weight_figures(train: Sample, weights: RowStream) -> WeightFigures:
    histogram, sums, largest = weights.reduce(_summarize, _merge)
    total, by_share, by_part, shares, negligible = sums
    if train.subsample.reading == "counts":
        rows = before = train.rows.total_weight
        size = rows * total**2 / by_share
    else:
        rows, before, size = train.rows.n_rows, 1 / shares, total**2 / by_part
    return WeightFigures(
        histogram,
        largest=float(largest[0]),
        largest_part=float(largest[1]),
        negligible_share=float(negligible),
        effective_size=float(size),
        effective_share=min(float(size / rows), 1.0),
        kept_share=float(size / before),
    )


def weighted_draw(train: Sample, weights: RowStream) -> Floats:
    """Return the part of each distinct row of the draw."""
    draw = train.subsample
    drawn, _ = weights.through_steps(weights.take(draw.positions))
    return sum_by(draw.origin, draw.origin_share * drawn, len(draw.rows))


def _summarize(weights: Floats, share: Floats) -> tuple[Floats, Floats, Floats]:
    weights = np.where(share > 0, weights, 0)
    part = share * weights
    bar = np.searchsorted(WEIGHT_EDGES[1:-1], weights)
    sums = part.sum(), part @ weights, part @ part, share @ share, share @ (weights < NEGLIGIBLE)
    largest = weights.max(), part.max()
    return sum_by(bar, share, len(WEIGHT_EDGES) - 1), np.array(sums), np.array(largest)


def _merge(first: tuple[Floats, ...], second: tuple[Floats, ...]) -> tuple[Floats, Floats, Floats]:
    return first[0] + second[0], first[1] + second[1], np.maximum(first[2], second[2])
