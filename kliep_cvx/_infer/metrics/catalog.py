"""The metrics by name."""

import inspect
import math
from functools import partial
from typing import Any

from sklearn import metrics as scikit

from ..._tables.chosen import suggestion
from . import classification, regression
from .interface import Metric
from .numerical import call_function, linearize_function

_SHARE, _LOSS = (0.0, 1.0), (0.0, math.inf)
_RATES = classification.precision, classification.recall, classification.f1

NAMED = {
    metric.name: metric
    for metric in [
        Metric("accuracy", classification.accuracy, "classes", True, _SHARE),
        Metric("roc_auc", classification.roc_auc, "scores", True, _SHARE),
        Metric("log_loss", classification.log_loss, "chances", False, _LOSS),
        Metric("brier", classification.brier, "chances", False, _LOSS),
        *(Metric(rate.__name__, rate, "classes", True, _SHARE) for rate in _RATES),
        *(
            Metric(f"{rate.__name__}_macro", partial(rate, macro=True), "classes", True, _SHARE)
            for rate in _RATES
        ),
        Metric("mae", regression.mae, "numbers", False, _LOSS),
        Metric("mse", regression.mse, "numbers", False, _LOSS),
        Metric("rmse", regression.rmse, "numbers", False, _LOSS),
        Metric("r2", regression.r2, "numbers", True, (-math.inf, 1.0)),
    ]
}
_SPELLINGS = {
    "auc": "roc_auc",
    "roc_auc_ovr": "roc_auc",
    "logloss": "log_loss",
    "brier_score_loss": "brier",
    "mean_absolute_error": "mae",
    "mean_squared_error": "mse",
    "root_mean_squared_error": "rmse",
    "r²": "r2",
}


def find_metric(metric: Any) -> Metric:
    """Return the metric for a name or a function. scikit-learn's own get their exact formulas."""
    if isinstance(metric, str):
        if (name := _known_as(metric)) is None:
            plain = _known_as(metric.removeprefix("neg_"))
            hint = f" Did you mean {plain!r}?" if plain else suggestion(metric, list(NAMED))
            raise ValueError(
                f"metric must be one of {', '.join(NAMED)}, or a function, got {metric!r}.{hint}"
            )
        return NAMED[name]
    if not callable(metric) or not _takes_weights(metric):
        raise ValueError(
            "metric must be a name such as 'accuracy', or a function that can be called as "
            f"metric(y, predicted, sample_weight=weights), got {metric!r}."
        )
    name = getattr(getattr(metric, "func", metric), "__name__", "<unnamed>")
    if getattr(scikit, name, None) is metric and (known := _known_as(name)):
        return NAMED[known]
    # scikit-learn's rule for names, which most other metrics follow too.
    is_loss = name.endswith(("_loss", "_error", "_deviance"))
    higher = True if name.endswith("_score") else False if is_loss else None
    name = "score" if name.startswith("<") else name
    linearize, call = partial(linearize_function, metric), partial(call_function, metric)
    return Metric(name, linearize, "given", higher, shortcut=call)


def _known_as(name: str) -> str | None:
    name = name.strip().lower().replace(" ", "_").replace("-", "_").removesuffix("_score")
    name = _SPELLINGS.get(name, name)
    return name if name in NAMED else None


def _takes_weights(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None, None, sample_weight=None)
    except (TypeError, ValueError):
        return False
    return True
