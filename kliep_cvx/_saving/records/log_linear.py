"""The whole of a fitted ``LogLinearKLIEP``. Its ``base`` argument is a saved KLIEP and a flag."""

from dataclasses import fields

import numpy as np

from kliep_solvers import LogLinearSolution

from ..._ratio.log_linear.ratio import (
    GAP,
    VALUE,
    BalancedFeatures,
    BaseRatio,
    LogLinearModel,
    LogLinearRatio,
)
from ..._report.margins import Margin, MarginsReport
from ..._report.result import Report
from ..._result import FitResult
from ..._tables.chosen import ChosenSchema, renamed
from ..._tables.schema import Column, Schema
from ..archive import Tree
from ..reading import FINITE, NOT_NEGATIVE, ROUNDING, SHARE, Range, Record
from ..tags import Kind
from .kliep import KLIEP
from .params import read_params, write_params
from .public import read_public, write_public
from .report import read_report, read_weights, write_report
from .saved import Saved
from .schema import read_schema, write_schema

_UNIT = Range("positive", lambda value: value > 0)
_CAP = Range("finite and at least 1", lambda value: (value >= 1) & (value < np.inf))
_SOLUTION_RANGES = dict.fromkeys(("gap", "violation", "seconds"), NOT_NEGATIVE)
_CV_COLUMNS = "slack", "mean_score", "std_score", "rank"


def _write(saved: Saved) -> Tree:
    params, schema, model = saved.params, saved.result.schema, saved.result.model
    assert isinstance(schema, ChosenSchema)
    ratio, features, report = model.ratio, model.ratio.features, saved.result.report
    base, given_fitted = params["base"] or (None, False)
    by_column = isinstance(model.slack, dict)
    margins = list(map(write_public, report.margins)) if isinstance(report, MarginsReport) else None
    return {
        "params": write_params(
            params | {"base": given_fitted} | ({"slack": model.slack} if by_column else {})
        ),
        "predictor": {
            "inputs": schema.inputs,
            "schema": write_schema(schema.parts[0]),
            "base_columns": schema.parts[-1].names if base else (),
            "column": features.column,
            "code": features.code,
            "target": features.target,
            "unit": features.unit,
            "coefficients": ratio.coefficients,
            "intercept": ratio.intercept,
            "cap": ratio.cap,
        },
        "base": base and KLIEP.write(base),
        "diagnostics": {
            "solution": write_public(model.solution, remedy=vars(model.solution)["remedy"]),
            "slack": list(model.slack.values()) if by_column else model.slack,
            "cv_results": model.cv_results,
            "before": model.before,
            "difference_before": (model.before - features.target) / features.unit,
            "difference_after": model.left,
            "report": write_report(report) | {"margins": margins},
        },
        "weights": saved.weights,
    }


def _read(record: Record) -> Saved:
    predictor, params = record.record("predictor"), record.record("params")
    base = None if record.is_null("base") else KLIEP.read(record.record("base"))
    schema = _read_schema(predictor, base)
    columns = schema.parts[0].columns
    features = _read_features(predictor, columns)
    cap = None if predictor.is_null("cap") else predictor.number("cap", _CAP)
    ratio = LogLinearRatio(
        features,
        predictor.floats("coefficients", (len(features),)),
        predictor.number("intercept"),
        cap,
        base and BaseRatio(base.result.model.ratio, len(columns)),
    )
    diagnostics = record.record("diagnostics")
    model = _read_model(diagnostics, ratio, columns)
    report = _read_report(diagnostics.record("report"), schema, model)
    predictor.require("cap", report.largest_weight <= (cap or np.inf), "at least every weight")
    return Saved(
        read_params(params) | {"base": base and (base, params.flag("base"))},
        FitResult(schema, model, report),
        read_weights(record, report),
    )


