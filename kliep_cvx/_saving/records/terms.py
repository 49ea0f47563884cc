"""The smooth terms of an axis: their variables and their shapes."""

import numpy as np

from ..._learn.variables import Indicator, Score
from ..._shift.log_ratio import Bumps, Polynomial, Ramps, SmoothTerm
from ..._tables.schema import Schema
from ..archive import Tree
from ..reading import FINITE, POSITIVE, SHARE, SORTED, Record
from ..tags import Kind, Tags, read_tagged, write_tagged
from .schema import require_codes


def _write_indicator(variable: Indicator) -> Tree:
    return {
        "column": variable.column,
        "value": variable.value,
        "share": variable.share,
        "opposite": variable.opposite,
    }


def _read_indicator(record: Record, schema: Schema) -> Indicator:
    column = record.integer("column", below=len(schema.columns))
    value, opposite = record.number("value", FINITE.or_nan()), None
    require_codes(record, "value", schema.columns[column], value)
    if not record.is_null("opposite"):
        opposite = record.number("opposite")
        require_codes(record, "opposite", schema.columns[column], opposite)
    return Indicator(column, value, record.number("share", SHARE), opposite)


def _write_score(variable: Score) -> Tree:
    return {"column": variable.column, "knots": variable.knots, "scores": variable.scores}


def _read_score(record: Record, schema: Schema) -> Score:
    column = record.integer("column", below=len(schema.columns))
    record.require("column", schema.columns[column].kind != "text", "of numbers or dates")
    knots = record.floats("knots", (None,), SORTED)
    record.require("knots", len(knots), "one or more")
    return Score(column, knots, record.floats("scores", knots.shape))


VARIABLES: Tags = {
    "indicator": Kind(Indicator, _write_indicator, _read_indicator),
    "score": Kind(Score, _write_score, _read_score),
}


def _read_polynomial(record: Record, n_variables: int) -> Polynomial:
    monomials = record.indices("monomials", (None, None), below=n_variables)
    record.require("monomials", len(np.unique(monomials)) == n_variables, "of all the variables")
    return Polynomial(monomials)


def _read_bumps(record: Record, n_variables: int) -> Bumps:
    anchors = record.floats("anchors", (None, n_variables))
    record.require("anchors", len(anchors), "one or more")
    return Bumps(anchors, record.number("width", POSITIVE))


def _read_ramps(record: Record, n_variables: int) -> Ramps:
    knots = record.floats("knots", (None,), SHARE)
    record.require("knots", np.diff(knots) > 0, "in rising order")
    record.require("knots", n_variables == 1, "of one variable")
    return Ramps(knots)


SHAPES: Tags = {
    "polynomial": Kind(Polynomial, lambda shape: {"monomials": shape.monomials}, _read_polynomial),
    "bumps": Kind(Bumps, lambda b: {"anchors": b.anchors, "width": b.width}, _read_bumps),
    "ramps": Kind(Ramps, lambda shape: {"knots": shape.knots}, _read_ramps),
}


def _write_smooth(term: SmoothTerm) -> Tree:
    return {
        "label": term.label,
        "variables": [write_tagged(VARIABLES, variable) for variable in term.variables],
        "shape": write_tagged(SHAPES, term.shape),
        "coefficients": term.coefficients,
    }


def _read_smooth(record: Record, schema: Schema) -> SmoothTerm:
    variables = tuple(read_tagged(VARIABLES, part, schema) for part in record.records("variables"))
    record.require("variables", len(variables), "one or more")
    shape = read_tagged(SHAPES, record.record("shape"), len(variables))
    n_features = len(shape.features(np.zeros((len(variables), 1))))
    coefficients = record.floats("coefficients", (n_features,))
    return SmoothTerm(record.text("label"), variables, shape, coefficients)


SMOOTH = Kind(SmoothTerm, _write_smooth, _read_smooth)
