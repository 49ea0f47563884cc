"""Read a PyArrow column of any type. Polars columns and pandas' text come this way too."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells, array_cells, category_cells, unreadable


def arrow_cells(column: Any, name: str) -> Cells:
    """Read an Array or a ChunkedArray."""
    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    stored, types = column.type, pa.types
    if types.is_dictionary(stored):
        return _dictionary_cells(column, name)
    if isinstance(stored, pa.BaseExtensionType):
        if stored.extension_name.startswith("pandas."):  # periods and intervals
            return array_cells(column.to_pandas().to_numpy(object), name)
        return arrow_cells(column.cast(stored.storage_type), name)
    if types.is_run_end_encoded(stored):
        return arrow_cells(pc.run_end_decode(column), name)
    if types.is_nested(stored) or types.is_interval(stored):
        raise unreadable(name, "lists or other nested values")
    if column.null_count == len(column):
        return Cells("empty", np.full(len(column), np.nan))
    if types.is_decimal(stored):  # a direct cast can miss the nearest float
        column = column.cast(pa.string()).cast(pa.float64())
    elif types.is_time(stored):
        column = column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    elif types.is_boolean(stored):
        truth = column.cast(pa.int8()).fill_null(-1).to_numpy()
        return Cells("number", np.array([False, True]), truth)
    elif not types.is_primitive(stored):
        is_view = types.is_string_view(stored)  # which many of PyArrow's functions refuse
        text = column.cast(pa.large_string()) if is_view else column
        encoded = text.dictionary_encode().combine_chunks()
        index = encoded.indices.fill_null(-1).to_numpy()
        return Cells("text", encoded.dictionary.to_numpy(zero_copy_only=False), index)
    return array_cells(column.to_numpy(), name)


def _dictionary_cells(column: pa.ChunkedArray, name: str) -> Cells:
    """Join the chunks, each of which may have a dictionary of its own."""
    dictionaries: list[pa.Array] = []
    indices, start = [np.empty(0, np.int32)], 0
    for chunk in column.chunks:
        if not dictionaries or not chunk.dictionary.equals(dictionaries[-1]):
            start = sum(map(len, dictionaries))
            dictionaries.append(chunk.dictionary)
        indices.append(pc.add(chunk.indices.cast(pa.int32()), start).fill_null(-1).to_numpy())
    values = pa.chunked_array(dictionaries, column.type.value_type)
    index = np.concatenate(indices, dtype=np.int32)
    return category_cells(arrow_cells(values, name), index)
