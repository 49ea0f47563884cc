"""The public functions for one test sample."""

import warnings
from typing import Any

from .._ratio.arguments import is_number
from .._sampling.design import Design, open_tables
from .._warnings import OverlapWarning
from .answer import answer, answer_from_margins
from .question import ask_mean, ask_score
from .result import Estimate
from .study import open_study


def estimate_mean(
    X_train: Any,
    X_test: Any,
    y_train: Any,
    *,
    weighter: Any = None,
    y_test: Any = None,
    level: float = 0.95,
    train_weight: Any = None,
    test_weight: Any = None,
    train_groups: Any = None,
    test_groups: Any = None,
) -> Estimate:
    """Estimate an outcome's mean in the population that the test rows come from.

    The estimate is doubly robust: it is right if either the weights or its own model of the
    outcome is. Without ``y_test``, it assumes that the outcome depends on the columns in the same
    way in both populations.

    Parameters
    ----------
    X_train, X_test : array or data frame
        As for :meth:`KLIEP.fit`. ``X_test`` is None if the weighter was fitted to margins.
    y_train : array of shape (n_train,)
        The outcome of each training row: numbers, or true and false.
    weighter : KLIEP or LogLinearKLIEP, optional
        A fitted one is used as it is. Of an unfitted one, a copy is fitted; by default ``KLIEP()``.
    y_test : array of shape (n_test,), optional
        The outcomes of a random few test rows, and NaN or None elsewhere. They test the
        assumption, and give an interval that holds without it.
    level : float, default 0.95
        How often the interval should hold the true value.
    train_weight, test_weight, train_groups, test_groups : array, optional
        As for :meth:`KLIEP.fit`. A fitted weighter recalls those of its own rows.

    Returns
    -------
    Estimate

    Warns
    -----
    OverlapWarning
        If the overlap is poor and there are no labels.
    """
    design, level = Design(train_weight, test_weight, train_groups, test_groups), checked(level)
    tables = open_tables(X_train, X_test, design)
    question = ask_mean(tables.train, tables.test, y_train, y_test)
    if X_test is None:
        return _warned(answer_from_margins(tables, question, weighter, level), y_test)
    return _warned(answer(open_study(tables, weighter), question, level), y_test)


def estimate_score(
    X_train: Any,
    X_test: Any,
    y_train: Any,
    predicted: Any,
    metric: Any,
    *,
    baseline: Any = None,
    weighter: Any = None,
    y_test: Any = None,
    level: float = 0.95,
    train_weight: Any = None,
    test_weight: Any = None,
    train_groups: Any = None,
    test_groups: Any = None,
) -> Estimate:
    """Estimate a model's score in the population that the test rows come from.

    Parameters
    ----------
    X_train, X_test : array or data frame
        As for :meth:`KLIEP.fit`.
    y_train : array of shape (n_train,)
        The outcome of each training row.
    predicted : pair of arrays
        The model's predictions on ``X_train`` and on ``X_test``: numbers, classes, or what
        ``predict_proba`` gives. Those on ``X_train`` must be out of sample, so take them from
        ``cross_val_predict``, or let ``X_train`` be rows that the model never saw.
    metric : str or callable
        "accuracy", "roc_auc", "log_loss", "brier", "precision", "recall", "f1", "mae", "mse",
        "rmse" or "r2"; or a function ``metric(y, predicted, sample_weight=...)``.
    baseline : pair of arrays, optional
        Another model's predictions. The estimate is then of the first one's score less this
        one's, and has a ``conclusion``.
    weighter, y_test, level, train_weight, test_weight, train_groups, test_groups
        As for :func:`estimate_mean`.

    Returns
    -------
    Estimate

    Warns
    -----
    OverlapWarning
        If the overlap is poor and there are no labels.
    """
    design, level = Design(train_weight, test_weight, train_groups, test_groups), checked(level)
    if X_test is None:
        raise ValueError(
            "estimate_score needs X_test. With margins alone, pass each row's loss to "
            "estimate_mean."
        )
    tables = open_tables(X_train, X_test, design)
    train, test = tables.sides
    question = ask_score(train, test, y_train, y_test, metric, predicted, baseline)
    study = open_study(tables, weighter)
    return _warned(answer(study, question, level), y_test)


def checked(level: Any) -> float:
    if not (is_number(level) and 0 < level < 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.95, got {level!r}.")
    return float(level)


def _warned(estimate: Estimate, y_test: Any) -> Estimate:
    if not estimate.n_labels:
        cautions = iter(estimate.cautions)
        if y_test is not None:
            warnings.warn(next(cautions), UserWarning, stacklevel=3)
        if estimate.report.verdict == "poor overlap":
            warnings.warn(next(cautions), OverlapWarning, stacklevel=3)
    return estimate
