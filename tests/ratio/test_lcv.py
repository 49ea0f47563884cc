"""Likelihood cross validation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from kliep_cvx import KLIEP, ConvergenceWarning
from kliep_cvx.solvers import SolverError, register_solver, solve
from samples import overlap_aside, shifted, two_gaussians


@overlap_aside
@pytest.mark.parametrize("holdout", ["both", "test"])
def test_scores_equal_a_loop_by_hand(holdout):
    train, test = shifted(90, 60)
    centers, folds = shifted(n_test=10, seed=1)[1], KFold(3, shuffle=True, random_state=0)
    model = KLIEP([1.0, 2.0], centers=centers, cv=folds, holdout=holdout).fit(train, test)
    for fold, ((fit_train, held_train), (fit_test, held_test)) in enumerate(
        zip(folds.split(train), folds.split(test), strict=True)
    ):
        rows = train[fit_train] if holdout == "both" else train
        by_hand = KLIEP(2.0, centers=centers).fit(rows, test[fit_test])
        score = by_hand.score(test[held_test])
        if holdout == "both":
            score += 1 - by_hand.predict(train[held_train]).mean()
        assert model.cv_results_[f"split{fold}_score"][1] == pytest.approx(score, abs=1e-3)


@overlap_aside
def test_only_the_papers_lcv_prefers_a_kernel_that_overfits():
    widths = [0.01, 0.1, 0.25, 0.5, 1.0]
    assert KLIEP(widths, holdout="test").fit(*two_gaussians()).sigma_ == 0.01
    assert KLIEP(widths).fit(*two_gaussians()).sigma_ in (0.25, 0.5)


def test_the_best_candidate_is_refitted_on_all_rows():
    model = KLIEP([0.5, 1.5, 9.0], [5, 0.2]).fit(*shifted())
    table = pd.DataFrame(model.cv_results_)
    assert sorted(table.n_centers) == [5] * 3 + [40] * 3
    best = table.loc[table.mean_score.idxmax()]
    assert (best["rank"], best.sigma, best.n_centers) == (1, model.sigma_, len(model.centers_))
    alone = KLIEP(model.sigma_, len(model.centers_)).fit(*shifted())
    assert model.weights_ == pytest.approx(alone.weights_)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("given", [False, True])
def test_no_held_out_row_or_copy_of_one_is_a_centre(copies, given):
    train, test = shifted(n_test=30)
    model = KLIEP([1e-3, 1.0], centers=test if given else None, smoothing=1, holdout="test")
    model.fit(train, np.tile(test, (copies, 1)))
    assert model.cv_results_["mean_score"][0] < -1000  # a spike on a held-out row would score > 0


def test_folds_are_shuffled():
    train, test = (rows[np.argsort(rows[:, 0])] for rows in shifted(columns=1))
    shuffled, in_order = (KLIEP([1.0, 2.0], cv=cv).fit(train, test) for cv in (5, KFold(5)))
    assert (shuffled.cv_results_["std_score"] < in_order.cv_results_["std_score"]).all()


def fails_on_narrow_kernels(problem):
    narrow = problem.log_kernel.min() < -100
    return np.full(problem.shape[1], np.nan) if narrow else solve(problem).x


def test_a_candidate_that_fails_is_never_chosen():
    with pytest.warns(ConvergenceWarning, match="sigma=0.1"):
        model = KLIEP([0.1, 2.0], solver=fails_on_narrow_kernels).fit(*shifted())
    assert np.isnan(model.cv_results_["mean_score"][0])
    assert (model.sigma_, model.cv_results_["rank"].tolist()) == (2.0, [2, 1])
    with pytest.raises(SolverError, match="no finite score"):
        KLIEP([0.1, 0.2], solver=fails_on_narrow_kernels).fit(*shifted())


@pytest.mark.parametrize(
    ("sigma", "cv_solver", "calls"),
    [([1.0, 2.0], "auto", 11), ([1.0, 2.0], "newton", 1), ("auto", "auto", 1)],
)
def test_which_solver_fits_the_folds(sigma, cv_solver, calls):
    seen = []

    def counting(problem):
        seen.append(problem)
        return solve(problem).x

    KLIEP(sigma, solver=counting, cv_solver=cv_solver).fit(*shifted())
    assert len(seen) == calls


def test_processes_get_a_solver_that_was_registered_here(monkeypatch):
    monkeypatch.setattr("kliep_solvers._registry._registered", {})
    register_solver("local", lambda problem: solve(problem).x)
    serial, parallel = (KLIEP([1.0, 2.0], solver="local", n_jobs=n).fit(*shifted()) for n in (1, 2))
    assert parallel.cv_results_["mean_score"] == pytest.approx(serial.cv_results_["mean_score"])


def test_the_progress_bar_runs_to_its_end_on_standard_error(capsys):
    KLIEP(verbose=True).fit(*shifted())
    out, err = capsys.readouterr()
    assert not out
    assert "100%" in err.split("\r")[-1]


def test_an_automatic_width_on_raw_columns_follows_their_distances():
    train, test = shifted()
    small, large = (KLIEP(standardize=False).fit(train * k, test * k) for k in (1, 1000))
    assert large.sigma_ == pytest.approx(1000 * small.sigma_)
    assert large.weights_ == pytest.approx(small.weights_, rel=1e-3)
    assert np.corrcoef(small.weights_, train[:, 0])[0, 1] > 0.6
