"""What holds for every solver on any data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from solver_problems import gaussian_problem
from solver_strategies import awkward_samples, counts_for, overlapping_samples

from kliep_solvers import solve

EXACT = ["newton", "OSQP", "ECOS", "CLARABEL"]
ALL = [*EXACT, "SCS", "projected-gradient", "original"]


def run(problem, solver):
    options = {"max_iter": 200} if solver == "original" else None
    return solve(problem, solver, options=options, warn=False)


@pytest.mark.parametrize("solver", ALL)
@settings(max_examples=8)
@given(data=overlapping_samples(), smoothing=st.sampled_from([0, 0.05]))
def test_the_answer_is_feasible_and_its_gap_is_a_bound(solver, data, smoothing):
    problem = gaussian_problem(*data, smoothing=smoothing)
    solution = run(problem, solver)
    alpha = np.exp(solution.log_alpha)
    weights = np.exp(problem.train_log_kernel) @ alpha
    assert (solution.x >= 0).all()
    assert weights.mean() == pytest.approx(1, abs=1e-12)
    assert problem.weights(solution.x) == pytest.approx(weights)
    assert solution.violation < 1e-5

    rescaling = np.log((np.exp(problem.log_mass) + smoothing) @ alpha)
    log_ratio = logsumexp(problem.log_kernel + solution.log_alpha, axis=1)
    assert solution.objective == pytest.approx(log_ratio.mean() - rescaling, abs=1e-10)
    assert solve(problem, tol=1e-9).objective <= solution.objective + solution.gap + 1e-12


@given(data=awkward_samples(), constant=st.booleans())
def test_exact_solvers_agree_and_are_never_below_the_reference(data, constant):
    problem = gaussian_problem(*data, constant=constant)
    objectives = [solve(problem, solver).objective for solver in EXACT]
    rounding = 1e-14 * abs(objectives[0])
    assert np.ptp(objectives) <= 1e-6 + rounding
    assert min(objectives) >= run(problem, "projected-gradient").objective - 1e-6 - rounding


@pytest.mark.parametrize("solver", ALL)
@settings(max_examples=4)
@given(
    data=overlapping_samples(),
    more=st.data(),
    offset=st.floats(-1e3, 1e3),
    scale=st.floats(1e-3, 1e3),
)
def test_row_order_translation_and_scale_change_nothing(solver, data, more, offset, scale):
    train, test, centers, sigma = data
    order, test_order = (more.draw(st.permutations(range(len(rows)))) for rows in (train, test))
    moved = [(rows + offset) * scale for rows in (train[order], test[test_order], centers)]
    before, after = gaussian_problem(*data), gaussian_problem(*moved, sigma * scale)
    first, second = run(before, solver), run(after, solver)
    assert second.objective == pytest.approx(first.objective, abs=1e-6)
    assert np.abs(after.weights(second.x) - before.weights(first.x)[order]).mean() < 1e-2


@pytest.mark.parametrize("solver", [*EXACT, "projected-gradient"])
@settings(max_examples=5)
@given(data=overlapping_samples(), more=st.data())
def test_integer_weights_equal_repeated_rows(solver, data, more):
    train, test, centers, sigma = data
    train_count, test_count = more.draw(counts_for(train)), more.draw(counts_for(test))
    weighted = gaussian_problem(*data, train_weight=train_count, test_weight=test_count)
    repeated = gaussian_problem(
        train.repeat(train_count, axis=0), test.repeat(test_count, axis=0), centers, sigma
    )
    expected = solve(repeated).objective
    assert solve(weighted, solver).objective == pytest.approx(expected, abs=1e-6)
