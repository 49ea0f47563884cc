"""What the columns are, and how a table becomes a *coded* matrix.

A coded matrix has one float per cell: a number, a date in days since 1970, or the position of a
text among its column's levels. NaN is a missing value of any kind.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._types import Floats
from .column import Column, learn_column
from .frames import Frame, Table, columns_of

SPREAD_LEVELS = 100  # the most levels of a column that get a dimension each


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
        if not isinstance(table, Frame) and self._only_numbers:
            coded = np.asarray(table, dtype=float)
        else:
            coded, cells = np.empty(table.shape, order="F"), columns_of(table)
            for index, column in enumerate(self.columns):
                coded[:, index] = column.code(cells[positions[index]], role)
        return self._made_finite(self._snapped(coded), role)

    def learn(
        self,
        samples: list[list[Table]],
        positions: list[list[int]],
        n_rows: Sequence[int],
        infinities: bool = False,
    ) -> "Schema":
        """Return this schema with what pieces of the two samples show of each column.

        ``n_rows`` are the sizes of the whole samples. With ``infinities``, these become each
        column's most extreme values; without, they are refused.
        """
        read = [list(map(columns_of, tables)) for tables in samples]
        columns = []
        for name, *places in zip(self.names, *positions, strict=True):
            pieces = [[p[at] for p in sample] for sample, at in zip(read, places, strict=True)]
            columns.append(learn_column(name, pieces, n_rows, infinities))
        return Schema(tuple(columns), self.named)

    @cached_property
    def _only_numbers(self) -> bool:
        return all(column.kind == "number" for column in self.columns)

    def _snapped(self, coded: Floats) -> Floats:
        anchored = [(index, c.anchors) for index, c in enumerate(self.columns) if c.anchors]
        if not anchored:
            return coded
        given, fractional = coded, (coded != np.rint(coded)).any(axis=0)
        for index, anchors in anchored:
            if fractional[index] or anchors.moves_whole_numbers:
                cells = given[:, index]
                if (snapped := anchors.snap(cells)) is not cells:
                    coded = coded.copy(order="K") if coded is given else coded  # it is the user's
                    coded[:, index] = snapped
        return coded

    def _made_finite(self, coded: Floats, role: str) -> Floats:
        infinite = np.isinf(coded)
        if not infinite.any():
            return coded
        coded = coded.copy(order="K")
        for index in np.flatnonzero(infinite.any(axis=0)).tolist():
            column, rows = self.columns[index], infinite[:, index]
            if column.infinities is None:
                raise ValueError(
                    f"Column {column.name!r} of {role} holds an infinity, for which this model has "
                    'no place. Replace it with a number or NaN, or use KLIEP with sigma="auto", '
                    "which takes it for the most extreme value."
                )
            coded[rows, index] = np.clip(coded[rows, index], *column.infinities)
        return coded


def numeric_schema(names: tuple[str, ...] | None, count: int) -> Schema:
    """Return a schema that takes every column for a number."""
    labels = names or (f"x{index}" for index in range(count))
    return Schema(tuple(Column(name, "number") for name in labels), names is not None)
