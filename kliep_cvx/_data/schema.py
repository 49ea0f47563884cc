"""What the columns are, and how a table becomes a *coded* matrix.

A coded matrix has one float per cell: a number, a date in days since 1970, or the position of a
text among its column's levels. NaN is a missing value of any kind.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np

from .._types import Floats
from .columns import Table, Values, is_numeric, read_columns

SPREAD_LEVELS = 100  # the most levels of a column that get a dimension each


@dataclass(frozen=True)
class Column:
    """One column. Any text that is not among ``levels`` has the code ``len(levels)``."""

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    # With more texts than levels, the codes cannot show the test rows whose text is new.
    novel_share: float = 0.0

    def code(self, values: Values, role: str) -> Floats:
        if values.kind == "empty":
            return np.full(len(values.array), np.nan)
        if values.kind != self.kind:
            raise ValueError(
                f"Column {self.name!r} is of kind {values.kind} in {role}, but {self.kind} "
                "elsewhere. Give it one type in all tables."
            )
        if self.kind != "text":
            return values.array
        codes = map(self._codes.get, values.array.tolist(), repeat(len(self.levels)))
        return np.fromiter(codes, float, len(values.array))

    @cached_property
    def _codes(self) -> dict[str | None, float]:
        return {None: np.nan} | {level: code for code, level in enumerate(self.levels)}


@dataclass(frozen=True)
class Schema:
    """The columns of the training sample; ``named`` if they came with names."""

    columns: tuple[Column, ...]
    named: bool

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def width(self) -> int:
        """The number of columns once text is spread over one column for each level."""
        return sum(1 + min(len(column.levels), SPREAD_LEVELS) for column in self.columns)

    def positions(self, names: tuple[str, ...] | None, count: int, role: str) -> list[int]:
        """Return where each column is in another table: by name if both have names."""
        if names is None or not self.named:
            if count != len(self.columns):
                raise ValueError(
                    f"{role} has {count} features, but KLIEP is expecting {len(self.columns)} "
                    "features as input, one for each column of X_train. A 1-D array is one "
                    "column. Reshape your data with reshape(1, -1) if it is one row."
                )
            return list(range(count))
        place, own = {name: index for index, name in enumerate(names)}, dict.fromkeys(self.names)
        faults = [
            f"{verb} {', '.join(map(repr, found[:10]))}{' and more' * (len(found) > 10)}"
            for verb, found in [
                ("lacks", [name for name in own if name not in place]),
                ("has the extra", [name for name in place if name not in own]),
            ]
            if found
        ]
        if faults:
            raise ValueError(
                f"{role} must have the same columns as X_train, but {' and '.join(faults)}. "
                "Leave labels and ids out of both."
            )
        return [place[name] for name in own]

    def code(self, positions: list[int], role: str, table: Table) -> Floats:
        """Return the coded matrix of a table whose columns are at ``positions``."""
        if is_numeric(table) and all(column.kind == "number" for column in self.columns):
            coded = np.asarray(table, dtype=float)
        else:
            coded = np.empty(table.shape, order="F")
            for index, values in enumerate(self._read(table, positions)):
                coded[:, index] = self.columns[index].code(values, role)
        if np.isinf(coded).any():
            name = self.names[np.isinf(coded).any(axis=0).argmax()]
            raise ValueError(
                f"Column {name!r} of {role} holds an infinity. Replace it with a number, or with "
                "NaN for a missing value."
            )
        return coded

    def learn(self, samples: list[list[Table]], positions: list[list[int]]) -> "Schema":
        """Return this schema with the kinds and levels in pieces of the two samples."""
        if all(is_numeric(table) for tables in samples for table in tables):
            return self
        train, test = (
            zip(*(self._read(table, at) for table in tables), strict=True)
            for tables, at in zip(samples, positions, strict=True)
        )
        return Schema(tuple(map(_learn_column, self.names, train, test)), self.named)

    def _read(self, table: Table, positions: list[int]) -> list[Values]:
        names = self.names
        columns = read_columns(table, tuple(names[index] for index in np.argsort(positions)))
        return [columns[position] for position in positions]


def numeric_schema(names: tuple[str, ...] | None, count: int) -> Schema:
    """Return a schema that takes every column for a number."""
    labels = names or (f"x{index}" for index in range(count))
    return Schema(tuple(Column(name, "number") for name in labels), names is not None)


def _learn_column(name: str, train: tuple[Values, ...], test: tuple[Values, ...]) -> Column:
    kind = next((piece.kind for piece in train + test if piece.kind != "empty"), "number")
    if kind != "text":
        return Column(name, kind)
    in_train, in_test = (
        Counter(text for piece in pieces if piece.kind == kind for text in piece.array)
        for pieces in (train, test)
    )
    counts = in_train + in_test
    del counts[None]
    # Two samples can each number their rows from the same start, hence 2 and not 1.
    rare = sum(count for count in counts.values() if count <= 2)
    if len(counts) > 20 and rare > 0.8 * counts.total():
        raise ValueError(
            f"Column {name!r} has a different text on nearly every row, such as "
            f"{next(iter(counts))!r}. Leave it out if it is an id or free text; convert it if it "
            "holds numbers or dates."
        )
    novel = _novel_share(in_train, in_test) if len(counts) > SPREAD_LEVELS else 0.0
    return Column(name, kind, tuple(sorted(counts)), novel)


def _novel_share(train: Counter[str], test: Counter[str]) -> float:
    """Return the share of test rows with a new text, less Good and Turing's share by chance."""
    new = sum(count for text, count in test.items() if text not in train) / max(test.total(), 1)
    return max(new - list(train.values()).count(1) / max(train.total(), 1), 0.0)
