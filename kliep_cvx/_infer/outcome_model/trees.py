"""Learn what a line leaves: the means of rare levels, and then boosted trees."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from ..._learn.trees import Cells
from ..._shift.boosting import Binned, Booster, as_term, one_thread
from ..._types import Floats, Indices, sum_by

_SETTINGS = {
    "learning_rate": 0.3,
    "max_iter": 25,  # bounds the time
    "n_iter_no_change": 3,
    "max_leaf_nodes": 10,
    "min_samples_leaf": 20,
    "max_features": 0.5,
    "l2_regularization": 10.0,
}
_BINS = 32
_BLOCK_ROWS = 16_384
_MOST_COLUMNS = 32  # bounds the time
_MANY_LEVELS = 30  # fewer are left to the line
_LEVEL_PRIOR = 20.0  # rows; a level with fewer gets no place of its own in the trees' order


def level_means(level: Indices, residual: Floats, weight: Floats, n_levels: int) -> Floats:
    """Shrink each level's mean as far as the variance between the levels says."""
    rows, sums = (sum_by(level, v, n_levels) for v in (weight, weight * residual))
    noise = sum_by(level, (weight * residual) ** 2, n_levels)
    pairs = np.sum(rows**2 - sum_by(level, weight**2, n_levels))
    between = np.sum(sums**2 - noise) / pairs if pairs > 0 else 0.0
    within = weight @ residual**2 / weight.sum()
    return sums / (rows + within / between) if between > 0 else np.zeros(n_levels)


class Leftover:
    """Rows of both samples, of which those at ``fitted`` may be learned from."""

    def __init__(self, coded: Floats, is_text: list[bool], fitted: Indices, target: Floats) -> None:
        self._fitted, self._target = fitted, target
        self._levels = {
            column: np.nan_to_num(coded[:, column] + 1).astype(np.intp)
            for column in np.flatnonzero(is_text).tolist()
        }
        numbers = [column for column, text in enumerate(is_text) if not text]
        self._bins = [_binned(coded[:, column], fitted) for column in numbers]

    def of_levels(self, residual: Floats, weight: Floats) -> Floats:
        """Return every row's prediction. Rows that are held out have a weight of 0."""
        total = np.zeros(len((self._bins or [*self._levels.values()])[0]))
        for level in (level for level in self._levels.values() if level.max() > _MANY_LEVELS):
            left = residual - total[self._fitted]
            total += level_means(level[self._fitted], left, weight, level.max() + 1)[level]
        return total

    def of_trees(self, residual: Floats, weight: Floats, held: Floats) -> Floats:
        """Return every row's prediction. The weights ``held`` stop the boosting."""
        columns = [*self._bins, *(self._ordered(level, weight) for level in self._levels.values())]
        if len(columns) > _MOST_COLUMNS:
            signal = [_signal(bins[self._fitted], residual, weight) for bins in columns]
            columns = [columns[index] for index in np.argsort(signal)[-_MOST_COLUMNS:]]
        X, fit, score = np.array(columns).T, weight > 0, held > 0
        own = X[self._fitted]
        model = HistGradientBoostingRegressor(early_stopping=True, random_state=0, **_SETTINGS)
        validation = {"X_val": own[score], "y_val": residual[score]}
        with one_thread():
            model.fit(
                own[fit], residual[fit], weight[fit], sample_weight_val=held[score], **validation
            )
        return _predict(model, X)

    def _ordered(self, level: Indices, weight: Floats) -> Floats:
        own, count = level[self._fitted], level.max() + 1
        rows, sums = (sum_by(own, v, count) for v in (weight, weight * self._target))
        means = np.where(rows < _LEVEL_PRIOR, 0, sums / (rows + _LEVEL_PRIOR))
        return _binned(means[level], self._fitted)


def _predict(model: HistGradientBoostingRegressor, bins: np.ndarray) -> Floats:
    """Sum the trees as the axis does, which is several times faster than scikit-learn's way."""
    edges = np.arange(0.5, _BINS + 2, dtype=np.float64)
    inputs = [Binned(Cells(column), own, edges) for column, own in enumerate(bins.T)]
    term = as_term([Booster(inputs, [tree.nodes for (tree,) in model._predictors], 0.0)])
    blocks = np.array_split(bins, 1 + len(bins) // _BLOCK_ROWS)
    return np.concatenate(list(map(term.value, blocks))) + model._baseline_prediction[0, 0]


def _binned(values: Floats, fitted: Indices) -> np.ndarray:
    known = np.sort(values[fitted])
    known = known[~np.isnan(known)]
    edges = np.unique(known)
    if len(edges) > _BINS:
        edges = np.unique(known[np.arange(1, _BINS) * len(known) // _BINS])
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values)).astype(np.uint8)


def _signal(bins: np.ndarray, residual: Floats, weight: Floats) -> float:
    """Return how far the bins' mean residuals exceed what chance gives."""
    sums, noise = (np.bincount(bins // 4, v) for v in (weight * residual, (weight * residual) ** 2))
    return float(np.sum(sums[noise > 0] ** 2 / noise[noise > 0] - 1))
