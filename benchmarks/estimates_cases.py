"""Tables with a model's predictions on them, split by a natural shift or by a replanted one."""

import warnings
from dataclasses import dataclass

import lightgbm
import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from kliep_cvx import estimate_mean, estimate_score
from more_natural_shifts import MORE
from natural_shifts import CASES

SPLITS = CASES | MORE
OF_CLASSES = {
    "accuracy": lambda y, p, **weight: metrics.accuracy_score(y, p > 0.5, **weight),
    "roc_auc": metrics.roc_auc_score,
    "f1": lambda y, p, **weight: metrics.f1_score(y, p > 0.5, zero_division=0, **weight),
    "log_loss": lambda y, p, **weight: metrics.log_loss(y, p, labels=[0, 1], **weight),
}
OF_NUMBERS = {
    "mae": metrics.mean_absolute_error,
    "rmse": metrics.root_mean_squared_error,
    "r2": metrics.r2_score,
}
MEAN = {"mean": lambda y, p, sample_weight=None: np.average(y, weights=sample_weight)}
SCORES = MEAN | OF_CLASSES | OF_NUMBERS


@dataclass(frozen=True)
class Table:
    """Rows that the model never saw. ``chance`` is that of being a replanted test row."""

    X: pd.DataFrame
    y: np.ndarray
    predicted: np.ndarray
    is_test: np.ndarray
    chance: np.ndarray

    @property
    def is_binary(self):
        return np.isin(self.y, (0, 1)).all()

    @property
    def metrics(self):
        return ["mean", *(OF_CLASSES if self.is_binary else OF_NUMBERS)]

    def score(self, metric, rows=slice(None), weight=None):
        return SCORES[metric](self.y[rows], self.predicted[rows], sample_weight=weight)

    def standard_error(self, metric, rows):
        """Return the bootstrap's standard error of a score on these rows."""
        weights = np.random.default_rng(0).exponential(size=(40, len(rows)))
        return np.std([self.score(metric, rows, weight) for weight in weights], ddof=1)

    def draw(self, rng, rows, replanted):
        """Return the positions of at most ``rows`` training rows, and of as many test rows."""
        is_test = rng.random(len(self.y)) < self.chance if replanted else self.is_test
        return [rng.permutation(np.flatnonzero(side))[:rows] for side in (~is_test, is_test)]


def estimate(table, metric, train, test, weighter, n_labels=0, drift=0):
    """Estimate a figure. The rows are shuffled, so the first ones are random."""
    given = table.X.iloc[train], table.X.iloc[test], table.y[train]
    y_test = np.where(np.arange(len(test)) < n_labels, table.y[test], np.nan) if n_labels else None
    if metric == "mean":
        return estimate_mean(*given, weighter=weighter, y_test=y_test, drift=drift)
    predicted = table.predicted[train], table.predicted[test]
    return estimate_score(*given, predicted, metric, weighter=weighter, y_test=y_test, drift=drift)


def load(name, seed, teacher="forest", rows=9000):
    """Train LightGBM on a third of the training side, and the teacher on all other rows."""
    X_train, y_train, X_test, y_test = SPLITS[name].draw(np.random.default_rng(seed), rows)
    spent = len(X_train) // 3
    X, y = pd.concat([X_train, X_test], ignore_index=True), np.append(y_train, y_test)
    objective = "binary" if np.isin(y, (0, 1)).all() else "regression"
    settings = {"objective": objective, "num_leaves": 15, "num_threads": 1, "verbose": -1}
    model = lightgbm.train(settings, lightgbm.Dataset(X[:spent], y[:spent]), 60)
    is_test = (np.arange(len(X)) >= len(X_train))[spent:]
    X, y = X[spent:].reset_index(drop=True), y[spent:]
    return Table(X, y, model.predict(X), is_test, _taught(X, is_test, teacher))


def _taught(X, is_test, teacher):
    """Learn the natural split, as `natural_shifts.replant` does."""
    numbers = pd.get_dummies(X, dummy_na=True, dtype=float).rank(pct=True).fillna(0.5).to_numpy()
    numbers = 3 * (numbers - numbers.mean(axis=0))
    model = {
        "forest": RandomForestClassifier(60, min_samples_leaf=25, max_features=0.3, random_state=0),
        "network": MLPClassifier((32,), alpha=0.03, max_iter=40, random_state=0),
    }[teacher]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(numbers, is_test).predict_proba(numbers)[:, 1].clip(0.03, 0.97)
