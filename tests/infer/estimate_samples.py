"""Shifted samples whose outcome has a known mean, and a weighter that is quick to fit."""

import numpy as np

from kliep_cvx import LogLinearKLIEP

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
