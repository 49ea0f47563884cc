"""A scorer that weighs held-out training rows so that they stand for the test population."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar

from sklearn.metrics import check_scoring

from .weighing import capped_weights
from .weighter import Weighter, is_fitted, unwrap


@dataclass(frozen=True)
class _WeightedScorer:
    weighter: Weighter
    scorer: Callable[..., float]
    weighs_rows: ClassVar = True  # so a search inside ImportanceWeighted need not give it weights

    # No sample_weight here: a search hands its scorer the weights that it trains with, and
    # importance weights would then count twice.
    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        weights = capped_weights(self.weighter, X)
        try:
            return self.scorer(estimator, X, y, sample_weight=weights)
        except TypeError as error:
            if "unexpected keyword argument 'sample_weight'" not in str(error):
                raise
            raise ValueError(
                f"{self.scorer!r} takes no sample_weight, so it cannot be importance-weighted."
            ) from error


def make_weighted_scorer(
    weighter: Any, scoring: str | Callable[..., float]
) -> Callable[[Any, Any, Any], float]:
    """Return a scorer that estimates the score on the test population, with no test labels.

    Parameters
    ----------
    weighter : KLIEP
        A fitted weighter, plain or frozen. It takes its own columns, by name, from a frame that
        has more. Its ``max_weight`` bounds the weights of the scored rows.
    scoring : str or callable
        A scikit-learn scorer that takes ``sample_weight``, or its name.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``, for the ``scoring`` argument of cross validation and searches.
    """
    fitted = unwrap(weighter)
    if not is_fitted(fitted):
        raise ValueError("The weighter must be fitted: pass KLIEP().fit(X_train, X_test).")
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(
            f"scoring must be one scorer or its name, such as 'accuracy', got {scoring!r}."
        )
    # The copy keeps the scorer as it is when the user's object is fitted again.
    return _WeightedScorer(copy(fitted), check_scoring(scoring=scoring))
