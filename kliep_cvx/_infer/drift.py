"""Allow for drift: a change in how the outcome depends on the columns.

Without labels nothing can measure it, so the allowance is what such changes have been: in the
user's own batches, or else between the places and periods of public tables.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._report.result import Report
from .._types import Floats, sum_by
from .influence import NORMAL, Influence, PointEstimate
from .residuals import Residuals

# benchmarks/drift.py fits these three. The typical drift, in standard deviations of the residuals,
# is the hypotenuse of the floor and the slope times the size of the shift; a score drifts less.
TYPICAL_FLOOR, TYPICAL_SLOPE, SCORE_FACTOR = 0.1, 0.15, 0.7
_COMMON_SHARE = 2 / 3  # of a subgroup's or an arm's drift, as a variance; the rest is its own
_PERSISTENCE = 0.7  # of a period's drift, that the next one still has
# Beside the user's own batches, the typical drift counts as one more. Its allowance is stretched to
# cover a long tail, which Student's quantile now does, so a part of it will do.
_PRIOR_PART = 0.7


class Observed(NamedTuple):
    """One batch's drift, and the sampling variance of that figure."""

    value: float
    noise: float


class Evidence(NamedTuple):
    """What the training rows show of one figure's drift."""

    deviation: float  # of the residuals
    direction: Floats  # its products with other metrics' are the correlations of their drifts
    source: Hashable
    history: tuple[Observed, ...] = ()


def evidence_of(residuals: Residuals, arm: int) -> dict[tuple[int, int], Evidence]:
    """With batches, the residuals are those of a model that did not see the row's batch."""
    rows, found = residuals.rows, {}
    for subgroup in range(residuals.n_subgroups):
        for metric, direction in enumerate(residuals.directions):
            deviation = math.sqrt(residuals.variances[metric, subgroup])
            found[metric, subgroup] = Evidence(deviation, direction, (arm, subgroup))
    if rows.batch is None:
        return found
    for subgroup, at in rows.by_subgroup():
        own, values = rows[at], residuals.values[at]
        mass = sum_by(own.batch, own.share)
        share = own.share / mass.clip(1e-300)[own.batch]
        squares = share**2 / own.draws
        for metric, residual in enumerate(values.T):
            means = sum_by(own.batch, share * residual)
            variance = own.share @ (residual - means[own.batch]) ** 2 / (own.share.sum() or 1)
            variance = max(variance, residuals.variances[metric, subgroup] / 2)
            noises = variance * sum_by(own.batch, squares)
            history = tuple(map(Observed, means[mass > 0].tolist(), noises[mass > 0].tolist()))
            if len(history) > 1:
                found[metric, subgroup] = found[metric, subgroup]._replace(history=history)
    return found


def typical_drift(report: Report, of_a_score: bool, of_a_part: bool) -> float:
    """Return it in standard deviations of the residuals."""
    size = math.sqrt(2 * report.kl_divergence)  # for one normal column, the shift of its mean
    typical = math.hypot(TYPICAL_FLOOR, TYPICAL_SLOPE * size) * (SCORE_FACTOR if of_a_score else 1)
    return typical / math.sqrt(_COMMON_SHARE) if of_a_part else typical


def with_given_drift(estimate: PointEstimate, evidence: Evidence, drift: float) -> PointEstimate:
    return replace(estimate, drift=_influence(evidence, drift, NORMAL)) if drift else estimate


def with_drift(
    estimate: PointEstimate,
    evidence: Evidence,
    typical: float,
    labelled: Sequence[Observed] = (),
    in_order: bool = False,
) -> tuple[PointEstimate, str]:
    """Add the allowance, and name its source.

    ``labelled`` is what the labels of other batches showed. If the batches are ``in_order``, the
    last one's drift is carried forward.
    """
    typical *= evidence.deviation
    if not (history := [*evidence.history, *labelled]):
        return replace(estimate, drift=_influence(evidence, typical, NORMAL)), "typical"
    values, noises = np.transpose(history)
    variance = typical**2 + np.mean(values**2)
    for _ in range(10):  # a batch counts the less, the more of its residual may be noise
        reliability = variance / np.maximum(variance + noises, 1e-300)
        excess = max(reliability**2 @ (values**2 - noises), 0)
        variance = ((_PRIOR_PART * typical) ** 2 + excess) / (1 + np.sum(reliability**2))
    carried = _PERSISTENCE * reliability[-1] * values[-1] if in_order else 0.0
    drift = _influence(evidence, math.sqrt(variance), 1 + len(history))
    return replace(estimate, drift=drift, carried=float(carried)), "history"


def _influence(evidence: Evidence, deviation: float, freedom: float) -> Influence:
    sources = {"drift": _COMMON_SHARE, ("drift", evidence.source): 1 - _COMMON_SHARE}
    direction = deviation * evidence.direction
    return Influence({key: math.sqrt(share) * direction for key, share in sources.items()}, freedom)
