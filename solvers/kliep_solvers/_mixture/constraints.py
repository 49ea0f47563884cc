"""The kinds of constraint on the training weights: linear, a bound on every row, and cones.

Each is stated on the mixture, which is every basis function's part of the total weight. The mean
weight is then the mixture's sum, so a constant term joins the matrix, and each constraint is a cone
that does not depend on how the mixture is scaled.
"""

import math
from abc import ABC, abstractmethod
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from .._backends.cones import ConeForm, Cones
from .._backends.qp import best_auxiliary
from .._numerics import Floats, Indices
from .rows import KernelRows, load_all_rows, positive_rows, reduce_rows, relative_kernel

NEGLIGIBLE = 1e-10  # an excess that is cheaper to repair than to solve for
SAME_AS_ONE = 1e-12  # under a bound this near 1, rounding hides the difference between weights

_ROWS_PER_ROUND = 40  # about as many as are active at an optimum, so that few rounds are needed
_ROWS_PER_PASS = 4000  # a few megabytes to send from a worker
_TIGHT = 1e-3  # a row this near its bound is likely to break it after the next step
_SAFETY = 1e-11  # repair goes this far inside, so that rounding cannot take a weight outside
_WEIGHT_ROUNDING = 1e-15  # the same in units of weight, which is more for a bound near 1
_SQUARES_ROUNDING = 1e-12  # the same for a sum of squared weights
_UNPRICED = 1e-5  # a gap within the usual tolerance leaves multipliers this large on slack rows
_RANK_ROUNDING = 1e-15  # of a matrix of correlations

_Found = tuple[Floats, Floats]  # each row's excess, and the rows


class Ownership(NamedTuple):
    """Which of the user's constraints the rows of a form stand for."""

    names: tuple[str, ...]
    owner: Indices  # each row's position in names; -1 for a row that only defines a variable
    unit: Floats  # how far each row is eased when its constraint is eased by 1


class Constraint(ABC):
    """Rows that join a solver's steps only once some point has violated them."""

    names: tuple[str, ...]
    # If set, the excess is -1 at equal weights. Mixing those in repairs it, and by this margin.
    margin: float | None = None

    @property
    @abstractmethod
    def working(self) -> ConeForm | None:
        """The rows that have joined, if any."""

    @abstractmethod
    def excess(self, mixture: Floats) -> float:
        """Return the largest violation that is known, in the units of the rows."""

    @abstractmethod
    def add_violated(self, mixture: Floats) -> bool:
        """Let some of the violated rows join; say if there were any."""

    @abstractmethod
    def prices(self, multipliers: Floats) -> dict[str, float]:
        """Turn the multipliers of the working rows into the gain for each unit of easing."""

    def violation(self, mixture: Floats) -> float:
        """Return the excess in the terms of `Solution.violation`."""
        return self.excess(mixture)

    def scan(self, mixture: Floats) -> bool:
        """Look through rows that are not held; say if any was violated more than those that are."""
        return False


class Linear(Constraint):
    """The inequalities ``pool @ mixture <= 0``, of which few join however many there are."""

    def __init__(self, name: str, pool: Floats, unit: Floats | float) -> None:
        self.names, self.pool, self._unit = (name,), pool, unit
        self._joined: Indices = np.empty(0, dtype=np.intp)

    @property
    def working(self) -> ConeForm | None:
        return ConeForm.linear(self.pool[self._joined]) if len(self._joined) else None

    @property
    def whole(self) -> ConeForm:
        return ConeForm.linear(self.pool)

    def excess(self, mixture: Floats) -> float:
        return float((self.pool @ mixture).max(initial=-1))

    def add_violated(self, mixture: Floats) -> bool:
        excess = self.pool @ mixture
        violated = np.flatnonzero(excess > excess[self._joined].max(initial=0) + NEGLIGIBLE)
        if not len(violated):
            return False
        # The worst rows tend to be neighbours, so spread the choice over all ranks.
        distinct = violated[np.unique(-excess[violated], return_index=True)[1]]
        ranks = (np.linspace(0, 1, _ROWS_PER_ROUND) ** 2 * (len(distinct) - 1)).astype(int)
        self._joined = np.union1d(self._joined, distinct[ranks])
        return True

    def prices(self, multipliers: Floats) -> dict[str, float]:
        unit = np.broadcast_to(self._unit, len(self.pool))[self._joined]
        return {self.names[0]: float(multipliers @ unit) if multipliers.sum() > _UNPRICED else 0.0}


class Bound(Linear):
    """A cap above 1 or a floor below it, on every training row with a positive share.

    The pool is every row of an array. Of a stream, it is a sample and what scans have found.
    """

    def __init__(
        self, level: float, kernel: Floats | KernelRows, weight: Floats | None, log_mass: Floats
    ) -> None:
        self._room, self._to_rows = abs(level - 1), partial(_bound_rows, log_mass, level)
        self._stream: KernelRows | None = None
        self._scanned: Floats | None = None
        if not isinstance(kernel, np.ndarray):
            self._stream, (kernel, weight) = kernel, kernel.sample()
        pool = self._to_rows(*load_all_rows(kernel, weight))
        super().__init__("max_weight" if level > 1 else "min_weight", pool, 1 / self._room)
        self.margin = max(_SAFETY, _WEIGHT_ROUNDING / self._room)

    def violation(self, mixture: Floats) -> float:
        return self.excess(mixture) * self._room

    def scan(self, mixture: Floats) -> bool:
        if self._stream is None or np.array_equal(mixture, self._scanned):  # type: ignore[arg-type]
            return False
        known = max(self.excess(mixture), 0)
        excess, found = self._stream.reduce(partial(_tight_rows, self._to_rows, mixture), _merge)
        self._scanned, self.pool = mixture, np.vstack([self.pool, found])
        return bool(excess.max(initial=0) > known + NEGLIGIBLE)


