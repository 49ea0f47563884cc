"""A log-linear fit whose report waits until it is wanted, since it costs many times the fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._ratio.log_linear.ratio import LogLinearModel
from .._report.log_linear import against_rows, against_targets, margins_of
from .._report.result import Report
from .._report.wording import listed
from .._result import FitResult
from .._sampling.clusters import Groups
from .._sampling.samples import MAX_DRAWN_ROWS, choose_rows, prepare
from .._sampling.seeds import Seeds
from .._tables.chosen import ChosenSchema, detached, narrowed
from .._tables.frames import Frame, Table, columns_of
from .._tables.schema import learn_column
from .._tables.stream import RowStream

_MAX_COPIED_CELLS = 2_000_000  # 16 MB; of a larger table, only a draw is copied
_WITNESS_ROWS = 2000  # a change to one row in a thousand is unlikely to miss them all
_CHANGED = (
    "X_train or X_test was changed in place after the fit, so only the targets could be checked. "
    "Call report() before changing them, or fit again."
)


@dataclass(frozen=True)
class Kept:
    """A sample as it was at the fit: a copy, or the user's rows with a copy of a few of them."""

    rows: RowStream
    witness: tuple[np.ndarray, RowStream] | None = None

    @classmethod
    def of(cls, rows: RowStream) -> "Kept":
        if rows.n_rows * rows.n_columns <= _MAX_COPIED_CELLS:
            return cls(detached(rows, np.arange(rows.n_rows)))
        weight = rows.parts[0][1]
        used = np.arange(rows.n_rows) if weight is None else np.flatnonzero(weight)
        chosen = used[choose_rows(len(used), _WITNESS_ROWS, np.random.default_rng(0))]
        return cls(detached(rows), (chosen, detached(rows, chosen)))

    @property
    def intact(self) -> bool:
        if self.witness is None:
            return True
        chosen, copy = self.witness
        return _content(self.rows.parts[0][0][chosen]) == _content(copy.parts[0][0])


class PendingResult:
    """Stands for a `FitResult`, and becomes one when it is pickled."""

    def __init__(
        self,
        schema: ChosenSchema,
        model: LogLinearModel,
        samples: list[Kept],
        weights: RowStream,
        groups: Groups,
        seeds: Seeds,
    ) -> None:
        self.schema, self.model = schema, model
        self._evidence: Any = samples, weights, groups, seeds

    @cached_property
    def report(self) -> Report:
        report = _diagnose(self.schema, self.model, *self._evidence)
        self._evidence = None  # lets go of the rows
        return report

    def __reduce__(self) -> tuple[Any, ...]:
        return FitResult, (self.schema, self.model, self.report)


def _diagnose(
    schema: ChosenSchema,
    model: LogLinearModel,
    kept: list[Kept],
    weights: RowStream,
    groups: Groups,
    seeds: Seeds,
) -> Report:
    balanced, intact = schema.parts[0], all(sample.intact for sample in kept)
    margins, train = margins_of(model, balanced.columns), kept[0].rows
    if intact and len(kept) == 2:
        streams, unread = shared_columns(schema, train, kept[1].rows)
        samples = prepare(streams[0], streams[1], seeds, groups=groups, infinities=True)
        report = against_rows(samples, weights, model, margins)
        notes = [f"{listed(unread)} could not be compared, as ids or as columns of two kinds."]
        return replace(report, design=(*report.design, *notes * bool(unread)))
    their_weights = weights
    if not intact and kept[0].witness is not None:
        chosen, train = kept[0].witness
        their_weights = detached(weights, chosen)
    train = narrowed(train, list(map(schema.inputs.index, balanced.names)), balanced.names)
    samples = prepare(train, replace(train, role="X_test"), seeds, groups=(groups[0], None))
    report = against_targets(samples, their_weights, weights, model, margins)
    return report if intact else replace(report, cautions=(_CHANGED, *report.cautions), design=())


def shared_columns(
    schema: ChosenSchema, train: RowStream, test: RowStream
) -> tuple[list[RowStream], list[str]]:
    """Keep every column that both samples have, since those left unbalanced matter most."""
    theirs = test.names if schema.named else None
    theirs = theirs or (schema.inputs if test.n_columns == len(schema.inputs) else schema.names)
    names, unread = [name for name in schema.inputs if name in theirs], []
    sides = [(train, schema.inputs), (test, theirs)]
    if others := [name for name in names if name not in schema.names]:
        rng = np.random.default_rng(0)
        drawn = [rows.take(choose_rows(rows.n_rows, MAX_DRAWN_ROWS, rng)) for rows, _ in sides]
        cells = [[columns_of(table) for table, _ in pieces] for pieces in drawn]
        for name in others:
            pieces = [
                [c[own.index(name)] for c in side]
                for side, (_, own) in zip(cells, sides, strict=True)
            ]
            try:
                column = learn_column(name, pieces, [train.n_rows, test.n_rows], True)
                for piece in (*pieces[0], *pieces[1]):
                    column.code(piece, "X")
            except ValueError:
                unread.append(name)
    names = [name for name in names if name not in unread]
    return [narrowed(rows, list(map(own.index, names)), names) for rows, own in sides], unread


def _content(table: Table) -> list[bytes]:
    if not isinstance(table, Frame):
        return [np.asarray(table).tobytes()]
    return [(c.values if c.index is None else c.index).tobytes() for c in table.columns]
