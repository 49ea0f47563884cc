"""Gaussian kernels in the log domain, and the convex program that they give."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import TypeVar

import numpy as np
from scipy.spatial.distance import cdist

from kliep_solvers import Problem

from ._data.pair import choose_rows
from ._data.sample import Sample
from ._types import Floats, Indices

T = TypeVar("T")

_BLOCK_CELLS = 100_000  # a block and its copies stay in the processor's cache
_MAX_DENSE_CELLS = 2_000_000
_SAMPLE_ROWS = 5000
_FAR = 1e140  # in kernel widths; beyond it, squares overflow
_LARGEST_EXPANDED = 1e3  # rounding then moves a kernel by about 1e-13 of its value
_LARGEST_LOG_ALPHA = 1e6  # beyond it, one float holds too few digits, so the kernel takes a part
_LOG_FLOOR = -100.0  # lower exponents add nothing to a sum, and give slow denormal numbers


@dataclass(frozen=True)
class Basis:
    """A kernel at each centre, and last, if ``constant``, the function 1."""

    centers: Floats
    sigma: float
    constant: bool
    log_height: Floats | None = None  # of each kernel, if not 0

    def __len__(self) -> int:
        return len(self.centers) + self.constant

    def log_kernel(self, points: Floats) -> Floats:
        """Return the log of each basis function (columns) at each point (rows)."""
        result = np.empty((len(self), len(points)))
        kernels = result[: len(self.centers)]
        if len(kernels):
            _log_gaussians(self.centers, points, self.sigma, out=kernels)
        if self.log_height is not None:
            kernels += self.log_height[:, None]
        result[len(self.centers) :] = 0
        return result.T

    def only(self, columns: Indices) -> "Basis":
        """Return the basis functions at sorted positions."""
        kernels = columns[columns < len(self.centers)]
        height = None if self.log_height is None else self.log_height[kernels]
        return Basis(self.centers[kernels], self.sigma, len(kernels) < len(columns), height)

    def log_ratio(self, log_alpha: Floats, points: Floats) -> Floats:
        """Return the log of the weighted sum of the basis functions at each point."""
        used = np.flatnonzero(log_alpha > -np.inf)
        basis = self.only(used)
        pieces = []
        for block in _blocks(len(points), len(used)):
            terms = basis.log_kernel(points[block])
            terms += log_alpha[used]
            pieces.append(log_sum(terms.T, np.ones(len(used))))
        return np.concatenate(pieces)


def _log_gaussians(centers: Floats, points: Floats, sigma: float, out: Floats) -> None:
    """Expand the squares into one matrix product where that loses no digits that matter."""
    with np.errstate(over="ignore", invalid="ignore"):
        left, right = (_with_squares(rows, centers[0], sigma) for rows in (centers, points))
        if -left[-1].min() - right[-1].min() < _LARGEST_EXPANDED:
            left[[-1, -2]] = left[[-2, -1]]
            np.matmul(left.T, right, out=out)
        else:
            in_widths = (np.clip(rows / sigma, -_FAR, _FAR) for rows in (centers, points))
            cdist(*in_widths, "sqeuclidean", out=out)
            out *= -0.5


def _with_squares(rows: Floats, origin: Floats, sigma: float) -> Floats:
    """Return a column for each row: its offset in widths, 1, and minus half the squared offset."""
    result = np.ones((len(origin) + 2, len(rows)))
    offset = np.subtract(rows.T, origin[:, None], out=result[:-2])
    offset /= sigma
    result[-1] = np.einsum("kn,kn->n", offset, offset) / -2
    return result


def log_sum(log_terms: Floats, weight: Floats) -> Floats:
    """Return ``log(weight @ exp(log_terms))``, overwriting ``log_terms``."""
    if not weight.all():
        if not weight.any():
            return np.full(log_terms.shape[1], -np.inf)
        log_terms, weight = log_terms[weight > 0], weight[weight > 0]
    top = log_terms.max(axis=0)
    log_terms -= top
    terms = np.exp(np.maximum(log_terms, _LOG_FLOOR, out=log_terms), out=log_terms)
    return top + np.log(weight @ terms)


@dataclass(frozen=True)
class StreamedKernel:
    """A basis at a sample's points, never held whole: the solvers' ``KernelRows``."""

    points: Sample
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
    train: Sample, test: Sample, basis: Basis, smoothing: float, max_weight: float | None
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


def _log_mass(train: Sample, basis: Basis) -> Floats:
    return StreamedKernel(train, basis).reduce(log_sum, lambda a, b: np.logaddexp(a, b))


def _kernel_of(points: Sample, basis: Basis) -> tuple[Floats | StreamedKernel, Floats | None]:
    if points.lazy or points.n_rows * len(basis) > _MAX_DENSE_CELLS:
        return StreamedKernel(points, basis), None
    rows, weight = points.through_steps(points.parts)
    return basis.log_kernel(rows), weight


def _binned(points: Sample, drawn: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the share of all points of a line in fine bins.

    Their optimum is so near the true one that a single pass often certifies it.
    """
    low, high = np.clip([drawn.min(), drawn.max()], -_FAR, _FAR)
    even = np.linspace(low - (high - low) / 2, high + (high - low) / 2, len(drawn) // 2)
    edges = np.union1d(drawn[::2], even)
    share, total = points.reduce(partial(_bin_sums, edges), add)
    return (total[share > 0] / share[share > 0])[:, None], share[share > 0]


def _bin_sums(edges: Floats, points: Floats, share: Floats) -> Floats:
    bins = np.searchsorted(edges, points[:, 0])
    return np.array([np.bincount(bins, w, len(edges) + 1) for w in (share, share * points[:, 0])])


def _blocks(n_rows: int, n_columns: int) -> list[slice]:
    size = max(256, _BLOCK_CELLS // n_columns)
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def _reduce_blocks(
    basis: Basis,
    summarize: Callable[[Floats, Floats], T],
    merge: Callable[[T, T], T],
    points: Floats,
    share: Floats,
) -> T:
    blocks = _blocks(len(points), len(basis))
    return reduce(merge, (summarize(basis.log_kernel(points[b]), share[b]) for b in blocks))
