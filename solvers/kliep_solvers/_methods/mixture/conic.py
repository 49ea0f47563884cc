"""The exponential-cone program through a cvxpy backend, on a growing set of columns."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from ..._backends.cvxpy_backend import Backend, drop_tiny
from ..._programs.mixture.constraints import Constraints
from ..._programs.mixture.likelihood import Likelihood
from ..._programs.mixture.problem import Problem
from ..._programs.mixture.program import Findings
from ..._programs.program import Answer
from ..._rows import Floats, Indices

CONIC_LIMITS: dict[str, Any] = {"max_rows": 200_000, "max_columns": 5000, "max_entries": 25_000_000}
_MAX_ROUNDS = 100


class _Form(NamedTuple):
    """One of several ways to write the same program."""

    by_guess: bool  # scale each row by its value at the best guess, not to a maximum of 1
    on_simplex: bool  # constrain the sum of x instead of subtracting it
    summed: bool  # sum over the rows instead of averaging


_FORMS = [
    _Form(True, False, True),
    _Form(False, False, False),
    _Form(True, True, False),
    _Form(False, True, True),
]


def conic(backend: Backend, problem: Problem, *, tol: float, max_iter: int | None = None) -> Answer:
    """Solve on a few columns, add those that the gap points to, and repeat.

    Backends fail on badly scaled data, and their status cannot be trusted. So when a form of
    the program stops making progress the next is tried, and the smallest gap wins.
    """
    backend = backend.limited_to(max_iter)
    model, cap = Likelihood(problem.matrix, problem.share), Constraints(problem)
    guess = model.em(400)  # far cheaper than one more round of the backend
    working = model.thin(np.where(guess > 1e-3 * model.share.min(), guess, 0), 40) > 0
    working[-1] |= problem.max_weight is not None
    best, best_gap, iterations, status = None, np.inf, 0, "not run"

    forms, fruitless = deque(_FORMS), 0
    for _ in range(_MAX_ROUNDS):
        x, steps, status = _solve_form(
            backend, forms[0], model, cap, working.nonzero()[0], cap.repair(guess)
        )
        iterations += steps
        if x is not None:
            guess = x / x.sum()
            reduced = cap.reduced(model.gradient(guess, model.matrix @ guess))
            violated = cap.add_violated(guess) or (cap.scan(guess) and cap.add_violated(guess))
            gap = np.inf if violated else np.log(reduced.max())
            if gap <= best_gap:
                best, best_gap = x, gap
            if gap <= tol / 2:
                break
            entering = np.flatnonzero(~working & cap.promising(reduced))
            working[entering[np.argsort(-reduced[entering])[: max(10, working.sum() // 2)]]] = True
            if len(entering) or violated:
                fruitless = 0
                continue
        forms.rotate(-1)
        if (fruitless := fruitless + 1) == len(forms):
            break
    if best is None:
        raise backend.no_point(status)
    return Answer(best, iterations, status, Findings(cap))


def _solve_form(
    backend: Backend,
    form: _Form,
    model: Likelihood,
    cap: Constraints,
    columns: Indices,
    guess: Floats,
) -> tuple[Floats | None, int, str]:
    """Return the backend's point if it has one, its iterations and its status."""
    import cvxpy as cp

    rows = cap.rows[:, columns]
    size = np.abs(rows).max(axis=0, initial=1)
    matrix = model.matrix[:, columns] / size
    matrix /= (model.matrix @ model.cover(guess) if form.by_guess else matrix.max(axis=1))[:, None]
    y = cp.Variable(len(columns), nonneg=True)
    objective = model.share @ cp.log(drop_tiny(matrix) @ y)
    total = y @ (1 / size)
    constraints = [(rows / size) @ y <= 0] if len(rows) else []
    if form.on_simplex:
        constraints.append(total == 1)
    else:
        objective -= total
    program = cp.Problem(cp.Maximize(objective * (len(matrix) if form.summed else 1)), constraints)

    values, steps, status = backend.run(program, y)
    x = np.zeros(len(guess))
    x[columns] = np.maximum(values[0], 0) / size if values else 0
    return (x if x.any() else None), steps, status
