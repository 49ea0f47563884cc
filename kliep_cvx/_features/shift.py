"""A learned shift, which serves as the features of the default fit and informs every report."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.prepare import Samples
from .._types import Floats, Indices
from .axis import Axis
from .columns import mean_and_spread

_INFLUENCE_ROWS = 500
_LENGTHS = (0.35, 0.6, 0.9, 1.3)
_PENALTIES = np.array([6, 4, 0, 6])
_FEW_POSITIONS = 16


@dataclass(frozen=True)
class Shift:
    """An axis, and each drawn row's position on an axis that was fitted without it."""

    samples: Samples
    map: Axis
    held_out_train: Floats
    held_out_test: Floats

    @property
    def held_out(self) -> tuple[Floats, Floats]:
        return self.held_out_train[:, None], self.held_out_test[:, None]

    @cached_property
    def influence(self) -> Floats:
        """How far each column moves the axis, in nats."""
        rows = np.vstack([self.samples.train.draw.rows, self.samples.test.draw.rows])
        chosen = self.samples.seeds.stream("influence").permutation(len(rows))[:_INFLUENCE_ROWS]
        return self.map.influence(rows[chosen])

    @property
    def scale(self) -> Floats:
        draws, columns = (
            (self.samples.train.draw, self.samples.test.draw),
            self.samples.schema.columns,
        )
        scale = np.full(len(columns), np.inf)
        for index in np.flatnonzero(self.influence).tolist():
            spread = 1 if columns[index].kind == "text" else mean_and_spread(*draws, index)[1]
            scale[index] = spread / self.influence[index]
        return scale

    @property
    def details(self) -> dict[str, str]:
        return {"axis": self.map.describe(self.samples.schema.names)}

    def landmarks(self) -> tuple[Indices, Floats, bool]:
        """Order the test rows along the axis, so that even steps are its quantiles."""
        points = self.map.place(self.samples.test.draw.rows)
        order = np.argsort(points[:, 0], kind="stable")
        return order, points[order], True

    def lengths(self, landmarks: Floats) -> tuple[list[float], Floats]:
        if not self.map.terms:
            return [1.0], np.zeros(1)  # on a constant axis, every width gives equal weights
        train, test = self.samples.train.draw, self.samples.test.draw
        positions = np.concatenate([self.held_out_train, self.held_out_test])
        variance = np.cov(positions, aweights=np.concatenate([train.share, test.share]), ddof=0)
        # The axis is in nats: a stronger shift has more spread, but also a steeper ratio.
        lengths = [factor * float(variance**0.25) for factor in _LENGTHS]
        # Scores this close differ by chance, so a width must earn its distance from the usual best.
        penalties = _PENALTIES * (1 / train.size + 1 / test.size)
        # On few positions even narrow kernels have little to overfit, so only ties need breaking.
        return lengths, penalties if len(np.unique(landmarks)) > _FEW_POSITIONS else penalties / 20
