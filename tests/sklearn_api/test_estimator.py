"""The textbook program through the estimator, and scikit-learn's conventions."""

import pickle
import threading
import warnings

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from kliep_cvx import KLIEP, ConvergenceWarning
from samples import overlap_aside, shifted, two_gaussians

KNOWN = {0.01: 872.74960666, 0.1: 11.87927889, 0.25: 4.52752172, 0.5: 3.59048536, 1: 1.98665107}
SOLVERS = ["newton", "ECOS", "CLARABEL", "SCS", "OSQP", "projected-gradient"]


@overlap_aside
@pytest.mark.parametrize("sigma", KNOWN)
@pytest.mark.parametrize("solver", ["auto", "ECOS"])
def test_known_optimum(solver, sigma):
    train, test = two_gaussians()
    model = KLIEP(sigma, centers=test[:100], solver=solver).fit(train, test)
    assert model.solution_.certified
    assert model.solution_.objective == pytest.approx(KNOWN[sigma], abs=1e-6)
    assert model.score(test) == pytest.approx(KNOWN[sigma], abs=1e-6)
    assert model.weights_.mean() == pytest.approx(1)
    assert np.isfinite([model.predict(test).max(), model.alpha_.max()]).all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_default_search_ends_in_one_solve_by_the_users_solver(solver):
    train, test = shifted()
    model = KLIEP(solver=solver.swapcase(), tol=1e-4).fit(train, test)
    assert (model.solution_.solver, model.solution_.certified) == (solver, True)
    assert np.abs(model.weights_ - KLIEP().fit(train, test).weights_).mean() < 0.01


@pytest.mark.parametrize("standardize", ["auto", True])
def test_the_attributes_spell_out_the_weights(standardize):
    train, test = (rows * [1, 2, 3] for rows in shifted())
    model = KLIEP(2.0, 20, standardize=standardize).fit(train, test)
    assert model.scale_ == pytest.approx(train.std(axis=0) if standardize is True else 1)
    distances = cdist(train / model.scale_, model.centers_ / model.scale_, "sqeuclidean")
    assert model.weights_ == pytest.approx(np.exp(-distances / 8) @ model.alpha_)
    assert model.predict_log(train) == pytest.approx(np.log(model.weights_))
    assert model.constant_ == 0
    assert (cdist(model.centers_, test).min(axis=1) == 0).all()


@overlap_aside
@given(
    seed=st.integers(0, 1000),
    sigma=st.sampled_from(["auto", 1.0, [0.5, 2.0]]),
    n_train=st.integers(5, 500),
    n_test=st.integers(5, 60),
)
def test_weights_have_mean_one_and_follow_their_rows(seed, sigma, n_train, n_test):
    train, test = shifted(n_train, n_test, seed=seed)
    model = KLIEP(sigma).fit(train, test)
    assert model.weights_.mean() == pytest.approx(1)
    assert (model.alpha_ >= 0).all()
    assert model.predict(train[:3]) == pytest.approx(model.weights_[:3])
    assert KLIEP(sigma).fit(train[::-1], test[::-1]).weights_[::-1] == pytest.approx(
        model.weights_, rel=1e-3, abs=1e-6
    )


@overlap_aside
def test_a_centre_far_from_every_training_row_keeps_its_digits():
    train, test = shifted(n_test=50)
    near, far = (KLIEP(1.0).fit(train, np.vstack([test, [x, 0, 0]])) for x in (1e2, 1e9))
    assert far.weights_ == pytest.approx(near.weights_, rel=1e-3)
    assert far.log_alpha_.max() == pytest.approx(0.5e18)


def test_timestamps_do_not_cancel_to_noise():
    train, test = shifted()
    weights = KLIEP(1.0).fit(train, test).weights_
    assert KLIEP(1.0).fit(train + 1.7e9, test + 1.7e9).weights_ == pytest.approx(weights, rel=1e-3)


def test_weights_rise_towards_the_test_sample():
    train, test = (rows[:, 0] for rows in shifted())
    model = KLIEP().fit(X_test=test, X_train=train)
    assert (np.diff(model.predict(np.linspace(-1.5, 1.5, 7))) > 0).all()


@pytest.mark.parametrize("sigma", ["auto", 1.0])
@pytest.mark.parametrize(("asked", "expected"), [(20, 20), (100, 20), (0.25, 10), (1, 1)])
def test_centres_are_distinct_test_rows(sigma, asked, expected):
    train, test = shifted(n_test=20)
    model = KLIEP(sigma, asked).fit(train, np.tile(test, (2, 1)))
    assert len(np.unique(model.centers_, axis=0)) == len(model.centers_) == expected


def test_a_fit_repeats_and_touches_nothing(capfd):
    train, test = shifted()
    train.flags.writeable = test.flags.writeable = False
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, second = (KLIEP().fit(train, test).weights_ for _ in range(2))
    assert (first == second).all()
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
    assert capfd.readouterr() == ("", "")


def test_the_seed_picks_the_centres():
    first, second = (KLIEP(1.0, 20, random_state=seed).fit(*shifted()) for seed in (1, 2))
    assert not np.array_equal(first.centers_, second.centers_)


@pytest.mark.parametrize("cv_solver", ["auto", "newton"])
def test_an_uncertified_fit_warns_once(cv_solver):
    model = KLIEP([1.0, 2.0], solver="original", cv_solver=cv_solver)
    with pytest.warns(ConvergenceWarning, match="gap") as caught:
        model.set_params(solver_options={"max_iter": 5}).fit(*shifted())
    assert [warning.filename for warning in caught] == [__file__]
    assert not model.solution_.certified
    assert not model.report().certified


def test_clone_pickle_and_joblib(tmp_path):
    train, test = shifted()
    model = KLIEP(solver="ecos").fit(train, test)
    assert clone(model).get_params() == model.get_params()
    joblib.dump(model, tmp_path / "model")
    for twin in (pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model")):
        assert (twin.predict(test) == model.predict(test)).all()
        assert twin.report().to_dict() == model.report().to_dict()


def test_fits_in_threads_agree():
    results = []
    threads = [
        threading.Thread(target=lambda: results.append(KLIEP().fit(*shifted()).weights_))
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert np.array_equal(results, [KLIEP().fit(*shifted()).weights_] * 3)


class OneSample(KLIEP):
    """scikit-learn's checks pass one sample and a target, so the sample plays both parts."""

    def fit(self, X, y=None):
        with warnings.catch_warnings(action="ignore"):
            return super().fit(X, X)

    def score(self, X, y=None):
        return self.predict_log(X).mean()


BY_DESIGN = {
    "check_fit1d": "a 1-D array is one column",
    "check_complex_data": "the message names the column",
}


@parametrize_with_checks([OneSample(1.0)], expected_failed_checks=lambda _: BY_DESIGN)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
