"""Estimate a mean from weights that were fitted to published figures, with no test rows."""

from typing import Any

import numpy as np

from .._report.result import Report
from .._sampling.design import Tables
from .._sklearn.weighing import weigh
from .estimators import Figure
from .noise import Noise, Term, noise_of
from .question import Question
from .study import collect

_MOST_LEVERAGE = 0.9  # a row that is alone in its level has a residual of 0, which says nothing


def calibrated(tables: Tables, question: Question, weighter: Any) -> tuple[Figure, float, Report]:
    """Return the estimate, the uncorrected mean and the weighter's report.

    The outcome model is a line in the balanced features, whose means in the population are known.
    So only the residuals add noise, and the line makes up for any slack.
    """
    fit: Any = weigh(weighter, tables)
    side = collect(fit.samples.train, fit.samples.clusters().train)
    weighted = side.share * fit.weights.collect()[0]
    linear = question.on_train(weighted, side.unit)
    differences = fit.differences.collect()[0]
    left, root = weighted @ differences, np.sqrt(weighted)
    basis, sizes, directions = np.linalg.svd((differences - left) * root[:, None], False)
    kept = sizes > 1e-6 * sizes.max(initial=0)  # the levels of a column are collinear
    basis, pull = basis[:, kept], directions[kept] @ left / sizes[kept]
    sway = weighted - root * (basis @ pull)
    fitted = basis @ (basis.T @ (root * linear.influence)) / np.where(root > 0, root, 1)
    leverage = np.minimum(np.sum(basis**2, axis=1), _MOST_LEVERAGE)
    noise = noise_of(Term(side.unit, sway, (linear.influence - fitted) / (1 - leverage)))
    figure = Figure(linear.value + sway @ linear.influence, noise, Noise(np.nan), linear.support)
    return figure, float(side.share @ question.y_train), fit.report
