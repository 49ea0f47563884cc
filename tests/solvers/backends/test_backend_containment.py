"""A backend's exceptions become SolverError, and its banners are not printed."""

import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import clarabel
import ecos
import osqp
import pytest
from cvxpy.reductions.solvers import defines
from solver_problems import axis_problem

import kliep_solvers
from kliep_solvers import SolverError, solve
from kliep_solvers._backends.containment import stdout_discarded


class LicenceError(Exception):
    pass


def refuse(*args, **kwargs):
    raise LicenceError("no licence\nfound")


@pytest.fixture
def commercial(monkeypatch):
    """Clarabel's interface under the name of a backend that we know nothing of."""
    real = defines.SOLVER_MAP_CONIC["CLARABEL"]

    class Commercial(type(real)):
        licensed = True

        def name(self):
            return "COPT"

        def solve_via_data(self, *args, **kwargs):
            print("a banner from Python")
            os.write(1, b"a banner from C\n")
            return (real.solve_via_data if self.licensed else refuse)(*args, **kwargs)

    backend = Commercial()
    monkeypatch.setattr(threading, "active_count", lambda: 1)  # other tests leave idle ones
    monkeypatch.setitem(defines.SOLVER_MAP_CONIC, "COPT", backend)
    monkeypatch.setitem(defines.SOLVER_MAP_QP, "COPT", backend)  # where cvxpy 1.8 looks first
    installed = defines.INSTALLED_SOLVERS, defines.INSTALLED_CONIC_SOLVERS
    for names in installed:  # in place, since cvxpy has imported these lists by name
        names.append("COPT")
    yield backend
    for names in installed:
        names.pop()


def test_a_further_backend_solves_without_its_banners(commercial, capfd):
    assert solve(axis_problem(1, 500), "copt").certified
    assert capfd.readouterr() == ("", "")


def test_a_missing_licence_is_a_solver_error_and_output_works_afterwards(commercial, capfd):
    commercial.licensed = False
    with pytest.raises(SolverError, match=r"'COPT' failed \(LicenceError: no licence found\)") as e:
        solve(axis_problem(1, 50), "COPT")
    assert isinstance(e.value.__cause__, LicenceError)
    os.write(1, b"weights\n")
    assert capfd.readouterr() == ("weights\n", "")


@pytest.mark.parametrize(
    ("solver", "owner", "entry"),
    [("ECOS", ecos, "solve"), ("OSQP", osqp, "OSQP"), ("newton", clarabel, "DefaultSolver")],
)
def test_any_backends_exception_is_a_solver_error(solver, owner, entry, monkeypatch):
    monkeypatch.setattr(owner, entry, refuse)
    with pytest.raises(SolverError, match="no licence"):
        solve(axis_problem(1, 50, max_weight=1.1), solver)


def test_threads_get_the_same_answers_and_leave_the_process_as_it_was():
    def run(solver):
        return solve(axis_problem(1, 60, min_weight=0.5), solver, tol=1e-4).objective

    before = list(warnings.filters), sys.stdout
    with ThreadPoolExecutor(4) as pool:
        objectives = list(pool.map(run, ["ECOS", "SCS", "CLARABEL", "OSQP", "newton"] * 2))
    assert objectives == pytest.approx([run("newton")] * 10, abs=1e-4)
    assert (warnings.filters, sys.stdout) == before


def test_another_thread_prints_while_a_backend_is_silenced(capfd):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with stdout_discarded():
            print("a banner")
            pool.submit(print, "mine").result()
    assert capfd.readouterr().out == "mine\n"


BUFFERED = """
import ctypes
from kliep_solvers._backends.containment import stdout_discarded

puts = ctypes.CDLL(None).puts
print("before")
puts(b"also before")
with stdout_discarded():
    puts(b"banner")
print("after")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="calls the C library by its POSIX name")
def test_buffered_text_stays_on_its_own_side_of_the_call():
    folder = Path(kliep_solvers.__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-c", BUFFERED], cwd=folder, text=True)
    assert printed.splitlines() == ["before", "also before", "after"]
