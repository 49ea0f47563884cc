"""The weighter that a meta-estimator or a scorer is given."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._tables.frames import column_names
from .._types import Floats
from .weighter import Weighter


def is_fitted(weighter: Any) -> bool:
    return hasattr(weighter, "solution_")  # a FrozenEstimator forwards attributes


def unwrap(weighter: Any) -> Weighter:
    """Return the weighter itself, whether or not it is frozen."""
    inner = weighter.estimator if isinstance(weighter, FrozenEstimator) else weighter
    if not isinstance(inner, Weighter):
        raise ValueError(
            f"weighter must be a KLIEP or its like, plain or frozen, got {weighter!r}."
        )
    if inner is not weighter and not is_fitted(inner):
        raise ValueError("The frozen weighter is not fitted. Fit it before freezing it.")
    return inner


def capped_weights(weighter: Weighter, X: Any) -> Floats:
    """Weigh any rows within ``max_weight``, which ``predict`` keeps only on the fitted ones."""
    weights = np.asarray(weighter.predict(_own_columns(weighter, X)), dtype=float)
    if not weights.any():
        raise ValueError(
            "The weighter gives every row of X a weight of 0. "
            "Check that X was prepared like the rows on which the weighter was fitted."
        )
    return weights if weighter.max_weight is None else np.minimum(weights, weighter.max_weight)


def _own_columns(weighter: Weighter, X: Any) -> Any:
    """Drop the columns that only the model uses. The weighter names any that it then lacks."""
    names, own = column_names(X), set(getattr(weighter, "feature_names_in_", ()))
    kept = [index for index, name in enumerate(names or ()) if name in own]
    if names is None or len(kept) in (0, len(names)):
        return X
    if hasattr(X, "iloc"):  # pandas and Dask, whose names need not be strings
        return X.iloc[:, kept]
    return X.select([names[index] for index in kept])
