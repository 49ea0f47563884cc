"""What the report, the estimators and a saved file may ask of any model."""

from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np

from kliep_solvers import LOG_CEILING

from .._data.stream import RowStream
from .._types import Floats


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
