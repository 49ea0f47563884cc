"""Read arrays and data frames as columns of numbers, dates or text."""

import datetime as dt
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

Table = NDArray[Any] | nw.DataFrame[Any]


class Values(NamedTuple):
    """One column: floats with NaN, or for text, strings with None."""

    kind: str  # "number", "date", "text", or "empty" if every value is missing
    array: NDArray[Any]


def as_table(data: Any, role: str) -> Table:
    """Wrap ``data`` as a 2-D array or a frame, without copying where possible."""
    if issparse(data):
        raise ValueError(f"{role} is a sparse matrix. Pass {role}.toarray(), or reduce it first.")
    if not isinstance(data, np.ndarray):
        data = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(data, nw.LazyFrame):
        raise ValueError(f"{role} is a lazy frame. Collect it first, or pass a Dask DataFrame.")
    if isinstance(data, nw.Series):
        return data.alias("x0").to_frame()
    if isinstance(data, nw.DataFrame):
        return data
    if np.ma.isMaskedArray(data):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.astype(object))
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {role} must all have the same length.") from error
    if array.dtype.kind == "U":  # NumPy turns the numbers in a list of mixed rows into text
        array = np.asarray(data, dtype=object)
    if array.ndim not in (1, 2) or array.dtype.names:
        raise ValueError(
            f"{role} must be a data frame or a plain 1-D or 2-D array, got "
            f"{type(data).__name__} of shape {array.shape}."
        )
    return array[:, None] if array.ndim == 1 else array


def column_names(data: Any) -> tuple[str, ...] | None:
    """Return a data frame's column names, or None for data that is matched by position."""
    if isinstance(data, np.ndarray) or nw.dependencies.is_polars_lazyframe(data):
        return None  # a lazy frame is refused, but not here
    is_arrow = nw.dependencies.is_pyarrow_table(data)
    columns = data.column_names if is_arrow else getattr(data, "columns", None)
    if columns is None:
        return None
    names = tuple(map(str, columns))
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"Two columns are named {twice!r}. Rename or drop one.")
    return names


def is_numeric(table: Table) -> bool:
    """Tell whether the table is an array that needs no reading column by column."""
    return isinstance(table, np.ndarray) and table.dtype.kind in "biuf"


def read_columns(table: Table, names: tuple[str, ...]) -> list[Values]:
    """Read every column; ``names`` are for messages."""
    if isinstance(table, np.ndarray):
        return [_read(array, name, False) for array, name in zip(table.T, names, strict=True)]
    if huge := [name for name, kind in table.schema.items() if kind in (nw.Int128, nw.UInt128)]:
        table = table.with_columns(nw.col(huge).cast(nw.Float64))  # NumPy has no such integers
    return [
        _read(series.to_numpy(), name, series.dtype in (nw.Categorical, nw.Enum))
        for series, name in zip(table.iter_columns(), names, strict=True)
    ]


def _read(array: NDArray[Any], name: str, categorical: bool) -> Values:
    if array.ndim > 1 or array.dtype.kind in "cV":
        raise _unreadable(name, "complex or nested values")
    if categorical or array.dtype.kind in "OSUT":
        return _read_objects(array.astype(object, copy=False), name, categorical)
    if array.dtype.kind == "M":
        kind, numbers = "date", (array - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    elif array.dtype.kind == "m":
        kind, numbers = "number", array / np.timedelta64(1, "D")
    else:
        kind, numbers = "number", array.astype(float, copy=False)
    return Values("empty" if np.isnan(numbers).all() else kind, numbers)


def _read_objects(array: NDArray[Any], name: str, categorical: bool) -> Values:
    cells = array.tolist()
    try:
        present = [value for value in dict.fromkeys(cells) if not _is_missing(value)]
    except TypeError as error:
        raise _unreadable(name, "lists or other nested values") from error
    examples = {"text" if categorical else _kind_of(value): value for value in present}
    if len(examples) > 1:
        raise _unreadable(
            name, f"mixed values, such as {' and '.join(map(repr, examples.values()))}"
        )
    kind = next(iter(examples), "empty")
    if kind == "text":
        labels = {value: _label(value) for value in present}
        return Values(kind, np.array(list(map(labels.get, cells)), dtype=object))
    numbers = {value: _number(value) for value in present}
    return Values(kind, np.array(list(map(numbers.get, cells)), dtype=float))


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def _kind_of(value: Any) -> str:
    if isinstance(value, dt.date | np.datetime64) or hasattr(value, "to_timestamp"):
        return "date"
    return (
        "number"
        if isinstance(value, Real | Decimal | np.bool_ | dt.timedelta | dt.time)
        else "text"
    )


def _label(value: Any) -> str:
    # A missing value turns the integer categories of one sample into floats.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _number(value: Any) -> float:
    """Count dates in days since 1970 (UTC), and durations and times of day in days."""
    if hasattr(value, "to_timestamp"):  # a pandas Period
        value = value.to_timestamp()
    if isinstance(value, dt.datetime):
        return value.replace(tzinfo=value.tzinfo or dt.UTC).timestamp() / 86400
    if isinstance(value, dt.date | np.datetime64):
        return float((np.datetime64(value) - np.datetime64(0, "D")) / np.timedelta64(1, "D"))
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value, None) - dt.datetime.min
    return value / dt.timedelta(days=1) if isinstance(value, dt.timedelta) else float(value)


def _unreadable(name: str, content: str) -> ValueError:
    return ValueError(
        f"Column {name!r} holds {content}. Convert it to numbers, dates or text, or leave it out."
    )
