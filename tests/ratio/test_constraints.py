"""A constrained KLIEP fits, predicts, reports and is kept like any other."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from kliep_cvx import KLIEP, load
from kliep_cvx.solvers import InfeasibleError, compare, make_problem

rng = np.random.default_rng(0)
TRAIN = pd.DataFrame({"age": rng.normal(50, 10, 300), "noise": rng.normal(size=300)})
TEST = pd.DataFrame({"age": rng.normal(60, 9, 300), "noise": rng.normal(size=300)})
OLD = (TRAIN.age > 60).to_numpy()
LIMITS = {"min_weight": 0.5, "max_weight": 2.5, "min_effective_share": 0.8}


def few_old(w, X):
    return {"<old>": cp.sum(w[(X.age > 60).to_numpy()]) <= 0.22 * len(X)}


@pytest.mark.parametrize("sigma", ["auto", 10, [5, 10, 20]])
def test_all_hold_together_and_the_bounds_bind_new_rows(sigma):
    model = KLIEP(sigma, 20, constraints=few_old, **LIMITS).fit(TRAIN, TEST)
    weights, report = model.weights_.to_numpy(), model.report()
    assert weights[OLD].sum() == pytest.approx(0.22 * 300, abs=1e-4)
    assert weights.mean() == pytest.approx(1)
    assert report.effective_share >= 0.8
    assert "constraints['<old>']" in report.binding
    everywhere = model.predict(pd.DataFrame({"age": np.linspace(-50, 200, 500), "noise": 0}))
    assert 0.5 <= min(weights.min(), everywhere.min()) < max(weights.max(), everywhere.max()) <= 2.5


@pytest.mark.parametrize("weight", [rng.uniform(0.8, 1.6, 300), rng.integers(20, 90, 300)])
def test_with_row_weights_the_share_is_the_reports(weight):
    model = KLIEP(10, 20, min_effective_share=0.7).fit(TRAIN, TEST, train_weight=weight)
    assert model.report().effective_share == pytest.approx(0.7)


def test_row_weights_that_use_up_the_share_are_blamed():
    weight = np.random.default_rng(1).lognormal(0, 1, 300)
    with pytest.raises(InfeasibleError, match=r"min_effective_share.*uneven train_weight"):
        KLIEP(10, 20, min_effective_share=0.9).fit(TRAIN, TEST, train_weight=weight)


def test_a_constraint_on_a_column_that_the_score_ignores_names_the_remedy():
    model = KLIEP(constraints=lambda w, X: [w @ X.noise.to_numpy() >= 1.2 * len(X)])
    with pytest.raises(InfeasibleError, match=r"constraints\[0\].*LogLinearKLIEP\(base=KLIEP"):
        model.fit(TRAIN, TEST)


def test_lcv_takes_the_best_width_that_can_meet_them():
    def noisy(w, X):
        return [w @ X.noise.to_numpy() >= 0.5 * len(X)]

    assert KLIEP([0.8, 12], 60).fit(TRAIN, TEST).sigma_ == 12
    model = KLIEP([0.8, 12], 60, constraints=noisy).fit(TRAIN, TEST)
    assert model.sigma_ == model.cv_results_["sigma"][model.cv_results_["rank"] == 1] == 0.8


def test_the_automatic_kernels_bend_only_for_a_constraint_that_binds():
    free = KLIEP().fit(TRAIN, TEST)
    slack = KLIEP(min_effective_share=0.05).fit(TRAIN, TEST)
    assert np.allclose(slack.weights_, free.weights_, atol=1e-3)
    shrunk = 0.5 + free.predict(TEST) / 2
    assert KLIEP(min_weight=0.5).fit(TRAIN, TEST).score(TEST) > np.log(shrunk).mean() + 0.01


def test_a_dear_constraint_gets_a_caution_with_the_remedy():
    model = KLIEP(constraints=lambda w, X: [cp.sum(w[OLD]) <= 1.1 * OLD.sum()]).fit(TRAIN, TEST)
    assert "LogLinearKLIEP(base=" in model.report().cautions[-1]


def test_it_is_cloned_pickled_and_saved(tmp_path):
    model = KLIEP(10, 20, min_weight=0.5, constraints=lambda w, X: few_old(w, X)).fit(TRAIN, TEST)
    for copy in clone(model), pickle.loads(pickle.dumps(model)):
        assert np.allclose(copy.fit(TRAIN, TEST).weights_, model.weights_)
    model.save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert np.allclose(loaded.predict(TEST * 2), model.predict(TEST * 2))
    assert loaded.solution_.multipliers == model.solution_.multipliers
    with pytest.raises(ValueError, match=r"constraints must be .*set it again"):
        loaded.fit(TRAIN, TEST)


def test_notebook_tables_keep_names_as_text():
    solution = KLIEP(10, 20, constraints=few_old).fit(TRAIN, TEST).solution_
    table = compare(TRAIN, TEST, 10, n_centers=20, min_weight=0.5, solvers=["OSQP", "<old>"])
    assert table.rows[0].certified
    for page in solution._repr_html_(), table._repr_html_():
        assert "&lt;old&gt;" in page
        assert "<old>" not in page


@pytest.mark.parametrize(
    "wrong",
    [{"min_weight": 1.5}, {"min_effective_share": 70}, {"constraints": [cp.Variable() <= 1]}],
)
def test_a_bad_argument_is_named(wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be"):
        make_problem(TRAIN, TEST, 10, **wrong)
