"""The shapes that a shift can take. Arrays here have one column for each row of data."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from .._types import Floats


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
        if self.anchors is None:
            return SHAPES[self.shape](forms)
        distances = cdist(self.anchors, forms.T, "sqeuclidean")
        return _unit_bumps(distances / self.width**2)


def bumps(scores: Floats, count: int) -> Floats:
    """Return overlapping bumps spread over the range of normal scores."""
    reach = 2.5 if count > 6 else 2.0
    centers = np.linspace(-reach, reach, count)
    return _unit_bumps(np.square(np.subtract.outer(centers, scores) / (centers[1] - centers[0])))


def _unit_bumps(squared_distances: Floats) -> Floats:
    """Scale each row of data to length 1, so that the prior is as wide in the tails as inside."""
    exponent = (squared_distances.min(axis=0) - squared_distances) / 2
    heights = np.exp(np.maximum(exponent, -30, out=exponent), out=exponent)
    heights /= np.sqrt(np.einsum("kn,kn->n", heights, heights))
    return heights


def _products(forms: Floats) -> Floats:
    first, second = np.triu_indices(len(forms), 1)
    return forms[first] * forms[second]


def _steps(forms: Floats) -> Floats:
    return np.clip(16 * ndtr(forms[0]) - np.arange(16)[:, None], 0, 1)


def _surface(forms: Floats) -> Floats:
    return (bumps(forms[0], 6)[:, None] * bumps(forms[1], 6)).reshape(36, -1)


SHAPES: dict[str, Callable[[Floats], Floats]] = {
    "linear": lambda forms: forms,
    "squares": lambda forms: forms**2,
    "spread": lambda forms: np.sum(forms**2, axis=0, keepdims=True) / np.sqrt(len(forms)),
    "products": _products,
    "joint": lambda forms: forms.prod(axis=0, keepdims=True),
    "curve": lambda forms: bumps(forms[0], 10),
    "steps": _steps,
    "surface": _surface,
}
