"""What the report, the estimators and a saved file may ask of any model."""

from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np

from kliep_solvers import LOG_CEILING

from .._tables.stream import RowStream
from .._types import Floats, Indices


class FeatureMap(Protocol):
    """A function from coded rows to points. It is the part of the features that a model keeps."""

    @property
    def n_dimensions(self) -> int: ...

    def place(self, coded: Floats) -> Floats:
        """Return a row of coordinates for each coded row."""


class Features(Protocol):
    """A map that was made for two samples, and what it knows of their subsamples."""

    @property
    def map(self) -> FeatureMap: ...

    @property
    def held_out(self) -> tuple[Floats, Floats]:
        """Each subsample's points, every row placed by a map that did not learn from that row."""

    @property
    def scale(self) -> Floats:
        """The change in each column that moves a point by one unit."""

    @property
    def details(self) -> dict[str, str]:
        """What was chosen, for ``cv_results_``."""

    def landmarks(self) -> tuple[Indices, Floats, bool]:
        """Return an order of the test subsample, and its points in that order.

        The flag says whether rows at even steps stand for the sample best, not the first ones.
        """

    def tilt_until(self, cap: float | None) -> float | None:
        """Return how far the points are themselves the log weight; None if they are not at all."""

    def lengths(self, landmarks: Floats) -> tuple[list[float], Floats]:
        """Return distances over which the ratio may vary, and the score that each must earn."""


class Ratio(Protocol):
    """A fitted density ratio, as a function of coded rows."""

    @property
    def n_dimensions(self) -> int:
        """How many numbers it holds for each row that it weighs."""

    def log_weights(self, coded: Floats) -> Floats: ...


class Certificate(Protocol):
    """How near a solve came to the optimum."""

    @property
    def gap(self) -> float: ...

    @property
    def certified(self) -> bool: ...

    @property
    def multipliers(self) -> dict[str, float]: ...

    @property
    def advice(self) -> str: ...


class Model(Protocol):
    """What a fit keeps of its convex program."""

    @property
    def ratio(self) -> Ratio: ...

    @property
    def solution(self) -> Certificate: ...


M = TypeVar("M", bound=Model, covariant=True)


@dataclass(frozen=True)
class Solved(Generic[M]):
    """What fitting a model gives. It neither reports nor warns."""

    model: M
    weights: RowStream  # of the training rows, in the same parts as those rows
    fold_trouble: str | None = None  # why a solve in cross validation was not certified


def weights_of(ratio: Ratio, coded: Floats) -> Floats:
    return finite_exp(ratio.log_weights(coded))


def training_weights(log_weights: RowStream, cap: float | None) -> RowStream:
    """Add the last step. A ``cap`` that the program already holds removes only rounding."""
    weights = log_weights.then(finite_exp, 1)
    if cap is not None:
        weights = weights.then(partial(np.minimum, cap), 1)
    return weights if weights.lazy else weights.cached()


def finite_exp(exponents: Floats) -> Floats:
    return np.exp(np.minimum(exponents, LOG_CEILING))
