"""How far apart two samples of one population lie by chance, 19 times in 20."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from .._sampling.samples import Samples
from .._shift.contrast import Contrast, Levels, Tabled
from .._types import Floats

KOLMOGOROV = 1.358  # the 95% quantile of the largest gap of a Brownian bridge
_OVERSHOOT = 0.583  # Siegmund's: a walk seen in steps misses this many of their deviations
_SKEWED_QUANTILE = 1.7  # of a sum of many absolute values, a little above the normal's
_STEPS = 32  # up to so many are simulated; more are near enough to their limit
_PATHS = 2000  # the quantile is then within about 2%


def column_sizes(samples: Samples) -> Floats:
    """Return for each column how many independent rows each sample is worth in it."""
    sides = samples.train, samples.test
    sizes = np.tile([side.size for side in sides], (len(samples.ranked), 1))
    if all(side.subsample.group is None for side in sides):
        return sizes
    contrast = Contrast(samples.train.subsample, samples.test.subsample)
    drawn = np.array([1 / side.subsample.size / side.subsample.design_effect for side in sides])
    of_groups = np.array([1 / side.subsample.size for side in sides]) - drawn
    # What a column's groups add is put down to each sample as the design effects are.
    blame = of_groups / of_groups.sum() if of_groups.sum() > 0 else drawn / drawn.sum()
    for index, column in enumerate(samples.ranked):
        totals = column.totals(contrast.pooled)
        ranks = Tabled(column.position, (np.cumsum(totals) - totals / 2)[:, None])
        scores = Levels(column.position, len(totals)) if column.is_text else ranks
        added = max(contrast.inflation(scores) - 1, 0) * drawn.sum()
        sizes[index] = 1 / (1 / sizes[index] - of_groups + added * blame)
    return sizes


def ordered_noise(shares: Floats, sizes: Floats) -> float:
    """Return the noise of the KS distance, for values with these pooled shares."""
    deviation, overshoot = np.sqrt(np.sum(1 / sizes)), 0.0
    if shares.max() <= 1 / _STEPS:
        return float(deviation * (KOLMOGOROV - _OVERSHOOT * shares @ np.sqrt(shares)))
    below = np.cumsum(shares[shares > 0])
    if len(below) > _STEPS:
        # Keep both ends of each large step, and cross the runs of small ones in strides.
        small = shares[shares <= 1 / _STEPS]
        at = np.searchsorted(below, np.linspace(0, below[-1], _STEPS // 2))
        large = np.flatnonzero(np.diff(below, prepend=0) > 1 / _STEPS)
        below = below[np.union1d(at, np.append(large, large[large > 0] - 1))]
        strides = np.sqrt(min(small.sum(), 2 / _STEPS)) * min(1, 2 * small.sum())
        overshoot = _OVERSHOOT * max(strides - small @ np.sqrt(small), 0)
    walk = np.cumsum(_bridge_steps(np.diff(below, prepend=0)), axis=0)
    return float(deviation * (_quantile(np.abs(walk).max(axis=0)) + overshoot))


def unordered_noise(shares: Floats, sizes: Floats) -> float:
    """Return the noise of the share of rows that would have to change level."""
    shares, variance = np.sort(shares[shares > 0]), np.sum(1 / sizes)
    if len(shares) <= _STEPS:
        return float(np.sqrt(variance) * _quantile(np.abs(_bridge_steps(shares)).sum(axis=0)) / 2)
    # Each level's rows fall into the samples as coins do. De Moivre gave the mean deviation.
    rows, chance = shares * sizes.sum(), sizes.min() / sizes.sum()
    coins = np.maximum(rows, 1)
    above = np.floor(coins * chance) + 1
    ways = gammaln(coins + 1) - gammaln(above) - gammaln(coins - above + 1)
    mean = 2 * np.exp(ways + above * np.log(chance) + (coins - above + 1) * np.log1p(-chance))
    spread = np.maximum(coins * chance * (1 - chance) - mean**2, 0)
    scale = rows / coins * np.sqrt(np.maximum(1 - shares, 0))
    return float(variance * (scale @ mean + _SKEWED_QUANTILE * np.sqrt(scale**2 @ spread)) / 2)


def _bridge_steps(shares: Floats) -> np.ndarray:
    """Simulate the error of each share, in deviations of the whole; a row for each share."""
    steps = _normals()[: len(shares)] * np.sqrt(np.maximum(shares, 0), dtype=np.float32)[:, None]
    return steps - np.outer(shares.astype(np.float32), steps.sum(axis=0))


def _quantile(paths: Floats) -> float:
    at = round(0.95 * len(paths))
    return float(np.partition(paths, at)[at])


@cache
def _normals() -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal((3 * _STEPS, _PATHS), dtype=np.float32)
