"""Tests of several columns together."""

import numpy as np

from ..._types import Floats
from .pair import Pair, like_chi_squared
from .scores import Dense

_MOST_PRODUCTS = (
    10**9
)  # multiplications for a matrix of correlations; fewer rows err on the safe side
_TESTED_PAIRS = 8  # the screen is rough, so the best pair may not come first
_LEADING_COMPONENTS = 3  # correlations that change together mostly show in the first few


def all_columns(pair: Pair) -> Floats:
    """Test for small differences in many columns, along and against their correlations."""
    if pair.standard.shape[1] < 2:
        return np.empty(0)
    return np.array([_pooled(pair, s) for s in (pair.standard, pair.whitened) if s.size])


def all_spreads(pair: Pair) -> Floats:
    """Test for a wider or narrower cloud, overall and along its longest directions."""
    if pair.standard.shape[1] < 2:
        return np.empty(0)
    parts = [(s**2).sum(axis=1) for s in (pair.standard, pair.whitened) if s.size]
    if pair.whitened.size:
        leading = pair.components[1][:, -_LEADING_COMPONENTS:]
        parts += list((pair.standard @ leading).T ** 2)
    return pair.p([Dense(np.column_stack(parts))])


def pairs(pair: Pair) -> Floats:
    """Test the products of two columns, each less what the others predict of it."""
    scores, contrast = pair.whitened, pair.contrast
    if not scores.size:
        return np.empty(0)
    # Every pair counts as tested, but only those that could be significant are worked out.
    first, second = np.triu_indices(scores.shape[1])
    rough = scores.astype(np.float32)
    difference = (rough.T * contrast.signed.astype(np.float32)) @ rough
    squares = (rough**2 * np.sqrt(contrast.pooled).astype(np.float32)[:, None]).T
    promise = difference**2 / (squares @ squares.T + np.finfo(np.float32).eps)
    best = np.argsort(-promise[first, second])[:_TESTED_PAIRS]
    p = pair.p([Dense(scores[:, first[best]] * scores[:, second[best]])])
    return np.append(p, np.ones(len(first) - len(p)))


def _pooled(pair: Pair, scores: Floats) -> float:
    """Test the sum of the squared differences, allowing for the scores' correlations."""
    units = pair.contrast.unit_scores(scores)
    units = units[:: 1 + units.size * min(units.shape) // _MOST_PRODUCTS]
    length = np.sqrt(np.einsum("ij,ij->j", units, units))
    units = (units / np.maximum(length, np.finfo(float).eps)).astype(np.float32)
    products = units.T @ units if len(units) > units.shape[1] else units @ units.T
    second, third = float(np.sum(products**2)), float(np.sum(products @ products * products))
    variances = pair.contrast.pooled @ scores**2
    excess = np.sum(pair.contrast.z([Dense(scores)]) ** 2) - np.count_nonzero(variances)
    return like_chi_squared(excess, 2 * second, 8 * third)
