"""Tests of the levels of one column at a time: texts, missing values and repeated numbers."""

import numpy as np

from ..._data.folds import folds
from ..._data.ranks import Ranked
from ..._types import Floats
from .contrast import Contrast
from .pair import Pair, like_chi_squared, simes, two_sided
from .scores import Levels, Scores, Tabled

_FEW_ROWS = 4  # a level with fewer cannot be significant, so it would only dilute the others
_MANY_LEVELS = 12  # up to here, levels are common enough for the tests of several columns
_MOSTLY_UNIQUE = 0.8  # so many levels for each row leave too few repeats to compare


def each_level(pair: Pair) -> Floats:
    """Test the share of each level."""
    scores: list[Levels] = []
    for column in pair.columns:
        tested = column.totals(pair.counts) >= _FEW_ROWS
        if count := int(tested.sum()):
            # The untested share a last level, which is then ignored.
            level = np.where(tested, np.cumsum(tested) - 1, count)
            scores.append(Levels(level[column.position], count + 1))
    found = np.split(pair.p(scores), np.cumsum([levels.count for levels in scores], dtype=int))
    return np.array([simes(p[:-1]) for p in found[:-1]])


def all_levels(pair: Pair) -> Floats:
    """Test for small differences in many levels."""
    most = _MOSTLY_UNIQUE * pair.counts.sum()
    columns = [column for column in pair.columns if _MANY_LEVELS < len(column.values) < most]
    if not columns or min(draw.n_units for draw in pair.draws) < _FEW_ROWS:
        return np.empty(0)
    if pair.contrast.exchangeable:
        return np.array([_pearson(pair, column) for column in columns])
    # With weights or groups, one half of the rows says which way to look in the other.
    splits = folds(*pair.draws, 2, pair.samples.seeds.stream("evidence"))
    halves = [Contrast(*pair.draws, tuple(part.held_out for part in split)) for split in splits]
    z = [
        tested.z([_level_odds(column, learned) for column in columns])
        for learned, tested in (halves, halves[::-1])
    ]
    # Both ways round measure the same thing, so their mean is no better than one normal.
    return two_sided((z[0] + z[1]) / 2)


def rare_levels(pair: Pair) -> Floats:
    """Test whether one sample has more texts that are rare, as new ones are."""
    columns = [c for c in pair.columns if c.is_text and len(c.values) > _MANY_LEVELS]
    if pair.contrast.grouped:  # a text is then as common as its group is large
        return np.empty(0)
    return pair.p([Tabled(c.position, 1 / c.totals(pair.counts)[:, None]) for c in columns])


def _pearson(pair: Pair, column: Ranked) -> float:
    """Pearson's test, with the binomial's own cumulants, which keep it valid for rare levels."""
    rows, (train, test) = column.totals(pair.counts), (draw.size for draw in pair.draws)
    coin = train * test / (train + test) ** 2
    squares = column.totals(pair.contrast.signed) ** 2 * (train + test) ** 2 * coin / rows
    skew, fourth = (1 - 4 * coin) / (rows * coin), (1 - 6 * coin) / (rows * coin)
    sixth = (1 - 30 * coin + 120 * coin**2) / (rows * coin) ** 2
    third = np.sum(8 + 12 * fourth + 10 * skew + sixth)
    return like_chi_squared(squares.sum() - len(rows), np.sum(2 + fourth), third)


def _level_odds(column: Ranked, contrast: Contrast) -> Scores:
    """Score each level by how much more of the test sample has it, shrunk if it is rare."""
    shares = column.totals(contrast.pooled) + 1 / len(column.values)
    return Tabled(column.position, (column.totals(contrast.signed) / shares)[:, None])
