"""Choose which test rows carry a kernel."""

from dataclasses import dataclass

import numpy as np

from ..._sampling.folds import Split
from ..._sampling.subsample import Subsample, distinct_rows
from ..._types import Floats, Indices
from ..interface import Features

_MASS_POINT_ROWS = 10  # by then, a fold without the row is a rarity


@dataclass(frozen=True)
class CenterPool:
    """Rows that may be centres, in order of preference or, if ``evenly``, along the log ratio."""

    coded: Floats
    points: Floats
    observation: Indices  # each one's position among the test observations; -1 for none
    evenly: bool = False

    def choose(self, count: int, among: Indices | None = None) -> Indices:
        """Return the positions of ``count`` centres, or of all if there are no more."""
        among = np.arange(len(self.points)) if among is None else among
        if not self.evenly or count >= len(among):
            return among[:count]
        return among[((np.arange(count) + 0.5) * len(among) / count).astype(np.intp)]

    def allowed(self, test: Subsample, fold: Split) -> Indices:
        """Return the positions that are not held out, nor equal to a row that is.

        A row drawn many times is in every fold, and a kernel on it is no fluke, so it stays.
        """
        common = (test.counts >= _MASS_POINT_ROWS) & (fold.fitted > 0)
        allowed = np.append((fold.held_out == 0) | common, True)[self.observation]
        if not allowed.any():
            allowed = np.append(fold.fitted > 0, True)[self.observation]
        return np.flatnonzero(allowed) if allowed.any() else np.arange(len(allowed))


def landmark_pool(test: Subsample, features: Features) -> CenterPool:
    """Take the test rows, in the order that suits the features."""
    order, points, evenly = features.landmarks()
    return CenterPool(test.rows.take(order, axis=0), points, order, evenly)


def given_pool(test: Subsample, coded: Floats, points: Floats) -> CenterPool:
    """Take the user's centres, noting which of them are test rows."""
    leading = test.rows[:, 0]
    alike = np.flatnonzero(np.isin(leading, coded[:, 0]) | np.isnan(leading))
    distinct, position = distinct_rows(np.vstack([test.rows[alike], coded]))
    observation = np.full(len(distinct), -1)
    observation[position[: len(alike)]] = alike
    return CenterPool(coded, points, observation[position[len(alike) :]])
