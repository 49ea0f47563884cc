"""Save and load a fitted estimator of any kind and any format version."""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from .. import __version__
from .._result import FitResult
from . import version_1
from .archive import Tree, read_tree, write_tree
from .errors import Damage, Refusal
from .reading import Record
from .records.kliep import KLIEP
from .records.log_linear import LOG_LINEAR
from .records.saved import Saved
from .tags import Tags, kind_of, tag_of, unknown_part

T = TypeVar("T")

VERSION = 2
ESTIMATORS: Tags = {"kliep": KLIEP, "log-linear": LOG_LINEAR}  # told apart by their model's class
_MIGRATIONS = {1: version_1.to_version_2}


def write_model(
    path: str | os.PathLike[str], params: dict[str, Any], result: FitResult[Any], weights: Any
) -> None:
    saved = Saved(params, result, None if weights is None else np.asarray(weights))
    try:
        tag = tag_of(ESTIMATORS, result.model)
        tree = {"version": VERSION, "written_by": __version__, "estimator": tag}
        tree |= ESTIMATORS[tag].write(saved)
        _read_estimator(tree)  # a file that would be refused must not replace a good one
        write_tree(path, tree)
    except (Damage, Refusal) as error:
        cause = str(error).removesuffix(".")
        raise ValueError(f"Cannot save {path}: {cause}. Use pickle for this model.") from None


def read_model(path: str | os.PathLike[str], builders: Mapping[str, Callable[[Saved], T]]) -> T:
    """Build the estimator that the file names. A failure to build also means a damaged file."""
    with open(path, "rb") as file:
        try:
            tree = read_tree(file, VERSION)
            for version in range(tree["version"], VERSION):
                tree = _MIGRATIONS[version](tree)
            saved = _read_estimator(tree)
            return builders[tree["estimator"]](saved)
        except Refusal as error:
            raise ValueError(f"Cannot load {path}: {error}") from None
        except Damage as error:
            raise ValueError(
                f"Cannot load {path}: it is damaged, since {error}. Copy or save it again."
            ) from None
        except Exception as error:  # damage can surface from zipfile, NumPy or json as anything
            raise ValueError(
                f"Cannot load {path}: it is truncated, damaged or not a kliep_cvx model "
                f"({type(error).__name__}: {error}). Copy or save it again."
            ) from error


def _read_estimator(tree: Tree) -> Saved:
    record = Record(tree)
    saved = kind_of(ESTIMATORS, record.text("estimator")).read(record)
    # Without a diagnostic a model says less, but without a part of its predictor it is wrong.
    for place in record.unread():
        if "predictor." in place:
            raise unknown_part(place)
    return saved
