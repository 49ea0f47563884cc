"""The cap."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._backends.clarabel_qp import solve_qp
from .._numerics import LOG_FLOOR, Floats
from .rows import KernelRows, load_all_rows, positive_rows, relative_kernel

if TYPE_CHECKING:
    from .problem import Problem


_ROWS_PER_ROUND = 40  # about as many as are active at an optimum, so that few rounds are needed
_MAX_ROUNDS = 60  # a guard only: rounds end when no row is violated
_NEGLIGIBLE = 1e-10  # an excess that is cheaper to repair than to solve for
_DUAL_ROUNDING = 1e-10  # the multipliers' error, relative to a column's largest constraint entry
_AIM_HIGH = 3e-11  # added to scaled slopes, or rounding in a tiny column could spoil the bound
_SAFETY = 1e-11  # repair goes this far below the cap, so that rounding cannot lift a weight over
_WEIGHT_ROUNDING = 1e-15  # the same in units of weight, which is more under a cap near 1
_SMALLEST_PART = 1e-300  # of the constant, where the part that is needed underflows

_ROWS_PER_PASS = 4000  # a few megabytes to send from a worker
_TIGHT = 1e-3  # a row this near the cap is likely to break it after the next step
_Found = tuple[Floats, Floats]  # each row's excess, and the rows


class Constraints:
    """The constraints ``rows @ x <= 0``: a working set from a pool of known training rows.

    The pool is every row of an array. Of a stream, it is a sample and what scans have found.
    Without a cap, or with ``ignore_cap``, it is empty.
    """

    def __init__(self, problem: "Problem", *, ignore_cap: bool = False) -> None:
        self.rows = self._pool = np.empty((0, problem.shape[1]))
        self._problem, self._cap = problem, np.inf
        self._stream: KernelRows | None = None
        self._scanned: Floats | None = None
        kernel, weight = problem.train_log_kernel, problem.train_weight
        if problem.max_weight is not None and kernel is not None and not ignore_cap:
            self._cap = problem.max_weight
            if not isinstance(kernel, np.ndarray):
                self._stream, (kernel, weight) = kernel, kernel.sample()
            self._pool = capped_rows(problem.log_mass, self._cap, *load_all_rows(kernel, weight))
        self._working = np.zeros(len(self._pool), dtype=bool)

    @property
    def capped(self) -> bool:
        """Whether rows may ever be added. The last column is then the constant."""
        return self._cap < np.inf

    def add_violated(self, x: Floats) -> bool:
        """Add some of the known training rows that ``x`` violates; say if there were any."""
        excess = self._excesses(x)
        floor = excess[self._working].max(initial=0) + _NEGLIGIBLE
        violated = np.flatnonzero(excess > floor)
        if not len(violated):
            return False
        # The worst rows tend to be neighbours, so spread the choice over all ranks.
        distinct = violated[np.unique(-excess[violated], return_index=True)[1]]
        ranks = (np.linspace(0, 1, _ROWS_PER_ROUND) ** 2 * (len(distinct) - 1)).astype(int)
        self._working[distinct[ranks]] = True
        log_true_mass = np.maximum(self._problem._log_true_mass, LOG_FLOOR)
        self.rows = self._pool[self._working] * np.exp(log_true_mass)
        return True

    def scan(self, x: Floats) -> bool:
        """Get to know the streamed rows that ``x`` violates; say if there were any."""
        if self._stream is None or (self._scanned is not None and np.array_equal(x, self._scanned)):
            return False
        problem, known = self._problem, self._excesses(x).max(initial=0)
        excess, found = find_tight_rows(
            self._stream, problem.log_mass, self._cap, problem._mixture(x)
        )
        self._scanned = x.copy()
        self._pool = np.vstack([self._pool, found])
        self._working = np.append(self._working, np.zeros(len(found), dtype=bool))
        return bool(excess.max(initial=0) > known + _NEGLIGIBLE)

    def excess(self, x: Floats) -> float:
        """Return the largest known weight minus the cap."""
        return float(self._excesses(x).max(initial=-1) * (self._cap - 1))

    def repair(self, x: Floats) -> Floats:
        """Mix in as much of the constant as the known rows need; keep the sum of ``x``."""
        margin = max(_SAFETY, _WEIGHT_ROUNDING / (self._cap - 1))
        excess = self._excesses(x).max(initial=-1) + margin
        if excess <= margin / 2:
            return x
        mass = np.exp(self._problem._log_true_mass)
        mixed = x.copy()
        mixed[-1] += max(excess / (1 - margin) * (mass @ x) / mass[-1], _SMALLEST_PART)
        return mixed * (x.sum() / mixed.sum())

    def enforce(self, solve: Callable[[], Floats]) -> Floats:
        """Repeat ``solve``, which reads ``rows``, until no known row is violated."""
        for _ in range(_MAX_ROUNDS):
            x = solve()
            if not self.add_violated(x):
                break
        return self.repair(x)

    def reduced(self, gradient: Floats) -> Floats:
        """Return the gradient less the constraints' pull. The log of its maximum is the gap."""
        return self._best_direction(gradient)[1] if len(self.rows) else gradient

    def promising(self, reduced: Floats) -> NDArray[np.bool_]:
        """Mark the columns that would raise the objective, or may within the duals' rounding."""
        return reduced > 1 - _DUAL_ROUNDING * np.abs(self.rows).max(axis=0, initial=0)

    def gap(self, gradient: Floats, tol: float) -> float:
        """Bound the distance to the optimum, adding rows while that might prove ``tol``."""
        bound = gradient.max()
        for _ in range(_MAX_ROUNDS):
            if bound <= np.exp(tol) or not self.capped:
                break
            y, reduced = self._best_direction(gradient)
            bound = min(bound, reduced.max())
            if bound > np.exp(tol) and not (y.any() and self.add_violated(y)):
                break
        return float(np.log(bound))

    def _excesses(self, x: Floats) -> Floats:
        return self._pool @ self._problem._mixture(x) if len(self._pool) else np.empty(0)

    def _best_direction(self, gradient: Floats) -> tuple[Floats, Floats]:
        """Maximise ``gradient @ y`` over feasible ``y``; the duals give the tightest bound."""
        scale = 1 / np.maximum(np.abs(self.rows).max(axis=0, initial=1), gradient)
        rows = np.vstack([self.rows, np.ones(len(scale))]) * scale
        bounds = np.append(np.zeros(len(self.rows)), 1)
        linear = gradient * scale + _AIM_HIGH
        y, multipliers = solve_qp(np.zeros((len(scale),) * 2), linear, rows, bounds)
        return y * scale, gradient - multipliers[:-1] @ self.rows


