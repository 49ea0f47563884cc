"""Make a search score its candidates with the weights."""

import warnings
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, check_scoring, r2_score

from .requests import asks_for, own_requests, request
from .stand_in import StandIn, Undelivered

_REMEDY = "Give the search a scoring that takes it, such as 'r2', or use make_weighted_scorer."


class _Scorer(StandIn):
    """A scorer that asks for weights, and does not score without them. Its terms name its user."""

    __slots__ = ()

    def __call__(self, *args: Any, sample_weight: Any = None, **params: Any) -> Any:
        if sample_weight is None:
            raise Undelivered(
                f"{self._terms} scores its models without sample_weight. "
                "Pass it a scoring from make_weighted_scorer, which weighs the rows itself."
            )
        return self._original(*args, sample_weight=sample_weight, **params)

    def get_metadata_routing(self) -> Any:
        return request("score", own_requests(self._original, "score") | {"sample_weight": True})

    _get_metadata_request = get_metadata_routing  # what threshold tuning reads in 1.7

    def _accept_sample_weight(self) -> bool:  # asked by searches when routing is off
        return True


def weighted_scoring(search: Any, routing: bool) -> Any:
    """Return what stands in for ``search.scoring``: one scorer, or a dict of them."""
    scoring = search.scoring
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if not isinstance(scoring, dict):
        return _weighted(scoring, search, routing, decides=True)
    refit = getattr(search, "refit", None)
    return {
        name: _weighted(one, search, routing, decides=name == refit or not isinstance(refit, str))
        for name, one in scoring.items()
    }


def _weighted(scoring: Any, search: Any, routing: bool, *, decides: bool) -> Any:
    try:
        scorer = check_scoring(getattr(search, "estimator", None), scoring)
    except (TypeError, ValueError):  # the search knows better what is wrong, or what it means
        return scoring
    if scoring is not None:
        declined = routing and own_requests(scorer, "score").get("sample_weight") is False
        if declined or getattr(scorer, "weighs_rows", False):
            return scorer
        metric = getattr(scorer, "_score_func", scorer)
        if not (_has_weights(metric) or asks_for(scorer, "sample_weight", "score")):
            if decides:
                raise Undelivered(f"The scoring {scoring!r} takes no sample_weight. {_REMEDY}")
            warnings.warn(f"The scoring {scoring!r} is reported without weights.", stacklevel=2)
            return scorer
    return _Scorer(scorer, type(search).__name__)


def own_score(model: Any, X: Any, y: Any, weights: Any) -> Any:
    """Return the weighted form of ``model.score``."""
    if _has_weights(model.score):
        return model.score(X, y, sample_weight=weights)
    if hasattr(model, "scorer_") and model.scoring is not None:  # a search within a search
        scorer = model.scorer_[model.refit] if isinstance(model.scorer_, dict) else model.scorer_
        given = {} if getattr(scorer, "weighs_rows", False) else {"sample_weight": weights}
        return scorer(model.best_estimator_, X, y, **given)
    # CatBoost's score takes no weights, but proves to be the usual one, which does.
    usual, predicted = accuracy_score if is_classifier(model) else r2_score, model.predict(X)
    if not np.isclose(model.score(X, y), usual(y, predicted), equal_nan=True):
        raise Undelivered(f"The score method of {model!r} takes no sample_weight. {_REMEDY}")
    return usual(y, predicted, sample_weight=weights)


def _has_weights(function: Any) -> bool:
    return "sample_weight" in signature(function).parameters
