"""The training rows that are known to the cap, and the pass that finds more of them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._rows import Floats, KernelRows, positive_rows
from .scaling import relative_kernel

_ROWS_PER_PASS = 4000  # a few megabytes to send from a worker
_TIGHT = 1e-3  # a row this near the cap is likely to break it after the next step
_Found = tuple[Floats, Floats]  # each row's excess, and the rows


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
