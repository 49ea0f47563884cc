"""Inputs on which a report can reassure, or alarm, wrongly."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kliep_cvx import KLIEP
from samples import customer_samples, overlap_aside, shifted

pytestmark = overlap_aside


def report(train, test, sigma="auto", **design):
    return KLIEP(sigma).fit(train, test, **design).report()


def cautions(*arguments, **design):
    return " ".join(report(*arguments, **design).cautions)


@pytest.mark.parametrize("more", [{}, {"latitude": lambda t: np.sqrt(t.store.astype(int))}])
def test_stores_that_the_samples_do_not_share(more):
    stores = np.random.default_rng(0).integers(0, 20, (2, 1000)) + np.array([[0], [20]])
    found = report(*(pd.DataFrame({"store": s.astype(str)}).assign(**more) for s in stores))
    assert (found.verdict, found.design) == ("poor overlap", ())
    assert found.unmatched_share == pytest.approx(1)


@pytest.mark.parametrize("step", [1, 0.25])
def test_years_that_half_overlap_keep_their_rows(step):
    train, test = step * np.random.default_rng(0).integers(0, 10, (2, 1000))
    found = report(2000 + train, 2000 + test + 6 * step)
    assert found.verdict == "poor overlap"
    assert found.effective_sample_size > 300


def test_many_area_codes_get_their_true_distances():
    rng = np.random.default_rng(0)
    codes = [rng.integers(0, 300, 4000) * 2 + (rng.random(4000) < odd) for odd in (0.1, 0.9)]
    model = KLIEP(1.0, 20).fit(*(pd.DataFrame({"area": c.astype(str)}) for c in codes))
    (column,), test = model.report().columns, np.bincount(codes[1], minlength=600)
    for distance, weights in [(column.ks_before, None), (column.ks_after, model.weights_)]:
        gaps = np.bincount(codes[0], weights, 600) - test
        assert distance == pytest.approx(np.abs(gaps).sum() / 8000)
    assert 0.15 < column.ks_noise < 0.3
    assert "did not remove the shift in 'area'" in model.report().cautions[0]
    assert len(column._histogram.labels) == 12


def test_rounding_is_no_shift_but_detail_at_an_offset_is():
    tenths = np.random.default_rng(0).integers(0, 30, (500, 2)) / 10
    for pair in [(tenths.astype("f4"), tenths), (np.full(99, 0.3), np.full(99, 0.1 + 0.2))]:
        found = report(*pair)
        assert found.verdict == "no shift"
        assert [(c.ks_before, round(c.smd_before, 4)) for c in found.columns[:1]] == [(0, 0)]
    train, test = shifted()
    moved, plain = report(train + 1.7e9, test + 1.7e9, 2.0), report(train, test, 2.0)
    assert moved.columns[0].ks_before == pytest.approx(plain.columns[0].ks_before)
    assert moved.columns[0].smd_before == pytest.approx(plain.columns[0].smd_before, abs=1e-4)


@pytest.mark.parametrize("sigma", ["auto", 2.0])
def test_the_effective_size_is_that_of_the_weights_that_train(sigma):
    train, test = shifted()
    for rows, weight in [(train, np.exp(0.4 * train[:, 1])), (np.tile(train, (2, 1)), None)]:
        model = KLIEP(sigma).fit(rows, test, train_weight=weight)
        product, found = model.weights_ * (1 if weight is None else weight), model.report()
        assert found.effective_sample_size == pytest.approx(
            product.sum() ** 2 / (product @ product)
        )
        assert found.effective_share == pytest.approx(found.effective_sample_size / len(rows))
    assert "600 training rows are worth about 300" in found.design[0]


@pytest.mark.parametrize(("n_train", "n_test", "columns"), [(300, 1, 3), (50, 1, 1), (200, 3, 20)])
def test_a_few_test_rows_far_away(n_train, n_test, columns):
    assert report(*shifted(n_train, n_test, columns, shift=30), 1.0).verdict == "poor overlap"


def test_too_few_rows_to_tell_is_said():
    found = report(*shifted(300, 2, shift=0), 2.0)
    assert found.verdict == "no shift"
    assert "could go unnoticed" in found.cautions[0]


def test_a_width_that_removes_nothing():
    assert "did not remove the shift in 'x0'" in cautions(*shifted(), 100.0)
    train, test = shifted(500, 500, 2, shift=0)
    test[:, 1] = 0.9 * test[:, 0] + 0.44 * test[:, 1]
    assert "did not remove the shift" in cautions(train, test, 100.0)


def test_weights_that_unbalance_a_column():
    train, test = shifted(1000, 1000, 2, shift=0.4)
    model = KLIEP(1.5, centers=[[1.0, 2.0]]).fit(train, test)
    assert "worse in 'x1'" in " ".join(model.report().cautions)


def test_weights_that_drop_most_rows():
    train, test = shifted(1000, 500, 1, shift=0)
    found = report(train, test[test[:, 0] > 0.7], 0.2)
    assert found.verdict == "usable"
    assert "in effect dropped" in " ".join(found.cautions)
    assert f"Caution: {found.cautions[0][:40]}" in str(found)


def test_a_tiny_effective_sample():
    assert "tiny" in cautions(*shifted(30, 300, shift=1.3))


@pytest.mark.parametrize("pair", [shifted(), shifted(1000, 1000, 10, 1), customer_samples()])
def test_a_good_fit_has_no_caution_and_states_its_assumption(pair):
    found = report(*pair)
    assert (found.verdict, found.cautions, found.design) == ("usable", (), ())
    assert "assumes that the outcome" in found.advice
    assert "edge" not in str(found)
    assert "solver" in next(line for line in str(found).splitlines() if "certified" in line)


def test_contributions_follow_the_squares_of_the_shifts():
    train, test = shifted(3000, 3000, shift=1)
    found = report(train, test + np.array([0, 0.5, 0]))
    assert [c.contribution for c in found.columns] == pytest.approx([0.8, 0.2, 0], abs=0.07)


def test_columns_in_another_order_give_the_same_weights():
    train, test = customer_samples()
    turned = train.columns[::-1]
    for sigma in ("auto", [1.0, 3.0]):
        model = KLIEP(sigma, standardize=True)
        expected = model.fit(train, test).weights_.to_numpy()
        assert model.fit(train[turned], test[turned]).weights_.to_numpy() == pytest.approx(
            expected, abs=1e-3
        )


@st.composite
def tables(draw):
    """Return small samples of a number and a text, which often share few values."""

    def table(low):
        rows = st.tuples(st.integers(low, low + 9), st.sampled_from("abcd"[low % 3 :]))
        return pd.DataFrame(draw(st.lists(rows, min_size=5, max_size=40)), columns=["x", "text"])

    return table(0), table(draw(st.integers(0, 14)))


@settings(max_examples=10)
@given(tables())
def test_the_verdict_agrees_with_its_figures_however_the_table_is_written(pair):
    found = report(*pair, 3.0)
    assert (found.verdict == "no shift") == (found.p_value >= 0.05)
    if found.verdict == "no shift" and found.columns[0].ks_before > 0.7:
        assert found.cautions
    names = dict(zip("abcd", "zqyb", strict=True))
    rewritten = (
        pd.DataFrame({"text": t.text.map(names).astype("category"), "x": t.x.astype("f4")})[::-1]
        for t in pair
    )
    again = report(*rewritten, 3.0)
    assert again.verdict == found.verdict
    assert again.p_value == pytest.approx(found.p_value, rel=1e-3, abs=1e-6)
