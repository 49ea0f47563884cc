"""Shifts that need trees, levels or hundreds of columns, and what the final solve keeps of them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from benchmarks.shifts import TWELVE, weight_error
from kliep_cvx import KLIEP, load
from kliep_cvx._sampling.design import open_tables
from kliep_cvx._sampling.samples import Seeds, prepare
from kliep_cvx._shift import blend
from kliep_cvx._shift.search import find_shift
from samples import overlap_aside, shifted


def split(table, log_odds, rng):
    is_test = rng.random(len(table)) < expit(log_odds)
    return table[~is_test], table[is_test], np.exp(np.asarray(log_odds)[~is_test])


@pytest.fixture(scope="module")
def patchwork():
    """Return a shift by rules on three columns at a time, and its fit."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "c"])
    table = table.assign(shop=rng.choice(list("pqrstu"), 3000), c=table.c.mask(table.c > 1.5))
    first = (table.a > 0) & (table.b > -0.5) & table.shop.isin(["p", "q", "r"])
    second = (table.a < -0.3) & (table.c < 0.3) & table.shop.isin(["p", "t", "u"])
    train, test, truth = split(table, 2.5 * first + 2.5 * second - 0.8, rng)
    return train, test, truth, KLIEP().fit(train, test)


def test_trees_join_where_they_pay(patchwork, monkeypatch):
    train, test, truth, model = patchwork
    assert "trees" in model.cv_results_["axis"][0]
    monkeypatch.setattr(blend, "_FEWEST_CLUSTERS", np.inf)
    without = KLIEP().fit(train, test).weights_
    assert weight_error(model.weights_, truth) < 0.9 * weight_error(without, truth)


def test_the_smooth_terms_selection_bias_does_not_keep_out_trees_that_help(monkeypatch):
    def error(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(3000, 12))
        rules = np.sum((x[:, :6] > 0.3) & (x[:, 1:7] > -0.3), axis=1)
        train, test, truth = split(x, x[:, :3] @ [0.6, -0.5, 0.4] + 0.55 * rules - 1, rng)
        return weight_error(KLIEP().fit(train, test).weights_, truth)

    close_calls = 3, 5  # with most seeds, the trees join either way
    allowed_for = sum(map(error, close_calls))
    monkeypatch.setattr(blend, "_SELECTION_BIAS", 0)
    assert allowed_for < 0.95 * sum(map(error, close_calls))


def test_a_simple_shift_grows_no_tree(monkeypatch):
    monkeypatch.setattr(blend, "boost", lambda *_, **__: pytest.fail("Trees were grown."))
    assert KLIEP().fit(*shifted(1000, 1000)).report().verdict == "usable"


def test_a_column_whose_only_value_is_held_out_of_a_fold(patchwork):
    train, test = (table[:300].assign(note=np.nan) for table in patchwork[:2])
    train.iloc[0, -1] = 1.0
    assert "trees" in KLIEP().fit(train, test).cv_results_["axis"][0]


def test_trees_ignore_column_order_units_and_level_names(patchwork):
    train, test, _, model = patchwork

    def changed(table):
        names = dict(zip("pqrstu", "zbyaxc", strict=True))
        return table.assign(a=1e6 * table.a + 5, shop=table.shop.map(names)).iloc[:, ::-1]

    assert weight_error(KLIEP().fit(changed(train), changed(test)).weights_, model.weights_) < 1e-4


def test_trees_are_saved_whole_and_weigh_any_row(patchwork, tmp_path):
    train, _, _, model = patchwork
    model.save(tmp_path / "model.npz")
    rows, loaded = train.assign(shop="new", a=np.nan, b=1e300), load(tmp_path / "model.npz")
    rows = pd.concat([train, rows])
    assert loaded.predict(rows).equals(model.predict(rows))
    assert np.isfinite(loaded.predict(rows)).all()


