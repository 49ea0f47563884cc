"""The table of solvers."""

import numpy as np
import pytest
from solver_problems import axis_problem, streamed

from kliep_solvers import Problem, available_solvers, compare, solve


def test_every_installed_solver_gets_a_row():
    table = compare(axis_problem(1, 60))
    assert table.to_dict()["solver"] == available_solvers()
    rows = {row.solver: row for row in table}
    assert rows[table.reference].distance == 0
    assert rows["ECOS"].certified
    assert rows["ECOS"].distance < 1e-3 < rows["original"].distance
    header, *lines, _ = str(table).splitlines()
    assert " ".join(header.split()) == "solver objective gap certified violation seconds distance"
    assert [line.split()[0] for line in lines] == available_solvers()


def test_a_failure_is_a_row():
    def crash(problem):
        raise RuntimeError("out of\nluck")

    table = compare(axis_problem(1, 60), [crash, "nonesuch", "newton"])
    crashed, unknown, newton = table
    assert np.isnan(crashed.objective)
    assert "failed: RuntimeError: out of luck" in str(table)
    assert "Unknown solver" in unknown.error
    assert (newton.error, newton.certified) == (None, True)


@pytest.mark.parametrize("serve", [lambda problem: problem, streamed], ids=["dense", "streamed"])
def test_distance_is_the_share_of_weight_moved(serve):
    problem = axis_problem(1, 60, max_weight=2)
    table = compare(serve(problem), ["original", "ECOS"])
    assert table.reference == "newton"
    assert "cannot take max_weight" in table.rows[0].error

    problem = axis_problem(1, 60)
    (row,) = compare(serve(problem), [lambda problem: np.eye(problem.shape[1])[-1]])
    weights = problem.weights(solve(problem).x)
    assert row.distance == pytest.approx(np.abs(weights - 1).mean() / 2, abs=1e-3)


def test_there_is_no_distance_without_training_rows():
    (row,) = compare(Problem(np.zeros((3, 2)), np.zeros(2)), "newton")
    assert row.certified
    assert np.isnan(row.distance)
