"""Rough, quick measures of what variables would add to a regression: squared z-statistics.

Each adds 1 to the information, as a prior would, so that a variable with none scores 0.
"""

from collections.abc import Iterator

import numpy as np

from ..._types import Floats
from ..terms import Bumps
from .logistic import Regression

_BINS = 16  # finer than the bumps of a curve


def lines(values: Floats, fit: Regression) -> Floats:
    mean = values @ fit.curvature
    spread = np.einsum("kn,kn,n->k", values, values, fit.curvature)
    return (values @ fit.residual) ** 2 / (spread - mean**2 / fit.curvature.sum() + 1)


def one_by_one(values: Floats, fit: Regression) -> Iterator[tuple[int, float]]:
    """Yield the variable that adds most to those before it, and its gain in nats."""
    information, score = fit.unexplained(values)
    for _ in values:
        gains = score**2 / (information.diagonal() + 1) / 2
        best = int(gains.argmax())
        yield best, float(gains[best])
        share = information[best] / (information[best, best] + 1)
        information, score = (
            information - np.outer(share, information[best]),
            score - share * score[best],
        )


def curves(scores: Floats, fit: Regression, shape: Bumps) -> Floats:
    """Measure the residuals under a shape's bumps, from their sums in bins."""
    ticks = np.linspace(shape.anchors.min(), shape.anchors.max(), _BINS)
    bins = np.clip((scores - ticks[0]) / (ticks[1] - ticks[0]) + 0.5, 0, _BINS - 1).astype(np.intp)
    residual, curvature = (
        np.array([np.bincount(row, values, _BINS) for row in bins])
        for values in (fit.residual, fit.curvature)
    )
    profile = shape.features(ticks[None]).T
    return np.sum((residual @ profile) ** 2 / (curvature @ profile**2 + 1), axis=1)


def products(values: Floats, fit: Regression, others: Floats | None = None) -> Floats:
    """Measure each variable times each of the others, by default themselves."""
    left = values.astype(np.float32)
    right = left if others is None else others.astype(np.float32)
    score = (left * fit.residual.astype(np.float32)) @ right.T
    return score**2 / ((left**2 * fit.curvature.astype(np.float32)) @ (right**2).T + 1)


def waves(scores: Floats, fit: Regression) -> Floats:
    """Measure pairs by three smooth contrasts of each, which see most of what a surface could."""
    single = scores.astype(np.float32)
    contrasts = np.concatenate([np.sin(single), np.cos(1.5 * single), np.sin(2.5 * single)])
    contrasts -= contrasts.mean(axis=1, keepdims=True)
    overlap = (contrasts * fit.residual.astype(np.float32)) @ contrasts.T
    return np.square(overlap).reshape(3, len(scores), 3, len(scores)).sum(axis=(0, 2))


def best_triple(scores: Floats, fit: Regression) -> list[int]:
    first, second = np.triu_indices(len(scores), 1)
    strength = products(scores, fit, scores[first] * scores[second])
    strength[np.arange(len(scores))[:, None] <= second] = -1
    third, pair = np.unravel_index(strength.argmax(), strength.shape)
    return [int(first[pair]), int(second[pair]), int(third)]
