"""Bad input gets a right answer or an error that names the cause."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from kliep_cvx import KLIEP, LogLinearKLIEP
from samples import overlap_aside, shifted

TRAIN, TEST = shifted(40, 30, 2)


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (TRAIN[:0], TEST, "X_train is empty"),
        (TRAIN, TEST[:, :0], "X_test is empty"),
        (TRAIN, TEST[:1], "X_test has 1 usable row.*cv=5"),
        (TRAIN[:1], TEST, "X_train has 1 usable row.*cv=5"),
        (TRAIN, np.vstack([TEST, [0, np.inf]]), "'x1' of X_test holds an infinity"),
        (TRAIN, TEST[:, :1], "X_test has 1 features.*expecting 2"),
        (TRAIN[None], TEST, "X_train must be a data frame or a plain 1-D or 2-D array"),
        (TRAIN, None, "KLIEP needs X_test"),
        ([[1, 2], [3]], TEST, "same length"),
        (TRAIN * 1j, TEST, "complex"),
        (sparse.csr_array(TRAIN * 1j), TEST, "complex"),
    ],
)
def test_bad_data(train, test, message):
    with pytest.raises(ValueError, match=message):
        KLIEP([1.0, 2.0]).fit(train, test)


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "sigma": [0, -1, np.nan, np.inf, [], [1, 0], "wide", None, True],
        "n_centers": [0, -1, 1.5, [], "many"],
        "cv": [1, 2.5, "five", None, 31],
        "holdout": ["train", None],
        "tol": [0, "small"],
        "smoothing": [-1, "some"],
        "standardize": ["yes"],
        "max_weight": [0.9, np.nan],
        "n_jobs": [0],
        "random_state": [-1, "seed"],
        "solver": ["simplex", 3],
        "cv_solver": ["simplex"],
        "solver_options": ["fast"],
    }.items(),
)
def test_bad_settings_are_named(name, values):
    for value in values:
        with pytest.raises(ValueError, match=f"(?i){name.removeprefix('cv_')}"):
            KLIEP(**{"sigma": [1.0, 2.0], name: value}).fit(TRAIN, TEST)


@pytest.mark.parametrize("method", ["predict", "predict_log", "score", "save"])
def test_use_before_fit(method):
    with pytest.raises(NotFittedError):
        getattr(KLIEP(), method)(TEST)


def test_predict_with_another_width_gives_both_counts():
    with pytest.raises(ValueError, match=r"has 1 features.*expecting 2"):
        KLIEP().fit(TRAIN, TEST).predict(TEST[:, 0])


@pytest.mark.parametrize("sigma", ["auto", 1.0, [1.0, 2.0]])
@pytest.mark.parametrize("value", [3.0, np.nan])
def test_all_rows_equal(sigma, value):
    model = KLIEP(sigma).fit(np.full((20, 2), value), np.full((10, 2), value))
    assert model.weights_ == pytest.approx(1)
    assert model.report().verdict == "no shift"


@overlap_aside
@pytest.mark.parametrize("sigma", ["auto", 1.0])
def test_one_row_needs_no_folds(sigma):
    assert KLIEP(sigma).fit(TRAIN[:1], TEST).weights_ == pytest.approx([1])
    assert KLIEP(sigma).fit(TRAIN, TEST[:1]).weights_.mean() == pytest.approx(1)


@overlap_aside
@pytest.mark.parametrize("sigma", ["auto", 1e-9, 1.0, 1e9])
@pytest.mark.parametrize("scale", [1e-300, 1e-12, 1e12, 1e300])
def test_extreme_scales_give_finite_weights(sigma, scale):
    model = KLIEP(sigma).fit(TRAIN * scale, TEST * scale)
    assert model.weights_.mean() == pytest.approx(1)
    assert np.isfinite(model.predict([[1e308, -1e308], [0, 0]])).all()


def test_lists_vectors_and_other_number_types():
    expected = KLIEP(2.0).fit(TRAIN[:, :1].round(), TEST[:, :1].round()).weights_
    for convert in (list, np.float32, np.int8, lambda column: column.astype(object)):
        train, test = (convert(rows[:, 0].round()) for rows in (TRAIN, TEST))
        assert KLIEP(2.0).fit(train, test).weights_ == pytest.approx(expected)


def test_a_failed_refit_keeps_the_fitted_model():
    model = KLIEP().fit(TRAIN, TEST)
    with pytest.raises(ValueError, match="empty"):
        model.fit(TRAIN, TEST[:0])
    assert model.predict(TRAIN) == pytest.approx(model.weights_)


def test_too_many_columns_are_refused_unless_only_some_are_balanced():
    X = sparse.hstack([np.arange(70.0)[:, None], sparse.csr_array((70, 10_000))], "csr")
    with pytest.raises(ValueError, match="At most 10,000 columns"):
        KLIEP().fit(X, X)
    assert len(LogLinearKLIEP([0]).fit(X, X).report().columns) == 1
