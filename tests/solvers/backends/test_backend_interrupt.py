"""Ctrl-C stops a solve, even in backends that catch it and report a failure."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import kliep_solvers

SOLVERS = ["newton", "ECOS", "CLARABEL", "SCS", "OSQP", "projected-gradient", "original"]

# Solving never ends, so a swallowed interrupt shows as a child that does not answer.
CHILD = """
import faulthandler, signal, sys
import cvxpy, osqp
from solver_problems import axis_problem
from kliep_solvers import compare, get_solver, solve

signal.signal(signal.SIGINT, signal.default_int_handler)
faulthandler.dump_traceback_later(60, exit=True)
capped, free = axis_problem(0, 2000, max_weight=1.01), axis_problem(0, 2000)
for line in sys.stdin:
    name = line.strip()
    try:
        print("solving", file=sys.stderr, flush=True)
        while name == "compare":
            compare(free, ["ECOS"])
        while True:
            solve(capped if get_solver(name).takes_cap else free, name, warn=False)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr, flush=True)
"""


@pytest.fixture(scope="module")
def child():
    folders = [str(Path(kliep_solvers.__file__).parents[1]), str(Path(__file__).parents[1])]
    with subprocess.Popen(
        [sys.executable, "-c", f"import sys; sys.path[:0] = {folders!r}\n{CHILD}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        yield process
        process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("solver", [*SOLVERS, "compare"])
def test_ctrl_c_stops_a_solve(child, solver):
    print(solver, file=child.stdin, flush=True)
    assert child.stderr.readline() == "solving\n"
    time.sleep(0.15)  # by now it is most likely inside the backend
    child.send_signal(signal.SIGINT)
    assert child.stderr.readline() == "interrupted\n"
