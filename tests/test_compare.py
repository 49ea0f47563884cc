"""The program and the solver comparison, from two samples."""

import runpy
from pathlib import Path

import pytest

from kliep_cvx import KLIEP
from kliep_cvx.solvers import compare, make_problem, solve
from samples import customer_samples, shifted


@pytest.mark.parametrize("settings", [{}, {"sigma": 2.0, "standardize": True, "max_weight": 2}])
def test_the_problem_is_the_estimators(settings):
    train, test = customer_samples()
    problem = make_problem(train, test, **settings)
    expected = KLIEP(**settings).fit(train, test).weights_.to_numpy()
    assert problem.weights(solve(problem).x) == pytest.approx(expected)


def test_samples_or_a_problem():
    samples, solvers = shifted(), ["newton", "ECOS"]
    objective = KLIEP(1.0).fit(*samples).solution_.objective
    for table in (
        compare(*samples, 1.0, solvers=solvers),
        compare(make_problem(*samples, 1.0), solvers),
    ):
        assert [row.objective for row in table][:2] == pytest.approx([objective] * 2, abs=1e-6)
    with pytest.raises(ValueError, match="kernel already"):
        compare(make_problem(*samples, 1.0), sigma=2.0)


def test_the_example_of_the_readme(capsys):
    runpy.run_path(Path(__file__).parents[1] / "examples" / "diabetes.py")
    printed = capsys.readouterr().out
    assert "certified: True" in printed
    assert "projected-gradient" in printed
