"""Wrap what the user gave as a stream of rows, in memory or on Dask."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self, TypeVar

import narwhals.stable.v2 as nw
import numpy as np

from .._types import Floats, Indices
from .frames import Table, as_table, column_names

T = TypeVar("T")
Part = tuple[Table, Floats | None]  # rows and their weights
Step = Callable[[Any], Floats]
Chunker = Callable[[Part], Iterator[tuple[Floats, Floats]]]

_CHUNK_ROWS = 16_384  # enough that the fixed cost of each call on a chunk vanishes
_CHUNK_CELLS = 2_000_000  # 16 MB for each copy of a chunk


@dataclass(frozen=True)
class RowStream:
    """Non-empty parts in memory, and the steps that every chunk of rows goes through."""

    role: str  # the argument's name, for messages
    source: Any  # the user's own object
    parts: list[Any]
    lengths: list[int]
    n_columns: int
    total_weight: float
    steps: tuple[Step, ...] = ()
    widest: int = 1

    lazy = False

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @property
    def names(self) -> tuple[str, ...] | None:
        return column_names(self.source)

    def then(self, step: Step, width: int) -> Self:
        """Add a step that needs ``width`` numbers for each row."""
        return replace(self, steps=(*self.steps, step), widest=max(self.widest, width))

    def reduce(self, summarize: Callable[[Floats, Floats], T], merge: Callable[[T, T], T]) -> T:
        """Make one pass; ``summarize`` gets each chunk and its rows' shares of the total weight."""
        task = partial(_reduce_part, self._chunker, self.total_weight, summarize, merge)
        return self._merge([self._call(task, part) for part in self.parts], merge)

    def reduce_beside(
        self,
        other: "RowStream",
        summarize: Callable[[Floats, Floats, Floats], T],
        merge: Callable[[T, T], T],
    ) -> T:
        """Make one pass; ``summarize`` also gets the same rows after the steps of ``other``."""
        chunkers = self._chunker, other._chunker
        task = partial(_reduce_part_beside, *chunkers, self.total_weight, summarize, merge)
        return self._merge(list(map(partial(self._call, task), self.parts, other.parts)), merge)

    def take(self, rows: Indices) -> list[Part]:
        """Return the rows at sorted positions, before any step, in pieces.

        Every part gives a piece, even of no rows, since a piece shows the kinds of its columns.
        """
        ends = np.cumsum(self.lengths)
        groups = np.split(rows, np.searchsorted(rows, ends[:-1]))
        pieces = [
            self._call(_take, part, group - (end - length))
            for part, group, end, length in zip(self.parts, groups, ends, self.lengths, strict=True)
        ]
        return self._merge(pieces, list.__add__)

    def through_steps(self, pieces: list[Part]) -> tuple[Floats, Floats]:
        """Return the rows and the weights of what :meth:`take` gave, after the steps."""
        rows, weights = zip(*(chunk for p in pieces for chunk in self._chunker(p)), strict=True)
        return np.concatenate(rows), np.concatenate(weights)

    def cached(self) -> Self:
        """Run the steps once and keep their result."""
        parts = [self._call(partial(run_steps, self._chunker), part) for part in self.parts]
        return replace(self, parts=self._keep(parts), steps=(), widest=1)

    def evaluate(self, name: str) -> Any:
        """Return the steps' one number for each row, in a container that suits the source."""
        return like_source(self.source, name, run_steps(self._chunker, self.parts[0])[0])

    @property
    def _chunker(self) -> Chunker:
        return partial(_chunks, self.steps, min(_CHUNK_ROWS, 1 + _CHUNK_CELLS // self.widest))

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def _merge(self, results: list[Any], merge: Callable[[T, T], T]) -> T:
        return reduce(merge, results)

    def _keep(self, parts: list[Any]) -> list[Any]:
        return parts


def like_source(source: Any, name: str, values: Any) -> Any:
    """Give pandas users a Series with their index, and everyone else the array."""
    if isinstance(source, np.ndarray):  # spares a small fit two slow checks
        return values
    if nw.dependencies.is_pandas_dataframe(source) or nw.dependencies.is_pandas_series(source):
        return sys.modules["pandas"].Series(values, index=source.index, name=name)
    return values


def check_shape(shape: tuple[int, ...], role: str) -> None:
    if 0 in shape:
        raise ValueError(
            f"{role} is empty: it has {shape[0]} rows and {shape[1]} feature(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )


def _chunks(steps: tuple[Step, ...], size: int, part: Part) -> Iterator[tuple[Any, Floats]]:
    table, weight = part
    for start in range(0, len(table), size):
        rows = table if len(table) <= size else table[start : start + size]
        for step in steps:
            rows = step(rows)
        yield rows, np.ones(len(rows)) if weight is None else weight[start : start + size]


def _reduce_part(
    chunker: Chunker,
    total: float,
    summarize: Callable[[Floats, Floats], T],
    merge: Callable[[T, T], T],
    part: Part,
) -> T:
    return reduce(merge, (summarize(rows, weight / total) for rows, weight in chunker(part)))


def _reduce_part_beside(
    chunker: Chunker,
    other_chunker: Chunker,
    total: float,
    summarize: Callable[[Floats, Floats, Floats], T],
    merge: Callable[[T, T], T],
    part: Part,
    other_part: Part,
) -> T:
    def summaries(other: Floats) -> Iterator[T]:
        for rows, weight in chunker(part):
            yield summarize(rows, weight / total, other[: len(rows)])
            other = other[len(rows) :]

    return reduce(merge, summaries(run_steps(other_chunker, other_part)[0]))


def run_steps(chunker: Chunker, part: Part) -> tuple[Floats, Floats | None]:
    return np.concatenate([rows for rows, _ in chunker(part)]), part[1]


def _take(part: Part, rows: Indices) -> list[Part]:
    table, weight = part
    if len(rows) == len(table):
        return [part]
    return [(table[rows], None if weight is None else weight[rows])]


def checked_weight(role: str, length: int, weight: Any) -> Floats:
    try:
        values = np.asarray(weight, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{weight_name(role)} must hold numbers.") from error
    check_weight_shape(values.shape, length, role)
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise ValueError(f"{weight_name(role)} must be finite and at least 0 on every row.")
    return values


def check_weight_shape(shape: tuple[int, ...], length: int, role: str) -> None:
    if shape != (length,):
        raise ValueError(
            f"{weight_name(role)} must have one number for each of the {length} rows of {role}, "
            f"got shape {shape}."
        )


def check_total(total: float, role: str) -> float:
    if not 0 < total < np.inf:
        raise ValueError(f"{weight_name(role)} must have a positive, finite sum, got {total}.")
    return float(total)


def weight_name(role: str) -> str:
    return f"{role.removeprefix('X_')}_weight"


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
