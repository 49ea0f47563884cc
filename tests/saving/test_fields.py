"""A class can change in these ways without a new format version, or any change to its record."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from kliep_cvx._saving.archive import Damage
from kliep_cvx._saving.fields import Place, floats, like, record, tagged


@dataclass
class Earlier:
    size: int


@dataclass
class Later:
    size: int
    odds: float = 1.0
    notes: tuple[str, ...] = ()
    limit: float | None = None
    prices: dict[str, float] = field(default_factory=dict)


@dataclass
class Arrays:
    knots: np.ndarray
    scores: np.ndarray


def test_plain_fields_come_and_go_without_a_declaration():
    earlier, later = tagged({"a": record(Earlier)}), tagged({"a": record(Later)})
    value = Later(3, np.inf, ("nan", "two"), 0.5, {"cap": 0.1})
    assert later.read(later.write(value), Place()) == value
    assert later.read(earlier.write(Earlier(3)), Place()) == Later(3)
    assert earlier.read(tree := later.write(value), top := Place()) == Earlier(3)
    assert list(top.unread(tree)) == ["odds", "notes", "limit", "prices"]


def test_a_required_field_must_be_there():
    with pytest.raises(Damage, match="size must be there"):
        record(Later).read({}, Place())


def test_an_array_is_never_saved_undeclared():
    value = Arrays(np.zeros(2), np.zeros(3))
    with pytest.raises(TypeError, match=r"Arrays\.scores is not plain"):
        record(Arrays, knots=floats(None)).write(value)
    declared = record(Arrays, knots=floats(None), scores=floats(like("knots")).under("a.b"))
    with pytest.raises(Damage, match=r"a\.b must be of shape \(2,\)"):
        declared.read(declared.write(value), Place())
