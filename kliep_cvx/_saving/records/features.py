"""The maps from coded rows to points: a learned axis, or the plain columns."""

import numpy as np

from ..._shift.columns import ColumnMap
from ..._shift.log_ratio import LogRatioModel
from ..._tables.schema import Schema
from ..._types import Floats
from ..archive import Tree
from ..reading import FINITE, POSITIVE, Record
from ..tags import Kind, Tags, read_tagged, write_tagged
from .schema import require_codes
from .terms import SMOOTH
from .trees import LEVELS, TREES

TERMS: Tags = {"smooth": SMOOTH, "levels": LEVELS, "trees": TREES}


def _write_axis(axis: LogRatioModel) -> Tree:
    return {"terms": [write_tagged(TERMS, t) for t in axis.terms], "intercept": axis.intercept}


def _read_axis(record: Record, schema: Schema) -> LogRatioModel:
    terms = tuple(read_tagged(TERMS, term, schema) for term in record.records("terms"))
    return LogRatioModel(terms, record.number("intercept"))


def _write_columns(columns: ColumnMap) -> Tree:
    return {
        "scale": columns.scale,
        "fill": columns.fill,
        "flags": [{"column": c, "value": v, "height": h} for c, v, h in columns.flags],
        "pooled": [{"column": c, "stand_ins": codes} for c, codes in columns.pooled.items()],
    }


def _read_columns(record: Record, schema: Schema) -> ColumnMap:
    is_text = np.array([column.kind == "text" for column in schema.columns])
    fill = record.floats("fill", is_text.shape, FINITE.or_nan())
    record.require("fill", np.isnan(fill) == is_text, "NaN for text columns, and only for them")
    flags = tuple(_read_flag(flag, schema) for flag in record.records("flags"))
    pooled = dict(_read_pooled(entry, schema) for entry in record.records("pooled"))
    codes = [
        (index, code)
        for index in np.flatnonzero(is_text).tolist()
        for code in np.unique(pooled.get(index, np.arange(len(schema.columns[index].levels) + 1)))
    ]
    flagged = [(column, value) for column, value, _ in flags if not np.isnan(value)]
    record.require("flags", flagged == codes, "one for each code of a text column")
    return ColumnMap(record.floats("scale", is_text.shape, POSITIVE), fill, flags, pooled)


def _read_flag(record: Record, schema: Schema) -> tuple[int, float, float]:
    column = record.integer("column", below=len(schema.columns))
    return column, record.number("value", FINITE.or_nan()), record.number("height", POSITIVE)


def _read_pooled(record: Record, schema: Schema) -> tuple[int, Floats]:
    index = record.integer("column", below=len(schema.columns))
    column = schema.columns[index]
    record.require("column", column.kind == "text", "of text")
    stand_ins = record.floats("stand_ins", (len(column.levels) + 1,))
    require_codes(record, "stand_ins", column, stand_ins)
    return index, stand_ins


FEATURES: Tags = {
    "axis": Kind(LogRatioModel, _write_axis, _read_axis),
    "columns": Kind(ColumnMap, _write_columns, _read_columns),
}
