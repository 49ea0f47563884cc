"""The cap and the floor on the training weights."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from solver_problems import Blocks, axis_problem, gaussian_problem, hard_problem
from solver_strategies import awkward_samples

from kliep_solvers import Solver, solve
from kliep_solvers._mixture.feasible_set import FeasibleSet

CAPPED = ["auto", "OSQP", "ECOS", "CLARABEL"]
CAPS = [1.01, 1.5, 2, 3, 5, 10, 30]


def shifted(n_train=150, **settings):
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(n_train, 2)), rng.normal(1, 0.7, size=(120, 2))
    return gaussian_problem(train, test, test[:15], 0.8, constant=True, **settings)


@pytest.mark.parametrize("solver", [*CAPPED, "SCS"])
@pytest.mark.parametrize("smoothing", [0, 0.02])
def test_the_optimum_is_that_of_the_program_written_plainly(solver, smoothing):
    problem = shifted(max_weight=3, smoothing=smoothing)
    alpha, mass = cp.Variable(16, nonneg=True), np.exp(problem.log_mass)
    plain = cp.Problem(
        cp.Maximize(cp.mean(cp.log(np.exp(problem.log_kernel) @ alpha))),
        [
            (mass + smoothing) @ alpha == 1,
            np.exp(problem.train_log_kernel) @ alpha <= 3 * mass @ alpha,
        ],
    )
    solution = solve(problem, solver)
    assert solution.objective == pytest.approx(plain.solve("ECOS"), abs=1e-6)
    assert 3 - 1e-4 < problem.weights(solution.x).max() <= 3


@pytest.mark.parametrize("solver", CAPPED)
@settings(max_examples=5)
@given(data=awkward_samples(), caps=st.lists(st.floats(1, 20), min_size=2, max_size=2))
def test_the_cap_holds_and_the_objective_rises_with_it(solver, data, caps):
    objectives = []
    for cap in sorted(caps):
        problem = gaussian_problem(*data, max_weight=cap)
        solution = solve(problem, solver)
        weights = problem.weights(solution.x)
        assert weights.max() <= cap
        # A far outlier has a huge log mass, which carries few digits after the point.
        assert weights.mean() == pytest.approx(1, abs=1e-12 - 1e-15 * problem.log_mass.min())
        objectives.append(solution.objective)
    assert objectives[1] >= objectives[0] - 1e-6


@pytest.mark.parametrize("solver", CAPPED)
@pytest.mark.parametrize("seed", [2, 9])
def test_collinear_kernels_are_certified_under_a_cap(solver, seed):
    problem = axis_problem(seed, 200, max_weight=CAPS[seed % 7])
    solution = solve(problem, solver)
    assert solution.certified
    assert problem.weights(solution.x).max() <= problem.max_weight


def test_newton_certifies_hard_problems_under_a_floor_and_a_share():
    limits = {"min_weight": 0.3, "min_effective_share": 0.7, "constant": True}
    assert max(solve(hard_problem(seed, **limits)).gap for seed in range(18)) <= 1e-6


def test_newton_certifies_hard_problems_under_a_cap():
    problems = (hard_problem(seed, max_weight=CAPS[seed % 7]) for seed in range(84))
    assert max(solve(problem).gap for problem in problems) <= 1e-6


@pytest.mark.parametrize("solver", CAPPED)
def test_a_slack_cap_changes_nothing(solver):
    free = shifted()
    weights = free.weights(solve(free, solver).x)
    slack = replace(free, max_weight=1.1 * weights.max())
    assert slack.weights(solve(slack, solver).x) == pytest.approx(weights, abs=1e-4)


@pytest.mark.parametrize("name", ["max_weight", "min_weight", "min_effective_share"])
def test_a_limit_of_one_gives_uniform_weights(name):
    problem = shifted(**{name: 1})
    solution = solve(problem)
    assert solution.certified
    assert problem.weights(solution.x) == pytest.approx(1, abs=1e-12)


def test_rows_of_zero_weight_are_not_capped():
    free = shifted()
    counted = free.weights(solve(free).x) < 2.5
    problem = shifted(max_weight=3, train_weight=counted * 1.0)
    weights = problem.weights(solve(problem).x)
    assert weights[counted].max() <= 3 < weights.max()


def test_a_solver_that_ignores_the_cap_is_repaired_and_not_certified():
    free, problem = shifted(), shifted(max_weight=2)
    x = solve(free).x
    solution = solve(problem, Solver("careless", lambda problem: x, takes_cap=True), warn=False)
    assert problem.weights(solution.x).max() <= 2
    assert solution.violation == pytest.approx(free.weights(x).max() - 2)
    assert not solution.certified
    assert solution.objective < solve(problem).objective <= solution.objective + solution.gap


@pytest.mark.parametrize("solver", ["auto", "ECOS"])
def test_few_of_100_000_training_rows_become_constraints(solver, monkeypatch):
    sizes, add_violated = [], FeasibleSet.add_violated

    def counting(cap, x):
        sizes.append(len(cap.form))
        return add_violated(cap, x)

    monkeypatch.setattr(FeasibleSet, "add_violated", counting)
    problem = shifted(100_000, max_weight=3)
    assert problem.weights(solve(problem, solver).x).max() <= 3
    assert 0 < max(sizes) < 1000


@pytest.mark.parametrize("solver", ["auto", "OSQP", "ECOS"])
def test_streamed_training_rows_give_the_same_optimum(solver):
    dense = shifted(20_000, max_weight=3, smoothing=1e-4)
    rows = Blocks(dense.train_log_kernel, sample_rows=200)
    solution = solve(replace(dense, train_log_kernel=rows), solver)
    assert rows.passes <= 8
    assert dense.weights(solution.x).max() <= 3
    assert solution.objective == pytest.approx(solve(dense).objective, abs=1e-6)