def capped_rows(log_mass: Floats, cap: float, log_kernel: Floats, share: Floats) -> Floats:
    """Return the rows with a positive share, in a form that is as exact for any cap.

    A row times the mixture is its excess, ``(weight - cap) / (cap - 1)``: 0 at the cap and -1 at
    a weight of 1, however close those are.
    """
    rows = relative_kernel(positive_rows(log_kernel, share)[0], log_mass)
    rows -= cap
    rows /= cap - 1
    return rows


def find_tight_rows(stream: KernelRows, log_mass: Floats, cap: float, mixture: Floats) -> _Found:
    """Make one pass; return some rows that are above or near the cap, the worst among them."""
    return stream.reduce(partial(_tight_rows, partial(capped_rows, log_mass, cap), mixture), _merge)


def _tight_rows(
    to_rows: Callable[[Floats, Floats], Floats], mixture: Floats, log_kernel: Floats, share: Floats
) -> _Found:
    rows = to_rows(log_kernel, share)
    excess = rows @ mixture
    tight = excess > -_TIGHT
    return _thin(excess[tight], rows[tight])


def _merge(first: _Found, second: _Found) -> _Found:
    if not len(second[0]):
        return first
    return _thin(np.append(first[0], second[0]), np.vstack([first[1], second[1]]))


def _thin(excess: Floats, rows: Floats) -> _Found:
    """Keep the worst rows and a scattering of the others, violated ones first."""
    if len(excess) <= _ROWS_PER_PASS:
        return excess, rows
    # Well under the limit in all, so that the next merges need not thin again.
    n_worst, n_others = _ROWS_PER_PASS // 8, _ROWS_PER_PASS // 2
    distinct = np.unique(-excess, return_index=True)[1]
    worst, others = distinct[:n_worst], distinct[n_worst:]
    # The digits from the twelfth on act as a lottery ticket that, unlike a generator's, does not
    # depend on the order of the blocks.
    ticket = excess[others] * 1e12 % 1 + (excess[others] < 0)
    keep = np.append(worst, others[np.argsort(ticket)[:n_others]])
    return excess[keep], rows[keep]