class Conic(Constraint):
    """Cones of any kind, with the auxiliary variables that tie them together. They join as one."""

    def __init__(self, form: ConeForm, ownership: Ownership) -> None:
        self.whole, self._ownership, self.names = form, ownership, ownership.names
        self._has_joined = False
        self._last: tuple[Floats, float] | None = None

    @property
    def working(self) -> ConeForm | None:
        return self.whole if self._has_joined else None

    def excess(self, mixture: Floats) -> float:
        if self._last is None or not np.array_equal(mixture, self._last[0]):
            form, slack = self.whole, -(self.whole.matrix @ mixture)
            if form.auxiliary is not None:
                slack -= form.auxiliary @ best_auxiliary(form, slack)
            self._last = mixture, form.shortfall(slack)
        return self._last[1]

    def add_violated(self, mixture: Floats) -> bool:
        if self._has_joined or self.excess(mixture) <= NEGLIGIBLE:
            return False
        self._has_joined = True
        return True

    def prices(self, multipliers: Floats) -> dict[str, float]:
        names, owner, unit = self._ownership
        pull = np.abs(multipliers * self.whole.center)
        size, price = (np.bincount(owner + 1, p, len(names) + 1)[1:] for p in (pull, pull * unit))
        return dict(zip(names, np.where(size > _UNPRICED, price, 0).tolist(), strict=True))


class EffectiveShare(Conic):
    """A floor under Kish's effective size, as one cone with a row for each basis function."""

    def __init__(
        self,
        least: float,
        kernel: Floats | KernelRows,
        weight: Floats | None,
        log_mass: Floats,
        counts: bool,
    ) -> None:
        summarize = partial(_products, log_mass, None if counts else kernel.shape[0])
        products = reduce_rows(kernel, weight, summarize, add)
        squares, cross, equal = products[:-1, :-1], products[-1, :-1], products[-1, -1]
        if abs(equal - 1) < NEGLIGIBLE:  # bounding the variance keeps its digits for a share near 1
            limit, equal = max(1 / least - 1, SAME_AS_ONE), 0
        else:
            limit, squares = 1 / least, squares + cross + cross[:, None] + equal
        matrix = -np.vstack([np.ones(len(squares)), _root(squares) / math.sqrt(limit)])
        head = np.eye(1, len(matrix))[0]
        ownership = Ownership(
            ("min_effective_share",), head.astype(int) - 1, head / (2 * limit * least**2)
        )
        super().__init__(ConeForm(matrix, (Cones("soc", 1, len(matrix)),)), ownership)
        # Uneven row weights may use up the share by themselves, so that equal weights are no cure.
        self._room = 1 - math.sqrt(equal / limit)
        if self._room > _TIGHT:
            self.margin = max(_SAFETY, _SQUARES_ROUNDING / limit) / self._room

    def excess(self, mixture: Floats) -> float:
        over = float(np.linalg.norm(self.whole.matrix[1:] @ mixture)) - 1
        return over if self.margin is None else over / self._room


def _bound_rows(log_mass: Floats, level: float, log_kernel: Floats, share: Floats) -> Floats:
    """Return the rows with a positive share, in a form that is as exact for any bound.

    A row times the mixture is its excess, ``(weight - level) / (level - 1)``: 0 at the bound and -1
    at a weight of 1, however close those are.
    """
    rows = relative_kernel(positive_rows(log_kernel, share)[0], log_mass)
    rows -= level
    rows /= level - 1
    return rows


def _tight_rows(to_rows: partial, mixture: Floats, log_kernel: Floats, share: Floats) -> _Found:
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


def _products(log_mass: Floats, n_rows: int | None, log_kernel: Floats, share: Floats) -> Floats:
    """Sum the products of the basis functions less 1, and of 1, as Kish's formula weighs rows."""
    log_kernel, share = positive_rows(log_kernel, share)
    columns = np.ones((len(share), len(log_mass) + 1), order="F")
    np.subtract(relative_kernel(log_kernel, log_mass), 1, out=columns[:, :-1])
    columns *= (np.sqrt(share) if n_rows is None else share * math.sqrt(n_rows))[:, None]
    return columns.T @ columns


def _root(squares: Floats) -> Floats:
    """Return a matrix whose own product is ``squares``, with only as many rows as its rank."""
    size = np.sqrt(np.maximum(squares.diagonal(), 1))
    factor, pivots, rank, _ = dpstrf(squares / size / size[:, None], tol=_RANK_ROUNDING)
    root = np.zeros((max(rank, 1), len(size)))
    root[:rank, pivots - 1] = np.triu(factor[:rank])
    return root * size
