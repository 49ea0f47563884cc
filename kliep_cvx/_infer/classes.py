"""Number the classes, and turn any kind of prediction into a number for each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from .._tables.cells import Cells
from .._tables.levels import level_name
from .._types import Floats, Indices
from . import columns
from .metrics.interface import Metric

_SUM_TOLERANCE = 0.02  # of probabilities, which files often hold to two decimals


@dataclass(frozen=True)
class Classes:
    """The classes in scikit-learn's order. True, 1 and 1.0 are one class."""

    metric: Metric
    keys: tuple[float | str, ...]
    shown: tuple[str, ...]

    @classmethod
    def of(
        cls,
        metric: Metric,
        y_train: Cells,
        y_test: Cells | None,
        predictions: list[Sequence[Cells]],
    ) -> "Classes":
        found = _keyed(y_train)
        if any(isinstance(key, float) and key % 1 for key in found):
            raise ValueError(
                f"{metric.name} needs classes, but y_train holds fractions. Choose a metric for "
                "numbers, such as 'mae'."
            )
        others = [] if y_test is None else [("y_test", _keyed(y_test))]
        for cells in predictions if metric.reads == "classes" else []:
            if len(cells) == 1 and _are_labels(cells[0], found):
                others.append(("predicted or baseline", _keyed(cells[0])))
        for name, keys in others:
            if keys and {*map(type, keys)}.isdisjoint(map(type, found)):
                raise ValueError(
                    f"{name} has classes such as {next(iter(keys.values()))!r}, but y_train such "
                    f"as {next(iter(found.values()))!r}. Write them alike."
                )
            found = keys | found
        if found.keys() <= {0.0, 1.0}:
            found = {0.0: 0, 1.0: 1} | found
        order = sorted(found, key=lambda key: (isinstance(key, str), key))
        return cls(metric, tuple(order), tuple(level_name(found[key]) for key in order))

    @property
    def note(self) -> str:
        if self.metric.name not in ("precision", "recall", "f1", "roc_auc"):
            return ""
        if len(self.keys) > 2:
            return f"It is the mean over the {len(self.keys)} classes, each against the rest."
        return f"The positive class is {self.shown[-1]!r}." * (self.keys != (0.0, 1.0))

    def code(self, cells: Cells, name: str, gaps: bool = False) -> Indices:
        values, index = columns.labels(cells, name, gaps)
        position = {key: place for place, key in enumerate(self.keys)}
        return np.array([*(position[_key(value)] for value in values), -1])[index]

    def rate(self, cells: Sequence[Cells], name: str, header: tuple[str, ...] | None) -> Floats:
        """Return a score for each row and class. A predicted class gets 1, and the rest 0."""
        reads, count = self.metric.reads, len(self.keys)
        if len(cells) == 1 and reads == "classes" and _are_labels(cells[0], self.keys):
            return 1.0 * (self.code(cells[0], name)[:, None] == np.arange(max(count, 2)))
        if len(cells) != count and (len(cells), count) != (1, 2):
            raise ValueError(
                f"For {self.metric.name}, {name} must have a column of probabilities for each of "
                f"the {count} classes ({', '.join(self.shown[:10])}), but has {len(cells)}."
            )
        if not all(column.could_be("number") for column in cells):
            raise ValueError(f"{self.metric.name} needs probabilities, but {name} holds labels.")
        scores = np.column_stack([columns.numbers(column, name) for column in cells])
        if header and sorted(names := list(map(level_name, header))) == sorted(self.shown):
            scores = scores[:, list(map(names.index, self.shown))]
        if len(cells) == 1:
            scores = np.column_stack([-scores if reads == "scores" else 1 - scores, scores])
        if reads == "chances" or (reads == "classes" and len(cells) == 1):
            summed = np.abs(scores.sum(axis=1) - 1).max() <= _SUM_TOLERANCE
            if scores.min() < 0 or not summed:
                either = "classes or " * (reads == "classes")
                raise ValueError(
                    f"{self.metric.name} needs {either}probabilities, from 0 to 1 and summing to "
                    f"1 over the classes, but {name} holds other numbers. Use predict_proba."
                )
        return scores


def _key(value: Any) -> float | str:
    return float(value) if isinstance(value, Real | Decimal | np.bool_) else level_name(value)


def _keyed(cells: Cells) -> dict[float | str, Any]:
    return {_key(value): value for value in cells.distinct()[0].tolist()}


def _are_labels(cells: Cells, known: Any) -> bool:
    """Tell predicted classes from probabilities, which can all be 0 or 1."""
    if not cells.could_be("number"):
        return True
    values = np.unique(cells.numbers())
    values = values[~np.isnan(values)]
    sure = len(known) == 2 and {*values} <= {0, 1} and not {*values} <= {*known}
    return not (sure or (values % 1).any())
