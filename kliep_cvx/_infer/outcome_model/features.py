"""Spread coded rows over standardised features for a linear model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._types import Floats, Indices

_MOST_NUMBERS = 300  # columns; the time grows with the square
_MOST_LEVELS = 120  # in all, with a feature each; the rest get shrunken means
_MOST_SQUARED = 30  # columns; with more, squares add more noise than they explain
_LEAST_ROWS = 5  # of a level with a feature
_REACH = 0.25  # of the training range: how far beyond it a line is followed
_CHUNK_ROWS = 8192


@dataclass(frozen=True)
class Features:
    """Numbers and their squares, then indicators of a level or of a missing value."""

    numbers: Indices
    low: Floats
    high: Floats
    middle: Floats
    squared: Indices  # among the numbers
    gaps: Indices
    level_column: Indices
    level: Floats

    def of(self, coded: Floats) -> Floats:
        unit = self.high / 2 - self.low / 2
        low, high = ((end / 2 - self.middle / 2) / unit for end in (self.low, self.high))
        with np.errstate(over="ignore"):
            values = (coded[:, self.numbers] / 2 - self.middle / 2) / unit
        values = np.clip(values, low - _REACH, high + _REACH)
        values[np.isnan(values)] = 0
        squares = np.clip(values[:, self.squared], low[self.squared], high[self.squared]) ** 2
        flags = np.isnan(coded[:, self.gaps]), coded[:, self.level_column] == self.level
        return np.hstack([values, squares, *flags])

    def chunks(self, coded: Floats) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, len(coded), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            yield rows, self.of(coded[rows])


def learn_features(coded: Floats, is_text: list[bool], target: Floats, n_hints: int) -> Features:
    """Learn from training rows. Their first ``n_hints`` columns stay the first features."""
    missing, text = np.isnan(coded), np.array(is_text)
    low, high = np.fmin.reduce(coded), np.fmax.reduce(coded)
    numbers = np.flatnonzero(~text & (high / 2 > low / 2))
    if len(numbers) > _MOST_NUMBERS:
        signal = np.where(numbers < n_hints, np.inf, _signal(coded[:, numbers], target))
        numbers = np.sort(numbers[np.argsort(-signal)[:_MOST_NUMBERS]])
    values, low, high = coded[:, numbers], low[numbers], high[numbers]
    middle = np.nansum(values / np.sum(~missing[:, numbers], axis=0), axis=0)
    curved = np.flatnonzero(((values > low) & (values < high)).any(axis=0) & (numbers >= n_hints))
    levels = sorted(
        (-count, column, level)
        for column in np.flatnonzero(text)
        for level, count in enumerate(np.bincount(coded[~missing[:, column], column].astype(int)))
        if count >= _LEAST_ROWS
    )[:_MOST_LEVELS]
    _, level_column, level = np.array(levels, dtype=np.intp).reshape(-1, 3).T
    gaps = np.flatnonzero(missing.sum(axis=0) >= _LEAST_ROWS)[:_MOST_LEVELS]
    squared = curved if len(curved) <= _MOST_SQUARED else curved[:0]
    return Features(numbers, low, high, middle, squared, gaps, level_column, level.astype(float))


def _signal(values: Floats, target: Floats) -> Floats:
    values = values / np.fmax.reduce(np.abs(values))
    values = np.nan_to_num(values - np.nanmean(values, axis=0))
    return np.abs(target @ values) / np.linalg.norm(values, axis=0)
