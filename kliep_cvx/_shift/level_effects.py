"""Give each level of a column an effect of its own, shrunk the more, the rarer the level is."""

from dataclasses import dataclass, replace
from math import log

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import logsumexp

from .._learn.variables import Lookup
from .._types import Floats
from .log_ratio import LevelTerm
from .logistic import MAX_LEVERAGE, Regression, best_variance
from .measures import Tabulated
from .stacked import Finding, StackedSamples

_MAX_COLUMNS = 8  # bounds the time
_ROWS_PER_CODE = 3  # numbers that repeat this often may be codes
_STEPS = 3  # of Newton's method for one column, between turns of the others
_LONGEST_STEP = 2.0  # in log odds; a level that one sample lacks would overshoot
_NODES, _NODE_WEIGHTS = hermegauss(5)  # around each mode; a test compares them with a fine grid


@dataclass(eq=False)
class _Effects:
    """A column's effects. The last, of being missing, stays 0: that is a smooth variable."""

    table: Tabulated
    values: Floats
    variance: float = 0.0

    def sums(self, residual: Floats, curvature: Floats) -> tuple[Floats, Floats]:
        """Return each level's information, and its score as if it had no effect yet."""
        score, information = self.table.totals(residual), self.table.totals(curvature)
        score[-1] = information[-1] = 0
        return information, score + information * self.values

    def refit(self, pool: StackedSamples, log_odds: Floats) -> Floats:
        for _ in range(_STEPS):
            information, score = self.sums(*pool.evaluate(log_odds)[1:])
            self.variance = best_variance(information, score)[1]
            step = score / (information + 1 / self.variance) - self.values
            step = np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
            self.values = self.values + step
            log_odds = log_odds + step[self.table.position]
        return log_odds

    def evidence(self, pool: StackedSamples, log_odds: Floats) -> float:
        """Return the log likelihood ratio of the effects that ``log_odds`` has, integrated out.

        A normal approximation will not do: when a row of a much smaller sample has a rare level,
        it finds far more evidence than a row can hold.
        """
        information = self.sums(*pool.evaluate(log_odds)[1:])[0]
        spread = (information + 1 / self.variance) ** -0.5
        nodes = self.values + spread * _NODES[:, None]
        without = log_odds - self.values[self.table.position]
        losses = [pool.losses(without + node[self.table.position]) for node in nodes]
        logs = -np.array([self.table.totals(loss) for loss in losses - pool.losses(without)])
        logs += (_NODES[:, None] ** 2 - nodes**2 / self.variance) / 2
        logs += np.log(_NODE_WEIGHTS[:, None] * spread / np.sqrt(2 * np.pi * self.variance))
        each = logsumexp(logs[:, :-1], axis=0)
        # Effects move the mean odds, so the intercept gets a Newton step to take that back.
        posterior, nodes = np.exp(logs[:, :-1] - each), nodes[:, :-1]
        mean = np.sum(posterior * nodes, axis=0)
        learned = np.sum(self.variance - np.sum(posterior * (nodes - mean) ** 2, axis=0))
        return float(each.sum() + mean.sum() ** 2 / (2 * max(learned, self.variance)))

    def term(self, pool: StackedSamples) -> LevelTerm:
        """Leave out the numbers that one row alone has, as the schema does such texts."""
        kept = self.table.is_text | (self.table.totals(pool.counts.astype(float))[:-1] > 1)
        return LevelTerm(Lookup(self.table.column, self.table.values[kept], self.values[:-1][kept]))


def add_levels(
    pool: StackedSamples, tables: list[Tabulated], smooth: Finding, fit: Regression
) -> Finding:
    """Add the columns whose levels explain what the smooth terms' fit leaves, best first."""
    waiting = [_Effects(t, np.zeros(len(t.shares))) for t in tables if _may_be_levels(t, pool)]
    cost, merit = log(max(len(waiting), 1)) + 2, 0.0
    chosen: list[_Effects] = []
    log_odds, slopes = fit.log_odds, (fit.residual, fit.curvature)
    while waiting and len(chosen) < _MAX_COLUMNS:
        profit = {effects: best_variance(*effects.sums(*slopes))[0] - cost for effects in waiting}
        waiting = sorted((e for e in waiting if profit[e] > 0), key=profit.__getitem__)
        while waiting:  # a column that fails changes no other's profit
            best = waiting.pop()
            moved = best.refit(pool, log_odds)
            if (gain := best.evidence(pool, moved) - cost) > 0:
                chosen.append(best)
                merit, log_odds, slopes = merit + gain, moved, pool.evaluate(moved)[1:]
                break
    if not chosen:
        return smooth
    for effects in chosen:
        log_odds = effects.refit(pool, log_odds)
    held_out = _held_out(pool, chosen, log_odds)
    return Finding(
        replace(
            smooth.axis, terms=(*smooth.axis.terms, *(effects.term(pool) for effects in chosen))
        ),
        smooth.held_out + held_out,
        smooth.log_evidence + merit,
        smooth.cost + cost * len(chosen),
        held_out,
    )


def _held_out(pool: StackedSamples, chosen: list[_Effects], log_odds: Floats) -> Floats:
    """Approximate the sum of each row's effects in a fit without it, by a Newton step."""
    _, residual, curvature = pool.evaluate(log_odds)
    added, pull, leverage = np.zeros((3, len(log_odds)))
    for effects in chosen:
        position = effects.table.position
        spread = 1 / (effects.sums(residual, curvature)[0] + 1 / effects.variance)
        spread[-1] = 0
        added += effects.values[position]
        pull += spread[position] * pool.left_out(residual, position)
        leverage += spread[position] * pool.left_out(curvature, position)
    return added - pull / (1 - np.minimum(leverage, MAX_LEVERAGE))


def _may_be_levels(table: Tabulated, pool: StackedSamples) -> bool:
    count = len(table.values)
    return count > 2 and (table.is_text or count <= pool.counts.sum() / _ROWS_PER_CODE)
