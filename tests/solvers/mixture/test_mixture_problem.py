"""Problem: its checks, and its cvxpy form."""

import cvxpy as cp
import numpy as np
import pytest
from solver_problems import gaussian_problem

from kliep_solvers import Problem, solve

KERNEL = np.log([[0.5, 1], [0.2, 1], [0.9, 1]])
MASS = np.log(np.exp(KERNEL).mean(axis=0))


def shifted(**settings):
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(80, 1)), rng.normal(1, size=(60, 1))
    return gaussian_problem(train, test, test[:6], 1, constant=True, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"log_kernel": KERNEL[:0]}, "non-empty"),
        ({"log_kernel": KERNEL[:, :1]}, "a column for each"),
        ({"log_kernel": KERNEL * np.nan}, "NaN"),
        ({"log_kernel": KERNEL - np.inf}, "every basis function is zero"),
        ({"log_mass": [0, -np.inf]}, "log_mass"),
        ({"smoothing": -1}, "smoothing"),
        ({"test_weight": [1, 1]}, "test_weight must have shape"),
        ({"test_weight": [1, -1, 1]}, "non-negative"),
        ({"train_weight": [1, 1, 1]}, "needs train_log_kernel"),
        ({"start": [0, 0]}, "start"),
        ({"max_weight": 2}, "needs train_log_kernel"),
        ({"max_weight": 0.9, "train_log_kernel": KERNEL}, "at least 1"),
        ({"max_weight": 2, "train_log_kernel": KERNEL[:, ::-1]}, "constant"),
    ],
)
def test_bad_input_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        solve(Problem(**{"log_kernel": KERNEL, "log_mass": MASS, **settings}))


def test_weights_need_the_training_rows():
    with pytest.raises(ValueError, match="train_log_kernel"):
        Problem(KERNEL, MASS).weights([0.5, 0.5])


@pytest.mark.parametrize("solver", ["newton", "OSQP", "ECOS"])
def test_the_callers_arrays_are_not_changed(solver):
    arrays = {
        "log_kernel": KERNEL,
        "log_mass": MASS,
        "train_log_kernel": KERNEL[::-1],
        "test_weight": np.array([1.0, 2, 9]),
        "start": np.array([3.0, 1]),
    }
    given = {name: array.copy() for name, array in arrays.items()}
    solve(Problem(**given, max_weight=1.2), solver)
    np.testing.assert_equal(given, arrays)


@pytest.mark.parametrize(
    "settings", [{}, {"smoothing": 0.05}, {"max_weight": 2}, {"max_weight": 2, "smoothing": 0.05}]
)
def test_the_cvxpy_form_has_the_same_optimum(settings):
    problem = shifted(**settings)
    model = problem.to_cvxpy()
    value = cp.Problem(model.objective, model.constraints).solve("ECOS")
    assert value == pytest.approx(solve(problem).objective, abs=1e-6)
    weights = model.weights.value / model.mean_weight.value
    assert problem.weights(model.variable.value) == pytest.approx(weights, abs=1e-6)


def test_a_constraint_of_ones_own():
    problem = shifted()
    free = solve(problem)
    assert np.mean(problem.weights(free.x) ** 2) > 1.5
    model = problem.to_cvxpy()
    limit = cp.sum_squares(model.weights) <= 1.5 * 80
    value = cp.Problem(model.objective, [*model.constraints, limit]).solve("ECOS")
    weights = problem.weights(model.variable.value)
    assert (weights.mean(), np.mean(weights**2)) == pytest.approx((1, 1.5), abs=1e-5)
    assert 0 < value < free.objective
