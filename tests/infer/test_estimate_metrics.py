"""Each metric has scikit-learn's value, and its influences are that value's derivatives."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from kliep_cvx._infer.metrics.catalog import NAMED, find_metric
from kliep_cvx._infer.metrics.interface import Rows


def of_called(score, y, p, **weight):
    average = "binary" if p.shape[1] == 2 else "macro"
    return score(y, p.argmax(axis=1), **{"average": average} | weight)


def of_chances(score, y, p, **more):
    return score(y, p[:, 1] if p.shape[1] == 2 else p, **more)


REFERENCE = {
    "accuracy": lambda y, p, **weight: metrics.accuracy_score(y, p.argmax(axis=1), **weight),
    "roc_auc": partial(of_chances, metrics.roc_auc_score, multi_class="ovr"),
    "log_loss": metrics.log_loss,
    "brier": partial(of_chances, metrics.brier_score_loss),
    "mae": metrics.mean_absolute_error,
    "mse": metrics.mean_squared_error,
    "rmse": metrics.root_mean_squared_error,
    "r2": metrics.r2_score,
}
for name in ["precision", "recall", "f1"]:
    REFERENCE[name] = partial(of_called, getattr(metrics, f"{name}_score"))
    REFERENCE[f"{name}_macro"] = partial(REFERENCE[name], average="macro")


def rows_for(name, classes=2, n=60):
    rng = np.random.default_rng(1)
    if NAMED[name].reads == "numbers":
        y = rng.normal(size=n)
        predicted = y + rng.normal(size=n)
    else:
        y = rng.integers(classes, size=n)
        predicted = rng.integers(1, 5, (n, classes)) + 1.5 * np.eye(classes)[y]  # with ties
        predicted /= predicted.sum(axis=1, keepdims=True)
    share = rng.exponential(size=n)
    return Rows(y, predicted, share / share.sum(), np.arange(n))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", NAMED)
def test_value_and_influence_agree_with_scikit_learn(name, classes):
    rows = rows_for(name, classes)
    linear, direction = NAMED[name].linearize(rows), np.cos(np.arange(60)) * rows.share
    at = partial(REFERENCE[name], rows.y, rows.predicted)
    assert linear.value == pytest.approx(at(sample_weight=rows.share))
    slope = (at(sample_weight=rows.share + 1e-6 * direction) - linear.value) / 1e-6
    assert direction @ linear.influence == pytest.approx(slope, abs=1e-6)
    assert rows.share @ linear.influence == pytest.approx(0, abs=1e-10)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4), st.integers(1, 3)), max_size=12))
def test_the_area_is_the_share_of_pairs_won(cells):
    y, score, weight = np.array([*cells, (0, 2, 1), (1, 3, 1)]).T
    rows = Rows(y, np.column_stack([-score, score]), weight / weight.sum(), np.arange(len(y)))
    won = (np.sign(score[y == 1, None] - score[y == 0]) + 1) / 2
    expected = np.average(won, weights=np.outer(weight[y == 1], weight[y == 0]))
    assert NAMED["roc_auc"].linearize(rows).value == pytest.approx(expected)


@pytest.mark.parametrize("name", ["f1", "roc_auc", "log_loss", "rmse", "r2"])
def test_a_function_gets_the_variance_of_the_formula(name):
    rows = rows_for(name, n=400)

    def function(y, predicted, sample_weight):
        share = sample_weight / sample_weight.sum()
        return NAMED[name].linearize(Rows(y, predicted, share, rows.unit)).value

    exact, measured = NAMED[name].linearize(rows), find_metric(function).linearize(rows)
    assert np.corrcoef(exact.influence, measured.influence)[0, 1] > 0.8
    variances = [np.sum((rows.share * own.influence) ** 2) + own.rest for own in (exact, measured)]
    assert variances[1] == pytest.approx(variances[0], rel=0.15)


def test_a_metric_with_jumps_gets_its_variance():
    def median(y, predicted, sample_weight):
        return np.quantile(y - predicted, 0.5, weights=sample_weight, method="inverted_cdf")

    y = np.random.default_rng(0).normal(size=(2, 2000))
    rows = Rows(y[0] + y[1], y[1], np.full(2000, 1 / 2000), np.arange(2000))
    linear = find_metric(median).linearize(rows)
    error = np.sqrt(np.sum((rows.share * linear.influence) ** 2) + linear.rest)
    assert error == pytest.approx(np.sqrt(np.pi / 2 / 2000), rel=0.3)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [("ROC AUC", "roc_auc"), ("R²", "r2"), ("f1_score", "f1"), (metrics.mean_squared_error, "mse")],
)
def test_other_spellings_find_the_formula(spelling, name):
    assert find_metric(spelling) is NAMED[name]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("neg_mean_absolute_error", "Did you mean 'mae'"),
        ("acuracy", "Did you mean 'accuracy'"),
        (metrics.max_error, "sample_weight=weights"),
        (3, "must be a name"),
    ],
)
def test_an_unusable_metric_is_refused(metric, message):
    with pytest.raises(ValueError, match=message):
        find_metric(metric)
