"""Cross-fit the outcome model: no row is predicted by a model that saw its unit."""

from typing import NamedTuple

import numpy as np

from ..._sampling.samples import MAX_DRAWN_ROWS, choose_rows
from ..._types import Floats, Indices
from ..study import Study
from .features import learn_features
from .ridge import fit_ridge
from .trees import Leftover

_FOLDS = 4
_ROWS_FOR_TREES = 400  # fewer seldom show anything that the line missed
_TREES_MUST_GAIN = 1.5  # standard errors of the first fold's loss


class Expected(NamedTuple):
    """Each row's expected influence, and what fitting it does to an estimate's noise."""

    train: Floats
    test: Floats
    sway: Floats  # each training outcome's share in the estimate, by the weights and by the line
    wobble: float  # the variance that the rest of the model adds


def expect(study: Study, hints: Floats, influence: Floats) -> Expected:
    train, test, rng = study.train, study.test, study.seeds.stream("outcome")
    usable = np.flatnonzero(study.weighted)
    fitted = usable[choose_rows(len(usable), MAX_DRAWN_ROWS, rng)]
    n_train, scale = len(influence), np.abs(influence[fitted]).max()
    count = min(_FOLDS, len(np.unique(train.unit[fitted])))
    if not scale or count < 2:
        return Expected(np.zeros(n_train), np.zeros(len(test.share)), study.weighted, 0.0)
    fold = _folds(study, fitted, count, rng)
    coded = np.hstack([hints, np.vstack([train.coded, test.coded])])
    is_text = [False] * hints.shape[1] + study.is_text
    y, own_fold = influence[fitted] / scale, fold[fitted]
    # Halfway to the test population: it fits best there, without resting on a few heavy rows.
    weight = np.sqrt(train.share[fitted] * study.weighted[fitted])
    weight /= weight.mean()
    # The test mean of a feature less its weighted training mean is what the weights left undone.
    contrast = np.append(-study.weighted, test.share)

    features = learn_features(coded[fitted], is_text, y, hints.shape[1])
    X = features.of(coded[fitted])
    ridge = fit_ridge(X, y, weight, own_fold, int(np.sum(features.numbers < hints.shape[1])))
    lines, undone = np.empty((len(coded), count)), np.zeros(X.shape[1])
    for rows, chunk in features.chunks(coded):
        lines[rows] = chunk @ ridge.slopes + ridge.intercepts
        undone += contrast[rows] @ chunk
    sway = study.weighted.copy()
    sway[fitted] += weight * ((X - ridge.center) @ np.linalg.solve(ridge.gram, undone))

    rest = _beyond_lines(Leftover(coded, is_text, fitted, y), y, lines, fitted, weight, fold)
    both = lines + rest
    expected = np.where(fold < 0, both.mean(axis=1), both[np.arange(len(fold)), fold]) * scale
    wobble = (count - 1) * np.var(contrast @ rest) * scale**2
    return Expected(expected[:n_train], expected[n_train:], sway, float(wobble))


def _folds(study: Study, fitted: Indices, count: int, rng: np.random.Generator) -> Indices:
    """Return the fold of every row of both samples, or -1 if no model sees its unit."""
    units = np.append(study.train.unit, study.test.unit)
    seen, fold = np.unique(units[fitted]), np.full(units.max() + 1, -1)
    fold[seen] = rng.permutation(len(seen)) % count
    return fold[units]


def _beyond_lines(
    leftover: Leftover, y: Floats, lines: Floats, fitted: Indices, weight: Floats, fold: Indices
) -> Floats:
    rest = np.zeros_like(lines)
    grows = len(fitted) >= _ROWS_FOR_TREES
    for k in range(lines.shape[1]):
        held, residual = weight * (fold[fitted] == k), y - lines[fitted, k]
        rest[:, k] = leftover.of_levels(residual, weight - held)
        if grows:
            residual -= rest[fitted, k]
            trees = leftover.of_trees(residual, weight - held, held)
            gain = held * (residual**2 - (residual - trees[fitted]) ** 2)
            grows = k > 0 or gain.sum() > _TREES_MUST_GAIN * np.linalg.norm(gain)
            rest[:, k] += trees * grows
    return rest
