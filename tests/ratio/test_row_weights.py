"""The cap, and survey weights or counts, through the estimator."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.shifts import weight_error
from kliep_cvx import KLIEP
from samples import overlap_aside, shifted

TRAIN, TEST = shifted()


@pytest.mark.parametrize("solver", ["auto", "ECOS", "CLARABEL", "OSQP"])
@pytest.mark.parametrize("sigma", ["auto", 1.0, [1.0, 2.0]])
def test_the_cap_holds_with_mean_one(solver, sigma):
    model = KLIEP(sigma, 30, solver=solver, max_weight=2).fit(TRAIN, TEST)
    assert model.solution_.certified
    assert model.weights_.max() == pytest.approx(2, abs=1e-4)
    assert model.weights_.max() <= 2
    assert model.weights_.mean() == pytest.approx(1, abs=1e-9)
    assert model.predict(TRAIN) == pytest.approx(model.weights_)


@given(seed=st.integers(0, 1000), caps=st.lists(st.floats(1, 10), min_size=2, max_size=2))
def test_the_objective_never_falls_as_the_cap_rises(seed, caps):
    train, test = shifted(80, 60, seed=seed)
    low, high = (KLIEP(1.5, max_weight=cap).fit(train, test).score(test) for cap in sorted(caps))
    assert low <= high + 1e-6


@pytest.mark.parametrize("standardize", [True, False])
def test_a_slack_cap_changes_nothing(standardize):
    """With a given sigma it would add the constant basis function, which "auto" has anyway."""
    free, slack = (
        KLIEP(standardize=standardize, max_weight=cap).fit(TRAIN, TEST) for cap in (None, 1000)
    )
    assert weight_error(slack.weights_, free.weights_) < 1e-3


def test_a_solver_without_the_cap_names_those_with_it():
    with pytest.raises(ValueError, match=r"max_weight.*ECOS"):
        KLIEP(solver="original", max_weight=2).fit(TRAIN, TEST)


@overlap_aside
@given(seed=st.integers(0, 1000), cap=st.sampled_from([None, 2]), scaled=st.booleans())
def test_integer_weights_equal_repeated_rows(seed, cap, scaled):
    train_count, test_count = (np.random.default_rng(seed).integers(0, 4, n) for n in (300, 200))
    model = KLIEP(1.5, centers=TEST[:15], max_weight=cap, standardize=scaled, tol=1e-9)
    model.fit(TRAIN.repeat(train_count, axis=0), TEST.repeat(test_count, axis=0))
    expected, repeated = model.weights_, model.report().columns[0]
    model.fit(TRAIN, TEST, train_weight=train_count, test_weight=test_count)
    assert model.weights_.repeat(train_count) == pytest.approx(expected, rel=1e-3)
    assert np.average(model.weights_, weights=train_count) == pytest.approx(1)
    assert model.report().columns[0].smd_before == pytest.approx(repeated.smd_before)
    assert model.report().columns[0].ks_after == pytest.approx(repeated.ks_after, abs=1e-3)


def test_test_weights_alone_make_a_shift():
    train, test = shifted(1000, 1000, shift=0)
    model = KLIEP().fit(train, test, test_weight=np.exp(0.7 * test[:, 0]))
    assert weight_error(model.weights_, np.exp(0.7 * train[:, 0])) < 0.1


def test_training_weights_that_already_correct_the_shift_leave_none():
    train, test = shifted(1000, 1000, shift=0.6)
    model = KLIEP().fit(train, test, train_weight=np.exp(0.6 * train[:, 0]))
    assert model.report().verdict == "no shift"


@pytest.mark.parametrize("sigma", ["auto", [1.0, 2.0]])
def test_lcv_ignores_rows_of_weight_zero_and_the_weights_scale(sigma):
    weight = np.append(np.full(len(TEST), 0.37), np.zeros(50))
    model = KLIEP(sigma).fit(TRAIN, np.vstack([TEST, TRAIN[:50] - 5]), test_weight=weight)
    expected = KLIEP(sigma).fit(TRAIN, TEST).cv_results_["mean_score"]
    assert model.cv_results_["mean_score"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("weight", [[1, 2], -np.ones(300), np.zeros(300), [np.nan] * 300, "w"])
def test_bad_weights_are_named(weight):
    with pytest.raises(ValueError, match="train_weight"):
        KLIEP().fit(TRAIN, TEST, train_weight=weight)


def test_whole_survey_weights_on_overlapping_samples_invent_no_shift():
    rng = np.random.default_rng(0)
    people, weights = rng.normal(size=(2000, 4)), rng.integers(500, 3000, 400)
    train, test = (rng.permutation(people)[:400] for _ in range(2))
    model = KLIEP().fit(train, test, train_weight=weights, test_weight=weights)
    assert model.report().verdict == "no shift"
