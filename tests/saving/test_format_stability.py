"""The code can change in these ways without a new format version, or any change to the records."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from saved_files import SAVED, read, released, write

from kliep_cvx import ColumnBalance, Report, load
from kliep_cvx._saving.model import ESTIMATORS
from kliep_cvx._saving.records import features, report, terms

LINEAR = SAVED / "version-1" / "linear.npz"
ADDED = {"odds": np.inf, "rounds": 3, "notes": ("nan", "two"), "limit": 0.5, "checked": True}


@dataclass(frozen=True, repr=False)
class LaterReport(Report):
    odds: float = 1.0
    rounds: int = 0
    notes: tuple[str, ...] = ()
    limit: float | None = None
    checked: bool = False


@dataclass(frozen=True)
class LaterBalance(ColumnBalance):
    blame: float = 0.0


@pytest.fixture
def later(monkeypatch):
    monkeypatch.setattr(report, "Report", LaterReport)
    monkeypatch.setattr(report, "ColumnBalance", LaterBalance)


@pytest.mark.parametrize("version", [1, 2])
def test_a_field_that_the_file_lacks_takes_its_default(tmp_path, request, version):
    path = write(tmp_path / "model.npz", released("linear", version))
    request.getfixturevalue("later")
    found = load(path).report()
    assert [getattr(found, name) for name in ADDED] == [1.0, 0, (), None, False]
    assert found.columns[0].blame == 0


def test_an_added_field_is_saved_and_an_earlier_release_ignores_it(tmp_path, later, monkeypatch):
    model = load(LINEAR)
    columns = tuple(replace(column, blame=0.2) for column in model.report().columns)
    model._result = replace(model._result, report=replace(model.report(), columns=columns, **ADDED))
    model.save(tmp_path / "model.npz")
    found = load(tmp_path / "model.npz").report()
    assert {name: getattr(found, name) for name in ADDED} == ADDED
    assert found.columns[0].blame == 0.2

    monkeypatch.undo()
    assert load(tmp_path / "model.npz").report().to_dict() == load(LINEAR).report().to_dict()


def test_renaming_classes_changes_no_file(tmp_path, request):
    before = released("linear", 2)
    tables = ESTIMATORS, features.FEATURES, features.TERMS, terms.SHAPES, terms.VARIABLES
    holders = [kind.holder for tags in tables for kind in tags.values()]
    for holder in [*holders, Report, ColumnBalance]:
        request.addfinalizer(partial(setattr, holder, "__name__", holder.__name__))
        holder.__name__ = "Renamed"
    load(write(tmp_path / "before.npz", before)).save(tmp_path / "after.npz")
    np.testing.assert_equal(read(tmp_path / "after.npz"), before)
