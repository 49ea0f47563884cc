"""The whole of a fitted ``KLIEP``."""

import numpy as np

from ..._ratio.kernel.basis import KernelModel
from ..._result import FitResult
from ..._tables.schema import Schema
from ..._types import Floats
from ..archive import Tree
from ..reading import Record
from ..tags import Kind
from .kernel import read_diagnostics, read_ratio, write_diagnostics, write_ratio
from .params import read_params, write_params
from .report import read_report, read_weights, write_report
from .saved import Saved
from .schema import read_schema, write_schema

_MICROSECONDS_A_DAY = 86400e6


def _write(saved: Saved) -> Tree:
    params, result = saved.params, saved.result
    return {
        # Given centres are among the diagnostics already.
        "params": write_params(params | {"centers": params["centers"] is not None}),
        "predictor": {
            "schema": write_schema(result.schema),
            "ratio": write_ratio(result.model.ratio),
        },
        "diagnostics": write_diagnostics(result.model) | {"report": write_report(result.report)},
        "weights": saved.weights,
    }


def _read(record: Record) -> Saved:
    predictor, diagnostics = record.record("predictor"), record.record("diagnostics")
    schema = read_schema(predictor.record("schema"))
    ratio = read_ratio(predictor.record("ratio"), schema)
    model = read_diagnostics(diagnostics, schema, ratio)
    report = read_report(diagnostics.record("report"), schema, model.solution)
    diagnostics.require("report.sigma", report.sigma == ratio.basis.sigma, "that of the ratio")
    params = record.record("params")
    given = _as_given(model.centers, schema) if params.flag("centers") else None
    return Saved(
        read_params(params) | {"centers": given},
        FitResult(schema, model, report),
        read_weights(record, report),
    )


def _as_given(centers: Floats, schema: Schema) -> np.ndarray:
    """Turn the coded centres back into rows that a refit can read."""
    if all(column.kind == "number" for column in schema.columns):
        return centers
    rows = centers.astype(object)
    for (row, index), code in np.ndenumerate(centers):
        column = schema.columns[index]
        if column.kind == "text" and not np.isnan(code):
            rows[row, index] = [*column.levels, "(other)"][int(code)]
        elif column.kind == "date" and not np.isnan(code):
            rows[row, index] = np.datetime64(round(code * _MICROSECONDS_A_DAY), "us")
    return rows


KLIEP = Kind(KernelModel, _write, _read)
