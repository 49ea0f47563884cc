"""Decide which columns are balanced, and learn their kinds and all their levels."""

from collections import Counter
from functools import partial
from operator import add
from typing import Any

import numpy as np

from ..._sampling.margins import MISSING, check_levels
from ..._tables.chosen import ChosenSchema, find_column
from ..._tables.frames import Frame, Table, columns_of
from ..._tables.levels import merged_levels
from ..._tables.schema import Column, Schema, count_levels
from ..._tables.stream import RowStream
from ..._types import Floats

_FEW_LEVELS = 20  # in so small a table, an id cannot be told from a category
_ID_SHARE = 0.8  # of both samples' rows; real ids have placeholders and repeats


def input_names(train: RowStream) -> tuple[str, ...]:
    return train.names or tuple(f"x{index}" for index in range(train.n_columns))


def choose_columns(
    asked: list[Any] | None, inputs: tuple[str, ...], margins: dict[str, Any] | None
) -> list[str]:
    """Return the balanced columns, in the order of the training sample."""
    if asked is None:
        return [name for name in inputs if margins is None or name in margins]
    names = {find_column(key, inputs, "columns") for key in asked}
    if margins is not None and (lacking := sorted(names - margins.keys())):
        raise ValueError(f"columns names {lacking[0]!r}, for which margins has no figure.")
    return [name for name in inputs if name in names]


def learn_schema(
    train: RowStream,
    test: RowStream | None,
    names: list[str],
    margins: dict[str, Any] | None,
    base: Schema | None,
) -> ChosenSchema:
    """Look at every row, since even the rarest level has a share to meet."""
    inputs, named = input_names(train), train.names is not None
    own = Schema(tuple(Column(name, "number") for name in names), named)
    schema = ChosenSchema.of([own], inputs, named)
    streams = [train] if test is None else [train, test]
    positions = [schema.positions(rows.names, rows.n_columns, rows.role) for rows in streams]
    shares = {name: m for name, m in (margins or {}).items() if isinstance(m, dict)}
    if shares or any(rows.lazy or isinstance(rows.parts[0][0], Frame) for rows in streams):
        own = Schema(tuple(_learn_columns(streams, positions, names, shares)), named)
    elif base is None:
        return schema
    return ChosenSchema.of([own] if base is None else [own, base], inputs, named)


def _learn_columns(
    streams: list[RowStream], positions: list[list[int]], names: list[str], shares: dict[str, Any]
) -> list[Column]:
    pieces = [
        (columns_of(table), at)
        for rows, at in zip(streams, positions, strict=True)
        for table, _ in (rows.take(np.empty(0, dtype=np.intp)) if rows.lazy else rows.parts)
    ]
    columns = []
    for index, name in enumerate(names):
        kinds = [cells[at[index]].kind for cells, at in pieces]
        kind = next((kind for kind in kinds if kind != "empty"), "number")
        columns.append(Column(name, "text" if "text" in kinds or name in shares else kind))
    texts = [index for index, column in enumerate(columns) if column.kind == "text"]
    if not texts:
        return columns
    found = [
        rows.reduce(partial(_levels, [at[index] for index in texts]), _unions)
        for rows, at in zip(streams, positions, strict=True)
    ]
    for index, *present in zip(texts, *found, strict=True):
        name, counts = names[index], sum(present, Counter())
        levels = merged_levels(present[0], counts)
        if name in shares:
            check_levels(name, shares[name], levels)
            levels |= shares[name].keys() - {MISSING}
        elif len(levels) > max(_FEW_LEVELS, _ID_SHARE * sum(rows.n_rows for rows in streams)):
            raise ValueError(
                f"Column {name!r} has a different text on nearly every row, such as "
                f"{min(levels)!r}. If it is an id or free text, give the `columns` to balance "
                "without it; convert it if it holds numbers or dates."
            )
        column = Column(name, "text", tuple(sorted(levels)))
        columns[index] = column.counted(np.array([counts[level] for level in column.levels]))
    return columns


def _levels(positions: list[int], table: Table | Floats, share: Floats) -> list[Counter[str]]:
    cells = columns_of(table if share.all() else table[np.flatnonzero(share)])
    return [count_levels([cells[position]]) for position in positions]


def _unions(one: list[Counter[str]], two: list[Counter[str]]) -> list[Counter[str]]:
    return list(map(add, one, two))
