"""How a value becomes part of a tree, and how it is checked on the way back.

A `Field` says both. `record` builds the field of a class from those of its constructor's arguments,
so a class is declared once, and neither direction is written by hand.
"""

import inspect
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, NamedTuple, get_args, get_origin

import numpy as np

from .archive import Damage, Refusal, Tree, unknown_part

ROUNDING = 1e-6  # far above what long sums lose, or another machine's arithmetic changes

_ABSENT: Any = inspect.Parameter.empty


class Range(NamedTuple):
    """The values that a number, or every number of an array, may take."""

    name: str
    holds: Callable[[Any], Any]

    def or_nan(self) -> "Range":
        return Range(f"{self.name}, or NaN", lambda value: self.holds(value) | np.isnan(value))


FINITE = Range("finite", np.isfinite)
POSITIVE = Range("positive and finite", lambda value: (value > 0) & (value < np.inf))
NOT_NEGATIVE = Range("at least 0", lambda value: value >= 0)
SHARE = Range("from 0 to 1", lambda value: np.abs(value - 0.5) <= 0.5 + ROUNDING)
LOGARITHM = Range("finite or -inf", lambda value: value < np.inf)
SORTED = Range("in rising order", lambda values: np.sort(values) == values)


@dataclass(frozen=True)
class Place:
    """Where a value stands. Its attributes are the fields read so far, here and further out."""

    _path: str = ""
    _known: ChainMap[str, Any] = field(default_factory=ChainMap)
    _visited: set[str] = field(default_factory=set)

    def __getattr__(self, name: str) -> Any:
        return self._known[name]

    def inside(self, key: Any) -> "Place":
        path = f"{self._path}.{key}" if self._path else str(key)
        self._visited.add(path)
        return Place(path, self._known, self._visited)

    def require(self, holds: Any, expected: str) -> None:
        """Call the file damaged unless all of ``holds`` is true."""
        if holds is not True and not np.all(holds):
            raise Damage(f"{self._path} must be {expected}")

    def unread(self, tree: Any, path: str = "") -> Iterator[str]:
        """Yield the places in a tree that no field has read."""
        if isinstance(tree, dict | list):
            for key, member in tree.items() if isinstance(tree, dict) else enumerate(tree):
                own = f"{path}{key}"
                yield from self.unread(member, f"{own}.") if own in self._visited else [own]


@dataclass(frozen=True)
class Field:
    """One value of a record."""

    read: Callable[[Any, Place], Any]
    write: Callable[[Any], Any] | None = lambda value: value  # None if it is not saved
    key: str | None = None  # by default, the argument's name
    source: Callable[[Any], Any] | None = None  # what to write, if the class has no such argument

    def under(self, key: str) -> "Field":
        """Use another key. Dots lead into further records, and "" shares the owner's own."""
        return replace(self, key=key)

    def must(self, expected: str, holds: Callable[[Any, Place], Any]) -> "Field":
        def read(tree: Any, at: Place) -> Any:
            value = self.read(tree, at)
            at.require(holds(value, at), expected)
            return value

        return replace(self, read=read)

    def within(self, allowed: Range) -> "Field":
        return self.must(allowed.name, lambda value, at: allowed.holds(value))

    def filled(self) -> "Field":
        return self.must("one or more", lambda value, at: len(value) > 0)

    def or_null(self) -> "Field":
        return replace(
            self,
            read=lambda tree, at: None if tree is None else self.read(tree, at),
            write=lambda value: None if value is None else written(self, value),
        )

    def converted(self, out: Callable[[Any], Any], back: Callable[[Any, Place], Any]) -> "Field":
        """Save ``out(value)`` in place of a value, which ``back`` restores."""
        return replace(
            self,
            read=lambda tree, at: back(self.read(tree, at), at),
            write=lambda value: written(self, out(value)),
        )

    def beside(self, source: Callable[[Any], Any]) -> "Field":
        """Save ``source(owner)``, which the owner does not take back, to check other fields by."""
        return replace(self, source=source)


def written(kind: Field, value: Any) -> Any:
    assert kind.write is not None
    return kind.write(value)


def unsaved(restore: Callable[[Place], Any]) -> Field:
    """Keep an argument out of the file, and say what it is after loading."""
    return Field(lambda tree, at: restore(at), write=None)


def _scalar(kind: Any, expected: str, convert: Callable[[Any], Any]) -> Field:
    def read(value: Any, at: Place) -> Any:
        if kind is Real and isinstance(value, str) and value in ("nan", "inf", "-inf"):
            return float(value)
        mistaken = isinstance(value, bool) and convert is not bool
        at.require(isinstance(value, kind) and not mistaken, expected)
        return convert(value)

    return Field(read)


UNCHECKED = Field(lambda value, at: value)
FLAG = _scalar(bool | np.bool_, "true or false", bool)
TEXT = _scalar(str, "text", str)
COUNT = _scalar(Integral, "an integer", int).within(NOT_NEGATIVE)
_NUMBER = _scalar(Real, "a number", float)

Size = int | Callable[[Place], int] | None  # None for any length


def number(allowed: Range = FINITE) -> Field:
    return _NUMBER.within(allowed)


def one_of(*texts: str) -> Field:
    return TEXT.must(f"one of {texts}", lambda text, at: text in texts)


