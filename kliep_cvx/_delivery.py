"""How sample weights reach a model inside Pipelines, searches and other wrappers."""

from typing import Any

from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

_ALIAS = "importance_weight"


def open_route(estimator: Any) -> list[str]:
    """Return the arguments of ``estimator.fit`` that carry weights to its final model.

    With metadata routing on, this may set a request on that model, so pass a clone.
    """
    prefix, model = _final_model(estimator)
    if not get_config()["enable_metadata_routing"]:
        return [f"{prefix}sample_weight"]
    if model is estimator or _requests_weights(model) or not _takes_weights(model):
        return ["sample_weight"]
    # Under its usual name, every scaler and scorer on the way would demand a request as well.
    model.set_fit_request(sample_weight=_ALIAS)
    return [_ALIAS, "sample_weight"] if _requests_weights(estimator) else [_ALIAS]


def _final_model(estimator: Any) -> tuple[str, Any]:
    """Return the prefix that addresses the model when routing is off, and the model."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        prefix, model = _final_model(step)
        return f"{name}__{prefix}", model
    if isinstance(estimator, FrozenEstimator):
        raise ValueError("A frozen estimator is never trained, so it cannot use sample_weight.")
    if _takes_weights(estimator):
        return "", estimator
    # A bare **kwargs proves nothing: it may swallow the weights. These are the names under
    # which scikit-learn's wrappers pass arguments on.
    if has_fit_parameter(estimator, "params") or has_fit_parameter(estimator, "fit_params"):
        if hasattr(estimator, "estimators"):  # voting and stacking check their own members
            return "", estimator
        for attribute in ("estimator", "regressor"):
            if (inner := getattr(estimator, attribute, None)) is not None:
                return _final_model(inner)
    raise ValueError(
        f"{estimator!r} takes no sample_weight in fit, so importance weights cannot reach it. "
        "Choose an estimator that does."
    )


def _takes_weights(model: Any) -> bool:
    return bool(has_fit_parameter(model, "sample_weight"))


def _requests_weights(estimator: Any) -> bool:
    return bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))
