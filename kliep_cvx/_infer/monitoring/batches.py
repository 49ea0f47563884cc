"""Cut the test rows into batches: by their labels, or by the periods of a date."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..._tables.alignment import line_up
from ..._tables.cells import Cells
from ..._tables.chosen import quoted, suggestion
from ..._tables.frames import column_names
from ..._tables.levels import level_name
from ..._tables.stream import open_rows
from ..._types import Indices
from .. import columns

PERIODS = "day", "week", "month", "quarter", "year"
MISSING = "(missing)"
_MOST_PERIODS = 36  # a table that fits a screen; a year of dates is then cut into months
_FEW_BATCHES = 50  # so few are never taken for an id


def split_off(X_train: Any, X_test: Any, by: Any) -> tuple[Any, Any, Any]:
    """Take a named column out of both tables, since it would differ in every batch."""
    if not np.isscalar(by):
        line_up(X_test, "X_test", {"by": by})
        return X_train, X_test, by
    name, names = str(by), column_names(X_test) or ()
    if name not in names:
        hint = suggestion(name, names) or f" Its columns: {quoted(names)}." * bool(names)
        raise ValueError(
            f"by must be a column of X_test or a label for each row, got {by!r}.{hint}"
        )
    at = names.index(name)
    labels = X_test.iloc[:, at] if hasattr(X_test, "iloc") else X_test[name]
    return _without(X_train, name), _without(X_test, name), labels


def cut(X_test: Any, by: Any, period: str | None) -> list[tuple[str, Indices]]:
    """Return each batch's name and rows, in order."""
    if period is not None and period not in PERIODS:
        raise ValueError(f"period must be one of {', '.join(PERIODS)}, got {period!r}.")
    cells = columns.read(_on_the_wall_clock(by), "by", open_rows(X_test, "X_test"))[0]
    if period is not None and not cells.could_be("date"):
        raise ValueError("period needs dates in `by`. Convert them first, as with pd.to_datetime.")
    values, index = cells.distinct()
    is_dates = cells.kind == "date" and not any(hasattr(v, "to_timestamp") for v in values[:1])
    names, index = _periods(cells, period) if period or is_dates else _labels(cells, by)
    if len(names) > max(_FEW_BATCHES, len(index) / 2) and period is None:
        raise ValueError(
            f"by has {len(names):,} different values in {len(index):,} rows. Give labels that many "
            "rows share, or dates."
        )
    order = np.argsort(index % (len(names) + 1), kind="stable")
    sizes = np.bincount(index % (len(names) + 1), minlength=len(names) + 1)
    batches = zip([*names, MISSING], np.split(order, np.cumsum(sizes)[:-1]), strict=True)
    return [(name, rows) for name, rows in batches if len(rows)]


def _without(table: Any, name: str) -> Any:
    names = column_names(table) or ()
    if name not in names:
        return table
    if hasattr(table, "iloc"):
        return table.iloc[:, [index for index, own in enumerate(names) if own != name]]
    return table.select([own for own in names if own != name])


def _on_the_wall_clock(by: Any) -> Any:
    """Let a month end at midnight in the dates' own time zone."""
    series = nw.from_native(by, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and getattr(series.dtype, "time_zone", None):
        return series.dt.replace_time_zone(None).to_native()
    return by


def _labels(cells: Cells, by: Any) -> tuple[list[str], Indices]:
    values, index = cells.distinct()
    if cells.kind == "text" and (ordered := _ordered_categories(by)):
        keys: Any = [ordered.index(level_name(value)) for value in values]
    elif cells.could_be("number") or cells.could_be("date"):
        keys = Cells("number", values, np.arange(len(values))).numbers()
    else:
        keys = list(map(level_name, values))
    names = list(dict.fromkeys(level_name(values[at]) for at in np.argsort(keys)))
    position = {name: at for at, name in enumerate(names)}
    return names, np.array([*(position[level_name(value)] for value in values), -1])[index]


def _ordered_categories(by: Any) -> list[str]:
    """Return the order that the user gave the labels, such as that of the months' names."""
    dtype = getattr(by, "dtype", None)  # of pandas, or a Polars Enum
    return [level_name(value) for value in getattr(dtype, "categories", ())]


def _periods(cells: Cells, period: str | None) -> tuple[list[str], Indices]:
    days = cells.numbers()
    known = ~np.isnan(days)
    dates = np.floor(days[known]).astype(np.int64).astype("datetime64[D]")
    for chosen in [period] if period else PERIODS:
        starts, position = np.unique(_start(dates, chosen), return_inverse=True)
        if len(starts) <= _MOST_PERIODS:
            break
    index = np.full(len(days), -1)
    index[known] = position
    names = list(map(str, starts))
    if chosen == "quarter":
        names = [f"{name[:-3]}Q{(int(name[-2:]) + 2) // 3}" for name in names]
    return names, index


def _start(dates: Any, period: str) -> Any:
    if period == "week":  # from Monday; 1970 began on a Thursday
        return dates - (dates.astype(np.int64) + 3) % 7
    starts = dates.astype(f"datetime64[{'M' if period == 'quarter' else period[0].upper()}]")
    return starts - starts.astype(np.int64) % 3 if period == "quarter" else starts
