"""The kinds of difference that are tested for. Each gives p-values, which may be dependent."""

from functools import cached_property

import numpy as np
from scipy.special import betaln, chdtrc, ndtr, ndtri

from ..._data.folds import folds
from ..._data.prepare import Samples
from ..._data.ranks import Ranked
from ..._types import Floats, Indices
from .contrast import Contrast
from .scores import Dense, Levels, Scores, Tabled

_BINS = 1024
_RANKS = (np.arange(_BINS) + 0.5) / _BINS
_NORMAL = ndtri(_RANKS)
_TAILS = np.array([0.002, 0.012, 0.06])
_SHAPES = np.column_stack(
    [
        np.cos(np.pi * np.outer(_RANKS, np.arange(3, 9))),  # humps and waves; 1 and 2 are covered
        _RANKS[:, None] < _TAILS,
        _RANKS[:, None] > 1 - _TAILS,
    ]
)
_FEW_ROWS = 4  # a level with fewer cannot be significant, so it would only dilute the others
_COMMON_SHARE = 0.03  # such a level counts as a column in the tests of several columns
_MANY_LEVELS = 12  # up to here, the levels of a column are common enough to count so
_RIDGE = 0.05  # keeps whitening from blowing up the rounding between near-equal columns
_MOST_WHITENED = 300  # columns; beyond it, whitening would cost more than the search
_MOST_PRODUCTS = 10**9  # multiplications for one matrix of correlations
_TESTED_PAIRS = 8
_LEADING_COMPONENTS = 3
_CONTINUOUS_VALUES = 10


