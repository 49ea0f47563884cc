"""State the convex program for a basis, streaming the kernel matrix if it is large."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import TypeVar

import numpy as np

from kliep_solvers import Problem

from ..._data.prepare import choose_rows
from ..._data.stream import RowStream
from ..._types import Floats, Indices
from .basis import FAR, Basis, blocks, log_sum

T = TypeVar("T")

_MAX_DENSE_CELLS = 2_000_000  # above this, passes over cache-sized blocks are faster
_SAMPLE_ROWS = 5000  # their optimum is near enough for Newton's method to finish in a few passes
_LARGEST_LOG_ALPHA = 1e6  # beyond it, one float holds too few digits, so the kernel takes a part


@dataclass(frozen=True)
class StreamedKernel:
    """A basis at a sample's points, never held whole: the solvers' ``KernelRows``."""

    points: RowStream
    basis: Basis

    @property
    def shape(self) -> tuple[int, int]:
        return self.points.n_rows, len(self.basis)

    def reduce(
        self,
        summarize: Callable[[Floats, Floats], T],
        merge: Callable[[T, T], T],
        columns: Indices | None = None,
    ) -> T:
        basis = self.basis if columns is None else self.basis.only(columns)
        return self.points.reduce(partial(_reduce_blocks, basis, summarize, merge), merge)

    def sample(self) -> tuple[Floats, Floats]:
        size = min(_SAMPLE_ROWS, 5 * _MAX_DENSE_CELLS // len(self.basis))
        rows = choose_rows(self.points.n_rows, size, np.random.default_rng(0))
        points, weight = self.points.through_steps(self.points.take(rows))
        if points.shape[1] == 1:
            points, weight = _binned(self.points, points[:, 0])
        weight = weight if weight.any() else np.ones(len(weight))  # it is only a starting guess
        return self.basis.log_kernel(points), weight / weight.sum()


def build_problem(
    train: RowStream, test: RowStream, basis: Basis, smoothing: float, max_weight: float | None
) -> tuple[Problem, Basis]:
    """State the program on every row of two samples of points; small ones are held whole."""
    log_mass = _log_mass(train, basis)
    if not smoothing and log_mass.min() < -_LARGEST_LOG_ALPHA:
        basis = replace(basis, log_height=-log_mass[: len(basis.centers)])
        log_mass = _log_mass(train, basis)
    log_kernel, test_weight = _kernel_of(test, basis)
    problem = Problem(
        log_kernel,
        log_mass,
        test_weight=test_weight,
        smoothing=smoothing,
        train_log_kernel=StreamedKernel(train, basis),
        max_weight=max_weight,
    )
    return problem, basis


def _log_mass(train: RowStream, basis: Basis) -> Floats:
    return StreamedKernel(train, basis).reduce(log_sum, lambda a, b: np.logaddexp(a, b))


def _kernel_of(points: RowStream, basis: Basis) -> tuple[Floats | StreamedKernel, Floats | None]:
    if points.lazy or points.n_rows * len(basis) > _MAX_DENSE_CELLS:
        return StreamedKernel(points, basis), None
    rows, weight = points.through_steps(points.parts)
    return basis.log_kernel(rows), weight


def _binned(points: RowStream, drawn: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the share of all points of a line in fine bins.

    Their optimum is so near the true one that a single pass often certifies it.
    """
    low, high = np.clip([drawn.min(), drawn.max()], -FAR, FAR)
    even = np.linspace(low - (high - low) / 2, high + (high - low) / 2, len(drawn) // 2)
    edges = np.union1d(drawn[::2], even)
    share, total = points.reduce(partial(_bin_sums, edges), add)
    return (total[share > 0] / share[share > 0])[:, None], share[share > 0]


def _bin_sums(edges: Floats, points: Floats, share: Floats) -> Floats:
    bins = np.searchsorted(edges, points[:, 0])
    return np.array([np.bincount(bins, w, len(edges) + 1) for w in (share, share * points[:, 0])])


def _reduce_blocks(
    basis: Basis,
    summarize: Callable[[Floats, Floats], T],
    merge: Callable[[T, T], T],
    points: Floats,
    share: Floats,
) -> T:
    pieces = blocks(len(points), len(basis))
    return reduce(merge, (summarize(basis.log_kernel(points[b]), share[b]) for b in pieces))
