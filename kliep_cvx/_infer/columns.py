"""Read an outcome, a prediction or a label for each row, from any container."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._tables.cells import Cells
from .._tables.frames import as_table, columns_of
from .._tables.stream import RowStream, is_dask
from .._types import Floats, Indices


def read(values: Any, name: str, rows: RowStream, several: bool = False) -> Sequence[Cells]:
    """Return the one column, or ``several``, that the user gave for ``rows``."""
    wanted = f"{name} must have one value for each of the {rows.n_rows:,} rows of {rows.role}"
    if values is None or np.isscalar(values):
        raise ValueError(f"{wanted}. Pass the values themselves, not {values!r}.")
    table = as_table(values.compute() if is_dask(values) else values, name)
    if len(table) != rows.n_rows or (table.shape[1] != 1 and not several):
        hint = " Put NaN or None on the rows without a label." * (name == "y_test")
        raise ValueError(f"{wanted}, got shape {table.shape}.{hint}")
    return columns_of(table)


def numbers(cells: Cells, name: str, gaps: bool = False) -> Floats:
    if not cells.could_be("number"):
        raise ValueError(
            f"{name} must hold numbers, but holds {cells.kind} such as {cells.distinct()[0][0]!r}. "
            "Compare it with a value to get true or false, or choose a metric for classes."
        )
    values = cells.numbers()
    if np.isinf(values).any():
        raise ValueError(f"{name} holds an infinity. Replace it, or leave those rows out.")
    if not gaps:
        require_complete(np.isnan(values), name)
    return values


def labels(cells: Cells, name: str, gaps: bool = False) -> tuple[list[Any], Indices]:
    """Return the distinct labels, and each row's position among them or -1."""
    values, index = cells.distinct()
    if not gaps:
        require_complete(index < 0, name)
    return values.tolist(), index.astype(np.intp)


def require_complete(missing: Any, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"{name} is missing on {missing.sum():,} of {len(missing):,} rows, first on row "
            f"{missing.argmax()}. Leave those rows out; only y_test may have gaps."
        )