class Families:
    """The tests, and the scores that they share."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._draws = samples.train.draw, samples.test.draw
        self._contrast = Contrast(*self._draws)
        self._columns = [column for column in samples.ranked if len(column.values) > 1]
        self._numbers = [c for c in self._columns if not c.is_text and c.n_observed > 1]
        self._bins = [rank_bins(column, self._contrast.pooled) for column in self._numbers]

    def locations(self) -> Floats:
        """Test whether a column's values are higher or lower."""
        return self._shapes(_NORMAL[:, None], self._bins)

    def spreads(self) -> Floats:
        """Test whether they are further from the middle."""
        return self._shapes(_NORMAL[:, None] ** 2, self._fine_bins)

    def shapes(self) -> Floats:
        """Test for humps, and for more or fewer rows in a tail."""
        return self._shapes(_SHAPES, self._fine_bins)

    def levels(self) -> Floats:
        """Test the share of each text, of missing values, and of each number that repeats."""
        counts, found = np.concatenate([draw.counts for draw in self._draws]), []
        for column in self._columns:
            tested = column.totals(counts) >= _FEW_ROWS
            if tested.any():
                p = self._p([Levels(column.position, len(tested))])
                found.append(simes(p[tested]))
        return np.array(found)

    def many_levels(self) -> Floats:
        """Test on one half of the rows what the other half says of a column's levels."""
        counts = np.concatenate([draw.counts for draw in self._draws])
        columns = [c for c in self._columns if _MANY_LEVELS < len(c.values) < 0.8 * counts.sum()]
        if not columns or min(draw.n_units for draw in self._draws) < _FEW_ROWS:
            return np.empty(0)
        splits = folds(*self._draws, 2, self._samples.seeds.stream("evidence"))
        halves = [Contrast(*self._draws, tuple(s.held_out for s in split)) for split in splits]
        z = [
            tested.z([_level_odds(column, learned) for column in columns])
            for learned, tested in (halves, halves[::-1])
        ]
        # Both ways round measure the same thing, so their mean is no better than one normal.
        p = _two_sided((z[0] + z[1]) / 2)
        if self._contrast.grouped:
            return p
        rarity = [Tabled(c.position, 1 / c.totals(counts)[:, None]) for c in columns if c.is_text]
        return np.append(p, self._p(rarity))

    def all_columns(self) -> Floats:
        """Test for small differences in many columns, along and against their correlations."""
        if self._standard.shape[1] < 2:
            return np.empty(0)
        return np.array([self._pooled(s) for s in (self._standard, self._whitened) if s.size])

    def all_spreads(self) -> Floats:
        """Test for a wider or narrower cloud, overall and along its longest directions."""
        if self._standard.shape[1] < 2:
            return np.empty(0)
        parts = [(s**2).sum(axis=1) for s in (self._standard, self._whitened) if s.size]
        if self._whitened.size:
            leading = self._components[1][:, -_LEADING_COMPONENTS:]
            parts += list((self._standard @ leading).T ** 2)
        return self._p([Dense(np.column_stack(parts))])

    def pairs(self) -> Floats:
        """Test the products of two columns, each less what the others predict of it."""
        scores, contrast = self._whitened, self._contrast
        if not scores.size:
            return np.empty(0)
        # Every pair counts as tested, but only those that could be significant are worked out.
        first, second = np.triu_indices(scores.shape[1])
        rough = scores.astype(np.float32)
        difference = (rough.T * contrast.signed.astype(np.float32)) @ rough
        squares = (rough**2 * np.sqrt(contrast.pooled).astype(np.float32)[:, None]).T
        promise = difference**2 / (squares @ squares.T + np.finfo(np.float32).eps)
        best = np.argsort(-promise[first, second])[:_TESTED_PAIRS]
        p = self._p([Dense(scores[:, first[best]] * scores[:, second[best]])])
        return np.append(p, np.ones(len(first) - len(p)))

    def gaps(self) -> Floats:
        """Test whether a handful of rows lie wholly, and far, outside the other sample."""
        sizes = [min(draw.size, draw.n_units) for draw in self._draws]
        by_rank = 2 * np.exp(betaln(sizes[0] + 1, sizes[1] + 1)) * (sum(sizes) + 1)
        larger, found = int(sizes[1] > sizes[0]), []
        for column in self._numbers:
            cells = [column.values[column.position[side.rows]] / 2 for side in self._contrast.sides]
            many, few = (cells[k][~np.isnan(cells[k])] for k in (larger, 1 - larger))
            gap = 0.0
            if len(few) == len(cells[1 - larger]) and len(many) >= len(cells[larger]) / 2:
                gap = max(few.min() - many.max(), many.min() - few.max())
            # As in Chebyshev's bound, chance falls with the square of the distance.
            varied = gap > 0 and len(np.unique(many)) >= _CONTINUOUS_VALUES
            far = (np.ptp(many) / (np.ptp(many) + gap)) ** 2 if varied else 1
            found.append(min(1, by_rank * far * len(cells[larger]) / len(many)) if gap > 0 else 1)
        return np.array(found)

    @cached_property
    def _fine_bins(self) -> list[Indices]:
        return [b for b, c in zip(self._bins, self._numbers, strict=True) if c.n_observed > 2]

    @cached_property
    def _standard(self) -> Floats:
        """Normal scores and common levels, with mean 0 and variance 1."""
        pooled = self._contrast.pooled
        parts = [np.append(_NORMAL, 0)[bins] for bins in self._bins]
        for column in self._columns:
            first = 0 if column.is_text else column.n_observed
            common = first + np.flatnonzero(column.totals(pooled)[first:].round(9) >= _COMMON_SHARE)
            parts += [column.position == level for level in common[: len(column.values) - 1]]
        scores = np.array(parts, dtype=float).reshape(-1, len(pooled))
        scores -= (scores @ pooled)[:, None]
        deviation = np.sqrt(scores**2 @ pooled)
        scores /= np.maximum(deviation, np.finfo(float).eps)[:, None]
        return scores.T

    @cached_property
    def _components(self) -> tuple[Floats, Floats]:
        scaled = self._standard * np.sqrt(self._contrast.pooled)[:, None]
        return np.linalg.eigh(scaled.T @ scaled)

    @cached_property
    def _whitened(self) -> Floats:
        if not 2 <= self._standard.shape[1] <= _MOST_WHITENED:
            return np.empty((0, 0))
        variances, directions = self._components
        return self._standard @ ((directions / np.sqrt(variances + _RIDGE)) @ directions.T)

    def _pooled(self, scores: Floats) -> float:
        """Refer the sum of squares to the chi-squared law that has its first three moments."""
        units = self._contrast.unit_scores(scores)
        units = units[:: 1 + units.size * min(units.shape) // _MOST_PRODUCTS]
        length = np.sqrt(np.einsum("ij,ij->j", units, units))
        units = (units / np.maximum(length, np.finfo(float).eps)).astype(np.float32)
        products = units.T @ units if len(units) > units.shape[1] else units @ units.T
        second, third = float(np.sum(products**2)), float(np.sum(products @ products * products))
        if second == 0:
            return 1.0
        variances = self._contrast.pooled @ scores**2
        excess = np.sum(self._contrast.z([Dense(scores)]) ** 2) - np.count_nonzero(variances)
        freedom = second**3 / third**2
        return float(chdtrc(freedom, max(freedom + excess * second / third, 0)))

    def _shapes(self, table: Floats, bins: list[Indices]) -> Floats:
        table = np.vstack([table - table.mean(axis=0), np.zeros(table.shape[1])])
        return self._p([Tabled(column, table) for column in bins])

    def _p(self, scores: list[Scores]) -> Floats:
        return _two_sided(self._contrast.z(scores)) if scores else np.empty(0)


def rank_bins(column: Ranked, weight: Floats) -> Indices:
    """Return the bin of each cell's middle rank; a missing one gets a last bin of its own."""
    totals = column.totals(weight)[: column.n_observed]
    below = np.cumsum(totals)
    bins = np.minimum(
        ((below - totals / 2) * (_BINS / below[-1]) + 1e-6).astype(np.int16), _BINS - 1
    )
    return np.append(bins, np.int16(_BINS))[column.position]


def simes(p: Floats, weights: Floats | None = None) -> float:
    """Return one p-value for many. Unlike Bonferroni's, it loses nothing if they are all equal."""
    weights = np.ones(len(p)) if weights is None else weights
    order = np.argsort(p)
    return float(np.min(p[order] * weights.sum() / np.cumsum(weights[order]), initial=1))


def _level_odds(column: Ranked, contrast: Contrast) -> Scores:
    """Score each level by how much more of the test sample has it, shrunk if it is rare."""
    shares = column.totals(contrast.pooled) + 1 / len(column.values)
    return Tabled(column.position, (column.totals(contrast.signed) / shares)[:, None])


def _two_sided(z: Floats) -> Floats:
    return 2 * ndtr(-z)
