"""One pass over the training rows: the weights' means, their Hessian, and what a point proves."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._log_domain import LOG_FLOOR
from ..._rows import Floats
from .intercept import capped_intercept
from .rows import Block, HeldRows, StreamedRows

Slack = Floats | None  # None for exact means, which spares a small problem half its time
_NARROW = 12  # features; with more, a symmetric product repays its square roots


class Evaluation(NamedTuple):
    """What the weights of a point ``x`` come to. None of it depends on the slack."""

    x: Floats
    intercept: float
    value: float  # the objective without its penalty, and without the base's normalisation
    means: Floats  # of the differences: minus the gradient of ``value``
    hessian: Floats | None  # of minus ``value``
    reach: float  # no weights at all give ``x @ means`` a larger value

    def objective(self, slack: Slack) -> float:
        return self.value - penalty(slack, self.x)

    def violation(self, slack: Slack) -> float:
        excess = np.abs(self.means) if slack is None else np.abs(self.means) - slack
        return max(float(excess[excess.argmax()]), 0.0)

    def gap(self, slack: Slack) -> float:
        """Return the difference between the weights' divergence and the objective."""
        return abs(float(self.x.dot(self.means)) + penalty(slack, self.x))

    def error(self, slack: Slack) -> float:
        return max(self.violation(slack), self.gap(slack))

    def shortfall(self, slack: Slack) -> float:
        """Return a proven lower bound on the violation of any weights at all."""
        beyond = -self.reach - penalty(slack, self.x)
        return beyond / float(np.abs(self.x).sum()) if beyond > 0 and self.x.any() else 0.0


def penalty(slack: Slack, x: Floats) -> float:
    return 0.0 if slack is None else float(slack.dot(np.abs(x)))


class _Sums(NamedTuple):
    """Sums over the rows below the cap, in units of ``exp(log_unit)``, and over those at it."""

    log_unit: float
    mass: float
    first: Floats
    second: Floats | None
    top: float  # the largest of ``matrix @ x``
    capped: Floats | None = None  # the first moments, the excess log weight, and the excess reach


def evaluate(
    rows: HeldRows | StreamedRows, x: Floats, cap: float | None, curvature: bool = False
) -> Evaluation:
    """Evaluate a point exactly, in one pass, or in two under a cap."""
    if cap is None:
        sums = rows.reduce(partial(_free_sums, x, curvature), _merge)
        intercept = -sums.log_unit - math.log(sums.mass)
        means = sums.first / sums.mass
        hessian = None if sums.second is None else sums.second / sums.mass - means[:, None] * means
        return Evaluation(x, intercept, intercept, means, hessian, sums.top)
    intercept = capped_intercept(rows, x, cap)
    limit = math.log(cap) - intercept
    sums = rows.reduce(partial(_capped_sums, x, curvature, limit), _merge)
    assert sums.capped is not None
    first, (excess, beyond) = sums.capped[:-2], sums.capped[-2:].tolist()
    means, reach = cap * (sums.first + first), min(sums.top, limit + cap * beyond)
    return Evaluation(x, intercept, intercept - cap * excess, means, _spread(sums, cap), reach)


def _free_sums(x: Floats, curvature: bool, block: Block) -> _Sums:
    scores = block.matrix.dot(x)
    log_unit = top = float(scores[scores.argmax()])
    if block.log_base is not None:
        scores += block.log_base
        log_unit = float(scores.max())
    scores -= log_unit
    weight = np.exp(np.maximum(scores, LOG_FLOOR, out=scores), out=scores)
    weight *= block.share
    return _Sums(log_unit, *_moments(block.matrix, weight, curvature), top)


def _capped_sums(x: Floats, curvature: bool, limit: float, block: Block) -> _Sums:
    scores = block.matrix @ x
    above = scores - limit if block.log_base is None else scores + block.log_base - limit
    held = block.share * (above > 0)
    weight = (block.share - held) * np.exp(np.clip(above, LOG_FLOOR, 0))
    excesses = [held @ above, block.share @ np.maximum(scores - limit, 0)]
    capped = np.append(held @ block.matrix, excesses)
    return _Sums(0.0, *_moments(block.matrix, weight, curvature), float(scores.max()), capped)


def _moments(
    matrix: Floats, weight: Floats, curvature: bool
) -> tuple[float, Floats, Floats | None]:
    second = None
    if curvature and matrix.shape[1] <= _NARROW:
        second = (matrix.T * weight).dot(matrix)
    elif curvature:
        scaled = matrix * np.sqrt(weight)[:, None]
        second = scaled.T @ scaled
    return float(weight.sum()), weight @ matrix, second


def _merge(one: _Sums, two: _Sums) -> _Sums:
    if one.log_unit < two.log_unit:
        one, two = two, one
    factor = math.exp(max(two.log_unit - one.log_unit, LOG_FLOOR))
    return _Sums(
        one.log_unit,
        one.mass + factor * two.mass,
        one.first + factor * two.first,
        None if one.second is None or two.second is None else one.second + factor * two.second,
        max(one.top, two.top),
        None if one.capped is None or two.capped is None else one.capped + two.capped,
    )


def _spread(sums: _Sums, factor: float) -> Floats | None:
    """Return the scatter of the rows below the cap about their own mean."""
    if sums.second is None or not sums.mass:
        return sums.second
    return factor * (sums.second - sums.first[:, None] * (sums.first / sums.mass))
