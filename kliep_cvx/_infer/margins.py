"""Estimate a mean from weights that were fitted to published figures, with no test rows."""

from typing import Any

import numpy as np

from .._report.result import Report
from .._sampling.clusters import open_groups
from .._sampling.samples import coded
from .._sklearn.borrowed import capped_weights, is_fitted, unwrap
from .._sklearn.log_linear import LogLinearKLIEP
from .._tables.stream import RowStream
from .estimators import Figure
from .noise import Noise, Term, noise_of
from .question import Question
from .study import Design, collect

_MOST_LEVERAGE = 0.9  # a row that is alone in its level has a residual of 0, which says nothing


def calibrated(
    train: RowStream, design: Design, question: Question, weighter: Any
) -> tuple[Figure, float, Report]:
    """Return the estimate, the uncorrected mean and the weighter's report.

    The outcome model is a line in the balanced features, whose means in the population are known.
    So only the residuals add noise, and the line makes up for any slack.
    """
    weighter = None if weighter is None else unwrap(weighter)
    if (
        not (isinstance(weighter, LogLinearKLIEP) and is_fitted(weighter))
        or weighter.report().n_test
    ):
        raise ValueError(
            "X_test can be None only with weighter=LogLinearKLIEP().fit(X_train, margins=...). "
            "Any other weighter needs the test rows."
        )
    if design.test_weight is not None or design.test_groups is not None:
        raise ValueError("test_weight and test_groups describe X_test; margins have no rows.")
    result: Any = weighter._result
    schema, labels = result.schema, open_groups(design.train_groups, train)
    # The few balanced columns repeat by chance, so equal rows are not taken for copies.
    side = collect(coded(train, schema), "rows", labels, {})
    weighted = side.share * capped_weights(weighter, train.source)
    weighted /= weighted.sum()
    linear = question.on_train(weighted, side.unit)
    differences = result.model.ratio.features.differences(side.coded)
    left, root = weighted @ differences, np.sqrt(weighted)
    basis, sizes, directions = np.linalg.svd((differences - left) * root[:, None], False)
    kept = sizes > 1e-6 * sizes.max(initial=0)  # the levels of a column are collinear
    basis, pull = basis[:, kept], directions[kept] @ left / sizes[kept]
    sway = weighted - root * (basis @ pull)
    fitted = basis @ (basis.T @ (root * linear.influence)) / np.where(root > 0, root, 1)
    leverage = np.minimum(np.sum(basis**2, axis=1), _MOST_LEVERAGE)
    noise = noise_of(Term(side.unit, sway, (linear.influence - fitted) / (1 - leverage)))
    figure = Figure(linear.value + sway @ linear.influence, noise, Noise(np.nan), linear.support)
    return figure, float(side.share @ question.y_train), weighter.report()
