"""The constant that gives capped weights a mean of 1."""

from functools import partial

import numpy as np

from ..._rows import Floats
from .rows import Block, HeldRows, StreamedRows

Scores = list[tuple[Floats, Floats]]  # pieces of log weights, and their rows' shares

_MAX_SCORES = 2**20  # 16 MB
# Pooled rows are exact unless the cap falls among them, and then move the mean by about 1e-10.
_POOLS = 2**17


def capped_intercept(rows: HeldRows | StreamedRows, x: Floats, cap: float) -> float:
    """Solve ``share @ minimum(cap, exp(log_weights + intercept)) == 1`` in one pass."""
    score, share = _descending(rows.reduce(partial(_scores, x), _merge))
    # Taking any number of leading rows for capped overstates the mean, and the right one does not.
    left = 1 - cap * (np.cumsum(share) - share)
    rest = np.logaddexp.accumulate((score + np.log(share))[::-1])[::-1]
    return float(np.max(np.log(left[left > 0]) - rest[left > 0]))


def _scores(x: Floats, block: Block) -> Scores:
    return [(block.log_weights(x), block.share)]


def _merge(one: Scores, two: Scores) -> Scores:
    if sum(len(share) for _, share in one + two) <= _MAX_SCORES:
        return one + two
    score, share = _descending(one + two)
    total = np.cumsum(share)
    starts = np.flatnonzero(np.diff((total * (_POOLS / total[-1])).astype(np.intp), prepend=-1))
    pooled = np.add.reduceat(share, starts)
    return [(np.logaddexp.reduceat(score + np.log(share), starts) - np.log(pooled), pooled)]


def _descending(pieces: Scores) -> tuple[Floats, Floats]:
    score, share = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    order = np.argsort(-score)
    return score[order], share[order]
