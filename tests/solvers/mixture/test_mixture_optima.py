"""The solvers reach known optima, and certify problems that are hard for them."""

import numpy as np
import pytest
from solver_problems import axis_problem, hard_problem, two_gaussians

from kliep_solvers import Problem, SolverError, solve

EXACT = ["newton", "OSQP", "ECOS", "CLARABEL"]
OPTIMA = {0.01: 872.74960666, 0.1: 11.87927889, 0.5: 3.59048536, 1: 1.98665107}
PYKLIEP = {0.1: 1.23704600, 0.5: 1.99143257}


def uncertified(make_problem, seeds, solver):
    solutions = {seed: solve(make_problem(seed), solver, warn=False) for seed in seeds}
    return {seed: solution.gap for seed, solution in solutions.items() if not solution.gap <= 1e-6}


@pytest.mark.parametrize("solver", EXACT)
@pytest.mark.parametrize("sigma", OPTIMA)
def test_known_optimum(solver, sigma):
    solution = solve(two_gaussians(sigma), solver)
    assert solution.objective == pytest.approx(OPTIMA[sigma], abs=1e-6)
    assert solution.certified
    assert solution.solver == solver


@pytest.mark.parametrize("solver", ["SCS", "projected-gradient"])
def test_first_order_solvers_reach_the_optimum(solver):
    solution = solve(two_gaussians(0.5), solver)
    assert solution.certified
    assert solution.objective == pytest.approx(OPTIMA[0.5], abs=1e-6)


@pytest.mark.parametrize("sigma", PYKLIEP)
def test_original_matches_pykliep_and_its_gap_covers_the_shortfall(sigma):
    solution = solve(two_gaussians(sigma), "original", warn=False)
    assert solution.objective == pytest.approx(PYKLIEP[sigma], abs=1e-6)
    assert not solution.certified
    assert solution.objective + solution.gap >= OPTIMA[sigma]


def test_original_raises_where_pykliep_gives_nan():
    with pytest.raises(SolverError, match=r"NaN.*wider kernel"):
        solve(two_gaussians(0.01), "original")


@pytest.mark.parametrize(
    ("solver", "count"), [("newton", 180), ("OSQP", 48), ("ECOS", 48), ("CLARABEL", 18)]
)
def test_hard_problems_are_certified(solver, count):
    assert uncertified(hard_problem, range(count), solver) == {}


@pytest.mark.parametrize("solver", EXACT)
def test_collinear_kernels_are_certified(solver):
    assert uncertified(lambda seed: axis_problem(seed, 200), range(4), solver) == {}


@pytest.mark.parametrize("solver", EXACT)
def test_one_basis_function_or_one_row(solver):
    column = solve(Problem(np.log([[1.0], [4.0]]), np.log([0.5])), solver)
    assert column.objective == pytest.approx(np.log(4))
    row = solve(Problem(np.log([[1.0, 4.0]]), np.log([0.5, 1])), solver)
    assert row.x == pytest.approx([0, 1], abs=1e-6)


def test_a_start_at_the_optimum_takes_no_steps():
    first = solve(two_gaussians(0.25), tol=1e-9)
    assert first.iterations > 0
    assert solve(two_gaussians(0.25, start=first.x)).iterations == 0


@pytest.mark.parametrize("solver", ["newton", "OSQP", "projected-gradient"])
def test_a_start_that_neglects_most_rows_does_no_harm(solver):
    solution = solve(two_gaussians(0.01, start=np.eye(100)[0]), solver)
    assert solution.objective == pytest.approx(OPTIMA[0.01], abs=1e-6)
