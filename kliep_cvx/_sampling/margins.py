"""Read published figures: a mean for a number or a date, and shares or counts for levels."""

import datetime as dt
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._tables.chosen import find_column, quoted, suggestion
from .._tables.frames import read_column
from .._tables.levels import level_name
from .._tables.schema import Column
from .._types import is_number

MISSING = "(missing)"
_ROUNDING = 0.005  # of a share that is given to two decimals
_FEWEST_ROUNDINGS = 6  # so that a sum of 0.97 to 1.03 always passes

Shares = dict[str, float]  # by the level's name


@dataclass(frozen=True)
class Margins:
    """A population of which only some figures are known."""

    figures: dict[str, Any]  # each column's `Shares`, or its mean as it was given
    size: float | None = None  # the number of people behind them


def read_margins(margins: Any, names: tuple[str, ...]) -> Margins:
    if isinstance(margins, np.ndarray) and margins.shape == (len(names),):
        margins = dict(enumerate(margins))
    if not hasattr(margins, "items") or not len(margins):
        raise ValueError(
            "margins must be a dict with a mean, or the levels' shares, for one or more columns, "
            f"such as {{'age': 47.2, 'region': {{'north': 0.4, 'south': 0.6}}}}; got {margins!r}."
        )
    read = {}
    for key, figure in margins.items():
        name = find_column(key, names, "margins")
        read[name] = _read_shares(name, figure) if hasattr(figure, "items") else figure
    return Margins(read)


def check_levels(name: str, shares: Shares, present: set[str]) -> None:
    """Refuse shares that say nothing of a training level, which is how a misspelling shows."""
    if not (left_out := sorted(present - shares.keys())):
        return
    message = f"margins[{name!r}] has no figure for {quoted(left_out)}, which X_train has"
    if unknown := [level for level in shares if level not in present and level != MISSING]:
        message += f", and X_train has no {quoted(unknown)}.{suggestion(unknown[0], left_out)}"
    raise ValueError(
        message + "." * (not unknown) + " List every level as X_train spells it; a share of 0 "
        "takes the weight off its rows."
    )


def _read_shares(name: str, figures: Any) -> Shares:
    sizes: Shares = {}
    for level, size in figures.items():
        if not (is_number(size) and size >= 0):
            raise ValueError(
                f"margins[{name!r}][{level!r}] must be a share or a count of at least 0, got "
                f"{size!r}."
            )
        absent = level is None or type(level).__name__ == "NAType" or level != level
        key = MISSING if absent else level_name(level)
        sizes[key] = sizes.get(key, 0.0) + float(size)
    total = math.fsum(sizes.values())
    rounding = _ROUNDING * max(len(sizes), _FEWEST_ROUNDINGS) + 1e-9
    if not total or (max(sizes.values()) < 1 and abs(total - 1) > rounding):
        raise ValueError(
            f"The shares in margins[{name!r}] sum to {total:.4g}, which is further from 1 than "
            "rounding explains. List every level, as shares, percentages or counts."
        )
    return {level: size / total for level, size in sizes.items()}


def read_mean(column: Column, figure: Any) -> float:
    if column.kind == "text":
        example = dict.fromkeys(column.levels[:2], 0.5)
        raise ValueError(
            f"Column {column.name!r} holds text, so its margin must be a dict with a share or a "
            f"count for each level, such as {example}; got {figure!r}."
        )
    try:
        if column.kind == "number" and is_number(figure):
            return float(figure)
        value = dt.datetime.fromisoformat(figure) if isinstance(figure, str) else figure
        cells = read_column([value], "margins")
        if cells.kind == column.kind and np.isfinite(mean := cells.numbers()).all():
            return float(mean.item())
    except ValueError:
        pass
    raise ValueError(
        f"margins[{column.name!r}] must be the column's mean, as a finite {column.kind}, or a dict "
        f"with a share for each of its values; got {figure!r}."
    )
