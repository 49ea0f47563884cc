"""Open both samples with what the user says about their rows: weights and groups."""

import warnings
from typing import Any

import narwhals.stable.v2 as nw

from .groups import Groups, open_groups
from .opening import open_rows
from .stream import RowStream


def open_samples(
    X_train: Any,
    X_test: Any,
    train_weight: Any = None,
    test_weight: Any = None,
    train_groups: Any = None,
    test_groups: Any = None,
) -> tuple[RowStream, RowStream, Groups]:
    """Return what :func:`prepare` takes. Call it straight from the function that the user calls."""
    train = open_rows(X_train, "X_train", train_weight)
    test = open_rows(X_test, "X_test", test_weight)
    groups = open_groups(train_groups, train), open_groups(test_groups, test)
    warn_if_reordered(train_weight, "train_weight", X_train, "X_train")
    warn_if_reordered(test_weight, "test_weight", X_test, "X_test")
    warn_if_reordered(train_groups, "train_groups", X_train, "X_train")
    warn_if_reordered(test_groups, "test_groups", X_test, "X_test")
    return train, test, groups


def warn_if_reordered(values: Any, name: str, table: Any, role: str, stacklevel: int = 4) -> None:
    """Warn if pandas would match ``values`` to the table's rows otherwise than by position."""
    if values is None or not (_has_index(values) and _has_index(table)):
        return
    if values.index.equals(table.index):
        return
    if values.index.nlevels == table.index.nlevels and values.index.isin(table.index).all():
        names = ", ".join(repr(name) for name in table.index.names if name is not None)
        warnings.warn(
            f"{name} has the index{f' ({names})' * bool(names)} of {role} in another order, but "
            f"is matched by position. Pass {name}.loc[{role}.index] to match by the index, or "
            f"{name}.to_numpy() if the positions are right.",
            UserWarning,
            stacklevel=stacklevel,
        )


def _has_index(data: Any) -> bool:
    return nw.dependencies.is_pandas_series(data) or nw.dependencies.is_pandas_dataframe(data)
