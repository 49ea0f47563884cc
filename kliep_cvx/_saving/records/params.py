"""An estimator's arguments as JSON. Objects that are code are saved as a name or a default."""

import json
from numbers import Integral
from typing import Any

import numpy as np

from kliep_solvers import get_solver

from ..archive import Tree
from ..reading import Record

_DEFAULT_FOLDS = 5


def write_params(params: dict[str, Any]) -> Tree:
    plain = dict(params)
    for name in params.keys() & {"solver", "cv_solver"}:
        if not isinstance(params[name], str):
            plain[name] = get_solver(params[name]).name
    if not isinstance(params["cv"], Integral):
        plain["cv"] = getattr(params["cv"], "n_splits", _DEFAULT_FOLDS)
    if not isinstance(params["random_state"], Integral):
        plain["random_state"] = None
    return json.loads(json.dumps(plain, default=_plain), parse_constant=str)


def read_params(record: Record) -> dict[str, Any]:
    """Return the arguments unchecked, as a constructor takes them: only a fit checks them."""
    return {name: record.value(name) for name in record.names()}


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if np.iterable(value) else repr(value)
