"""Blend the smooth axis with boosted trees, if held-out rows show that the trees pay."""

from math import log

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from .._learn.binning import quantile_bins
from .._learn.boosting import boost
from .._sampling.folds import folds
from .._sampling.samples import Samples
from .._types import Floats, sum_by
from .log_ratio import LevelTerm, LogRatioModel
from .logistic import best_variance
from .measures import INDICATED_LEVELS, Tabulated
from .stacked import Finding, StackedSamples

_FOLDS = 4
_FEWEST_UNITS = 50  # on each side; with fewer, trees only add noise
# The smooth terms were picked on the rows that score them, which flatters them by a part of
# their cost. That separates real shifts, where trees help, from simple ones, where they hurt.
_FLATTERY = 0.6
_PER_FURTHER_TERM = 1.5  # nats; a shift that took many terms is seldom just those terms
# The nats that trees must gain. Their steps are crude on a continuous column, but not on others.
_PRICE_IF_CONTINUOUS, _PRICE_IF_DISCRETE = 5.0, 1.0
_LARGEST_COEFFICIENT = 2.0  # samples that separate would send it to infinity
_UNEVEN = 0.1  # the prior's deviation of how far the smooth coefficient exceeds the trees'


def blend_with_trees(
    samples: Samples, pool: StackedSamples, tables: list[Tabulated], smooth: Finding
) -> Finding:
    """Grow trees fold by fold, and give up as soon as they fall behind."""
    train, test = samples.train.subsample, samples.test.subsample
    if not tables or min(train.size, test.size, train.n_clusters, test.n_clusters) < _FEWEST_UNITS:
        return smooth
    price = np.mean(
        [_PRICE_IF_DISCRETE if _is_discrete(t) else _PRICE_IF_CONTINUOUS for t in tables]
    )
    lead = _FLATTERY * smooth.cost + _PER_FURTHER_TERM * len(smooth.axis.terms[1:]) - price
    if lead <= 0 and not _is_rough(pool, tables, smooth):
        return smooth
    rng, per_share = samples.seeds.stream("trees"), pool.weight / np.append(train.share, test.share)
    fitted, held = (
        np.swapaxes([np.hstack(f) for f in folds(train, test, _FOLDS, rng)], 0, 1) * per_share
    )
    is_text, columns = [c.is_text for c in samples.ranked], [table.column for table in tables]
    boosted = boost(pool.coded, is_text, pool.is_test, fitted, held, "log", rng, columns=columns)
    if boosted is None:
        return smooth
    scores = boosted.scores - pool.prior_log_odds
    gains = [
        _likelihood(pool, h, s) - _likelihood(pool, h, 0 * s)
        for h, s in zip(held, scores, strict=True)
    ]
    design = np.ones((4, len(pool.weight)))
    design[1], design[2] = smooth.held_out - smooth.of_levels, smooth.of_levels
    design[3] = np.sum(held * scores, axis=0) / held.sum(axis=0)
    mix, gain = _stack(pool, pool.weight, design)
    if gain + lead < 0:
        return smooth
    trees, baseline = boosted.mean()
    baseline -= pool.prior_log_odds
    parts = [(term, mix[1 + isinstance(term, LevelTerm)]) for term in smooth.axis.terms]
    axis = LogRatioModel(
        tuple(term.scaled(by) for term, by in [*parts, (trees, mix[3])] if by),
        float(mix @ [1, smooth.axis.intercept, 0, baseline]),
    )
    # Each fold's likelihood ratio is an e-value, and so is their mean.
    evidence = max(float(logsumexp(gains)) - log(_FOLDS), smooth.log_evidence)
    return Finding(axis, mix @ design, evidence, smooth.cost)


def _is_discrete(table: Tabulated) -> bool:
    return table.is_text or len(table.values) <= INDICATED_LEVELS


def _is_rough(pool: StackedSamples, tables: list[Tabulated], smooth: Finding) -> bool:
    """Tell whether the shift needed a flexible term, or has left residuals in narrow ranges.

    Finding no term at all counts too, since "no shift" is the worst thing to be wrong about.
    """
    if smooth.axis.n_flexible or not smooth.axis.terms:
        return True
    _, residual, curvature = pool.evaluate(smooth.held_out + pool.prior_log_odds)
    for table in tables:
        bins = quantile_bins(table.shares)
        information, score = (sum_by(bins, table.totals(row)) for row in (curvature, residual))
        if best_variance(information, score)[0] > log(len(tables)) + 2:
            return True
    return False


def _likelihood(pool: StackedSamples, weight: Floats, log_ratio: Floats) -> float:
    return pool.evaluate(log_ratio + pool.prior_log_odds, weight)[0]


def _stack(pool: StackedSamples, weight: Floats, design: Floats) -> tuple[Floats, float]:
    """Return the coefficients of 1, smooth terms, levels and trees; and their gain from the trees.

    The prior gives the trees as much as the smooth terms: one fold's do worse than their mean will.
    """
    strength = np.sqrt(weight.sum() / pool.weight.sum()) / _UNEVEN * design[1].any()
    uneven = strength * np.array([0, 1, 0, -1])

    def loss(mix: Floats) -> tuple[float, Floats]:
        likelihood, residual, _ = pool.evaluate(mix @ design + pool.prior_log_odds, weight)
        excess = max(uneven @ mix, 0)
        return excess**2 / 2 - likelihood, excess * uneven - design @ residual

    bounds = [(None, None), *[(0, _LARGEST_COEFFICIENT)] * 3]
    mix = minimize(loss, [0, 0.5, 0.5, 0.5], jac=True, bounds=bounds).x
    return mix, _likelihood(pool, weight, mix @ design) - _likelihood(
        pool, weight, design[1] + design[2]
    )
