"""A kernel matrix that is visited block by block, because it may never fit in memory."""

from collections.abc import Callable
from operator import add
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
T = TypeVar("T")


class KernelRows(Protocol):
    """The log of each basis function (columns) at each row of one sample."""

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and basis functions."""

    def reduce(
        self,
        summarize: Callable[[Floats, Floats], T],
        merge: Callable[[T, T], T],
        columns: Indices | None = None,
    ) -> T:
        """Make one pass: summarise each block and merge the summaries in row order.

        ``summarize(log_kernel, share)`` gets a block that is never empty and that it may
        overwrite, limited to ``columns``. Shares sum to 1 over the sample; some may be 0.
        Both callables may be sent to other processes.
        """

    def sample(self) -> tuple[Floats, Floats]:
        """Return the log kernel and shares (sum 1) of a few thousand rows that stand for all."""


def load_rows(kernel: Floats | KernelRows, weight: Floats | None) -> tuple[Floats, Floats]:
    """Return the whole matrix and the shares of the rows with a positive share."""
    return positive_rows(*load_all_rows(kernel, weight))


def load_all_rows(kernel: Floats | KernelRows, weight: Floats | None) -> tuple[Floats, Floats]:
    """Return the whole matrix and the share of every row."""
    if isinstance(kernel, np.ndarray):
        return kernel, np.full(len(kernel), 1 / len(kernel)) if weight is None else weight
    blocks, shares = zip(*kernel.reduce(_keep_block, add), strict=True)
    return np.concatenate(blocks), np.concatenate(shares)


def positive_rows(block: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Leave out the rows whose share is 0."""
    return (block, share) if share.all() else (block[share > 0], share[share > 0])


def _keep_block(block: Floats, share: Floats) -> list[tuple[Floats, Floats]]:
    return [(block.copy(), share.copy())]
