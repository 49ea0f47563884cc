"""The report, with the histograms that the plots draw."""

import numpy as np

from ..._ratio.interface import Certificate
from ..._report.result import ColumnBalance, Histogram, Report
from ..._tables.schema import Column, Schema
from ..._types import Floats
from ..archive import Tree
from ..reading import NOT_NEGATIVE, SHARE, SORTED, Record
from .public import read_public, write_public

_VERDICTS = ("no shift", "usable", "poor overlap")
# Weighted shares have no upper limit: kernels too narrow for floats give weights of any mean.
_REPORT_RANGES = {
    "effective_sample_size": NOT_NEGATIVE,
    "effective_share": SHARE,
    "largest_weight": NOT_NEGATIVE,
    "largest_weight_share": NOT_NEGATIVE,
    "kl_divergence": NOT_NEGATIVE,
    "unmatched_share": SHARE,
    "p_value": SHARE,
}
_BALANCE_RANGES = dict.fromkeys(
    ("ks_before", "ks_after", "missing_train", "missing_test", "unmatched_share"), SHARE
) | dict.fromkeys(("ks_noise", "contribution"), SHARE)


def write_report(report: Report) -> Tree:
    columns = [write_public(c, histogram=_write_histogram(c._histogram)) for c in report.columns]
    return write_public(report, columns=columns, histogram=_write_histogram(report._weights))


def read_report(record: Record, schema: Schema, certificate: Certificate) -> Report:
    balances = record.records("columns")
    record.require("columns", len(balances) == len(schema.columns), "one for each column")
    report = read_public(
        Report,
        record,
        _REPORT_RANGES,
        verdict=record.text("verdict", _VERDICTS),
        columns=tuple(map(_read_balance, balances, schema.columns)),
        _weights=_read_histogram(record.record("histogram"), n_samples=1),
    )
    known = set(report.unmatched_columns) <= set(schema.names)
    record.require("unmatched_columns", known, "among the columns")
    same_gap = np.array_equal(report.gap, certificate.gap, equal_nan=True)
    record.require("gap", same_gap and report.certified == certificate.certified, "the solver's")
    return report


def read_weights(record: Record, report: Report) -> Floats | None:
    """Return the training weights, which are absent if they were lazy."""
    if record.is_null("weights"):
        return None
    weights = record.floats("weights", (report.n_train,))
    record.require("weights", weights >= 0, "at least 0")
    return weights


def _read_balance(record: Record, column: Column) -> ColumnBalance:
    return read_public(
        ColumnBalance,
        record,
        _BALANCE_RANGES,
        name=record.text("name", (column.name,)),
        kind=record.text("kind", (column.kind,)),
        _histogram=_read_histogram(record.record("histogram"), n_samples=3),
    )


def _write_histogram(histogram: Histogram) -> Tree:
    return {"edges": histogram.edges, "labels": histogram.labels, "shares": histogram.shares}


def _read_histogram(record: Record, n_samples: int) -> Histogram:
    labels = record.texts("labels")
    edges = record.floats("edges", (0 if labels else None,), SORTED)
    n_bars = len(labels) or len(edges) - 1
    shares = record.floats("shares", (n_samples, n_bars), NOT_NEGATIVE.or_nan())
    return Histogram(edges, labels, shares)
