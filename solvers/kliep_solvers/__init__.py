"""The KLIEP program, solvers for it, and the certificate that checks their answers."""

from ._compare import Comparison, ComparisonRow, compare
from ._errors import ConvergenceWarning, InfeasibleError, SolverError
from ._log_domain import LOG_CEILING, LOG_FLOOR
from ._programs.cvxpy_model import CvxpyModel
from ._programs.log_linear.problem import LogLinearProblem
from ._programs.log_linear.program import LogLinearSolution
from ._programs.log_linear.rows import FeatureRows, block_rows
from ._programs.mixture.problem import Problem
from ._registry import available_solvers, check_size, get_solver, register_solver
from ._rows import KernelRows
from ._solution import Solution
from ._solve import solve
from ._solver import Solver

__all__ = [
    "LOG_CEILING",
    "LOG_FLOOR",
    "Comparison",
    "ComparisonRow",
    "ConvergenceWarning",
    "CvxpyModel",
    "FeatureRows",
    "InfeasibleError",
    "KernelRows",
    "LogLinearProblem",
    "LogLinearSolution",
    "Problem",
    "Solution",
    "Solver",
    "SolverError",
    "available_solvers",
    "block_rows",
    "check_size",
    "compare",
    "get_solver",
    "register_solver",
    "solve",
]
