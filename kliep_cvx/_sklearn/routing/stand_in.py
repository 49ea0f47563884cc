"""Objects that take the place of a wrapper's parts for one fit, and their removal."""

from types import ModuleType
from typing import Any

import numpy as np


class Undelivered(BaseException):
    """The weights cannot reach a part. A search would turn an ``Exception`` into a score of NaN."""


class StandIn:
    """Forwards to ``_original`` whatever a subclass does not define."""

    __slots__ = ("_original", "_terms")
    _original: Any
    _terms: Any

    def __init__(self, original: Any, terms: Any) -> None:
        object.__setattr__(self, "_original", original)
        object.__setattr__(self, "_terms", terms)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._original, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._original, name)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self._original, self._terms)


def remove_stand_ins(wrapper: Any) -> None:
    """Put the originals back, wherever in its attributes the wrapper has kept stand-ins."""
    pending, seen = [wrapper], {id(wrapper)}

    def restored(value: Any) -> Any:
        if isinstance(value, StandIn):
            return value._original
        if type(value) is tuple:
            items = tuple(map(restored, value))
            return value if all(a is b for a, b in zip(items, value, strict=True)) else items
        if not isinstance(value, str | int | float | type | ModuleType) and id(value) not in seen:
            seen.add(id(value))
            pending.append(value)
        return value

    while pending:
        holder, slots = _contents(pending.pop())
        for key, value in slots:
            if (original := restored(value)) is not value:
                holder[key] = original


def _contents(value: Any) -> tuple[Any, list[tuple[Any, Any]]]:
    """Return what to assign to, and the keys and values in it."""
    if isinstance(value, list):
        return value, list(enumerate(value))
    if isinstance(value, np.ndarray):
        return value, list(np.ndenumerate(value)) if value.dtype == object else []
    holder = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return holder, list(holder.items())
