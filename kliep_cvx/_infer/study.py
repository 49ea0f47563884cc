"""Both samples as an estimate needs them: coded, in independent units, and weighed."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._report.result import Report
from .._sampling.design import Tables
from .._sampling.samples import Sample
from .._sampling.seeds import Seeds
from .._sklearn.weighing import weigh
from .._tables.stream import RowStream
from .._types import Floats, Indices


class Side(NamedTuple):
    """One sample. Rows of one unit were drawn together, and a unit can be in both samples."""

    coded: Floats
    share: Floats
    unit: Indices
    counts: Floats | None = None  # of the draws that each row stands for, in a table of counts


@dataclass(frozen=True)
class Study:
    """``weighted`` holds the training rows' shares once they stand for the test population."""

    train: Side
    test: Side
    weighted: Floats
    is_text: list[bool]
    report: Report
    seeds: Seeds


def open_study(tables: Tables, weighter: Any) -> Study:
    """Fit a copy of the weighter, unless it is fitted, and weigh the training rows."""
    fit = weigh(weighter, tables)
    samples = fit.samples
    clusters = samples.clusters()
    known, later = collect(samples.train, clusters.train), collect(samples.test, clusters.test)
    if clusters.train is None or clusters.test is None:
        later = later._replace(unit=later.unit + known.unit.max() + 1)
    is_text = [column.kind == "text" for column in samples.schema.columns]
    weighted = known.share * fit.weights.collect()[0]
    return Study(known, later, weighted, is_text, fit.report, samples.seeds)


def collect(sample: Sample, clusters: RowStream | None) -> Side:
    """Bring a whole sample into memory, and count its rows as the report does."""
    coded, weight = sample.rows.collect()
    unit = np.arange(len(weight)) if clusters is None else clusters.collect()[0]
    counted = sample.subsample.reading == "counts" and clusters is None
    if not (counted or np.ptp(unit[weight > 0])):
        raise ValueError(
            f"{sample.rows.role} has only one independent row or group, which leaves nothing to "
            "measure chance by. An interval needs more."
        )
    counts = np.maximum(weight, 1) if counted else None
    return Side(coded, weight / weight.sum(), unit, counts)
