"""Fit a model or a wrapper with weights, one level at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ..._types import Floats
from .parts import (
    addresses_step,
    check_usable,
    is_exempt,
    makes_features,
    models_in,
    replace_models,
    takes,
)
from .requests import asks_for, own_requests, request, routes, routing_of
from .scores import own_score, weighted_scoring
from .stand_in import StandIn, Undelivered, remove_stand_ins

# Under their usual name, every scaler in a pipeline would demand a request for the weights.
_ALIAS = "importance_weight"


def check_reachable(estimator: Any) -> None:
    """Refuse at once what can be seen to take no weights. The fit itself finds the rest."""
    routing, pending = get_config()["enable_metadata_routing"], [estimator]
    with _refusing():
        while pending:
            model = pending.pop()
            check_usable(model, routing)
            if not hasattr(model, "scoring"):  # a search may swap its models for others
                pending += [p for p in models_in(model) if not is_exempt(p, model, routing)]


def fit_weighted(estimator: Any, X: Any, y: Any, weights: Floats, params: dict[str, Any]) -> None:
    """Fit in place, so that all models and searches within get the weights, or raise."""
    with _refusing():
        _fit(estimator, X, y, weights, params, get_config()["enable_metadata_routing"])


def score_weighted(estimator: Any, X: Any, y: Any, weights: Any) -> float:
    """Return the estimator's own score, with no need for requests if routing is on."""
    with _refusing():
        return float(_score(estimator, X, y, weights))


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Undelivered as refusal:
        raise ValueError(str(refusal)) from None


@dataclass(frozen=True)
class _Terms:
    wrapper: str
    routing: bool  # the user's setting, since the fit changes it from level to level
    requests: dict[str, Any]
    exempt: bool = False
    must_be_weighted: bool = True


class _Model(StandIn):
    """A model or an inner wrapper, as the wrapper around it sees it."""

    __slots__ = ()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        model, terms = self._original, self._terms
        if terms.exempt or (sample_weight is None and not terms.must_be_weighted):
            with config_context(enable_metadata_routing=terms.routing):
                model.fit(X, y, **params)
        elif sample_weight is None:
            raise Undelivered(
                f"{terms.wrapper} does not pass sample_weight on to {model!r}, which would be "
                "trained without it. Use a wrapper that does, or put ImportanceWeighted inside it."
            )
        else:
            _fit(model, X, y, sample_weight, params, terms.routing)
        return self

    @property
    def score(self) -> Any:
        if not hasattr(self._original, "score"):
            raise AttributeError("score")
        return partial(_score, self._original)

    def set_params(self, **params: Any) -> Self:
        self._original.set_params(**params)
        return self

    def get_metadata_routing(self) -> Any:
        return request("fit", self._terms.requests)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for wrappers that call isinstance
        return type(self._original)

    def __getitem__(self, key: Any) -> Any:
        return self._original[key]

    def __sklearn_clone__(self) -> "_Model":
        return _Model(clone(self._original), self._terms)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Model":  # the original's would drop us
        return _Model(deepcopy(self._original, memo), self._terms)


def _score(model: Any, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
    with config_context(enable_metadata_routing=bool(params)):
        if sample_weight is None:
            return model.score(X, y, **params)
        if isinstance(model, Pipeline):  # only its last step knows whether it can weigh a score
            model = copy(model)
            replace_models(model, lambda last: _Model(last, None))
        return own_score(model, X, y, sample_weight)


def _fit(model: Any, X: Any, y: Any, weights: Any, params: dict[str, Any], routing: bool) -> None:
    check_usable(model, routing)
    if not models_in(model):
        _fit_plain(model, X, y, weights, params, routing)
        return
    is_pipeline = isinstance(model, Pipeline)
    if is_pipeline:
        arguments = _pipeline_arguments(model, weights, params, routing)
    else:
        arguments = {**params, "sample_weight": weights}
    settings = {"scoring": model.scoring} if "scoring" in model.get_params(deep=False) else {}
    try:
        if settings:
            model.scoring = weighted_scoring(model, routing)
        _insert_stand_ins(model, list(params), routing)
        # One-vs-rest, RFECV and others pass weights on only with routing.
        level = routing if is_pipeline else routes(model) or _allows(model, routing)
        with config_context(enable_metadata_routing=level):
            model.fit(X, y, **arguments)
    finally:
        vars(model).update(settings)
        remove_stand_ins(model)


def _fit_plain(
    model: Any, X: Any, y: Any, weights: Any, params: dict[str, Any], routing: bool
) -> None:
    requests = own_requests(model) if routing and params else {}
    names = {alias: name for name, alias in requests.items() if isinstance(alias, str)}
    arguments = {names.get(name, name): value for name, value in params.items()}
    # RidgeCV and its like weigh their own scores unasked only when routing is off.
    routed = any(not has_fit_parameter(model, name) for name in arguments)
    level = _allows(model, routing) and (routed or not routes(model))
    with config_context(enable_metadata_routing=level):
        model.fit(X, y, sample_weight=weights, **arguments)


def _allows(model: Any, routing: bool) -> bool:
    return routing and routing_of(model) is not None  # AdaBoost raises if routing is on


def _insert_stand_ins(wrapper: Any, arguments: list[str], routing: bool) -> None:
    parts = models_in(wrapper)
    # What nobody is known to take goes to all: a search may swap in a model that takes it.
    unclaimed = [name for name in arguments if not takes(wrapper, name)]
    weights = {"sample_weight": _ALIAS if isinstance(wrapper, Pipeline) else True}
    terms = {
        id(part): _Terms(
            type(wrapper).__name__,
            routing,
            {name: True for name in arguments if name in unclaimed or takes(part, name)} | weights,
            is_exempt(part, wrapper, routing),
            not makes_features(wrapper),
        )
        for part in parts
    }
    replace_models(wrapper, lambda part: _Model(part, terms[id(part)]))


def _pipeline_arguments(
    pipeline: Pipeline, weights: Any, params: dict[str, Any], routing: bool
) -> dict[str, Any]:
    *transformers, (last, _) = pipeline.steps
    if f"{last}__sample_weight" in params:
        raise Undelivered(
            f"Pass sample_weight, which joins the weights, not {last}__sample_weight."
        )
    if routing:
        asked = any(asks_for(step, "sample_weight") for _, step in transformers)
        return params | dict.fromkeys([_ALIAS, "sample_weight"] if asked else [_ALIAS], weights)
    return {
        name if addresses_step(pipeline, name) else f"{last}__{name}": value
        for name, value in {**params, "sample_weight": weights}.items()
    }
