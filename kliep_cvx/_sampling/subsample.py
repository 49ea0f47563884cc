"""The sampling design: both samples' distinct rows, and how much independent evidence they are.

The order of the rows follows from their ranks, so neither it nor any random choice depends on the
order of the user's rows or columns, on units, or on the names of levels and groups.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices, sum_by
from .clusters import design_effects
from .ranks import Ranked, number_by_content, order_rows
from .repeats import Reading, Repeats, counted


class Drawn(NamedTuple):
    """Coded rows of positive weight, in the user's order."""

    rows: Floats
    weight: Floats
    group: Indices | None
    positions: Indices  # in the whole sample
    n_rows: int  # of the whole sample


@dataclass(frozen=True)
class Subsample:
    """One sample's distinct coded rows. Equal rows of different groups stay apart."""

    rows: Floats
    share: Floats  # of the sample's weight; sums to 1
    counts: Indices  # how many observations each row stands for
    group: Indices | None  # numbered alike in both samples
    reading: Reading  # what repeats and whole-number weights were taken for
    origin: Indices  # for each row as it was drawn, its position in ``rows``
    origin_share: Floats
    positions: Indices  # for each row as it was drawn, its position in the whole sample
    n_rows: int  # of the whole sample
    design_effect: float = 1.0  # how many of its observations are worth an independent one

    @cached_property
    def size(self) -> float:
        """The effective number of independent observations: Kish's, over the design effect."""
        return float(1 / np.sum(self.share**2 / self.counts) / self.design_effect)

    @cached_property
    def n_clusters(self) -> int:
        """The number of groups, or else of observations: the most folds that it can fill."""
        return int(self.counts.sum()) if self.group is None else len(np.unique(self.group))

    def whole_size(self, drawn_share: float) -> float:
        """Return ``size`` for the whole sample. More rows of the same groups add little."""
        rows = np.sum(self.share**2 / self.counts)
        if self.reading == "copies":
            rows = min(rows, np.sum(self.origin_share**2))
        return float(1 / (1 / self.size - rows * (1 - drawn_share)))


def observe(
    train: Drawn, test: Drawn, is_text: list[bool]
) -> tuple[Subsample, Subsample, list[Ranked]]:
    """Merge equal rows. Also return each column's ranks, over the rows of both draws."""
    stacked = np.empty((len(train.rows) + len(test.rows), len(is_text)), order="F")
    np.concatenate([train.rows, test.rows], out=stacked)
    columns = list(map(Ranked.of, stacked.T, is_text))
    number = order_rows(columns, len(train.rows))
    numbers = np.split(number, [len(train.rows)])
    repeats = Repeats(columns, numbers)
    groups = _numbered_groups([train.group, test.group], numbers)
    (first, kept), (second, more) = map(
        _merge, (0, 1), (train, test), numbers, groups, (repeats, repeats)
    )
    kept = np.append(kept, more + len(train.rows))
    columns = [column.of_rows(kept) for column in columns]
    if first.group is not None or second.group is not None:
        first, second = _with_design_effects(first, second, columns)
    return first, second, columns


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


def _numbered_groups(groups: list[Indices | None], numbers: list[Indices]) -> list[Indices | None]:
    given = [(side, group) for side, group in enumerate(groups) if group is not None]
    if not given:
        return groups
    labels = np.concatenate([group for _, group in given])
    labels = number_by_content(labels, np.concatenate([2 * numbers[s] + s for s, _ in given]))
    pieces = iter(np.split(labels, [len(given[0][1])]))
    return [None if group is None else next(pieces) for group in groups]


def _merge(
    side: int, drawn: Drawn, number: Indices, group: Indices | None, repeats: Repeats
) -> tuple[Subsample, Indices]:
    """Return the draw, and the position of a drawn row that equals each of its rows."""
    keys = number
    if group is not None:
        keys = np.unique(number * (group.max() + 1) + group, return_inverse=True)[1]
    times = np.bincount(keys)
    origin, times = (np.cumsum(times > 0) - 1)[keys], times[times > 0]
    kept = np.empty(len(times), dtype=np.intp)
    kept[origin] = np.arange(len(origin))
    weight = sum_by(origin, drawn.weight)
    if group is None:
        counts, reading = repeats.read(side, times, weight)
    elif len(np.unique(number)) == len(number) and repeats.are_counts(side, weight):
        counts, reading = counted(weight), "counts"
    else:
        counts, reading = times, "rows"
    total = weight.sum()
    draw = Subsample(
        rows=drawn.rows.take(kept, axis=0),
        share=weight / total,
        counts=counts,
        group=None if group is None else group[kept],
        reading=reading,
        origin=origin,
        origin_share=drawn.weight / total,
        positions=drawn.positions,
        n_rows=drawn.n_rows,
    )
    return draw, kept


def _with_design_effects(
    train: Subsample, test: Subsample, columns: list[Ranked]
) -> tuple[Subsample, Subsample]:
    draws, n_train = (train, test), len(train.rows)
    first, second = design_effects(
        columns,
        [slice(n_train), slice(n_train, None)],
        np.concatenate([draw.share for draw in draws]),
        np.concatenate([draw.counts for draw in draws]),
        np.concatenate([np.full(len(d.rows), -1) if d.group is None else d.group for d in draws]),
    )
    return replace(train, design_effect=first), replace(test, design_effect=second)
