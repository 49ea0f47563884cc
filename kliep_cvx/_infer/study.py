"""Both samples as an estimate needs them: coded, in independent units, and weighed."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._report.balance import column_balance
from .._report.result import Report
from .._report.tally import tallies
from .._report.verdict import diagnose
from .._report.weights import weighted_draw
from .._sampling.clusters import Groups, read_groups
from .._sampling.repeats import Reading
from .._sampling.samples import Samples, prepare
from .._sampling.seeds import Seeds
from .._sampling.subsample import distinct_rows
from .._shift.search import find_shift
from .._sklearn.borrowed import capped_weights, is_fitted, unwrap
from .._sklearn.kliep import KLIEP
from .._sklearn.pending import shared_columns
from .._sklearn.weighter import Weighter
from .._tables.chosen import ChosenSchema, narrowed
from .._tables.stream import RowStream
from .._types import Floats, Indices
from .._warnings import OverlapWarning


class Design(NamedTuple):
    """What the user said about the rows, under the names that ``fit`` takes."""

    train_weight: Any = None
    test_weight: Any = None
    train_groups: Any = None
    test_groups: Any = None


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


def open_study(
    train: RowStream, test: RowStream, groups: Groups, design: Design, weighter: Any
) -> Study:
    """Fit a copy of the weighter, unless it is fitted, and weigh the training rows."""
    weighter = KLIEP() if weighter is None else unwrap(weighter)
    borrowed = is_fitted(weighter)
    if not borrowed:
        with warnings.catch_warnings(action="ignore", category=OverlapWarning):  # ours says more
            weighter = clone(weighter).fit(train.source, test.source, **design._asdict())
    weights = capped_weights(weighter, train.source) if borrowed else np.asarray(weighter.weights_)
    seeds = Seeds.of(weighter.get_params()["random_state"])
    first, second = _comparable(weighter, train, test)
    samples = prepare(first, second, seeds, groups=groups, infinities=True)
    numbers: dict[Any, int] = {}
    known = collect(samples.train.rows, samples.train.subsample.reading, groups[0], numbers)
    later = collect(samples.test.rows, samples.test.subsample.reading, groups[1], numbers)
    if groups[0] is None or groups[1] is None:
        later = later._replace(unit=later.unit + known.unit.max() + 1)
    weights = weights / (known.share @ weights)
    report = _report(weighter, samples, weights) if borrowed else weighter.report()
    is_text = [column.kind == "text" for column in samples.schema.columns]
    return Study(known, later, known.share * weights, is_text, report, seeds)


def collect(
    rows: RowStream, reading: Reading, labels: RowStream | None, numbers: dict[Any, int]
) -> Side:
    """Bring a whole sample into memory, and count its rows as the report does."""
    everyone = np.arange(rows.n_rows)
    coded, weight = rows.through_steps(rows.take(everyone))
    if labels is not None:
        unit = read_groups(labels, everyone, numbers)
    else:
        unit = distinct_rows(coded)[1] if reading == "copies" else everyone
    counted = reading == "counts" and labels is None
    if not (counted or np.ptp(unit[weight > 0])):
        raise ValueError(
            f"{rows.role} has only one independent row or group, which leaves nothing to measure "
            "chance by. An interval needs more."
        )
    counts = np.maximum(weight, 1) if counted else None
    return Side(coded, weight / weight.sum(), unit, counts)


def _comparable(weighter: Weighter, train: RowStream, test: RowStream) -> list[RowStream]:
    """Keep the columns that the weighter's report compares."""
    schema = weighter._result.schema
    if isinstance(schema, ChosenSchema):
        inputs = (schema.named and train.names) or schema.inputs
        return shared_columns(ChosenSchema.of(schema.parts, inputs, schema.named), train, test)[0]
    streams = []
    for rows in (train, test):
        if schema.named and rows.names and set(schema.names) <= set(rows.names):
            positions = list(map(rows.names.index, schema.names))
        else:
            positions = schema.positions(rows.names, rows.n_columns, rows.role)
        streams.append(narrowed(rows, positions, schema.names))
    return streams


def _report(weighter: Weighter, samples: Samples, weights: Floats) -> Report:
    """Return a fitted weighter's report, or a new one if that is about other rows than these."""
    report, train = weighter.report(), samples.train.rows
    stream = _beside(train, weights)
    if (report.n_train, report.n_test) == (train.n_rows, samples.test.rows.n_rows):
        counted = tallies(samples, stream, weighted_draw(samples.train, stream))
        distances = [
            column_balance(column, tally, np.ones(2), 1, 0).ks_before
            for column, tally in zip(samples.schema.columns, counted, strict=True)
        ]
        before = [column.ks_before for column in report.columns]
        if len(before) == len(distances) and np.allclose(before, distances, rtol=0, atol=1e-9):
            return report
    return diagnose(samples, find_shift(samples, quick=True), stream, weighter.solution_)


def _beside(rows: RowStream, weights: Floats) -> RowStream:
    """Return the weights as a stream with the same parts as ``rows``."""
    pieces = np.split(weights, np.cumsum(rows.lengths)[:-1])
    parts = [rows._call(_with_values, *pair) for pair in zip(rows.parts, pieces, strict=True)]
    return replace(rows, parts=parts, steps=(), widest=1)


def _with_values(part: Any, values: Floats) -> Any:
    return values, part[1]
