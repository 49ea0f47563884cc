"""The KLIEP program, solvers for it, and the certificate that checks their answers."""

from ._errors import ConvergenceWarning, SolverError
from ._problem import Problem
from ._registry import available_solvers, check_size, get_solver, register_solver
from ._rows import KernelRows
from ._solution import Solution
from ._solve import solve
from ._solver import Solver

__all__ = [
    "ConvergenceWarning",
    "KernelRows",
    "Problem",
    "Solution",
    "Solver",
    "SolverError",
    "available_solvers",
    "check_size",
    "get_solver",
    "register_solver",
    "solve",
]
