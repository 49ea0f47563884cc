"""The columns: their names, kinds and levels."""

import numpy as np

from ..._tables.rounding import Anchors
from ..._tables.schema import Column, Schema
from ..._types import Floats
from ..archive import Tree
from ..reading import FINITE, Record

_KINDS = ("number", "date", "text")


def write_schema(schema: Schema) -> Tree:
    return {"named": schema.named, "columns": list(map(_write_column, schema.columns))}


def read_schema(record: Record) -> Schema:
    schema = Schema(tuple(map(_read_column, record.records("columns"))), record.flag("named"))
    distinct = 0 < len(set(schema.names)) == len(schema.columns)
    record.require("columns", distinct, "one or more, each with a name of its own")
    return schema


def read_rows(record: Record, key: str, schema: Schema, count: int) -> Floats:
    """Return so many coded rows."""
    rows = record.floats(key, (count, len(schema.columns)), FINITE.or_nan())
    for column, cells in zip(schema.columns, rows.T, strict=True):
        require_codes(record, key, column, cells)
    return rows


def require_codes(record: Record, key: str, column: Column, cells: Floats | float) -> None:
    """Require that the cells of a text column are positions of its levels, other, or missing."""
    if column.kind == "text":
        known = np.isnan(cells) | np.isin(cells, np.arange(len(column.levels) + 1))
        record.require(key, known, f"among the codes of column {column.name!r}")


def _write_column(column: Column) -> Tree:
    return {
        "name": column.name,
        "kind": column.kind,
        "levels": column.levels,
        "other_code": len(column.levels),  # so that a lost level cannot shift the codes unnoticed
        "common_values": column.anchors.values.tolist() if column.anchors else [],
        "reach": column.anchors.reach.tolist() if column.anchors else [],
        "infinities": column.infinities or (),
    }


def _read_column(record: Record) -> Column:
    kind, levels = record.text("kind", _KINDS), record.texts("levels")
    count = record.integer("other_code")
    record.require("levels", len(set(levels)) == len(levels) == count, f"{count} distinct texts")
    record.require("levels", kind == "text" or not levels, f"empty for a {kind}")
    values, reach = _numbers(record, "common_values"), _numbers(record, "reach")
    ends = _numbers(record, "infinities")
    record.require("common_values", values[:-1] < values[1:], "in rising order")
    record.require("reach", len(reach) == len(values), "as long as the common values")
    record.require("reach", reach >= 0, "at least 0")
    record.require("infinities", not len(ends) or (len(ends) == 2 and ends[0] < ends[1]), "a range")
    record.require("kind", kind != "text" or not len(values), "number or date")
    anchors = Anchors(values, reach) if len(values) else None
    infinities = (float(ends[0]), float(ends[1])) if len(ends) else None
    return Column(record.text("name"), kind, levels, anchors=anchors, infinities=infinities)


def _numbers(record: Record, key: str) -> Floats:
    listed = record.record(key)
    return np.array([listed.number(at) for at in range(len(listed))], dtype=float)
