"""The plain fields of a public dataclass, under their own names, which are already a promise.

A field that a file lacks takes its default, and one that the class lacks is ignored. So such a
class gains a field, with a default, without any change here.
"""

from dataclasses import MISSING, fields
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from ..archive import Tree
from ..reading import ANY, Range, Record

T = TypeVar("T")


def write_public(value: Any, **by_hand: Any) -> Tree:
    """Return every public field, with ``by_hand`` in place of those that are not plain."""
    names = [field.name for field in fields(value) if not field.name.startswith("_")]
    return {name: getattr(value, name) for name in names} | by_hand


def read_public(holder: type[T], record: Record, ranges: dict[str, Range], **by_hand: Any) -> T:
    """Build a ``holder``. A float may be NaN, and if it is not in ``ranges``, anything."""
    hints, plain = get_type_hints(holder), {}
    for field in fields(holder):  # type: ignore[arg-type]
        name, required = field.name, field.default is field.default_factory is MISSING
        if name not in by_hand and (required or name in record):
            plain[name] = _read_plain(record, name, hints[name], ranges.get(name, ANY).or_nan())
    return holder(**plain, **by_hand)


def _read_plain(record: Record, key: Any, hint: Any, within: Range) -> Any:
    origin, members = get_origin(hint), get_args(hint)
    if origin is UnionType and members[1:] == (NoneType,):
        return None if record.is_null(key) else _read_plain(record, key, members[0], within)
    if origin is tuple and members[1:] == (...,):
        listed = record.record(key)
        return tuple(_read_plain(listed, at, members[0], within) for at in range(len(listed)))
    if hint is float:
        return record.number(key, within)
    if hint is int:
        return record.integer(key)
    if hint is bool:
        return record.flag(key)
    if hint is str:
        return record.text(key)
    raise TypeError(f"The field {key} is not plain, so its record must be read by hand.")
