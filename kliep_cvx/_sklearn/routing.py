"""How sample weights reach a model inside Pipelines, searches and other wrappers."""

from typing import Any

from sklearn import config_context, get_config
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
    if model is estimator:
        return ["sample_weight"]
    if _takes_weights(model):
        # Under its usual name, every scaler and scorer on the way would demand a request as well.
        model.set_fit_request(sample_weight=_ALIAS)
    if not _consumes(model, _ALIAS):  # an ensemble, which routes to its members only
        if not _consumes(model, "sample_weight"):
            raise ValueError(
                f"With metadata routing on, {model!r} gets weights only for members that ask. "
                "Call set_fit_request(sample_weight=True) on them."
            )
        return ["sample_weight"]
    return [_ALIAS, "sample_weight"] if _user_asked(estimator, model) else [_ALIAS]


def _user_asked(estimator: Any, model: Any) -> bool:
    """Tell whether the user requested weights for some part other than the final model."""
    # From scikit-learn 1.10, every scaler and scorer asks by itself unless this is off.
    automatic = get_config().keys() & {"enable_metadata_auto_requests"}
    with config_context(**dict.fromkeys(automatic, False)):
        others = [estimator]
        if _consumes(model, "sample_weight"):  # as RidgeCV does, for its own scorer
            parts = estimator.get_params().values()
            others = [part for part in parts if part is not model and hasattr(part, "transform")]
        return any(_consumes(part, "sample_weight") for part in others)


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


def _consumes(estimator: Any, name: str) -> bool:
    return bool(get_routing_for_object(estimator).consumes("fit", [name]))