def _read_schema(record: Record, base: Saved | None) -> ChosenSchema:
    inputs, parts = record.texts("inputs"), [read_schema(record.record("schema"))]
    names = record.texts("base_columns")
    columns = () if base is None else base.result.schema.columns
    record.require("base_columns", len(names) == len(columns), "one for each column of the base")
    if base is not None:
        parts.append(renamed(base.result.schema, names, parts[0].named))
    known = len(set(inputs)) == len(inputs) and all({*p.names} <= {*inputs} for p in parts)
    record.require("inputs", known, "distinct names that include every column")
    if not parts[0].named:
        numbered = inputs == tuple(f"x{index}" for index in range(len(inputs)))
        record.require("inputs", numbered, "numbered in order")
    return ChosenSchema.of(parts, inputs, parts[0].named)


def _read_features(record: Record, columns: tuple[Column, ...]) -> BalancedFeatures:
    column = record.indices("column", (None,), len(columns))
    code = record.array("code", column.shape, "i").astype(np.intp)
    valued = np.unique(column[code != GAP]).tolist()
    layout = [(index, VALUE) for index in valued if columns[index].kind != "text"]
    layout += [(index, at) for index in valued for at in range(len(columns[index].levels))]
    layout += [(index, GAP) for index in np.unique(column[code == GAP])]
    whole = layout == list(zip(column, code, strict=True)) and len(set(column)) == len(columns)
    record.require("code", whole, "the values, levels and gaps of the columns, in order")
    target = record.floats("target", column.shape)
    record.require("target", SHARE.holds(target[code != VALUE]), "a share for each level")
    return BalancedFeatures(column, code, target, record.floats("unit", column.shape, _UNIT))


def _read_model(
    record: Record, ratio: LogLinearRatio, columns: tuple[Column, ...]
) -> LogLinearModel:
    features, solved = ratio.features, record.record("solution")
    before, start, left = (
        record.floats(key, (len(features),))
        for key in ("before", "difference_before", "difference_after")
    )
    # This takes every target and unit, so it shows damage that no range could.
    same = np.isclose((before - features.target) / features.unit, start, ROUNDING, 0)
    record.require("difference_before", same, "what the targets and units give")
    x, intercept = solved.floats("x", before.shape), solved.floats("log_alpha", (1,))
    solved.require("x", x == ratio.coefficients, "the coefficients of the ratio")
    solved.require("log_alpha", intercept == ratio.intercept, "the intercept of the ratio")
    by_hand = {"x": x, "log_alpha": intercept, "remedy": solved.text("remedy")}
    solution = read_public(LogLinearSolution, solved, _SOLUTION_RANGES, **by_hand)
    slack: float | dict[str, float]
    if isinstance(record.value("slack"), list):
        listed = record.record("slack")
        slack = {c.name: listed.number(at, NOT_NEGATIVE) for at, c in enumerate(columns)}
    else:
        slack = record.number("slack", NOT_NEGATIVE)
    table = record.record("cv_results")
    shape = table.floats("slack", (None,), NOT_NEGATIVE.or_nan()).shape
    cv_results = {name: table.array(name, shape, "fi") for name in _CV_COLUMNS}
    return LogLinearModel(ratio, solution, slack, cv_results, before, left)


def _read_report(record: Record, schema: ChosenSchema, model: LogLinearModel) -> Report:
    """Read a report, which also covers the columns that were compared but not balanced."""
    covered = [
        Column(column.text("name", schema.inputs), column.text("kind"))
        for column in record.records("columns")
    ]
    complete = {*schema.parts[0].names} <= {column.name for column in covered}
    record.require("columns", complete, "at least the balanced ones")
    report = read_report(record, Schema(tuple(covered), schema.named), model.solution)
    record.require(
        "margins",
        record.is_null("margins") == bool(report.n_test),
        "given if, and only if, no test rows were",
    )
    if report.n_test:
        return report
    ranges = dict.fromkeys(("training", "weighted", "target"), FINITE)
    margins = tuple(read_public(Margin, margin, ranges) for margin in record.records("margins"))
    record.require("margins", len(margins) == len(model.before), "one for each feature")
    return MarginsReport(
        **{f.name: getattr(report, f.name) for f in fields(report)}, margins=margins
    )


LOG_LINEAR = Kind(LogLinearModel, _write, _read)
