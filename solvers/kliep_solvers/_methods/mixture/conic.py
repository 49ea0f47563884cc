"""A cvxpy backend on any number of rows, of which it sees only a few at a time.

A cone for every row would make each call slow. So the backend first solves the program itself on
a few hundred rows. Then it corrects that point by quadratic programs, whose matrix sums up all
the rows and has only as many rows as there are columns in use.
"""

from functools import partial
from typing import Any

import numpy as np

from ..._backends.cholesky import RIDGE, ridge_cholesky
from ..._backends.cvxpy_backend import Backend, BackendCalls, drop_tiny
from ..._programs.mixture.problem import Problem
from ..._programs.program import Answer
from ..._rows import Floats
from .cones import solve_on_few_rows
from .dense import dense_sqp
from .streamed import streamed_sqp

# A backend factors a dense matrix with a row and a column for each centre in use.
CONIC_LIMITS: dict[str, Any] = {"max_rows": None, "max_columns": 5000, "max_entries": None}

_MAX_STEPS = 100  # a guard only: narrow kernels take about 30
# A backend's tolerance on a quadratic gives half as many digits of the step. Counting the step
# in hundredths wins two of them back; whole units are the fallback, for a long step.
_UNITS = (1e-2, 1.0)
_UNUSED = 1e-9  # an interior point never reaches 0, so less than this counts as 0
_HARMLESS = 1e-9  # a step that loses more than this is no solution, whatever its status


def conic(backend: Backend, problem: Problem, *, tol: float, max_iter: int | None = None) -> Answer:
    """Solve with the backend for every step, in a few passes if the test rows are streamed."""
    calls = BackendCalls(backend.limited_to(max_iter))
    start, qp = partial(solve_on_few_rows, calls, tol / 2), partial(_backend_qp, calls)
    if isinstance(problem.log_kernel, np.ndarray):
        answer = dense_sqp(problem, qp, tol, _MAX_STEPS, start)
    else:
        answer = streamed_sqp(problem, problem.log_kernel, qp, tol, _MAX_STEPS, start)
    if not calls.gave_point:
        raise backend.no_point(calls.status)
    return answer._replace(iterations=calls.iterations, status=calls.status)


def _backend_qp(
    calls: BackendCalls, hessian: Floats, slope: Floats, x: Floats, rows: Floats
) -> Floats:
    """Solve one step in the first unit that the backend can cope with; failing that, stay."""
    import cvxpy as cp

    factor = ridge_cholesky(hessian + RIDGE * np.eye(len(x)))
    for unit in _UNITS:
        step = cp.Variable(len(x))
        limits = [x + unit * step >= 0]
        if len(rows):
            limits.append(rows @ x + (unit * rows) @ step <= 0)
        loss = cp.sum_squares(drop_tiny(factor) @ step) / 2 - (slope / unit) @ step
        if values := calls.run(cp.Problem(cp.Minimize(loss), limits), step):
            target = np.maximum(x + unit * values[0], 0)
            moved = target - x
            if (slope - hessian @ moved / 2) @ moved > -_HARMLESS:
                return np.where(target > _UNUSED, target, 0)
    return x
