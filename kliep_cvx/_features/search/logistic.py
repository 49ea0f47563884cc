"""Penalised logistic regression of "is a test row", and the evidence for a set of terms.

Its log odds estimate the log density ratio. Each term's coefficients have a normal prior with
a variance of its own. The evidence is Laplace's approximation of the log marginal likelihood.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from ..._types import Floats, Indices

_VARIANCES = np.logspace(-5, 2, 29)
_INTERCEPT_PRECISION = 1e-6


@dataclass(frozen=True)
class Labels:
    """Which rows are test rows, and how many observations' worth each row is."""

    is_test: Floats
    weight: Floats

    def log_likelihood(self, log_odds: Floats) -> tuple[float, Floats]:
        """Return it with each row's probability of being a test row."""
        small = np.exp(-np.minimum(np.abs(log_odds), 100))
        loss = np.log1p(small) + np.maximum(log_odds, 0) - self.is_test * log_odds
        return -float(self.weight @ loss), np.where(log_odds > 0, 1, small) / (1 + small)


@dataclass(frozen=True)
class Regression:
    """The most probable coefficients. Row 0 of ``design`` is the intercept."""

    design: Floats
    precision: Floats
    coefficients: Floats
    log_odds: Floats
    residual: Floats
    curvature: Floats  # of each row's loss
    root: Floats  # root @ root.T is the coefficients' covariance
    evidence: float

    @cached_property
    def _whitened(self) -> Floats:
        return self.root.T @ self.design

    def promise(self, features: Floats) -> tuple[float, float]:
        """Predict, without a refit, the evidence that features would add; and their variance."""
        weighted = features * self.curvature
        known = weighted @ self._whitened.T
        information, directions = np.linalg.eigh(weighted @ features.T - known @ known.T)
        return _best_variance(information, directions.T @ (features @ self.residual))

    def worth(self, span: slice) -> tuple[float, float]:
        """Return the same for features that are in the design, as if they were not."""
        spread, directions = np.linalg.eigh(self.root[span] @ self.root[span].T)
        information = 1 / spread - self.precision[span][0]
        return _best_variance(information, directions.T @ self.coefficients[span] / spread)

    def held_out_log_odds(self, draws: Indices) -> Floats:
        """Approximate each row's log odds in a fit without one draw of it, by a Newton step."""
        variance = np.einsum("kn,kn->n", self._whitened, self._whitened)
        leverage = np.minimum(variance * self.curvature / draws, 0.9)
        return self.log_odds - variance * self.residual / draws / (1 - leverage)


def fit_logistic(labels: Labels, design: Floats, variance: Floats, start: Floats) -> Regression:
    """Fit by Newton's method; ``variance`` is the prior's, for each feature after the intercept."""
    precision = np.append(_INTERCEPT_PRECISION, 1 / variance)
    coefficients, log_odds = start, start @ design
    likelihood, chance = labels.log_likelihood(log_odds)
    value = likelihood - precision @ coefficients**2 / 2
    for remaining in range(50, -1, -1):
        residual = labels.weight * (labels.is_test - chance)
        curvature = labels.weight * chance * (1 - chance)
        scaled = design * np.sqrt(curvature)
        hessian = scaled @ scaled.T
        hessian.flat[:: len(hessian) + 1] += precision + 1e-11 * hessian.diagonal()
        root = dtrtri(dpotrf(hessian)[0])[0]
        slope = (design @ residual - precision * coefficients) @ root
        if slope @ slope < 1e-2 or not remaining:
            break
        step, before = root @ slope, value
        for length in 0.5 ** np.arange(30):
            moved = coefficients + length * step
            log_odds = moved @ design
            likelihood, chance = labels.log_likelihood(log_odds)
            if (value := likelihood - precision @ moved**2 / 2) >= before:
                break
        coefficients = moved
    evidence = value + np.log(precision).sum() / 2 + np.log(root.diagonal()).sum()
    return Regression(
        design, precision, coefficients, log_odds, residual, curvature, root, evidence
    )


def _best_variance(information: Floats, score: Floats) -> tuple[float, float]:
    ratio = np.outer(_VARIANCES, np.maximum(information, 0))
    gain = (_VARIANCES * (score**2 / (1 + ratio)).sum(axis=1) - np.log1p(ratio).sum(axis=1)) / 2
    best = gain.argmax()
    return float(gain[best]), float(_VARIANCES[best])
