"""The cap on the training weights, as linear constraints that are added when violated."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ._interior_point import interior_point
from ._problem import Problem, load_rows
from ._rows import Floats
from ._scaling import relative_kernel

_ROWS_PER_ROUND = 40
_ROWS_PER_PASS = 4000
_MAX_ROUNDS = 60
_NEGLIGIBLE = 1e-10  # an excess that is cheaper to repair than to solve for


class NoCap:
    """The constraints ``rows @ x <= 0`` of a problem that has none."""

    def __init__(self, n_basis: int) -> None:
        self.rows = np.empty((0, n_basis))

    def add_violated(self, x: Floats) -> bool:
        """Add some of the known training rows that ``x`` violates; say if there were any."""
        return False

    def scan(self, x: Floats) -> bool:
        """Get to know the streamed rows that ``x`` violates; say if there were any."""
        return False

    def excess(self, x: Floats) -> float:
        """Return the largest known weight minus the cap."""
        return -np.inf

    def repair(self, x: Floats) -> Floats:
        """Mix in as much of the constant as the known rows need; keep the sum of ``x``."""
        return x

    def reduced(self, gradient: Floats) -> Floats:
        """Return the gradient less the constraints' pull. The log of its maximum is the gap."""
        return self._best_direction(gradient)[1] if len(self.rows) else gradient

    def promising(self, reduced: Floats) -> NDArray[np.bool_]:
        """Mark the columns that would raise the objective, or may within the duals' rounding."""
        if not len(self.rows):
            return reduced > 1
        return reduced > 1 - 1e-10 * np.abs(self.rows).max(axis=0)

    def gap(self, gradient: Floats, tol: float) -> float:
        """Bound the distance to the optimum, adding rows while that might prove ``tol``."""
        return float(np.log(gradient.max()))

    def enforce(self, solve: Callable[[], Floats]) -> Floats:
        """Repeat ``solve``, which reads ``rows``, until no known row is violated."""
        for _ in range(_MAX_ROUNDS):
            x = solve()
            if not self.add_violated(x):
                break
        return self.repair(x)

    def _best_direction(self, gradient: Floats) -> tuple[Floats, Floats]:
        """Maximise ``gradient @ y`` over feasible ``y``; the duals give the tightest bound."""
        scale = 1 / np.maximum(np.abs(self.rows).max(axis=0, initial=1), gradient)
        rows = np.vstack([self.rows, np.ones(len(scale))]) * scale
        bounds = np.append(np.zeros(len(self.rows)), 1)
        # Aim a little high, or rounding in the duals of a tiny column could spoil the bound.
        linear = gradient * scale + 3e-11
        y, multipliers = interior_point(np.zeros((len(scale),) * 2), linear, rows, bounds)
        return y * scale, gradient - multipliers[:-1] @ self.rows