def test_two_jobs_give_the_same_weights(patchwork):
    train, test, _, model = patchwork
    assert KLIEP(n_jobs=2).fit(train, test).weights_.equals(model.weights_)
    simple = shifted(1000, 1000)
    assert (KLIEP(n_jobs=2).fit(*simple).weights_ == KLIEP().fit(*simple).weights_).all()


def test_the_search_knows_its_models_value_at_its_own_rows(patchwork):
    samples = prepare(*open_tables(*patchwork[:2]).sides, Seeds(0))
    shift = find_shift(samples, quick=False)
    for side, positions in zip(samples.sides, shift.in_sample, strict=True):
        assert shift.map.place(side.subsample.rows)[:, 0] == pytest.approx(positions, abs=1e-9)


def test_new_training_rows_have_a_mean_weight_of_one_as_the_fitted_ones_do(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": rng.integers(300, size=24_000), "x": rng.normal(size=24_000)})
    train, test, _ = split(table, rng.normal(size=300)[table.shop] + table.x.abs() - 1, rng)
    train, fresh = train[:1500], train[1500:]
    model = KLIEP().fit(train, test[:1500])
    model.save(tmp_path / "model.npz")
    for own in model, load(tmp_path / "model.npz"):
        assert own.predict(fresh).mean() == pytest.approx(1, abs=0.06)
        assert own.predict(train[::-1])[::-1].to_numpy() == pytest.approx(model.weights_.to_numpy())
    lazy = model.predict_log(dd.from_pandas(train, npartitions=3)).compute()
    assert np.exp(lazy).to_numpy() == pytest.approx(model.weights_.to_numpy())
    factor = (model.weights_[:100] / model.predict(train[:100])).to_numpy()
    assert factor.min() > 1.1
    assert factor == pytest.approx(factor[0])


@pytest.mark.parametrize(("kind", "count"), [(str, 1000), (int, 200)])
def test_a_shift_among_many_levels_is_corrected_and_rare_ones_are_shrunk(kind, count):
    rng = np.random.default_rng(0)
    effect, size = rng.normal(size=count), rng.lognormal(0, 1.2, count)
    level = rng.choice(count, 30 * count, p=size / size.sum())
    table = pd.DataFrame({"shop": level.astype(kind)})
    train, test, truth = split(table, effect[level], rng)
    weights = KLIEP().fit(train, test).weights_
    before, target = effect[level[train.index]], effect[level[test.index]].mean()
    assert abs(np.average(before, weights=weights) - target) < 0.2 * (target - before.mean())
    counted = (test.shop.value_counts() / train.shop.value_counts()).fillna(0)[train.shop]
    rare = train.shop.map(table.shop.value_counts()).to_numpy() < 8
    assert weight_error(weights[rare], truth[rare]) < 0.85 * weight_error(
        counted[rare], truth[rare]
    )


def test_a_shift_spread_over_an_embedding():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(2000, 8))
    vectors = latent @ rng.normal(size=(8, 200)) + 2 * rng.normal(size=(2000, 200))
    train, test, truth = split(vectors, 0.8 * latent[:, 0], rng)
    assert weight_error(KLIEP().fit(train, test).weights_, truth) < 0.12


@overlap_aside
def test_the_solve_keeps_the_steep_tail_that_the_axis_found():
    train, test, _ = TWELVE["far-2d"](np.random.default_rng(100))
    model = KLIEP(solver="ECOS").fit(train, test)
    axis = model._result.model.ratio.features.place(train)[:, 0]
    assert model.solution_.certified
    assert weight_error(model.weights_, np.exp(axis)) < 0.01


def test_under_a_cap_the_weights_follow_the_ratio_up_to_it():
    train, test = shifted(2000, 2000, shift=1)
    ratio = np.exp(train[:, 0])
    best = min(
        (np.minimum(ratio * k, 3) for k in np.linspace(0.5, 1.5, 200)),
        key=lambda w: abs(w.mean() - 1),
    )
    assert weight_error(KLIEP(max_weight=3).fit(train, test).weights_, best) < 0.04
