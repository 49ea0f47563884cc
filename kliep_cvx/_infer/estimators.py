"""The doubly robust estimate, and the one from labelled test rows that needs no assumption.

Both start from the metric on rows with known outcomes. They add the difference between the test
rows and those rows in the influence that the outcome model expects.
"""

from typing import NamedTuple

import numpy as np

from .._types import Floats, sum_by
from .metrics.interface import Linear, UndefinedError
from .noise import Noise, Term, noise_of
from .outcome_model.fit import Expected
from .question import Question
from .study import Side, Study

_UNITS_TO_ADJUST = 20  # with fewer labels, choosing how far to adjust costs more than it gains
# Fitted weights and outcome models are both shrunken, so a bias is left. On shifts with a known
# ratio it is about this share of the training rows' variance, and this share of the correction.
_BIAS_OF_NOISE, _BIAS_OF_CORRECTION = 0.15, 0.15


class Figure(NamedTuple):
    """An estimate, with its noise about the population's value and about the test rows' own."""

    value: float
    noise: Noise
    rows_noise: Noise
    support: float
    nudge: float = 0.0  # for the best single guess; intervals stay around the unbiased value


class Labelled(NamedTuple):
    """The estimate with the outcome model's help and without, and the test of the assumption."""

    helped: Figure
    alone: Figure
    p_value: float


def doubly_robust(study: Study, linear: Linear, expected: Expected) -> Figure:
    train, test = study.train, study.test
    residual = linear.influence - expected.train
    correction = float(test.share @ expected.test - study.weighted @ expected.train)
    fitted = Term(train.unit, expected.sway, residual)
    extra = _unsampled(linear, expected, fitted, correction)
    noise = noise_of(fitted, Term(test.unit, test.share, expected.test, test.counts)).plus(extra)
    missed = linear.rest / float(study.weighted @ study.weighted)
    own = _own_variance(train, study.weighted, residual, test) + missed * _squares(test)
    rows_noise = noise_of(fitted).plus(extra + own)
    nudge = _nudge(study, residual)
    return Figure(linear.value + correction, noise, rows_noise, linear.support, nudge)


def with_labels(
    study: Study, question: Question, linear: Linear, expected: Expected, assumed: Figure
) -> Labelled:
    test, rows = study.test, question.labelled
    share, unit = test.share[rows], test.unit[rows]
    n_clusters, covered = len(np.unique(unit[share > 0])), min(share.sum(), 1.0)
    if n_clusters < 2:
        raise UndefinedError("they are too few to measure chance by")
    share = share / share.sum()
    seen, guess = question.on_labelled(share, unit), expected.test[rows]
    gap = test.share @ expected.test - share @ guess
    unseen = 1 - covered if np.count_nonzero(share) < np.count_nonzero(test.share) else 0.0

    def adjusted(slope: float) -> Figure:
        left = Term(unit, share, seen.influence - slope * guess)
        noise = noise_of(left, Term(test.unit, test.share, slope * expected.test))
        noise, own = noise.plus(seen.rest), noise_of(left).plus(seen.rest)
        own = Noise(own.variance * unseen, own.freedom, own.third * unseen * (2 * unseen - 1))
        return Figure(seen.value + slope * gap, noise, own, seen.support)

    helped = alone = adjusted(0.0)
    if unseen and n_clusters >= _UNITS_TO_ADJUST:
        count = test.unit.max() + 1
        error = Term(unit, share, seen.influence).totals(count)
        known = Term(unit, share, guess).totals(count)
        known -= Term(test.unit, test.share, expected.test).totals(count)
        if known.any():
            helped = adjusted(float(np.clip(error @ known / (known @ known), 0, 1)))
            spent = helped.noise.variance * 2 / (n_clusters - 2)  # on choosing the slope
            helped = helped._replace(noise=helped.noise.plus(spent))

    residual = linear.influence - expected.train
    fitted = Term(study.train.unit, expected.sway, -residual)
    observed = Term(unit, share, seen.influence - guess)
    # A few labels can all agree by luck, so they get at least the noise that is assumed.
    implied = _own_variance(study.train, study.weighted, residual, Side(guess, share, unit))
    shortfall = max(implied - noise_of(observed).variance, 0)
    extra = _unsampled(linear, expected, fitted, assumed.value - linear.value)
    noise = noise_of(fitted, observed).plus(shortfall + seen.rest + extra)
    p_value = noise.among(seen.support).p_value(seen.value + gap - assumed.value)
    return Labelled(helped, alone, p_value)


def _nudge(study: Study, residual: Floats) -> float:
    """Take back what the weights add to the outcome model, as far as it is within their noise."""
    parts = sum_by(study.train.unit, (study.weighted - study.train.share) * residual)
    added, variance = parts.sum(), parts @ parts
    return float(-added * variance / (added**2 + variance)) if variance else 0.0


def _unsampled(linear: Linear, expected: Expected, fitted: Term, correction: float) -> float:
    """Return the squared error that the units' own residuals do not show."""
    bias = _BIAS_OF_NOISE * noise_of(fitted).variance + (_BIAS_OF_CORRECTION * correction) ** 2
    return linear.rest + expected.wobble + bias


def _own_variance(train: Side, weighted: Floats, residual: Floats, rows: Side) -> float:
    """Return the variance of the mean residual of ``rows``, if they vary like the training rows."""
    residual = residual - weighted @ residual
    parts = weighted * residual
    variance = parts @ residual
    pairs = np.sum(sum_by(train.unit, weighted) ** 2) - weighted @ weighted
    together = np.sum(sum_by(train.unit, parts) ** 2) - parts @ parts
    covariance = np.clip(together / pairs, 0, variance) if pairs > 1e-9 * weighted.max() ** 2 else 0
    own_pairs = np.sum(sum_by(rows.unit, rows.share) ** 2) - rows.share @ rows.share
    return float(variance * _squares(rows) + covariance * own_pairs)


def _squares(rows: Side) -> float:
    return float(np.sum(rows.share**2 / (1 if rows.counts is None else rows.counts)))
