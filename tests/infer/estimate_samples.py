"""Shifted samples whose outcome has a known mean, and a weighter that is quick to fit."""

import numpy as np

from kliep_cvx import LogLinearKLIEP
from kliep_cvx._infer.study import Side, Study
from kliep_cvx._sampling.seeds import Seeds

SHIFT = 0.6
TRUE_MEAN = 2 * SHIFT


def shifted(seed=0, n=300):
    """Return X_train, X_test, y_train and y_test."""
    rng = np.random.default_rng(seed)
    X_train, X_test = rng.normal(size=(n, 2)), rng.normal([SHIFT, 0], size=(n, 2))
    return X_train, X_test, *(X @ [2, 1] + rng.normal(size=n) for X in (X_train, X_test))


def balanced(X_train, X_test, **design):
    return LogLinearKLIEP().fit(X_train, X_test, **design)


def labelled(y, count):
    return np.where(np.arange(len(y)) < count, y, np.nan)


def true_study(X_train, X_test, report, units=None):
    """Return a study with the true ratio, for the many draws of a test of coverage."""
    n = len(X_train)
    units = units or (np.arange(n), n + np.arange(len(X_test)))
    sides = [
        Side(X, np.full(len(X), 1 / len(X)), unit)
        for X, unit in zip((X_train, X_test), units, strict=True)
    ]
    ratio = np.exp(SHIFT * X_train[:, 0])
    return Study(*sides, ratio / ratio.sum(), [False] * X_train.shape[1], report, Seeds(0))
