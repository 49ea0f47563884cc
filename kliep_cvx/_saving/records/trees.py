"""The terms of an axis that are not smooth: effects of levels, and trees."""

import numpy as np

from ..._learn.trees import LEAVES, Cells, TreeTerm
from ..._learn.variables import Lookup
from ..._shift.log_ratio import LevelTerm
from ..._tables.schema import Schema
from ..archive import Tree
from ..reading import SORTED, Range, Record
from ..tags import Kind, Tags, read_tagged, write_tagged
from .schema import require_codes

_THRESHOLD = Range("finite or inf", lambda value: value > -np.inf)


def _write_lookup(lookup: Lookup) -> Tree:
    return {"column": lookup.column, "values": lookup.values, "scores": lookup.scores}


def _read_lookup(record: Record, schema: Schema) -> Lookup:
    column = record.integer("column", below=len(schema.columns))
    values = record.floats("values", (None,), SORTED)
    record.require("values", len(values), "one or more")
    require_codes(record, "values", schema.columns[column], values)
    return Lookup(column, values, record.floats("scores", values.shape))


def _read_cells(record: Record, schema: Schema) -> Cells:
    return Cells(record.integer("column", below=len(schema.columns)))


_INPUTS: Tags = {
    "cells": Kind(Cells, lambda cells: {"column": cells.column}, _read_cells),
    "lookup": Kind(Lookup, _write_lookup, _read_lookup),
}


def _write_trees(term: TreeTerm) -> Tree:
    return {
        "inputs": [write_tagged(_INPUTS, source) for source in term.inputs],
        "split_input": term.split_input,
        "threshold": term.threshold,
        "missing_right": term.missing_right,
        "left_leaves": term.left_leaves,
        "leaves": term.leaves,
    }


def _read_trees(record: Record, schema: Schema) -> TreeTerm:
    inputs = tuple(read_tagged(_INPUTS, part, schema) for part in record.records("inputs"))
    leaves = record.floats("leaves", (None, LEAVES))
    record.require("leaves", len(leaves), "of one or more trees")
    shape = len(leaves), LEAVES - 1
    return TreeTerm(
        inputs,
        record.indices("split_input", shape, below=len(inputs)),
        record.floats("threshold", shape, _THRESHOLD),
        record.array("missing_right", shape, "b"),
        # The last leaf is on the left of no split, so every row has a leaf.
        record.indices("left_leaves", shape, below=2 ** (LEAVES - 1)).astype(np.uint16),
        leaves,
    )


LEVELS = Kind(
    LevelTerm,
    lambda term: _write_lookup(term.effects),
    lambda record, schema: LevelTerm(_read_lookup(record, schema)),
)
TREES = Kind(TreeTerm, _write_trees, _read_trees)
