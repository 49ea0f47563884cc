"""What a model's predictions say about its own errors.

If probabilities are calibrated, the expected influence of a row on each named metric is linear in
these numbers. The outcome model learns how far to trust that.
"""

import numpy as np

from ..._types import Floats
from ..question import Pair

_MOST_CLASSES = 10  # that get hints of their own


def hints(models: tuple[Pair, ...], n_rows: int) -> Floats:
    """Return a row for each training row and then each test row."""
    stacked = [np.concatenate(pair) for pair in models]
    scores = [_as_scores(values) for values in stacked]
    found = [hint for own in scores for hint in _of_one(own)]
    if len(scores) == 2 and scores[0].shape == scores[1].shape:
        found += _of_two(*scores)
    return np.column_stack(found) if found else np.empty((n_rows, 0))


def _as_scores(values: np.ndarray) -> Floats:
    if values.dtype.kind not in "biuf":
        kinds, kind = np.unique(values, return_inverse=True)
        return 1.0 * (kind[:, None] == np.arange(len(kinds)))
    if values.ndim == 1 and values.min() >= 0 and values.max() <= 1:
        return np.column_stack([1.0 - values, values])
    return values.astype(float)


def _of_one(scores: Floats) -> list[Floats]:
    if scores.ndim == 1:
        return [scores, (scores - scores.mean()) ** 2, _ranks(scores)]
    if scores.shape[1] == 2 and scores[:, 1].min() >= 0 and scores[:, 1].max() <= 1:
        scores = np.column_stack([1 - scores[:, 1], scores[:, 1]])
    called, top = scores.argmax(axis=1), scores.max(axis=1)
    found = [top, np.sum(scores**2, axis=1)]
    if scores.min() >= 0:
        found.append(np.sum(scores * np.log(np.maximum(scores, np.finfo(float).tiny)), axis=1))
    common = np.argsort(-np.bincount(called, minlength=scores.shape[1]))[:_MOST_CLASSES]
    for k in [1] if scores.shape[1] == 2 else common:
        own, rank = scores[:, k], _ranks(scores[:, k])
        found += [1.0 * (called == k), own, own * (called == k), rank, rank * own]
    return found


def _of_two(first: Floats, second: Floats) -> list[Floats]:
    gap = first - second
    if gap.ndim == 1:
        return [gap**2, np.abs(gap), gap * (first - first.mean())]
    called = first.argmax(axis=1), second.argmax(axis=1)
    differ, rows = called[0] != called[1], np.arange(len(gap))
    margins = [own[rows, called[0]] - own[rows, called[1]] for own in (first, second)]
    return [np.sum(gap**2, axis=1), 1.0 * differ, *margins]


def _ranks(values: Floats) -> Floats:
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values))[position]
