"""Both samples' drawn rows as one table, labelled by the sample that they are from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from .._sampling.samples import Samples
from .._sampling.subsample import Subsample
from .._types import Floats, Indices
from .log_ratio import LogRatioModel

_SURE = 100  # log odds beyond this change no sum, and would give slow denormal numbers


@dataclass(frozen=True)
class Finding:
    """An axis, and what the search knows of it."""

    axis: LogRatioModel
    held_out: Floats  # each row's position on an axis that was fitted without it
    log_evidence: float
    cost: float  # the log of the number of rivals that it was picked from
    of_levels: Floats | float = 0.0  # the part of ``held_out`` that is effects of levels


@dataclass(frozen=True)
class StackedSamples:
    """The rows that "is a test row" is regressed on. The log odds estimate the log ratio."""

    coded: Floats
    is_test: Floats
    weight: Floats  # how many independent observations each row is worth
    counts: Indices  # how many draws gave each row
    group: Indices | None

    @classmethod
    def of(cls, samples: Samples) -> "StackedSamples":
        train, test = samples.train.subsample, samples.test.subsample
        return cls(
            np.asfortranarray(np.vstack([train.rows, test.rows])),
            np.repeat([0.0, 1.0], [len(train.rows), len(test.rows)]),
            np.concatenate([train.share * train.size, test.share * test.size]),
            np.concatenate([train.counts, test.counts]),
            _groups(train, test),
        )

    @cached_property
    def prior_log_odds(self) -> float:
        return float(np.log((self.weight @ self.is_test) / (self.weight @ (1 - self.is_test))))

    def evaluate(
        self, log_odds: Floats, weight: Floats | None = None
    ) -> tuple[float, Floats, Floats]:
        """Return the log likelihood, and each row's slope and curvature in it."""
        weight = self.weight if weight is None else weight
        loss, small = self._loss_and_smaller_odds(log_odds)
        chance = np.where(log_odds > 0, 1, small) / (1 + small)
        residual = weight * (self.is_test - chance)
        return -float(weight @ loss), residual, weight * chance * (1 - chance)

    def losses(self, log_odds: Floats) -> Floats:
        """Return each row's part of minus the log likelihood."""
        return self.weight * self._loss_and_smaller_odds(log_odds)[0]

    def _loss_and_smaller_odds(self, log_odds: Floats) -> tuple[Floats, Floats]:
        small = np.exp(-np.minimum(np.abs(log_odds), _SURE))
        return np.log1p(small) + np.maximum(log_odds, 0) - self.is_test * log_odds, small

    def left_out(self, values: Floats, within: Indices | None = None) -> Floats:
        """Sum the values of all that is held out with each row: one draw of it, or its group.

        With ``within``, only the rows of its group that have the same number there count.
        """
        if self.group is None:
            return values / self.counts
        cell = self.group
        if within is not None:
            cell = np.unique(cell * (within.max() + 1) + within, return_inverse=True)[1]
        members = csr_array((np.ones(len(cell)), (cell, np.arange(len(cell)))))
        return np.asarray((members @ values.T)[cell].T)


def _groups(train: Subsample, test: Subsample) -> Indices | None:
    """Return the groups of both draws. In a draw without any, each row is a group of its own."""
    if train.group is None and test.group is None:
        return None
    first, second = (
        -1 - np.arange(len(d.rows)) if d.group is None else d.group for d in (train, test)
    )
    return np.unique(np.append(first, second), return_inverse=True)[1]
