"""Line up a table with everything that has a value for each of its rows.

Values are matched by position. Where the objects themselves show that their positions differ, as
pandas labels and Dask's shuffles can, they are computed together or refused.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from .._types import Floats
from .frames import Table, as_table, column_names, columns_of
from .keys import MISSING_KEY, Keys, label_keys
from .stream import RowStream, is_dask, open_rows, row_labels


def line_up(
    X: Any,
    role: str,
    values: Mapping[str, Any] | None = None,
    *,
    weight: Any = None,
    groups: Any = None,
    collect: bool = False,
) -> tuple[RowStream, dict[str, RowStream]]:
    """Return the table, and each of ``values`` that is not None, as streams in the same parts.

    All carry the ``weight`` of each row, and the table also its ``groups``. With ``collect``, Dask
    collections are computed, and the streams are in memory.
    """
    names = weight_name(role), groups_name(role)
    given = {names[0]: weight, names[1]: groups, **(values or {})}
    given = {name: value for name, value in given.items() if value is not None}
    if not given and not collect:
        return open_rows(X, role), {}
    for name, value in given.items():
        if np.isscalar(value):
            raise ValueError(
                f"{name} must have a value for each row of {role}. Pass the column itself, not "
                f"{value!r}."
            )
    rows, streams = _opened(X, role, given, collect)
    if weight is not None:
        own = _one_column(streams.pop(names[0]), rows, "number").then(partial(_weights, role), 1)
        own = own.cached()
        total = own.reduce(plain_sum, add)
        if not 0 < total < np.inf:
            raise ValueError(f"{names[0]} must have a positive, finite sum, got {total}.")
        rows = rows.weighted_by(own, total)
        streams = {name: stream.weighted_by(own, total) for name, stream in streams.items()}
    if groups is not None:
        labels = _one_column(streams.pop(names[1]), rows, "label")
        keys = labels.then(partial(_group_keys, names[1]), 1).cached()
        rows = replace(rows, groups=replace(keys, source=None))
    return rows, streams


def weight_name(role: str) -> str:
    return "sample_weight" if role == "X" else f"{role.removeprefix('X_')}_weight"


def groups_name(role: str) -> str:
    return "train_groups" if role == "X" else f"{role.removeprefix('X_')}_groups"


def _opened(
    X: Any, role: str, given: dict[str, Any], collect: bool
) -> tuple[RowStream, dict[str, RowStream]]:
    if any(map(is_dask, (X, *given.values()))):
        from . import dask_stream

        if is_dask(X) and not collect:
            rows, streams, reordered = dask_stream.open_together(X, role, given)
            if reordered:
                raise _another_order(reordered[0], role, lazy=True)
            return rows, streams
        X, given = dask_stream.compute_together(X, role, given)
    rows, streams = open_rows(X, role), {}
    for name, value in given.items():
        column_names(value)  # refuses repeated names
        table = as_table(value, name)
        require_length(name, table.shape[0], rows)
        if _is_reordered(row_labels(value), row_labels(X)):
            raise _another_order(name, role, lazy=False)
        parts = [(table, None)]
        streams[name] = RowStream(name, value, parts, rows.lengths, table.shape[1], len(table))
    return rows, streams


def require_length(name: str, length: int, rows: RowStream) -> None:
    if length != rows.n_rows:
        hint = " Put NaN or None on the rows without a label." if name == "y_test" else ""
        raise ValueError(
            f"{name} must have a value for each of the {rows.n_rows:,} rows of {rows.role}, but "
            f"has {length:,}.{hint}"
        )


def _is_reordered(labels: Any, own: Any) -> bool:
    if labels is None or own is None or labels.nlevels != own.nlevels or labels.equals(own):
        return False
    # Equal labels of two types, such as nullable and plain integers, are not ``equals``.
    return bool(labels.isin(own).all() and own.isin(labels).all() and list(labels) != list(own))


def _another_order(name: str, role: str, lazy: bool) -> ValueError:
    by_label = "Take both from one data frame" if lazy else f"Pass {name}.loc[{role}.index]"
    plain = "to_dask_array(), or to_numpy() in pandas," if lazy else "to_numpy()"
    return ValueError(
        f"{name} has the index of {role} in another order, so their rows may not line up. "
        f"{by_label} to match them by the index, or {name}.{plain} to match them by position."
    )


def _one_column(stream: RowStream, rows: RowStream, what: str) -> RowStream:
    if stream.n_columns != 1:
        raise ValueError(
            f"{stream.role} must have one {what} for each of the {rows.n_rows:,} rows of "
            f"{rows.role}, but has {stream.n_columns} columns."
        )
    return stream


def _weights(role: str, table: Table) -> Floats:
    cells = columns_of(table)[0]
    if not cells.could_be("number"):
        raise ValueError(f"{weight_name(role)} must hold numbers.")
    values = cells.numbers()
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise ValueError(f"{weight_name(role)} must be finite and at least 0 on every row.")
    return values.copy()  # a fit keeps them, and the user may change the array


def plain_sum(values: Floats, share: Floats) -> float:
    return float(values.sum())


def _group_keys(name: str, table: Table) -> Keys:
    keys = label_keys(columns_of(table)[0])
    if (keys == MISSING_KEY).any():
        raise ValueError(f"{name} has missing labels. Give each such row a label of its own.")
    return keys
