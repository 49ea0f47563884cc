"""The estimator's arguments as JSON. Objects that are code are saved as a name or a default."""

import json
from numbers import Integral
from typing import Any

import numpy as np

from kliep_solvers import get_solver

from .._result import FitResult


def write_params(params: dict[str, Any]) -> dict[str, Any]:
    plain = params | {"centers": params["centers"] is not None}
    for name in ("solver", "cv_solver"):
        if not isinstance(params[name], str):
            plain[name] = get_solver(params[name]).name
    if not isinstance(params["cv"], Integral):
        plain["cv"] = getattr(params["cv"], "n_splits", 5)
    if not isinstance(params["random_state"], Integral):
        plain["random_state"] = None
    return json.loads(json.dumps(plain, default=_plain), parse_constant=str)


def read_params(plain: dict[str, Any], fitted: FitResult) -> dict[str, Any]:
    return plain | {"centers": _as_given(fitted) if plain["centers"] else None}


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if np.iterable(value) else repr(value)


def _as_given(fitted: FitResult) -> np.ndarray:
    """Turn the coded centres back into rows that a refit can read."""
    if all(column.kind == "number" for column in fitted.schema.columns):
        return fitted.centers
    rows = fitted.centers.astype(object)
    for (row, index), code in np.ndenumerate(fitted.centers):
        column = fitted.schema.columns[index]
        if column.kind == "text" and not np.isnan(code):
            rows[row, index] = [*column.levels, "(other)"][int(code)]
        elif column.kind == "date" and not np.isnan(code):
            rows[row, index] = np.datetime64(round(code * 86400e6), "us")
    return rows
