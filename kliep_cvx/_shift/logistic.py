"""Penalised logistic regression, and the evidence for a set of terms.

Each term's coefficients have a normal prior with a variance of its own. The evidence is Laplace's
approximation of the log marginal likelihood.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from .._types import Floats, Indices
from .stacked import StackedSamples

VARIANCES = np.logspace(-5, 2, 29)  # from no effect at all to a complete separation
MAX_LEVERAGE = 0.9  # nearer 1, a Newton step says nothing of a fit without the row
EXACT_FEATURES = 128  # the promise of more ignores their correlations, which cost as much as a fit
_INTERCEPT_PRECISION = 1e-6
_MAX_STEPS = 25
_SETTLED = 0.05  # nats that another step would gain


@dataclass(frozen=True)
class Regression:
    """The most probable coefficients. Row 0 of ``design`` is the intercept."""

    design: Floats
    variances: Floats  # of each term's prior
    coefficients: Floats
    log_odds: Floats
    residual: Floats
    curvature: Floats
    root: Floats  # root @ root.T is the coefficients' covariance
    evidence: float

    @cached_property
    def _whitened(self) -> Floats:
        return self.root.T @ self.design

    @cached_property
    def _whitened_scaled(self) -> Floats:
        return self._whitened * np.sqrt(self.curvature)

    def unexplained(self, features: Floats) -> tuple[Floats, Floats]:
        """Return the information and the score of features, beyond the terms in the fit."""
        scaled = features * np.sqrt(self.curvature)
        known = scaled @ self._whitened_scaled.T
        return scaled @ scaled.T - known @ known.T, features @ self.residual

    def promise(self, features: Floats) -> tuple[float, float]:
        """Predict, without a refit, the evidence that features would add; and their variance."""
        if len(features) > EXACT_FEATURES:
            information = np.einsum("kn,kn,n->k", features, features, self.curvature)
            return best_variance(information, features @ self.residual)
        information, score = self.unexplained(features)
        sizes, directions = np.linalg.eigh(information)
        return best_variance(sizes, score @ directions)

    def held_out_log_odds(self, pool: StackedSamples) -> Floats:
        """Approximate each row's log odds in a fit without it, by a Newton step."""
        whitened = self._whitened
        pull = np.einsum("kn,kn->n", whitened, pool.left_out(whitened * self.residual))
        leverage = np.einsum("kn,kn->n", whitened, pool.left_out(whitened * self.curvature))
        return self.log_odds - pull / (1 - np.clip(leverage, 0, MAX_LEVERAGE))


def fit_logistic(
    pool: StackedSamples, design: Floats, term: Indices, variances: Floats, start: Floats
) -> Regression:
    """Fit by Newton's method, and tune the priors on the way by MacKay's rule.

    ``term`` gives the position in ``variances`` of each feature after the intercept.
    """
    coefficients, log_odds = start, start @ design
    likelihood, residual, curvature = pool.evaluate(log_odds)
    precision, root = np.empty(0), np.empty((0, 0))
    for step in range(_MAX_STEPS + 1):
        scaled = design * np.sqrt(curvature)
        information = scaled @ scaled.T
        if step and len(term):
            determined = 1 - precision[1:] * np.einsum("kj,kj->k", root[1:], root[1:])
            size = np.bincount(term, coefficients[1:] ** 2)
            tuned = size / np.maximum(np.bincount(term, determined), size / VARIANCES[-1] + 1e-300)
            variances = np.maximum(tuned, VARIANCES[0])
        precision, root = _posterior(information, variances[term])
        value = likelihood - precision @ coefficients**2 / 2
        slope = (design @ residual - precision * coefficients) @ root
        if ((step or not len(term)) and slope @ slope / 2 < _SETTLED) or step == _MAX_STEPS:
            break
        for length in 0.5 ** np.arange(30):
            moved = coefficients + length * (root @ slope)
            log_odds = moved @ design
            likelihood, residual, curvature = pool.evaluate(log_odds)
            if likelihood - precision @ moved**2 / 2 >= value:
                break
        coefficients = moved
    evidence = value + np.log(precision).sum() / 2 + np.log(root.diagonal()).sum()
    return Regression(
        design, variances, coefficients, log_odds, residual, curvature, root, evidence
    )


def best_variance(information: Floats, score: Floats) -> tuple[float, float]:
    """Return the most evidence that independent effects can bring, and their prior's variance."""
    ratio = np.outer(VARIANCES, np.maximum(information, 0))
    gain = (VARIANCES * (score**2 / (1 + ratio)).sum(axis=1) - np.log1p(ratio).sum(axis=1)) / 2
    best = gain.argmax()
    return float(gain[best]), float(VARIANCES[best])


def _posterior(information: Floats, variances: Floats) -> tuple[Floats, Floats]:
    precision = np.append(_INTERCEPT_PRECISION, 1 / variances)
    hessian = information + np.diag(precision + 1e-11 * information.diagonal())  # for rounding
    return precision, dtrtri(dpotrf(hessian)[0])[0]
