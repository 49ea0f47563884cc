"""Turn dataclasses into JSON values and arrays, and back, led by their type hints.

Only types that the hints name are ever built, whatever a file says. The names of these classes
and their fields are the saved format: changing one needs a new version and a migration.
"""

import math
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

Arrays = dict[str, np.ndarray]


def encode(value: Any, arrays: Arrays) -> Any:
    """Return strict JSON for ``value``, adding the arrays that it refers to."""
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if is_dataclass(value):
        members = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"type": type(value).__name__, **encode(members, arrays)}
    if isinstance(value, dict):
        return {key: encode(member, arrays) for key, member in value.items()}
    if isinstance(value, tuple):
        return [encode(member, arrays) for member in value]
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def decode(value: Any, hint: Any, arrays: Arrays) -> Any:
    """Build a value of type ``hint``; raise TypeError or KeyError if it is none."""
    hint = getattr(hint, "__value__", hint)  # NumPy's NDArray may be an alias
    kind, members = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        if value is None and NoneType in members:
            return None
        named = [m for m in members if is_dataclass(m) and m.__name__ == value["type"]]  # type: ignore[union-attr]
        return decode(value, (named or members)[0], arrays)
    if kind is np.ndarray:
        return arrays[value["array"]]
    if is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{f.name: decode(value[f.name], hints[f.name], arrays) for f in fields(kind)})  # type: ignore[operator]
    if kind is dict:
        return {key: decode(member, members[1], arrays) for key, member in value.items()}
    if kind is tuple:
        members = members[:1] * len(value) if members[-1] is Ellipsis else members
        return tuple(decode(v, member, arrays) for v, member in zip(value, members, strict=True))
    if kind is float:
        return float(value)
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value