def array(kinds: str, *shape: Size, dtype: Any = None) -> Field:
    """Take an array whose ``dtype.kind`` is among ``kinds``."""

    def read(value: Any, at: Place) -> Any:
        fits = isinstance(value, np.ndarray) and value.dtype.kind in kinds
        at.require(fits, f"an array of kind {' or '.join(kinds)}")
        at.require(value.ndim == len(shape), f"{len(shape)}-dimensional")
        wanted = tuple(
            has if size is None else size(at) if callable(size) else size
            for size, has in zip(shape, value.shape, strict=True)
        )
        at.require(value.shape == wanted, f"of shape {wanted}, not {value.shape}")
        return value.astype(dtype or value.dtype, copy=False)

    return Field(read)


def floats(*shape: Size, within: Range = FINITE) -> Field:
    return array("f", *shape, dtype=float).within(within)


def positions(*shape: Size, among: Callable[[Place], int]) -> Field:
    return array("iu", *shape, dtype=np.intp).must(
        "within range", lambda values, at: (values >= 0) & (values < among(at))
    )


def like(name: str) -> Size:
    """Return the length of a field that was read before."""
    return lambda at: len(getattr(at, name))


def each(kind: Field) -> Field:
    """Save a tuple as a list."""

    def read(tree: Any, at: Place) -> tuple[Any, ...]:
        at.require(isinstance(tree, list | tuple), "a list")
        return tuple(kind.read(member, at.inside(index)) for index, member in enumerate(tree))

    return Field(read, lambda values: [written(kind, value) for value in values])


def by_name(kind: Field) -> Field:
    """Save a dict whose keys are texts."""

    def read(tree: Any, at: Place) -> dict[str, Any]:
        at.require(isinstance(tree, dict), "a record")
        return {name: kind.read(member, at.inside(name)) for name, member in tree.items()}

    return Field(read, lambda values: {name: written(kind, v) for name, v in values.items()})


@dataclass(frozen=True)
class Record(Field):
    """The field of a class."""

    holder: Any = None


def record(holder: Any, /, **declared: Field) -> Record:
    """Save the arguments of a class, each under its name, and read them in the declared order.

    One of a plain type needs no declaration, and is read first. One that a file lacks takes its
    default. So a class gains a plain field with a default without any change to its record.
    """
    arguments = inspect.signature(holder).parameters

    @cache  # not at import, so that an undeclared field can break nothing but saving
    def members() -> dict[str, Field]:
        rest = (argument for name, argument in arguments.items() if name not in declared)
        return {
            a.name: _plain(a.annotation, f"{holder.__name__}.{a.name}") for a in rest
        } | declared

    def write(value: Any) -> Tree:
        tree: Tree = {}
        for name, kind in members().items():
            if kind.write is not None:
                part = kind.write(kind.source(value) if kind.source else getattr(value, name))
                for key in reversed(_keys(name, kind)):
                    part = {key: part}
                _merge(tree, part)
        return tree

    def read(tree: Any, at: Place) -> Any:
        found: dict[str, Any] = {}
        at = Place(at._path, at._known.new_child(found), at._visited)
        for name, kind in members().items():
            part, there = (None, at) if kind.write is None else _find(tree, _keys(name, kind), at)
            if part is not _ABSENT:
                found[name] = kind.read(part, there)
            else:
                there.require(name in arguments and arguments[name].default is not _ABSENT, "there")
        return holder(**{name: value for name, value in found.items() if name in arguments})

    return Record(read, write, holder=holder)


def tagged(records: Mapping[str, Record], key: str = "tag") -> Field:
    """Save one of several classes, with a tag that says which and outlives its name."""

    def write(value: Any) -> Tree:
        for tag, kind in records.items():
            if type(value) is kind.holder:  # a subclass may hold more than its parent's record
                return {key: tag, **written(kind, value)}
        raise Refusal(f"the saved format has no record for its {type(value).__name__}.")

    def read(tree: Any, at: Place) -> Any:
        tag = TEXT.read(*_find(tree, [key], at))
        if tag not in records:
            raise unknown_part(tag)
        return records[tag].read(tree, at)

    return Field(read, write)


def _plain(hint: Any, name: str) -> Field:
    origin, members = get_origin(hint), get_args(hint)
    if origin is UnionType and members[1:] == (NoneType,):
        return _plain(members[0], name).or_null()
    if origin is tuple and members[1:] == (...,):
        return each(_plain(members[0], name))
    if origin in (dict, Mapping) and members[0] is str:
        return by_name(_plain(members[1], name))
    for kind, plain in [(float, _NUMBER), (int, COUNT), (bool, FLAG), (str, TEXT)]:
        if hint is kind:
            return plain
    raise TypeError(f"{name} is not plain, so its record must declare it.")


def _keys(name: str, kind: Field) -> list[str]:
    return [key for key in (name if kind.key is None else kind.key).split(".") if key]


def _find(tree: Any, keys: list[str], at: Place) -> tuple[Any, Place]:
    for key in keys:
        at.require(isinstance(tree, dict), "a record")
        tree, at = tree.get(key, _ABSENT), at.inside(key)
    return tree, at


def _merge(tree: Tree, more: Tree) -> None:
    for key, member in more.items():
        if key in tree:
            _merge(tree[key], member)
        else:
            tree[key] = member
