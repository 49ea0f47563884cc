"""What the estimators may ask of any metric."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._types import Floats, Indices

_ROUNDING = 1e-12


class UndefinedError(ValueError):
    """The metric has no value on these rows. The message says what they lack."""


class Rows(NamedTuple):
    """Rows with known outcomes. The shares sum to 1, and rows of one unit were drawn together."""

    y: Any
    predicted: Any
    share: Floats
    unit: Indices


class Linear(NamedTuple):
    """A figure, and its influence function: a share more of a row adds share x influence."""

    value: float
    influence: Floats
    rest: float = 0.0  # the figure's sampling variance that the influences miss
    support: float = math.inf  # of a share: the independent rows that it is a share of
    draws: Floats | None = None  # bootstrap changes: as the influences expect them, and as seen

    def less(self, other: "Linear") -> "Linear":
        """Subtract a figure of the same rows."""
        value, influence = self.value - other.value, self.influence - other.influence
        draws = None if self.draws is None or other.draws is None else self.draws - other.draws
        return Linear(value, influence, 0.0, min(self.support, other.support), draws).checked()

    def checked(self) -> "Linear":
        """Scale the influences to fit any draws, so that the rest is uncorrelated with them."""
        if self.draws is None:
            return self
        (expected, both), (_, seen) = np.cov(self.draws)
        scale = both / expected if expected else 0.0
        varies = np.ptp(self.draws[1]) > _ROUNDING * abs(self.value)
        return self._replace(
            influence=self.influence * scale * varies,
            rest=max(seen - scale * both, 0) * varies,
            draws=self.draws * [[scale], [1]],
        )


@dataclass(frozen=True)
class Metric:
    """``higher_is_better`` is None where that is not known."""

    name: str
    linearize: Callable[[Rows], Linear]
    reads: str  # "numbers", "classes", "scores", "chances", or "given" for a user's function
    higher_is_better: bool | None = None
    bounds: tuple[float, float] = (-math.inf, math.inf)
    shortcut: Callable[[Rows], float] | None = None  # for the value, where influences cost much

    def value(self, rows: Rows) -> float:
        return self.linearize(rows).value if self.shortcut is None else self.shortcut(rows)


def averaged(values: Floats, rows: Rows) -> Linear:
    mean = float(rows.share @ values)
    constant = not np.ptp(values[rows.share > 0])  # exactly no influence, rather than rounding
    return Linear(mean, (values - mean) * (not constant), support=worth(rows, rows.share))


def worth(rows: Rows, share: Floats) -> float:
    """Return Kish's number of units behind some of the rows' shares."""
    return float(share.sum() ** 2 / np.sum(np.bincount(rows.unit, share) ** 2))
