"""The weighter that a meta-estimator or a scorer is given."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._types import Floats
from .weighter import Weighter


def is_fitted(weighter: Any) -> bool:
    return hasattr(weighter, "solution_")  # a FrozenEstimator forwards attributes


def unwrap(weighter: Any) -> Weighter:
    """Return the weighter itself, whether or not it is frozen."""
    inner = weighter.estimator if isinstance(weighter, FrozenEstimator) else weighter
    if not isinstance(inner, Weighter):
        raise ValueError(f"weighter must be a KLIEP, plain or frozen, got {weighter!r}.")
    if inner is not weighter and not is_fitted(inner):
        raise ValueError("The frozen weighter is not fitted. Fit the KLIEP before freezing it.")
    return inner


def capped_weights(weighter: Weighter, X: Any) -> Floats:
    """Weigh any rows within ``max_weight``, which ``predict`` keeps only on the fitted ones."""
    weights = np.asarray(weighter.predict(X), dtype=float)
    if not weights.any():
        raise ValueError(
            "The weighter gives every row of X a weight of 0. "
            "Check that X was prepared like the rows on which the weighter was fitted."
        )
    return weights if weighter.max_weight is None else np.minimum(weights, weighter.max_weight)
