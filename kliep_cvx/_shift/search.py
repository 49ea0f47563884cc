"""The search from start to end: smooth terms, then levels, then trees where they pay."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from .._sampling.samples import Samples
from .._types import Floats, Indices
from .blend import blend_with_trees
from .columns import mean_and_spread
from .level_effects import add_levels
from .log_ratio import LogRatioModel
from .measures import Tabulated, far_outliers, make_forms, tabulate
from .selection import select, select_broad
from .stacked import Finding, StackedSamples
from .two_sample_test import ALPHA, CLEAR, combine, p_value

_INFLUENCE_ROWS = 500  # a column's influence is then right to about 5%
_STEPS_PER_DEVIATION = 16  # held-out positions are rounded to these, so that folds have few rows
_NARROW = (0.45, 1.0)  # times the root of the axis's deviation
_WIDE = 20  # deviations; kernels that wide bend the ratio by under 1%
_PENALTY = 5.0  # nats that a narrow width must gain; less, and chance changes the choice
_OVERFIT_PENALTY = 0.2  # narrow kernels would follow the trees' overfit, unseen by the folds
# A training outlier gets no more weight than the next rows, or than nearly all test rows, would.
_LONE_ROWS, _TEST_TAIL = 2.5, 0.01
_CAP_OVERSHOOT = 0.03  # of the cap's headroom: the draw's error, so that the cap does bind
_OUTLIER_WEIGHT = 1e-3  # not 0, which would leave a row without a fold
_WORTH_CORRECTING = 2.0  # nats of evidence; weights from less add more noise than they remove
_NO_DOUBT = 20.0  # nats of evidence that leave no doubt of a shift


@dataclass(frozen=True)
class Shift:
    """An axis, and each drawn row's position on an axis that was fitted without it."""

    samples: Samples
    map: LogRatioModel
    held_out_train: Floats
    held_out_test: Floats
    p_value: float

    @property
    def held_out(self) -> tuple[Floats, Floats]:
        step = self._spread / _STEPS_PER_DEVIATION or 1.0
        train, test = (np.round(t / step) * step for t in (self.held_out_train, self.held_out_test))
        return train[:, None], test[:, None]

    @cached_property
    def influence(self) -> Floats:
        """How far each column moves the axis, in nats."""
        steps = (np.arange(_INFLUENCE_ROWS) + 0.5) / _INFLUENCE_ROWS  # a draw's order is random
        rows = [
            draw.rows[np.searchsorted(np.cumsum(draw.share), steps[side::2])]
            for side, draw in enumerate((self.samples.train.subsample, self.samples.test.subsample))
        ]
        order = self.samples.seeds.stream("influence").permutation(_INFLUENCE_ROWS)
        return self.map.influence(np.vstack(rows)[order])

    @property
    def scale(self) -> Floats:
        train, test = self.samples.train.subsample, self.samples.test.subsample
        scale = np.full(len(self.influence), np.inf)
        for index in np.flatnonzero(self.influence).tolist():
            is_text = self.samples.schema.columns[index].kind == "text"
            spread = 1 if is_text else mean_and_spread(train, test, index)[1]
            scale[index] = spread / self.influence[index]
        return scale

    @property
    def details(self) -> dict[str, str]:
        return {"axis": self.map.describe(self.samples.schema.names)}

    def landmarks(self) -> tuple[Indices, Floats, bool]:
        """Order the test rows along the axis, so that even steps are its quantiles."""
        order = np.argsort(self._positions[1], kind="stable")
        return order, self._positions[1][order, None], True

    def lengths(self, landmarks: Floats) -> tuple[list[float], Floats]:
        """Return one so wide that it keeps the axis's ratio, and two that can bend it."""
        if not self._spread:
            return [1.0], np.zeros(1)  # on a constant axis, every width gives equal weights
        # The axis is in nats: a stronger shift has more spread, but also a steeper ratio.
        narrow = [factor * self._spread**0.5 for factor in _NARROW]
        train, test = self.samples.train.subsample, self.samples.test.subsample
        penalties = np.array([1.0, 1.0, 0.0]) * _PENALTY / (train.size + test.size)
        if self.map.has_trees:
            overfit = test.share @ (self._positions[1] - self.held_out_test)
            penalties[:2] += _OVERFIT_PENALTY * max(float(overfit), 0.0)
        elif self.map.n_flexible == len(self.map.terms):
            # Bumps ripple where the ratio is level, and the middle width smooths that away.
            penalties = penalties[[0, 2, 1]]
        return [*narrow, _WIDE * float(np.maximum(self._spread, 1))], penalties

    def tilt_until(self, cap: float | None) -> float:
        """Follow the axis as far as rows vouch for it, and until the weights reach any cap."""
        train, test = self.samples.train.subsample, self.samples.test.subsample
        at_train, at_test = self._positions
        vouched = max(
            _exceeded_by(_LONE_ROWS / train.counts.sum(), at_train, train.share),
            _exceeded_by(_TEST_TAIL, at_test, test.share),
        )
        aim = np.inf if cap is None else np.log(cap + _CAP_OVERSHOOT * (cap - 1))

        def excess(top: float) -> float:
            return top - logsumexp(np.minimum(at_train, top), b=train.share) - aim

        if cap is None or excess(vouched) <= 0:
            return vouched
        low = at_train.min()
        return float(brentq(excess, low, vouched) if excess(low) < 0 else low)

    @cached_property
    def _positions(self) -> list[Floats]:
        return [
            self.map.place(side.subsample.rows)[:, 0]
            for side in (self.samples.train, self.samples.test)
        ]

    @cached_property
    def _spread(self) -> float:
        positions = np.concatenate([self.held_out_train, self.held_out_test])
        shares = np.concatenate(
            [self.samples.train.subsample.share, self.samples.test.subsample.share]
        )
        return float(np.sqrt(np.cov(positions, aweights=shares, ddof=0)))


