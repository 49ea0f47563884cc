"""What the user asks: a metric, with the outcomes and predictions in the form that it reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._tables.alignment import line_up
from .._tables.cells import Cells
from .._tables.frames import column_names
from .._tables.stream import RowStream
from .._types import Floats, Indices
from . import columns
from .classes import Classes
from .metrics import regression
from .metrics.catalog import find_metric
from .metrics.interface import Linear, Metric, Rows

Pair = tuple[Any, Any]  # for the training rows, and for the test rows


@dataclass(frozen=True)
class Question:
    """A mean if there are no ``models``; with two, the first one's score less the second's."""

    metric: Metric
    y_train: Any
    y_test: Any  # of the labelled rows only; None if the user gave no y_test
    labelled: Indices
    models: tuple[Pair, ...] = ()
    note: str = ""  # how the classes were read

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.metric.bounds
        return (low - high, high - low) if len(self.models) == 2 else (low, high)

    def on_train(self, share: Floats, unit: Indices) -> Linear:
        return self._linearize(self.y_train, [pair[0] for pair in self.models], share, unit)

    def value_on_train(self, share: Floats, unit: Indices) -> float:
        first, *others = (
            self.metric.value(Rows(self.y_train, own, share, unit))
            for own in [pair[0] for pair in self.models] or [None]
        )
        return first - sum(others)

    def on_labelled(self, share: Floats, unit: Indices) -> Linear:
        predicted = [pair[1][self.labelled] for pair in self.models]
        return self._linearize(self.y_test, predicted, share, unit)

    def of_test_rows(self, rows: Indices) -> "Question":
        """Keep the test rows at sorted positions."""
        kept = np.isin(self.labelled, rows)
        return replace(
            self,
            y_test=None if self.y_test is None else self.y_test[kept],
            labelled=np.searchsorted(rows, self.labelled[kept]),
            models=tuple((train, test[rows]) for train, test in self.models),
        )

    def _linearize(self, y: Any, predicted: list[Any], share: Floats, unit: Indices) -> Linear:
        first, *others = (
            self.metric.linearize(Rows(y, own, share, unit)) for own in predicted or [None]
        )
        if not others:
            return first
        same = all(np.array_equal(*side) for side in zip(*self.models, strict=True))
        difference = first.less(others[0])
        return difference._replace(support=np.inf) if same else difference


def ask_mean(train: RowStream, test: RowStream | None, y_train: Any, y_test: Any) -> Question:
    known, later = _outcomes(train, test, y_train, y_test)
    question = _about_numbers(Metric("mean", regression.mean, "numbers"), known, later)
    values = np.append(question.y_train, [] if later is None else question.y_test)
    if np.isin(values, (0, 1)).all():
        return replace(question, metric=replace(question.metric, bounds=(0.0, 1.0)))
    return question


def ask_score(
    train: RowStream,
    test: RowStream,
    y_train: Any,
    y_test: Any,
    metric: Any,
    predicted: Any,
    baseline: Any,
) -> Question:
    metric, (known, later) = find_metric(metric), _outcomes(train, test, y_train, y_test)
    pairs = {"predicted": predicted} | ({} if baseline is None else {"baseline": baseline})
    given = [_predictions(pair, name, train, test) for name, pair in pairs.items()]
    if metric.reads == "numbers":
        question, convert = _about_numbers(metric, known, later), _one_number
    elif metric.reads == "given":
        question, convert = _as_given(metric, known, later), _as_array
    else:
        classes = Classes.of(metric, known, later, [p[0] for pair in given for p in pair])
        codes = np.empty(0, dtype=np.intp) if later is None else classes.code(later, "y_test", True)
        y, labelled = classes.code(known, "y_train"), np.flatnonzero(codes >= 0)
        y_test = None if later is None else codes[labelled]
        question, convert = Question(metric, y, y_test, labelled, note=classes.note), classes.rate
    models = tuple((convert(*first), convert(*second)) for first, second in given)
    for name, (first, second) in zip(pairs, models, strict=True):
        if first.shape[1:] != second.shape[1:]:
            raise ValueError(f"{name}[0] and {name}[1] must have the same number of columns.")
    return replace(question, models=models)


def _outcomes(
    train: RowStream, test: RowStream | None, y_train: Any, y_test: Any
) -> tuple[Cells, Cells | None]:
    known = _read(y_train, "y_train", train)[0]
    if y_test is not None and test is None:
        raise ValueError("y_test labels rows of X_test, so it needs X_test.")
    return known, None if y_test is None or test is None else _read(y_test, "y_test", test)[0]


def _read(values: Any, name: str, rows: RowStream, several: bool = False) -> Sequence[Cells]:
    cells = columns.read(values, name, rows, several)
    line_up(rows.source, rows.role, {name: values})
    return cells


def _predictions(pair: Any, name: str, *samples: RowStream) -> list[tuple[Any, ...]]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(
            f"{name} must be a pair: (predictions on X_train, predictions on X_test). Those on "
            "X_train must be out of sample, as from cross_val_predict."
        )
    return [
        (_read(values, f"{name}[{side}]", rows, True), f"{name}[{side}]", column_names(values))
        for side, (values, rows) in enumerate(zip(pair, samples, strict=True))
    ]


def _about_numbers(metric: Metric, known: Cells, later: Cells | None) -> Question:
    y = columns.numbers(known, "y_train")
    values = np.empty(0) if later is None else columns.numbers(later, "y_test", gaps=True)
    labelled = np.flatnonzero(~np.isnan(values))
    y_test = None if later is None else values[labelled]
    return Question(metric, y, y_test, labelled)


def _as_given(metric: Metric, known: Cells, later: Cells | None) -> Question:
    y = _as_array([known], "y_train")
    if later is None:
        return Question(metric, y, None, np.empty(0, dtype=np.intp))
    labelled = np.flatnonzero(later.distinct()[1] >= 0)
    return Question(metric, y, _as_array([later[labelled]], "y_test"), labelled)


def _one_number(cells: Sequence[Cells], name: str, header: Any) -> Floats:
    if len(cells) > 1:
        raise ValueError(f"This metric needs one number for each row, but {name} has {len(cells)}.")
    return columns.numbers(cells[0], name)


def _as_array(cells: Sequence[Cells], name: str, header: Any = None) -> Any:
    if len(cells) > 1:
        return np.column_stack([columns.numbers(column, name) for column in cells])
    values, index = columns.labels(cells[0], name)
    return np.array(values)[index]
