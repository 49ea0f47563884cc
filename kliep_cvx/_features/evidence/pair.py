"""The two draws as the tests see them. What several tests need is worked out once."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from ..._data.prepare import Samples
from ..._data.ranks import Ranked
from ..._types import Floats, Indices
from .contrast import Contrast
from .scores import Scores

_BINS = 1024  # of ranks; the narrowest tail that is tested has two
RANKS = (np.arange(_BINS) + 0.5) / _BINS
NORMAL = ndtri(RANKS)
_COMMON_SHARE = 0.03  # such a level counts as a column in the tests of several columns
_RIDGE = 0.05  # keeps whitening from blowing up the rounding between near-equal columns
_MOST_WHITENED = 300  # columns; beyond it, whitening would cost more than the search


class Pair:
    """No score here depends on which sample a row is in."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        self.draws = samples.train.draw, samples.test.draw
        self.contrast = Contrast(*self.draws)
        self.counts = np.concatenate([draw.counts for draw in self.draws]).astype(float)
        self.columns = [column for column in samples.ranked if len(column.values) > 1]
        self.numbers = [c for c in self.columns if not c.is_text and c.n_observed > 1]
        self.bins = [_rank_bins(column, self.contrast.pooled) for column in self.numbers]

    @cached_property
    def fine_bins(self) -> list[Indices]:
        return [b for b, c in zip(self.bins, self.numbers, strict=True) if c.n_observed > 2]

    @cached_property
    def standard(self) -> Floats:
        """Normal scores and common levels, with mean 0 and variance 1."""
        pooled = self.contrast.pooled
        parts = [np.append(NORMAL, 0)[bins] for bins in self.bins]
        for column in self.columns:
            first = 0 if column.is_text else column.n_observed
            common = first + np.flatnonzero(column.totals(pooled)[first:].round(9) >= _COMMON_SHARE)
            parts += [column.position == level for level in common[: len(column.values) - 1]]
        scores = np.array(parts, dtype=float).reshape(-1, len(pooled))
        scores -= (scores @ pooled)[:, None]
        deviation = np.sqrt(scores**2 @ pooled)
        scores /= np.maximum(deviation, np.finfo(float).eps)[:, None]
        return scores.T

    @cached_property
    def components(self) -> tuple[Floats, Floats]:
        scaled = self.standard * np.sqrt(self.contrast.pooled)[:, None]
        return np.linalg.eigh(scaled.T @ scaled)

    @cached_property
    def whitened(self) -> Floats:
        if not 2 <= self.standard.shape[1] <= _MOST_WHITENED:
            return np.empty((0, 0))
        variances, directions = self.components
        return self.standard @ ((directions / np.sqrt(variances + _RIDGE)) @ directions.T)

    def p(self, scores: Sequence[Scores]) -> Floats:
        return two_sided(self.contrast.z(scores)) if scores else np.empty(0)


def simes(p: Floats, weights: Floats | None = None) -> float:
    """Return one p-value for many. Unlike Bonferroni's, it loses nothing if they are all equal."""
    weights = np.ones(len(p)) if weights is None else weights
    order = np.argsort(p)
    return float(np.min(p[order] * weights.sum() / np.cumsum(weights[order]), initial=1))


def two_sided(z: Floats) -> Floats:
    return 2 * ndtr(-z)


def like_chi_squared(excess: float, variance: float, third: float) -> float:
    """Refer a sum's excess over its mean to the chi-squared law with its next two cumulants."""
    if variance <= 0 or third <= 0:
        return 1.0
    freedom = 8 * variance**3 / third**2
    return float(chdtrc(freedom, max(freedom + 4 * excess * variance / third, 0)))


def _rank_bins(column: Ranked, weight: Floats) -> Indices:
    """Return the bin of each cell's middle rank; a missing one gets a last bin of its own."""
    totals = column.totals(weight)[: column.n_observed]
    below = np.cumsum(totals)
    bins = np.minimum(
        ((below - totals / 2) * (_BINS / below[-1]) + 1e-6).astype(np.int16), _BINS - 1
    )
    return np.append(bins, np.int16(_BINS))[column.position]
