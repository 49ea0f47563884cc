"""Put the batches' results in one table, allowing for how many batches were looked at."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._report.result import Report
from ..._shift.two_sample_test import ALPHA
from ..._types import Floats
from .. import wording
from ..question import Question
from ..result import Estimate
from .table import Monitoring

TOO_FEW, FAILED = "too few rows", "not compared"
_LEADING = 3  # columns
_LEAST_CONTRIBUTION = 0.1


class Batch(NamedTuple):
    """What became of one batch. Without a report, ``verdict`` and ``note`` say why."""

    report: Report | None = None
    estimate: Estimate | None = None
    verdict: str = ""
    note: str = ""


def summarize(sizes: dict[str, int], batches: list[Batch], question: Question | None) -> Monitoring:
    shifts = holm([b.report.p_value if b.report else math.nan for b in batches])
    checks = holm([b.estimate.assumption_p_value if b.estimate else math.nan for b in batches])
    rows = [
        {"batch": name, "rows": size}
        | _of_shift(batch, float(shift))
        | ({} if question is None else _of_estimate(batch.estimate, float(check)))
        | {"note": _note(batch)}
        for (name, size), batch, shift, check in zip(
            sizes.items(), batches, shifts, checks, strict=True
        )
    ]
    named = dict(zip(sizes, batches, strict=True))
    reports = {name: batch.report for name, batch in named.items() if batch.report}
    estimates = {name: batch.estimate for name, batch in named.items() if batch.estimate}
    labelled = [bool(estimate.n_labels) for estimate in estimates.values()]
    assumption = "" if question is None else wording.of_batches(question, labelled)
    return Monitoring(rows, reports, estimates, assumption)


def holm(p_values: list[float]) -> Floats:
    """Adjust p-values, other than NaN, for the chance of any false alarm among them."""
    values = np.array(p_values)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1))
    return np.minimum(values, 1)


def _of_shift(batch: Batch, p_value: float) -> dict[str, Any]:
    report = batch.report
    shifted = report if p_value < ALPHA else None
    return {
        "verdict": shifted.verdict if shifted else batch.verdict or "no shift",
        "p_value": p_value,
        "kl_divergence": report.kl_divergence if report else math.nan,
        "leading_columns": _leading(shifted) if shifted else [],
    }


def _leading(report: Report) -> list[str]:
    """Name the columns that the search used most, or else those that differ beyond chance."""
    learned = any(column.contribution for column in report.columns)
    sizes = {
        c.name: c.contribution if learned else max(c.ks_before - c.ks_noise, 0) ** 2
        for c in report.columns
    }
    least = min(_LEAST_CONTRIBUTION * sum(sizes.values()), max(sizes.values()))
    ranked = sorted(sizes, key=lambda name: -sizes[name])[:_LEADING]
    return [name for name in ranked if sizes[name] >= least > 0]


def _of_estimate(estimate: Estimate | None, p_value: float) -> dict[str, Any]:
    figures = (estimate.value, estimate.low, estimate.high) if estimate else (math.nan,) * 3
    return dict(zip(("estimate", "low", "high"), figures, strict=True)) | {
        "labels": estimate.n_labels if estimate else 0,
        "assumption_p_value": p_value,
    }


def _note(batch: Batch) -> str:
    if batch.report is None:
        return batch.note
    cautions = batch.estimate.cautions if batch.estimate else batch.report.cautions
    return " ".join([*cautions, *["The solve was not certified."] * (not batch.report.certified)])
