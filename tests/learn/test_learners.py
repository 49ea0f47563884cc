"""The booster, the ridge and the means of levels, against plain computations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from kliep_cvx._learn.binning import level_means
from kliep_cvx._learn.boosting import boost
from kliep_cvx._learn.ridge import fit_ridge

IS_TEXT = [False, False, True, False]


def table(rng, n_rows):
    """Return numbers, whole numbers, levels and gaps; and a mean that depends on them jointly."""
    coded = rng.normal(size=(n_rows, 4))
    coded[:, 1], coded[:, 2] = coded[:, 1].round(), rng.integers(9, size=n_rows)
    mean = np.sin(2 * coded[:, 0]) * (coded[:, 1] > 0) + coded[:, 2] % 2 + 2 * (coded[:, 3] > 1) - 1
    coded[coded[:, 3] > 1, 3] = np.nan
    coded[rng.random(n_rows) < 0.05, 2] = np.nan
    return coded, mean


def boosted(coded, target, loss, rng, **options):
    held = 1.0 * (np.arange(len(coded)) % 3 == np.arange(3)[:, None])
    return boost(coded, IS_TEXT, target, 1 - held, held, loss, rng, **options)


@settings(max_examples=15)
@given(seed=st.integers(0, 999), n_rows=st.integers(150, 600), is_log=st.booleans())
def test_the_exported_trees_predict_what_was_boosted(seed, n_rows, is_log):
    rng = np.random.default_rng(seed)
    coded, mean = table(rng, n_rows)
    target = rng.random(n_rows) < expit(4 * mean) if is_log else mean
    found = boosted(coded, target, "log" if is_log else "squared", rng)
    values = np.array([term.value(coded) for term in found.terms]) + found.baselines[:, None]
    assert values == pytest.approx(found.scores, abs=1e-4)
    term, baseline = found.mean()
    assert term.value(coded) + baseline == pytest.approx(values.mean(axis=0))


def test_the_trees_are_as_accurate_as_scikit_learns():
    rng = np.random.default_rng(0)
    (coded, mean), (fresh, truth) = table(rng, 2000), table(rng, 2000)
    target = mean + rng.normal(size=len(mean))
    term, baseline = boosted(coded, target, "squared", rng).mean()
    theirs = HistGradientBoostingRegressor(learning_rate=0.3, max_iter=15, categorical_features=[2])
    their_error = np.mean((theirs.fit(coded, target).predict(fresh) - truth) ** 2)
    assert np.mean((term.value(fresh) + baseline - truth) ** 2) < their_error


def test_an_offset_that_is_right_leaves_no_trees():
    rng = np.random.default_rng(0)
    coded, mean = table(rng, 600)
    assert boosted(coded, mean, "squared", rng, offset=np.tile(mean, (3, 1))) is None


def test_a_columns_change_in_the_trees_is_that_of_swapping_it():
    rng = np.random.default_rng(0)
    coded, mean = table(rng, 400)
    term, order = boosted(coded, mean, "squared", rng).mean()[0], rng.permutation(400)
    for column, change in zip(term.columns, term.changes(coded, order), strict=True):
        swapped = coded.copy()
        swapped[:, column] = coded[order, column]
        assert change == pytest.approx(term.value(swapped) - term.value(coded))


def test_each_target_gets_a_ridge_with_its_own_penalty():
    rng = np.random.default_rng(0)
    coded, mean = table(rng, 600)
    targets, fold = np.column_stack([mean, rng.normal(size=600)]), np.arange(600) % 3
    weight = rng.uniform(0.5, 1.5, 600)
    ridge = fit_ridge(coded, IS_TEXT, targets, weight, fold)
    assert (ridge.penalties[1] > 5 * ridge.penalties[0]).all()
    gap = rng.normal(size=len(ridge.center))
    directions = np.column_stack([ridge.directions(k, gap) for k in (0, 1)])
    effects = weight[:, None] * ((ridge.features.of(coded) - ridge.center) @ directions)
    for k, (target, penalty) in enumerate(zip(targets.T, ridge.penalties, strict=True)):
        X = ridge.features.of(coded) / np.sqrt(penalty)
        plain = Ridge().fit(X[fold > 0], target[fold > 0], weight[fold > 0]).predict(X)
        assert ridge.by_fold(coded)[0, :, k] == pytest.approx(plain)
        assert ridge.predict(coded, fold)[::3, k] == pytest.approx(plain[::3])
        slopes = Ridge().fit(X, target, weight).coef_ / np.sqrt(penalty)
        assert effects[:, k] @ target == pytest.approx(gap @ slopes)
    assert ridge.predict(coded) == pytest.approx(ridge.by_fold(coded).mean(axis=0))


def test_level_means_are_shrunk_as_the_true_variances_would():
    rng = np.random.default_rng(0)
    level = rng.integers(1000, size=5000)
    residual = rng.normal(0, 0.5, 1000)[level] + rng.normal(size=5000)
    means = level_means(0, 1.0 * level, residual, np.ones(5000))
    best = np.bincount(level, residual) / (np.bincount(level) + 4)
    assert means.of(np.arange(1000.0)) == pytest.approx(best, rel=0.25)
