"""A cvxpy backend sees a few rows at a time, takes every step, and is certified on all rows."""

import ecos
import numpy as np
import pytest
from solver_problems import axis_problem, gaussian_problem, hard_problem, streamed

from kliep_solvers import SolverError, solve


def in_columns(n_rows, **settings):
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(n_rows, 6)), rng.normal(0.4, 1, (n_rows, 6))
    return gaussian_problem(train, test, test[:40], 1.5, **settings)


def uneven(n_rows):
    rng = np.random.default_rng(1)
    return rng.lognormal(0, 2, n_rows) * (rng.random(n_rows) < 0.8)


@pytest.fixture
def ecos_calls(monkeypatch):
    """The cones of each call of ECOS."""
    calls, real = [], ecos.solve

    def record(c, G, h, dims, *args, **kwargs):
        calls.append({"rows": G.shape[0], "exponential": dims["e"]})
        return real(c, G, h, dims, *args, **kwargs)

    monkeypatch.setattr(ecos, "solve", record)
    return calls


def fail_ecos_when(monkeypatch, condition):
    real = ecos.solve

    def solve_or_fail(c, G, h, dims, *args, **kwargs):
        result = real(c, G, h, dims, *args, **kwargs)
        if condition(dims):
            result["info"]["exitFlag"] = -2  # numerical trouble
        return result

    monkeypatch.setattr(ecos, "solve", solve_or_fail)


MANY_ROWS = {
    "columns": lambda: in_columns(4000),
    "row weights": lambda: in_columns(4000, test_weight=uneven(4000), train_weight=uneven(4000)),
    "axis": lambda: axis_problem(5, 4000),
    "cap": lambda: in_columns(4000, max_weight=2, smoothing=1e-4),
}


@pytest.mark.parametrize("serve", [lambda problem: problem, streamed], ids=["dense", "streamed"])
@pytest.mark.parametrize("kind", MANY_ROWS)
def test_many_rows_are_certified_by_small_calls(kind, serve, ecos_calls):
    dense = MANY_ROWS[kind]()
    solution = solve(problem := serve(dense), "ECOS")
    assert solution.certified
    assert solution.objective == pytest.approx(solve(dense).objective, abs=1e-6)
    assert dense.weights(solution.x).max() <= (dense.max_weight or np.inf)
    assert ecos_calls[0]["exponential"] > 0
    assert max(call["rows"] for call in ecos_calls) < 1000
    assert getattr(problem.log_kernel, "passes", 0) <= 5


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
def test_the_other_backends_take_many_rows(solver):
    assert solve(streamed(MANY_ROWS["row weights"]()), solver).certified


def test_hard_problems_are_certified_from_a_draw():
    assert max(solve(hard_problem(seed, 2000), "ECOS").gap for seed in range(12)) <= 1e-6


def test_a_tight_cap_on_a_nearly_neglected_row_is_certified():
    assert solve(hard_problem(83, max_weight=30), "ECOS").certified


def test_few_rows_are_solved_as_the_exponential_cone_program_alone(ecos_calls):
    assert solve(in_columns(150), "ECOS").certified
    assert {call["exponential"] for call in ecos_calls} == {150}


def test_nothing_else_takes_the_steps_that_the_backend_fails_at(monkeypatch):
    fail_ecos_when(monkeypatch, lambda dims: not dims["e"])
    assert solve(in_columns(3000), "ECOS", warn=False).gap > 1e-2


def test_steps_make_up_for_a_failure_on_the_exponential_cones(monkeypatch):
    fail_ecos_when(monkeypatch, lambda dims: dims["e"])
    assert solve(in_columns(3000), "ECOS").certified


def test_a_backend_that_never_gives_a_point_is_an_error_on_streamed_rows(monkeypatch):
    fail_ecos_when(monkeypatch, lambda dims: True)
    with pytest.raises(SolverError, match="'ECOS' gave no point"):
        solve(streamed(in_columns(3000)), "ECOS")
