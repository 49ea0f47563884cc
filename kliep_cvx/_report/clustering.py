"""Notice rows that seem to come in groups, although the user gave none."""

from itertools import product

import numpy as np

from .._sampling.ranks import Ranked
from .._sampling.samples import Samples
from .._sampling.subsample import Subsample
from .._types import Floats

_LEAST_ROWS = 100  # with fewer, neither sign stands out from chance
_MOST_ROWS = 2000  # of each sample; more would cost time and show little more
_MOST_COLUMNS = 30
_ALIKE = 0.3  # a correlation between neighbouring rows; three deviations, even at 100 rows
_FAR_APART = 8  # rows an eighth of the table apart share no group, but do share a sort order
_PROBES = 12, 48  # rows whose neighbours are found: a few, and more only if those look clumped
_MUCH_NEARER = 2.5  # overlapping samples give about 1 in any number of columns
_INTERLEAVED = 0.5  # a larger KS distance explains by itself why rows keep to their own sample


def looks_clustered(samples: Samples, largest_distance: float) -> bool:
    """Tell whether like rows come in runs, or lie in clumps that each belong to one sample."""
    train, test = samples.train.subsample, samples.test.subsample
    columns = [c for c in samples.ranked if not c.is_text and c.n_observed > 1]
    if not columns or train.group is not None or test.group is not None:
        return False
    columns = sorted(columns, key=lambda column: -column.n_observed)[:_MOST_COLUMNS]
    if _comes_in_runs(train, columns, 0) or _comes_in_runs(test, columns, len(train.rows)):
        return True
    count = min(len(train.rows), len(test.rows), _MOST_ROWS)
    if count < _LEAST_ROWS or largest_distance > _INTERLEAVED:
        return False
    rows = np.append(np.arange(count), len(train.rows) + np.arange(count))
    return _lies_in_clumps(np.array([c.position[rows] / len(c.values) for c in columns]).T)


def _comes_in_runs(draw: Subsample, columns: list[Ranked], start: int) -> bool:
    rows = draw.origin[:_MOST_ROWS]
    rows = start + rows[np.append(True, rows[1:] != rows[:-1])]  # copies are dealt with already
    if len(rows) < _LEAST_ROWS:
        return False
    ranks = np.array([column.position[rows] for column in columns], dtype=float)
    steps, far = np.diff(ranks), len(rows) // _FAR_APART
    near, apart = (steps**2).mean(axis=1), ((ranks[:, far:] - ranks[:, :-far]) ** 2).mean(axis=1)
    steps = steps[near < (1 - _ALIKE) * apart]
    # A column that the table is sorted by, even after another, mostly steps one way.
    unsorted = np.abs(np.sign(steps).sum(axis=1)) <= np.count_nonzero(steps, axis=1) / 2
    return bool(unsorted.sum() > len(columns) / 2)


def _lies_in_clumps(points: Floats) -> bool:
    """``points`` holds equally many rows of each sample, in random order."""
    count, squares = len(points) // 2, np.einsum("ij,ij->i", points, points)
    for n_probes, side in product(_PROBES, (0, 1)):
        probes = side * count + np.arange(n_probes)
        distances = (-2 * points[probes]) @ points.T
        distances += squares
        distances[np.arange(n_probes), probes] = np.inf
        nearest = distances.reshape(n_probes, 2, count).min(axis=2) + squares[probes, None]
        own, other = nearest.round(12).T[[side, 1 - side]]
        if np.mean(other > _MUCH_NEARER**2 * own) < 2 / 3 - 2 / n_probes:
            return False
    return True
