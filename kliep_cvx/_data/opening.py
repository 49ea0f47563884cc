"""Wrap what the user gave as a stream of rows, in memory or on Dask."""

import sys
from typing import Any

from .frames import as_table, column_names
from .row_weights import check_total, checked_weight
from .stream import RowStream, check_shape


def open_rows(data: Any, role: str, weight: Any = None) -> RowStream:
    """Wrap an array, a data frame or a Dask collection, with optional row weights."""
    column_names(data)  # refuses repeated names more clearly than narwhals does
    if is_dask(data):
        from .dask_stream import open_dask_rows

        return open_dask_rows(data, role, weight)
    table = as_table(data, role)
    check_shape(table.shape, role)
    if weight is not None:
        weight = checked_weight(role, len(table), weight)
    total = len(table) if weight is None else check_total(weight.sum(), role)
    return RowStream(role, data, [(table, weight)], [len(table)], table.shape[1], total)


def open_columns(data: Any, role: str) -> RowStream:
    """Wrap data for :meth:`RowStream.evaluate` alone, which spares Dask a count of the rows."""
    if is_dask(data):
        from .dask_stream import open_dask_columns

        return open_dask_columns(data, role)
    return open_rows(data, role)


def is_dask(data: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(data)
