"""Cross-fit the outcome model: no row is predicted by a model that saw its unit."""

from typing import NamedTuple

import numpy as np

from ..._learn.binning import level_means
from ..._learn.boosting import Schedule, boost
from ..._learn.ridge import fit_ridge
from ..._sampling.samples import MAX_DRAWN_ROWS, choose_rows
from ..._types import Floats, Indices
from ..study import Study

_FOLDS = 4
_ROWS_FOR_TREES = 400  # fewer seldom show anything that the line missed
_TREES_MUST_GAIN = 1.5  # standard errors of the held-out loss
_MANY_LEVELS = 30  # fewer are left to the line
_SCHEDULE = Schedule(rounds=25, patience=3, penalty=10.0)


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

    ridge = fit_ridge(coded[fitted], is_text, y[:, None], weight, own_fold, hints.shape[1])
    lines, undone = ridge.by_fold(coded)[:, :, 0].T, ridge.features.total(coded, contrast)
    sway = study.weighted.copy()
    sway[fitted] += ridge.row_effects(coded[fitted], weight, undone)[:, 0]

    held = weight * (own_fold == np.arange(count)[:, None])
    rest = _beyond_lines(coded, is_text, fitted, y, lines[fitted].T, weight - held, held, rng).T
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
    coded: Floats,
    is_text: list[bool],
    fitted: Indices,
    y: Floats,
    lines: Floats,
    weight: Floats,
    held: Floats,
    rng: np.random.Generator,
) -> Floats:
    rest, own = np.zeros((len(lines), len(coded))), coded[fitted]
    for column in np.flatnonzero(is_text).tolist():
        if np.fmax.reduce(own[:, column]) >= _MANY_LEVELS:
            for k, line in enumerate(lines):
                means = level_means(column, own[:, column], y - line - rest[k, fitted], weight[k])
                rest[k] += means.of(coded[:, column])
    if len(fitted) < _ROWS_FOR_TREES:
        return rest
    offset = lines + rest[:, fitted]
    trees = boost(own, is_text, y, weight, held, "squared", rng, offset=offset, schedule=_SCHEDULE)
    if trees is not None:
        gain = np.sum(held * ((y - offset) ** 2 - (y - offset - trees.scores) ** 2), axis=0)
        if gain.sum() > _TREES_MUST_GAIN * np.linalg.norm(gain):
            rest += [term.value(coded) for term in trees.terms]
    return rest