class Cap(NoCap):
    """A working set of capped rows, drawn from a pool of known training rows.

    The pool is every row of an array. Of a stream, it is a sample and what scans have found.
    A pooled row times the mixture is ``(weight - cap) / (cap - 1)``: 0 at the cap and -1 at a
    weight of 1, however close those are.
    """

    def __init__(self, problem: Problem, cap: float) -> None:
        super().__init__(problem.shape[1])
        kernel, weight = problem.train_log_kernel, problem.train_weight
        assert kernel is not None
        self._problem, self._headroom = problem, cap - 1
        self._stream = None if isinstance(kernel, np.ndarray) else kernel
        self._scanned: Floats | None = None
        self._true_mass = np.exp(np.maximum(problem.log_mass - problem._log_b, -100))
        # Repair goes this far below the cap, so that rounding cannot lift a weight above it.
        self._margin = max(1e-11, 1e-15 / self._headroom)
        self._to_pool = partial(_pool_rows, problem.log_mass, cap)
        if not isinstance(kernel, np.ndarray):
            kernel, weight = kernel.sample()
        self._pool = self._to_pool(load_rows(kernel, weight)[0])
        self._working = np.zeros(len(self._pool), dtype=bool)

    def add_violated(self, x: Floats) -> bool:
        excess = self._pool @ self._mixture(x)
        floor = excess[self._working].max(initial=0) + _NEGLIGIBLE
        violated = np.flatnonzero(excess > floor)
        if not len(violated):
            return False
        # The worst rows tend to be neighbours, so spread the choice over all ranks.
        distinct = violated[np.unique(-excess[violated], return_index=True)[1]]
        ranks = (np.linspace(0, 1, _ROWS_PER_ROUND) ** 2 * (len(distinct) - 1)).astype(int)
        self._working[distinct[ranks]] = True
        self.rows = self._pool[self._working] * self._true_mass
        return True

    def scan(self, x: Floats) -> bool:
        if self._stream is None or (self._scanned is not None and np.array_equal(x, self._scanned)):
            return False
        mixture = self._mixture(x)
        excess, found = self._stream.reduce(
            partial(_tight_rows, self._to_pool, mixture), _merge_tight_rows
        )
        self._scanned = x.copy()
        known = (self._pool @ mixture).max(initial=0)
        self._pool = np.vstack([self._pool, found])
        self._working = np.append(self._working, np.zeros(len(found), dtype=bool))
        return bool(excess.max(initial=0) > known + _NEGLIGIBLE)

    def excess(self, x: Floats) -> float:
        return float((self._pool @ self._mixture(x)).max(initial=-1) * self._headroom)

    def repair(self, x: Floats) -> Floats:
        excess = self.excess(x) / self._headroom + self._margin
        if excess <= self._margin / 2:
            return x
        mass = np.exp(self._problem.log_mass - self._problem._log_b)
        mixed = x.copy()
        mixed[-1] += max(excess / (1 - self._margin) * (mass @ x) / mass[-1], 1e-300)
        return mixed * (x.sum() / mixed.sum())

    def gap(self, gradient: Floats, tol: float) -> float:
        bound = gradient.max()
        for _ in range(_MAX_ROUNDS):
            if bound <= np.exp(tol):
                break
            y, reduced = self._best_direction(gradient)
            bound = min(bound, reduced.max())
            if bound > np.exp(tol) and not (y.any() and self.add_violated(y)):
                break
        return float(np.log(bound))

    def _mixture(self, x: Floats) -> Floats:
        return np.exp(self._problem._log_mixture(x))


def constraints_of(problem: Problem) -> NoCap:
    """Return the problem's cap, with an empty working set."""
    if problem.max_weight is None:
        return NoCap(problem.shape[1])
    return Cap(problem, problem.max_weight)


def _pool_rows(log_mass: Floats, cap: float, log_kernel: Floats) -> Floats:
    rows = relative_kernel(log_kernel, log_mass)
    rows -= cap
    rows /= cap - 1
    return rows


def _tight_rows(
    to_pool: Callable[[Floats], Floats], mixture: Floats, log_kernel: Floats, share: Floats
) -> tuple[Floats, Floats]:
    """Return the excess and the rows of a block's weights that are above or near the cap."""
    rows = to_pool(log_kernel if share.all() else log_kernel[share > 0])
    excess = rows @ mixture
    tight = excess > -1e-3
    return _thin(excess[tight], rows[tight], _ROWS_PER_PASS)


def _merge_tight_rows(
    first: tuple[Floats, Floats], second: tuple[Floats, Floats]
) -> tuple[Floats, Floats]:
    if not len(second[0]):
        return first
    return _thin(np.append(first[0], second[0]), np.vstack([first[1], second[1]]), _ROWS_PER_PASS)


def _thin(excess: Floats, rows: Floats, limit: int) -> tuple[Floats, Floats]:
    """Keep the worst rows and a scattering of the others, violated ones first."""
    if len(excess) <= limit:
        return excess, rows
    distinct = np.unique(-excess, return_index=True)[1]
    worst, others = distinct[: limit // 8], distinct[limit // 8 :]
    # Low digits act as a lottery ticket that does not depend on the order of the blocks.
    ticket = excess[others] * 1e12 % 1 + (excess[others] < 0)
    keep = np.append(worst, others[np.argsort(ticket)[: limit // 2]])
    return excess[keep], rows[keep]
