"""The exponential-cone program itself, on a few rows and a growing set of columns."""

import numpy as np

from ..._backends.cvxpy_backend import BackendCalls, drop_tiny
from ..._programs.mixture.constraints import Constraints
from ..._programs.mixture.likelihood import Likelihood
from ..._rows import Floats, Indices

_FEW_ROWS = 300  # a call on this many costs about as much as the steps that it saves
_EM_STEPS = 400  # far cheaper than one more call, and most unused columns have faded by then
_FADED = 1e-3  # of the smallest share: a column with less is no row's main support
_FIRST_COLUMNS = 40  # more than most optima use
_NEW_COLUMNS = 10  # may enter in any round; more only in proportion
_MAX_ROUNDS = 10  # after these, quadratic steps are the quicker way to finish
_UNUSED = 1e-10  # an interior point never reaches 0, so less than this counts as 0


def solve_on_few_rows(
    calls: BackendCalls, tol: float, model: Likelihood, constraints: Constraints
) -> Floats:
    """Return the backend's optimum if the rows are few, and otherwise its optimum on a draw."""
    few = model if len(model.share) <= _FEW_ROWS else _draw(model)
    x = few.em(_EM_STEPS)
    working = few.thin(np.where(x > _FADED * few.share.min(), x, 0), _FIRST_COLUMNS) > 0
    working[-1] |= constraints.capped
    for _ in range(_MAX_ROUNDS):
        found = _solve_cones(calls, few, constraints, working.nonzero()[0], constraints.repair(x))
        if found is None:  # quadratic steps, which backends find easier, must do it all
            return model.start(None)
        x, violated = found, constraints.add_violated(found)
        if few is not model:  # a draw's exact optimum is no better a start
            break
        reduced = constraints.reduced(model.gradient(x, model.matrix @ x))
        entering = np.flatnonzero(~working & constraints.promising(reduced))
        if not violated and (reduced.max() - 1 <= tol or not len(entering)):
            break
        room = max(_NEW_COLUMNS, working.sum() // 2)
        working[entering[np.argsort(-reduced[entering])[:room]]] = True
    return model.cover(x)


def _draw(model: Likelihood) -> Likelihood:
    """Draw rows to stand for all: half by their share, and half by their pull on the gradient."""
    fitted = model.matrix @ model.em(2)
    pull = model.share / fitted
    chance = (model.share + pull / pull.sum()) / 2
    # Even steps through the sorted rows need no generator, and cover good and bad fits alike.
    order = np.argsort(fitted)
    marks = (np.arange(_FEW_ROWS) + 0.5) / _FEW_ROWS
    drawn = order[np.searchsorted(chance[order].cumsum(), marks)]
    rows, counts = np.unique(drawn, return_counts=True)
    weight = counts * model.share[rows] / chance[rows]
    return Likelihood(model.matrix[rows], weight / weight.sum())


def _solve_cones(
    calls: BackendCalls,
    model: Likelihood,
    constraints: Constraints,
    columns: Indices,
    guess: Floats,
) -> Floats | None:
    """Return the backend's point on the simplex, if it has one.

    Backends fail on badly scaled data, so each row is scaled to 1 at the guess, and the rows
    are summed, not averaged. Subtracting the sum of the point takes the place of fixing it.
    """
    import cvxpy as cp

    rows = constraints.rows[:, columns]
    size = np.abs(rows).max(axis=0, initial=1)
    matrix = model.matrix[:, columns] / size / (model.matrix @ model.cover(guess))[:, None]
    y = cp.Variable(len(columns), nonneg=True)
    objective = model.share @ cp.log(drop_tiny(matrix) @ y) - y @ (1 / size)
    limits = [(rows / size) @ y <= 0] if len(rows) else []
    x = np.zeros(len(guess))
    if values := calls.run(cp.Problem(cp.Maximize(len(matrix) * objective), limits), y):
        x[columns] = np.where(values[0] > _UNUSED, values[0], 0) / size
    return x / x.sum() if x.any() else None
