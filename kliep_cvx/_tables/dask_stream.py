"""The same sample on Dask: each call on a part becomes a task."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np

from .._types import Floats
from .frames import as_table, column_names
from .stream import (
    Part,
    RowStream,
    check_shape,
    check_total,
    check_weight_shape,
    checked_weight,
    like_source,
    run_steps,
)

T = TypeVar("T")
Names = tuple[str, ...] | None
_FAN_IN = 8  # summaries merged by one task: a shallow tree, and little held at once


@dataclass(frozen=True)
class DaskStream(RowStream):
    """A sample whose parts are delayed."""

    lazy = True

    def evaluate(self, name: str) -> Any:
        task = partial(_column_of_block, self._chunker, self.role, self.names, name)
        if isinstance(self.source, da.Array):
            rows = _whole_rows(self.source)
            return rows.map_blocks(task, drop_axis=1, meta=np.empty(0))
        return self.source.map_partitions(task, meta=(name, float))

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return dask.delayed(function)(*arguments)

    def _merge(self, results: list[Any], merge: Callable[[T, T], T]) -> T:
        while len(results) > 1:
            results = [
                self._call(partial(reduce, merge), results[start : start + _FAN_IN])
                for start in range(0, len(results), _FAN_IN)
            ]
        return results[0].compute()

    def _keep(self, parts: list[Any]) -> list[Any]:
        return list(dask.persist(*parts))


def open_dask_columns(data: Any, role: str) -> DaskStream:
    """Wrap a collection without computing anything. Only ``evaluate`` works on the result."""
    if isinstance(data, da.Array):
        if data.ndim not in (1, 2) or np.isnan(data.shape[1:]).any():
            raise ValueError(
                f"{role} must be 1-D, or 2-D with a known column count; got shape {data.shape}."
            )
    elif not hasattr(data, "dtypes") and not hasattr(data, "dtype"):
        raise ValueError(f"{role} must be a Dask array or DataFrame, got {type(data).__name__}.")
    return DaskStream(role, data, [], [], 1 if data.ndim == 1 else data.shape[1], 0.0)


def open_dask_rows(data: Any, role: str, weight: Any) -> DaskStream:
    """Wrap a collection, counting its rows if Dask does not know how many there are."""
    n_columns = open_dask_columns(data, role).n_columns
    if isinstance(data, da.Array):
        blocks, lengths = list(_whole_rows(data).to_delayed().ravel()), data.chunks[0]
    else:
        blocks, lengths = data.to_delayed(), (np.nan,)
    if np.isnan(lengths).any():
        lengths = dask.compute(*map(dask.delayed(_length), blocks))
    check_shape((sum(lengths), n_columns), role)
    blocks = [block for block, length in zip(blocks, lengths, strict=True) if length]
    sizes = [int(length) for length in lengths if length]
    weights: list[Any] = [None] * len(blocks)
    total = float(sum(sizes))
    if weight is not None:
        weights = _split_weight(weight, sizes, role)
        total = check_total(sum(dask.compute(*(piece.sum() for piece in weights))), role)
    wrap = dask.delayed(partial(_as_part, role, column_names(data)))
    return DaskStream(role, data, list(map(wrap, blocks, weights)), sizes, n_columns, total)


def _whole_rows(array: da.Array) -> da.Array:
    return array[:, None] if array.ndim == 1 else array.rechunk({1: -1})


def _length(block: Any) -> int:
    return int(block.shape[0])  # a sparse block has no len


def _split_weight(weight: Any, sizes: list[int], role: str) -> list[Any]:
    if not dask.is_dask_collection(weight):
        pieces = np.split(checked_weight(role, sum(sizes), weight), np.cumsum(sizes)[:-1])
        return list(map(dask.delayed, pieces))
    if weight.ndim != 1:
        check_weight_shape(weight.shape, sum(sizes), role)
    # Dask may join the partitions of one column of a Parquet table, so only these blocks count.
    blocks = list(weight.to_delayed())
    lengths = dask.compute(*map(dask.delayed(_length), blocks))
    check_weight_shape((sum(lengths),), sum(sizes), role)
    checked = map(dask.delayed(partial(checked_weight, role)), lengths, blocks)
    arrays = [da.from_delayed(b, (n,), float) for b, n in zip(checked, lengths, strict=True) if n]
    return list(da.concatenate(arrays).rechunk((tuple(sizes),)).to_delayed())


def _as_part(role: str, names: Names, block: Any, weight: Floats | None) -> Part:
    """Wrap a block with its columns in the collection's order, which Dask does not enforce."""
    found = column_names(block)
    if names and found and found != names:
        if set(found) != set(names):
            raise ValueError(
                f"The partitions of {role} differ in the columns {sorted({*found} ^ {*names})}. "
                "Select the same columns from every file."
            )
        block = block.iloc[:, list(map(found.index, names))]
    return as_table(block, role), weight


def _column_of_block(chunker: Any, role: str, names: Names, name: str, block: Any) -> Any:
    if not _length(block):
        return like_source(block, name, np.empty(0))
    return like_source(block, name, run_steps(chunker, _as_part(role, names, block, None))[0])
