"""The verdict and the figures behind it."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kliep_cvx import KLIEP, LogLinearKLIEP, OverlapWarning
from samples import customer_samples, overlap_aside, shifted

TRAIN, TEST = customer_samples()


def poor_report(train, test, **settings):
    with pytest.warns(OverlapWarning) as caught:
        report = KLIEP(**settings).fit(train, test).report()
    assert (report.verdict, len(caught)) == ("poor overlap", 1)
    return report


def test_the_figures_equal_those_by_hand():
    train, test = shifted(2000, 1500, shift=1)
    model = KLIEP().fit(train, test)
    report, weights, x, y = model.report(), model.weights_, train[:, 0], test[:, 0]
    assert report.effective_sample_size == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert report.largest_weight == pytest.approx(weights.max())
    assert report.largest_weight_share == pytest.approx(weights.max() / weights.sum())
    assert report.kl_divergence == pytest.approx(0.5, abs=0.1)
    assert report.gap == model.solution_.gap

    column, deviation = report.columns[0], np.sqrt((x.var() + y.var()) / 2)
    assert column.smd_before == pytest.approx((y.mean() - x.mean()) / deviation)
    assert column.smd_after == pytest.approx((y.mean() - weights @ x / len(x)) / deviation)
    assert column.ks_before == pytest.approx(ks_2samp(x, y).statistic)
    at = np.append(x, y)[:, None]
    after = np.abs((x <= at) @ weights / len(x) - (y <= at).mean(axis=1)).max()
    assert column.ks_after == pytest.approx(after)


@overlap_aside
@pytest.mark.parametrize(("sigma", "n_rows", "columns"), [("auto", 60, 2), (2.0, 300, 10)])
def test_the_verdict_is_calibrated(sigma, n_rows, columns):
    def verdicts(shift):
        pairs = (shifted(n_rows, n_rows, columns, shift, seed) for seed in range(10))
        return [KLIEP(sigma).fit(*pair).report().verdict for pair in pairs]

    assert verdicts(0).count("no shift") >= 8
    assert verdicts(1).count("usable") >= 8


@pytest.mark.parametrize("sigma", ["auto", 5.0])
def test_distant_samples(sigma):
    report = poor_report(*shifted(shift=10), sigma=sigma)
    assert report.unmatched_share == pytest.approx(1)
    assert report.unmatched_columns == ("x0",)


@pytest.mark.parametrize("columns", [1, 5])
def test_a_test_sample_five_times_as_wide(columns):
    train, test = shifted(500, 500, columns, shift=0)
    assert poor_report(train, 5 * test).unmatched_share > 0.3


def test_samples_that_only_two_columns_together_tell_apart():
    train, test = shifted(500, 500, shift=0)
    train[:, 1] = train[:, 0] + 0.02 * train[:, 1]
    test[:, 1] = test[:, 0] + 0.02 * test[:, 1] + 0.2
    assert sorted(poor_report(train, test).unmatched_columns) == ["x0", "x1"]


def test_a_column_that_one_site_did_not_measure_is_named():
    train, test = TRAIN.dropna(subset="income"), TEST.assign(income=np.nan)
    report = poor_report(train, test)
    assert report.unmatched_columns == ("income",)
    assert (report.columns[0].missing_train, report.columns[0].missing_test) == pytest.approx(
        (0, 1)
    )
    assert "'income'" in report.advice


def test_a_category_that_the_training_sample_lacks_is_named():
    report = poor_report(TRAIN[TRAIN.area != "urban"], TEST)
    assert report.unmatched_columns == ("area",)
    assert report.unmatched_share == pytest.approx((TEST.area == "urban").mean(), abs=0.02)


def test_a_date_and_a_row_number_are_named():
    table = pd.concat([TRAIN, TEST]).assign(row=range(700), joined=pd.date_range("2020", None, 700))
    assert sorted(poor_report(table[:400], table[400:]).unmatched_columns) == ["joined", "row"]


def test_weights_that_pile_onto_a_few_rows():
    assert "too few to train on" in poor_report(*shifted(), sigma=0.01, n_centers=3).advice


def test_the_warning_names_a_scaler_in_a_pipeline():
    train, test = (rows + 50 for rows in shifted())
    with pytest.warns(OverlapWarning, match="scaler"):
        make_pipeline(StandardScaler(), KLIEP()).fit(train, test)


@pytest.mark.parametrize(
    ("sigma", "at_edge"), [([20, 40], True), ([0.3, 1.5, 40], False), (1, False)]
)
def test_sigma_at_the_edge_of_its_grid(sigma, at_edge):
    assert KLIEP(sigma).fit(*shifted()).report().sigma_at_edge is at_edge


def test_users_text_is_escaped():
    names = {"area": "<script>x</script>", "plan": "\x1b[31mred\n"}
    report = KLIEP().fit(TRAIN.rename(columns=names), TEST.rename(columns=names)).report()
    assert "&lt;script&gt;" in report._repr_html_()
    assert "<script>" not in report._repr_html_()
    assert "\\x1b[31mred\\n" in str(report)
    plain = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert plain["verdict"] == "usable"
    assert plain["columns"][names["area"]]["ks_after"] < 0.05


def test_the_model_keeps_summaries_and_not_the_tables():
    model = KLIEP().fit(*shifted(10_000, 10_000, 10))
    assert len(pickle.dumps(model)) < model.weights_.nbytes + 60_000


def test_new_texts_count_as_unmatched_unless_chance_explains_them():
    def shops(first, rows):
        numbers = np.random.default_rng(rows).integers(first, first + 1000, rows)
        return pd.DataFrame({"shop": numbers.astype(str)})

    report = poor_report(shops(0, 5000), shops(1000, 2000))
    assert report.unmatched_columns == ("shop",)
    assert report.unmatched_share > 0.95
    assert KLIEP().fit(shops(0, 1500), shops(0, 2000)).report().verdict == "no shift"


@pytest.mark.parametrize("weighter", [KLIEP, LogLinearKLIEP])
def test_it_names_the_constraints_that_bind(weighter):
    rng = np.random.default_rng(0)
    train, test = rng.normal(0, 1, (300, 1)), rng.normal(0.5, 1, (300, 1))
    tight, loose = (weighter(max_weight=cap).fit(train, test) for cap in (2, 50))
    assert tight.report().to_dict()["binding"] == {
        "max_weight": tight.solution_.multipliers["max_weight"]
    }
    assert "binding constraints     max_weight (price 0." in repr(tight.report())
    assert not loose.report().binding
