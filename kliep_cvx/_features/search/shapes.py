"""The shapes that a shift can take, before their coefficients are known."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from ..._types import Floats
from ..terms import Bumps, Polynomial, Ramps, Shape, SmoothTerm
from .measures import Variable, in_form


@dataclass(frozen=True)
class Term:
    """A shape over some variables: a group of features that enters the axis as one."""

    shape: str
    variables: tuple[int, ...]
    ranked: bool
    width: float = 0.0  # of the bumps at the anchors
    anchors: Floats | None = field(default=None, compare=False)  # for "blobs" and "values"

    def features(self, forms: Floats) -> Floats:
        """Return the features, given the forms of this term's variables."""
        features = self._shape().features(forms)
        if self.shape == "spread":
            return features.sum(axis=0, keepdims=True) / np.sqrt(len(features))
        return features

    def fitted(self, variables: list[Variable], coefficients: Floats) -> SmoothTerm:
        if self.shape == "spread":
            coefficients = coefficients.repeat(len(self.variables)) / np.sqrt(len(self.variables))
        own = tuple(in_form(variables[index], self.ranked) for index in self.variables)
        return SmoothTerm(self.shape, own, self._shape(), coefficients)

    def _shape(self) -> Shape:
        if self.anchors is None:
            return _SHAPES[self.shape](np.arange(len(self.variables)))
        return Bumps(self.anchors, self.width)


def grid(reach: float, count: int, dimensions: int) -> Bumps:
    """Return overlapping bumps spread over the range of normal scores."""
    ticks = np.linspace(-reach, reach, count)
    return Bumps(np.array(list(product(ticks, repeat=dimensions))), ticks[1] - ticks[0])


_SHAPES: dict[str, Callable[..., Shape]] = {
    "linear": lambda each: Polynomial(each[:, None]),
    "squares": lambda each: Polynomial(np.column_stack([each, each])),
    "spread": lambda each: Polynomial(np.column_stack([each, each])),
    "products": lambda each: Polynomial(np.column_stack(np.triu_indices(len(each), 1))),
    "joint": lambda each: Polynomial(each[None]),
    "curve": lambda each: grid(2.5, 10, 1),
    "steps": lambda each: Ramps(np.linspace(0, 1, 17)),
    "surface": lambda each: grid(2.0, 6, 2),
}
