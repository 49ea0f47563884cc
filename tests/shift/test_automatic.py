"""The default weights are accurate, invent no shift, and ignore what should not matter."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine

from benchmarks.shifts import FURTHER, TWELVE, weight_error
from kliep_cvx import KLIEP
from samples import overlap_aside, shifted

SHIFTS = {name: draw for name, draw in (TWELVE | FURTHER).items() if name != "survey"}


@overlap_aside
@pytest.mark.parametrize("name", sorted(SHIFTS.keys() - {"no-shift", "faint"}))
def test_weights_are_better_than_none(name):
    train, test, truth = SHIFTS[name](np.random.default_rng(100))
    error = weight_error(KLIEP().fit(train, test).weights_, truth)
    assert error < 0.85 * weight_error(np.ones(len(train)), truth)


@pytest.mark.parametrize("load", [load_breast_cancer, load_diabetes, load_iris, load_wine])
def test_random_halves_of_a_real_table_keep_their_rows(load):
    table, rng = load().data, np.random.default_rng(0)
    reports = [KLIEP().fit(*np.array_split(rng.permutation(table), 2)).report() for _ in range(10)]
    assert np.mean([report.effective_share for report in reports]) > 0.93
    assert np.mean([report.verdict == "no shift" for report in reports]) >= 0.9


def test_the_same_table_twice_gives_equal_weights():
    table = shifted(columns=2)[0]
    assert KLIEP().fit(table, table).weights_ == pytest.approx(1)


def test_the_choices_are_shown():
    train, test = (rows * [50, 1, 1] for rows in shifted(2000, 2000))
    model = KLIEP().fit(train, test)
    assert model.scale_ == pytest.approx([50 / 0.8, np.inf, np.inf], rel=0.2)
    assert set(model.cv_results_["axis"]) == {"linear(x0)"}
    assert model.sigma_ in model.cv_results_["sigma"]


def with_row(rows, value):
    return np.vstack([rows, np.full(rows.shape[1], value)])


def with_constant(rows):
    return np.column_stack([rows, np.full(len(rows), 7.0)])


def by_first_column(rows):
    return rows[np.argsort(rows[:, 0])]


CHANGES = {
    "units": (lambda a, b: (a * [1e3, 1e-4, 7], b * [1e3, 1e-4, 7]), 1e-3),
    "offset": (lambda a, b: (a + 1e8, b + 1e8), 1e-3),
    "constant column": (lambda a, b: (with_constant(a), with_constant(b)), 1e-6),
    "sorted test rows": (lambda a, b: (a, by_first_column(b)), 1e-6),
    "repeated training rows": (lambda a, b: (np.tile(a, (3, 1)), b), 1e-6),
    "repeated test rows": (lambda a, b: (a, np.tile(b, (3, 1))), 1e-6),
    "training outlier": (lambda a, b: (with_row(a, 1e6), b), 0.04),
    "test outlier": (lambda a, b: (a, with_row(b, 1e6)), 0.04),
    "training sentinel": (lambda a, b: (with_row(a, -9999), b), 0.04),
    "test sentinel": (lambda a, b: (a, with_row(b, -9999)), 0.04),
}


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize("seed", range(3))
def test_the_weights_barely_move(name, seed):
    train, test = shifted(500, 500, seed=seed)
    change, limit = CHANGES[name]
    moved = KLIEP().fit(*change(train, test)).weights_[: len(train)]
    assert weight_error(moved, KLIEP().fit(train, test).weights_) < limit


def test_sorted_training_rows_keep_their_weights():
    train, test = shifted()
    expected = KLIEP().fit(train, test).predict(by_first_column(train))
    assert KLIEP().fit(by_first_column(train), test).weights_ == pytest.approx(expected)


@pytest.mark.parametrize("value", [-1e6, 1e6])
def test_a_training_outlier_takes_little_of_the_weight(value):
    train, test = shifted(500, 500)
    assert KLIEP().fit(with_row(train, value), test).weights_[-1] < 0.02 * len(train)
