"""The identity of a level: one name for a category, however a table stores or writes it."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import Any

import numpy as np

_WHOLE = re.compile(r"-?(0|[1-9]\d*)\.0")  # other zeros stay: the versions 1.1 and 1.10 differ
_BINARY_TAIL = re.compile(r"-?\d{1,6}\.\d{10,}(e-\d+)?")  # no name has ten decimals
_INTERVAL = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:?\d\d)?")
_TRUTHS = {"true": "True", "false": "False", "TRUE": "True", "FALSE": "False"}
_TYPED = re.compile(r"-?\d|(True|False)$")


def level_name(value: Any) -> str:
    """Name a value so that 10, 10.0 and "10.0" agree, as do the types of one date or interval."""
    if isinstance(value, str):
        return _plain_spelling(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.char}8[us]").item()
    if isinstance(value, dt.timedelta):
        value = dt.timedelta(seconds=value.total_seconds())  # pandas prints its own differently
    if isinstance(value, float | np.floating | Decimal):
        value = int(value) if float(value).is_integer() else float(value)
    return _plain_spelling(str(value))


def caseless(levels: Collection[str]) -> dict[str, str]:
    """Map each level's form without case to that level, unless two levels share the form."""
    forms = Counter(level.casefold() for level in levels)
    return {level.casefold(): level for level in levels if forms[level.casefold()] == 1}


def merged_levels(known: Collection[str], more: Iterable[str]) -> set[str]:
    """Add to the known levels those that are not one of them in another case."""
    forms = caseless(known)
    return {*known, *(level for level in more if level.casefold() not in forms)}


def version_1_names(value: Any) -> list[str]:
    """Return the other names that a model saved in format version 1 may have for a value."""
    counts = [getattr(value, name, None) for name in ("value", "ordinal")]  # in pandas' times
    if isinstance(value, np.datetime64 | np.timedelta64):
        counts = [value.item(), level_name(value).zfill(8)]  # the command wrote 09:00:00
    return [str(name) for name in (value, *counts) if name is not None]


def names_a_typed_value(level: str) -> bool:
    """Tell whether a level could be the name of a number or a date."""
    return bool(_TYPED.match(level))


def _plain_spelling(text: str) -> str:
    if _BINARY_TAIL.fullmatch(text):
        text = repr(float(str(np.float32(text))))
    if _WHOLE.fullmatch(text):
        return text.removesuffix(".0")
    if interval := _INTERVAL.fullmatch(text):
        opening, low, high, closing = interval.groups()
        return f"{opening}{_plain_spelling(low)}, {_plain_spelling(high)}{closing}"
    if _MOMENT.fullmatch(text):
        try:
            moment = dt.datetime.fromisoformat(text)
            moment = moment.replace(tzinfo=None) - (moment.utcoffset() or dt.timedelta())
        except (ValueError, OverflowError):  # such as 0000-00-00 00:00:00
            return text
        return str(moment).removesuffix(" 00:00:00")
    return _TRUTHS.get(text, str(text))
