"""What holds of the log-linear program for every solver."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from kliep_solvers import LogLinearProblem, available_solvers, solve

SOLVERS = available_solvers("log-linear")
TOL = 1e-6
every_solver = pytest.mark.parametrize("solver", SOLVERS)
few = settings(max_examples=5)


def grid(shape, low, high):
    return arrays(int, shape, elements=st.integers(low, high), fill=st.nothing())


@st.composite
def arguments(draw):
    """Targets that some moderate weights meet, with ties, and often a collinear or flat column."""
    n_rows, n_features = draw(st.integers(6, 20)), draw(st.integers(1, 3))
    features = draw(grid((n_rows, n_features), -6, 6)) / 3
    if draw(st.booleans()):
        features = np.column_stack([features, features.sum(axis=1)])
    share = draw(grid(n_rows, 1, 3))
    hidden = draw(grid(n_rows, 1, 6))
    hidden = hidden / np.average(hidden, weights=share)
    return {
        "differences": features - np.average(features, axis=0, weights=share * hidden),
        "train_weight": share,
        "slack": draw(grid(features.shape[1], 0, draw(st.integers(0, 1)))) / 20,
        "log_base": draw(st.none() | grid(n_rows, -1, 1)),
        "min_weight": draw(st.sampled_from([None, 0.95 * hidden.min()])),
        "max_weight": draw(st.sampled_from([None, 1.05 * hidden.max()])),
    }


def weights_by(solver, **given_arguments):
    problem = LogLinearProblem(**given_arguments)
    solution = solve(problem, solver, tol=TOL)
    return problem, solution, problem.weights(solution.x)


@every_solver
@few
@given(arguments())
def test_weights_are_positive_feasible_and_as_good_as_the_references(solver, drawn):
    problem, solution, weights = weights_by(solver, **drawn)
    assert weights.min() >= (problem.min_weight or 1e-300)
    assert problem.share @ weights == pytest.approx(1, abs=1e-12)
    assert weights.max() <= (problem.max_weight or np.inf)
    assert np.all(np.abs((problem.share * weights) @ problem.matrix) <= problem.slack + TOL)
    divergence = (problem.share * weights) @ np.log(problem.share * weights / problem.base)
    assert solution.objective == pytest.approx(divergence, abs=TOL)
    _, reference, expected = weights_by("projected-gradient", **drawn)
    assert solution.objective >= reference.objective - TOL
    assert weights == pytest.approx(expected, abs=1e-3)


@every_solver
@few
@given(arguments(), st.sampled_from([-4, 0.25, 3]), st.randoms(use_true_random=False))
def test_units_and_row_order_change_nothing(solver, drawn, unit, random):
    order = np.array(random.sample(range(n := len(drawn["differences"])), n))
    moved = drawn | {
        "differences": unit * drawn["differences"][order],
        "slack": abs(unit) * drawn["slack"],
        "train_weight": 7 * drawn["train_weight"][order],
        "log_base": None if drawn["log_base"] is None else drawn["log_base"][order] + 30,
    }
    expected = weights_by("newton", **drawn)[2][order]
    assert weights_by(solver, **moved)[2] == pytest.approx(expected, abs=1e-3)


@every_solver
@few
@given(grid((3, 2), 1, 9), grid((3, 2), 1, 9))
def test_on_categories_it_is_raking(solver, sample, population):
    raked, population = sample / sample.sum(), population / population.sum()
    for _ in range(300):
        raked *= (population.sum(axis=1) / raked.sum(axis=1))[:, None]
        raked *= population.sum(axis=0) / raked.sum(axis=0)
    first, second = np.divmod(np.arange(6), 2)
    levels = np.hstack([np.eye(3)[first], np.eye(2)[second]])
    problem, _, weights = weights_by(
        solver, differences=levels - population.ravel() @ levels, train_weight=sample.ravel()
    )
    assert problem.share * weights == pytest.approx(raked.ravel(), abs=1e-5)
