"""The kernel model: its ratio, and apart from that, how it was chosen."""

import numpy as np

from kliep_solvers import Solution

from ..._ratio.kernel.basis import Basis, KernelModel, KernelRatio
from ..._tables.schema import Schema
from ..archive import Tree
from ..reading import LOGARITHM, NOT_NEGATIVE, POSITIVE, ROUNDING, SHARE, Range, Record
from ..tags import read_tagged, write_tagged
from .features import FEATURES
from .public import read_public, write_public
from .schema import read_rows

_COORDINATE = Range("a number, which may have overflowed", lambda value: ~np.isnan(value))
_SOLUTION_RANGES = dict.fromkeys(("gap", "violation", "seconds"), NOT_NEGATIVE)
_CV_COLUMNS = {"sigma", "n_centers", "mean_score", "std_score", "penalty", "rank"}


def write_ratio(ratio: KernelRatio) -> Tree:
    return {
        "features": write_tagged(FEATURES, ratio.features),
        "centers": ratio.basis.centers,
        "sigma": ratio.basis.sigma,
        "constant": ratio.basis.constant,
        "log_height": ratio.basis.log_height,
        "tilt_until": ratio.basis.tilt_until,
        "log_alpha": ratio.log_alpha,
    }


def read_ratio(record: Record, schema: Schema) -> KernelRatio:
    features = read_tagged(FEATURES, record.record("features"), schema)
    centers = record.floats("centers", (None, features.n_dimensions), _COORDINATE)
    height = None if record.is_null("log_height") else record.floats("log_height", (len(centers),))
    tilt = None if record.is_null("tilt_until") else record.number("tilt_until", _COORDINATE)
    record.require("tilt_until", tilt is None or features.n_dimensions == 1, "null without an axis")
    basis = Basis(centers, record.number("sigma", POSITIVE), record.flag("constant"), height, tilt)
    log_alpha = record.floats("log_alpha", (len(basis),), LOGARITHM)
    record.require("log_alpha", np.isfinite(log_alpha).any(), "finite somewhere")
    return KernelRatio(features, basis, log_alpha)


def write_diagnostics(model: KernelModel) -> Tree:
    return {
        "center_rows": model.centers,
        "scale": model.scale,
        "solution": write_public(model.solution, remedy=vars(model.solution)["remedy"]),
        "cv_results": model.cv_results,
    }


def read_diagnostics(record: Record, schema: Schema, ratio: KernelRatio) -> KernelModel:
    rows = read_rows(record, "center_rows", schema, len(ratio.basis.centers))
    # This runs every part of the features, so it shows damage that no range could.
    placed = np.isclose(ratio.features.place(rows), ratio.basis.centers, ROUNDING, ROUNDING)
    record.require("center_rows", placed, "the rows that the features place at the centres")
    return KernelModel(
        ratio,
        rows,
        record.floats("scale", (len(schema.columns),), NOT_NEGATIVE.or_nan()),
        _read_solution(record.record("solution"), ratio),
        _read_cv_results(record.record("cv_results"), ratio),
    )


def _read_solution(record: Record, ratio: KernelRatio) -> Solution:
    x = record.floats("x", ratio.log_alpha.shape, SHARE)
    record.require("x", abs(x.sum() - 1) <= ROUNDING, "of sum 1")
    log_alpha = record.floats("log_alpha", x.shape, LOGARITHM)
    record.require("log_alpha", log_alpha == ratio.log_alpha, "that of the ratio")
    remedy = record.text("remedy")
    return read_public(Solution, record, _SOLUTION_RANGES, x=x, log_alpha=log_alpha, remedy=remedy)


def _read_cv_results(record: Record, ratio: KernelRatio) -> dict[str, np.ndarray]:
    tried = record.floats("sigma", (None,), POSITIVE)
    record.require("sigma", ratio.basis.sigma in tried, "widths that include the ratio's")
    names = dict.fromkeys([*record.names(), *_CV_COLUMNS])
    return {name: record.array(name, tried.shape) for name in names}
