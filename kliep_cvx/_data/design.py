"""The distinct rows of both samples, and how much independent evidence each one is.

The search works on these. They are sorted, so the order of the user's rows cannot matter.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._types import Floats, Indices


@dataclass(frozen=True)
class Draw:
    """One sample's distinct coded rows."""

    rows: Floats
    share: Floats  # of the sample's weight; sums to 1
    counts: Indices  # how many independent observations each row stands for
    origin: Indices  # for each row as it was given, its position in ``rows``
    origin_share: Floats

    @cached_property
    def size(self) -> float:
        """Kish's effective number of independent observations."""
        return float(1 / np.sum(self.share**2 / self.counts))


def observe(
    train: Floats, train_weight: Floats, test: Floats, test_weight: Floats
) -> tuple[Draw, Draw]:
    """Merge equal rows, whose weights must be positive."""
    distinct, position = distinct_rows(np.vstack([train, test]))
    sides = np.split(position, [len(train)])
    counts = [np.bincount(side, minlength=len(distinct)) for side in sides]
    present = [count > 0 for count in counts]

    def gather(side: int, weight: Floats) -> Draw:
        origin = (np.cumsum(present[side]) - 1)[sides[side]]
        repeats, merged = counts[side][present[side]], np.bincount(origin, weight)
        if repeats.max() == 1 and (merged % 1 == 0).all():  # a table of rows with their counts
            repeats = np.minimum(merged, 1e9 // (len(merged) + 1)).astype(np.intp)
        total = weight.sum()
        # Rows that repeat by chance, as in discrete data, mostly turn up in the other sample too.
        # Copies do not, nor do rows whose whole-number weights are no counts.
        extra = repeats - 1
        discrete = bool(extra @ present[1 - side][present[side]] > extra.sum() / 2)
        draws = _independent_draws(repeats, discrete)
        rows = distinct.compress(present[side], axis=0)
        return Draw(rows, merged / total, draws, origin, weight / total)

    return gather(0, train_weight), gather(1, test_weight)


def distinct_rows(rows: Floats) -> tuple[Floats, Indices]:
    """Return the sorted distinct rows, NaN equal to NaN, and each row's position among them."""
    keys = np.where(np.isnan(rows), np.inf, rows)
    order = np.argsort(keys[:, 0])
    is_new = np.ones(len(rows), dtype=bool)
    leading = keys[order, 0]
    if (leading[1:] == leading[:-1]).any():
        order = np.lexsort(keys.T[::-1])
        keys = keys[order]
        is_new[1:] = (keys[1:] != keys[:-1]).any(axis=1)
    position = np.empty(len(rows), dtype=np.intp)
    position[order] = np.cumsum(is_new) - 1
    return rows.take(order[is_new], axis=0), position


def _independent_draws(repeats: Indices, discrete: bool) -> Indices:
    if repeats.max() == 1 or len(repeats) < 10:
        return repeats
    if discrete:
        # Many counts share a factor only if the whole table was repeated. A balanced design,
        # with all counts equal, is the exception.
        stacked = len(repeats) >= 30 and repeats.min() < repeats.max()
        return repeats // np.gcd.reduce(repeats) if stacked else repeats
    usual = int(np.median(repeats))
    return np.where(repeats > 10 * usual, repeats // usual, 1)  # a real mass point keeps its count