def _exceeded_by(tail: float, positions: Floats, share: Floats) -> float:
    return float(np.quantile(positions, max(1 - tail, 0), method="inverted_cdf", weights=share))


def find_shift(samples: Samples, quick: bool) -> Shift:
    """Test for a shift, and learn the axis. ``quick`` is for when it serves only the report."""
    pool = StackedSamples.of(samples)
    tables = tabulate(samples.ranked, pool)
    found, pool = _smooth(samples, pool, tables, quick)
    if not quick:
        found = blend_with_trees(samples, pool, tables, found)
    chance = combine(1.0, found.log_evidence)
    if chance > CLEAR:
        chance = combine(p_value(samples), found.log_evidence)
    if chance >= ALPHA or found.log_evidence < _WORTH_CORRECTING:
        found = Finding(LogRatioModel((), 0.0), np.zeros(len(pool.weight)), 0.0, 0.0)
    train, test = np.split(found.held_out, [len(samples.train.subsample.rows)])
    return Shift(samples, found.axis, train, test, chance)


def _smooth(
    samples: Samples, pool: StackedSamples, tables: list[Tabulated], quick: bool
) -> tuple[Finding, StackedSamples]:
    forms = make_forms(tables, pool, with_ranks=not quick)
    # Leaving rows out for where they lie, whichever sample they are from, biases no log odds.
    weight = pool.weight.copy()
    weight[far_outliers(forms, pool.coded)] *= _OUTLIER_WEIGHT
    damped = replace(pool, weight=weight)
    selection = select_broad(damped, forms) if quick else None
    if selection is None or selection.merit < _NO_DOUBT:
        forms = make_forms(tables, pool, with_ranks=True) if quick else forms
        selection = select(damped, forms, samples.seeds.stream("search"))
    return add_levels(damped, tables, selection.finding(damped, forms), selection.fit), damped
