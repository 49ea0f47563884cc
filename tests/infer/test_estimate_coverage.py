"""Over many draws, an interval holds the figure that it is for, and is not wider than need be."""

import numpy as np
import pytest
from estimate_samples import SHIFT, TRUE_MEAN, balanced, labelled, shifted, true_study
from scipy import stats

from kliep_cvx._infer.answer import answer
from kliep_cvx._infer.noise import Term, noise_of
from kliep_cvx._infer.question import ask_mean
from kliep_cvx._tables.stream import open_rows

DRAWS = 100


@pytest.fixture(scope="module")
def report():
    return balanced(*shifted(n=120)[:2]).report()


def mean_of(X_train, X_test, y_train, report, y_test=None, units=None):
    question = ask_mean(open_rows(X_train, "X_train"), open_rows(X_test, "X_test"), y_train, y_test)
    return answer(true_study(X_train, X_test, report, units), question, 0.8)


def assert_nominal(held):
    assert 0.72 <= np.mean(held) <= 0.9


def test_each_interval_holds_its_own_figure(report):
    population, own = [], []
    for seed in range(DRAWS):
        X_train, X_test, y_train, y_test = shifted(seed, 120)
        found = mean_of(X_train, X_test, y_train, report)
        population.append(found.low <= TRUE_MEAN <= found.high)
        own.append(found.rows_low <= y_test.mean() <= found.rows_high)
    assert_nominal(population)
    assert_nominal(own)


@pytest.mark.parametrize("shared", [False, True])
def test_groups_count_as_wholes(report, shared):
    held, group = [], np.arange(120) // 5
    for seed in range(3 * DRAWS):  # with so few groups the interval errs wide, near the band's top
        rng = np.random.default_rng(seed)
        effects = rng.normal(size=(2, 24, 2))
        X_train, X_test = effects[0, group, :1], effects[int(not shared), group, :1] + SHIFT
        y_train = 2 * X_train[:, 0] + effects[0, group, 1] + rng.normal(0, 0.3, 120)
        found = mean_of(X_train, X_test, y_train, report, units=(group, group + 24 * (not shared)))
        held.append(found.low <= TRUE_MEAN <= found.high)
    assert_nominal(held)


def test_labels_hold_without_the_assumption_and_test_it(report):
    held, own, alarms = [], [], []
    for seed in range(DRAWS):
        X_train, X_test, y_train, y_test = shifted(seed, 120)
        change = 1.5 * (seed % 2)
        found = mean_of(X_train, X_test, y_train, report, labelled(y_test + change, 40))
        held.append(found.low <= TRUE_MEAN + change <= found.high)
        own.append(found.rows_low <= y_test.mean() + change <= found.rows_high)
        alarms.append(found.assumption_p_value < 0.05)
        alone = stats.ttest_1samp(y_test[:40], 0).confidence_interval(0.8)
        assert found.high - found.low < alone.high - alone.low
    assert_nominal(held)
    assert_nominal(own)
    assert np.mean(alarms[::2]) <= 0.1
    assert all(alarms[1::2])


def test_symmetric_rows_get_students_interval():
    values = np.arange(8.0)
    noise = noise_of(Term(np.arange(8), np.full(8, 1 / 8), values))
    expected = stats.ttest_1samp(values, 0).confidence_interval().high - values.mean()
    assert noise.margins(0.95) == pytest.approx((expected, expected))


def test_a_rare_event_gets_about_wilsons_interval():
    below, above = noise_of(Term(np.arange(200), np.full(200, 0.005), np.arange(200) < 3)).margins(
        0.95
    )
    expected = stats.binomtest(3, 200).proportion_ci(method="wilson")
    assert (0.015 - below, 0.015 + above) == pytest.approx(tuple(expected), rel=0.05)


def test_a_few_heavy_rows_leave_few_degrees_of_freedom():
    share = np.append(np.full(4, 0.2), np.full(400, 0.0005))
    assert noise_of(Term(np.arange(404), share, np.cos(np.arange(404)))).freedom < 4
