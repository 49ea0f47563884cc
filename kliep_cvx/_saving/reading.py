"""Take values out of a tree, and check the type, shape and range of each."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .._types import Floats, Indices
from .errors import Damage

Shape = tuple[int | None, ...]  # None for any length

ROUNDING = 1e-6  # far above what long sums lose, or another machine's arithmetic changes


class Range(NamedTuple):
    """The values that a number, or every number of an array, may take."""

    name: str
    holds: Callable[[Any], Any]

    def or_nan(self) -> "Range":
        return Range(f"{self.name}, or NaN", lambda value: self.holds(value) | np.isnan(value))


ANY = Range("a number", lambda value: True)
FINITE = Range("finite", np.isfinite)
POSITIVE = Range("positive and finite", lambda value: (value > 0) & (value < np.inf))
NOT_NEGATIVE = Range("at least 0", lambda value: value >= 0)
SHARE = Range("from 0 to 1", lambda value: np.abs(value - 0.5) <= 0.5 + ROUNDING)
LOGARITHM = Range("finite or -inf", lambda value: value < np.inf)
SORTED = Range("in rising order", lambda values: np.sort(values) == values)


class Record:
    """A dict or a list from a file. It knows its place, for messages, and what has been read."""

    def __init__(self, members: Any, place: str = "") -> None:
        self._members = dict(enumerate(members)) if isinstance(members, list | tuple) else members
        self._place = place
        self._read: set[Any] = set()
        self._parts: list[Record] = []
        if not isinstance(self._members, dict):
            raise Damage(f"{place} must be a record or a list")

    def __contains__(self, key: Any) -> bool:
        return key in self._members

    def __len__(self) -> int:
        return len(self._members)

    def names(self) -> list[Any]:
        """Return the keys, or for a list the positions."""
        return list(self._members)

    def require(self, key: Any, holds: Any, expected: str) -> None:
        """Call the file damaged unless all of ``holds`` is true."""
        if not np.all(holds):
            raise Damage(f"{self._place_of(key)} must be {expected}")

    def value(self, key: Any) -> Any:
        """Return a value unchecked."""
        self.require(key, key in self._members, "present")
        self._read.add(key)
        return self._members[key]

    def is_null(self, key: Any) -> bool:
        return self.value(key) is None

    def flag(self, key: Any) -> bool:
        self.require(key, isinstance(self.value(key), bool | np.bool_), "true or false")
        return bool(self.value(key))

    def text(self, key: Any, among: tuple[str, ...] = ()) -> str:
        value = self.value(key)
        self.require(key, isinstance(value, str), "text")
        self.require(key, not among or value in among, f"one of {among}")
        return value

    def texts(self, key: Any) -> tuple[str, ...]:
        listed = self.record(key)
        return tuple(listed.text(at) for at in range(len(listed)))

    def integer(self, key: Any, below: float = np.inf) -> int:
        """Return a count, or a position among ``below`` things."""
        value = self.value(key)
        self.require(key, isinstance(value, Integral) and not isinstance(value, bool), "an integer")
        self.require(key, 0 <= value < below, f"at least 0 and below {below}")
        return int(value)

    def integers(self, key: Any, below: float = np.inf) -> tuple[int, ...]:
        listed = self.record(key)
        return tuple(listed.integer(at, below) for at in range(len(listed)))

    def number(self, key: Any, within: Range = FINITE) -> float:
        value = self.value(key)
        if isinstance(value, str) and value in ("nan", "inf", "-inf"):
            value = float(value)
        self.require(key, isinstance(value, Real) and not isinstance(value, bool), "a number")
        self.require(key, within.holds(float(value)), within.name)
        return float(value)

    def array(self, key: Any, shape: Shape, kinds: str = "biufU") -> np.ndarray:
        """Return an array whose ``dtype.kind`` is among ``kinds``."""
        value = self.value(key)
        fits = isinstance(value, np.ndarray) and value.dtype.kind in kinds
        self.require(key, fits, f"an array of kind {' or '.join(kinds)}")
        self.require(key, value.ndim == len(shape), f"{len(shape)}-dimensional")
        wanted = tuple(has if n is None else n for n, has in zip(shape, value.shape, strict=True))
        self.require(key, value.shape == wanted, f"of shape {wanted}, not {value.shape}")
        return value

    def floats(self, key: Any, shape: Shape, within: Range = FINITE) -> Floats:
        values = self.array(key, shape, "f").astype(float, copy=False)
        self.require(key, within.holds(values), within.name)
        return values

    def indices(self, key: Any, shape: Shape, below: float) -> Indices:
        """Return an array of positions among ``below`` things."""
        values = self.array(key, shape, "iu")
        self.require(key, (values >= 0) & (values < below), f"at least 0 and below {below}")
        return values.astype(np.intp, copy=False)

    def record(self, key: Any) -> "Record":
        self._parts.append(Record(self.value(key), self._place_of(key)))
        return self._parts[-1]

    def records(self, key: Any) -> list["Record"]:
        listed = self.record(key)
        return [listed.record(at) for at in range(len(listed))]

    def unread(self) -> list[str]:
        """Return the places, here and below, of the values that nobody asked for."""
        own = [self._place_of(key) for key in self._members if key not in self._read]
        return own + [place for part in self._parts for place in part.unread()]

    def _place_of(self, key: Any) -> str:
        return f"{self._place}.{key}" if self._place else str(key)
