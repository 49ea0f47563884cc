"""What a log-linear fit keeps."""

from dataclasses import dataclass

import numpy as np

from kliep_solvers import LOG_CEILING, LOG_FLOOR, Solution

from ..._types import Floats
from ..interface import Ratio
from .features import BalancedFeatures


@dataclass(frozen=True)
class BaseRatio:
    """The ratio to start from. Its columns come after the balanced ones in a coded row."""

    ratio: Ratio
    first_column: int

    def log_weights(self, coded: Floats) -> Floats:
        """Keep every row within reach, however little the base thinks of it."""
        return np.clip(
            self.ratio.log_weights(coded[:, self.first_column :]), LOG_FLOOR, LOG_CEILING
        )


@dataclass(frozen=True)
class LogLinearRatio:
    """The base, times the exponential of a linear function of the features, up to the cap."""

    features: BalancedFeatures
    coefficients: Floats  # of the standardised differences
    intercept: float
    cap: float | None
    base: BaseRatio | None

    @property
    def n_dimensions(self) -> int:
        return len(self.features) + (0 if self.base is None else self.base.ratio.n_dimensions)

    def log_weights(self, coded: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):  # new rows can be any distance away
            scores = self.features.differences(coded) @ self.coefficients
        if self.base is not None:
            scores += self.base.log_weights(coded)
        return self.scaled(scores)

    def scaled(self, scores: Floats) -> Floats:
        """Add the intercept, and keep the weights positive and within the cap."""
        log_weights = np.fmax(scores + self.intercept, -LOG_CEILING)
        return log_weights if self.cap is None else np.minimum(log_weights, np.log(self.cap))


@dataclass(frozen=True)
class LogLinearModel:
    """The ratio, how it was chosen, and what it did to the features' means."""

    ratio: LogLinearRatio
    solution: Solution
    slack: float | dict[str, float]
    cv_results: dict[str, np.ndarray]
    before: Floats  # each feature's training mean
    left: Floats  # each weighted mean less its target, in its unit
