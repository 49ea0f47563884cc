"""The estimate from weights that were fitted to published figures, with no test rows.

The outcome model is a line in the balanced features, whose means in the population are known. So
only the residuals add noise, and the line makes up for any slack.
"""

from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from .._types import Floats, sum_by
from .doubly_robust import Carried, rest_of
from .drift import evidence_of
from .estimand import Estimand, Linearized
from .influence import Grid, Influence, Influences, PointEstimate, Totals
from .outcome_model import membership
from .residuals import Residuals
from .rows import Rows, Sides

_MOST_LEVERAGE = 0.9  # a row that is alone in its level has a residual of 0, which says nothing
_COLLINEAR = 1e-12  # of the largest eigenvalue; the levels of a column sum to 1


class Line(NamedTuple):
    """The weighted regression of some figures' influences on the features."""

    center: Floats
    inverse: Floats  # of the features' covariance
    slopes: Floats  # features x figures

    @classmethod
    def of(cls, moments: Floats, products: Floats) -> "Line":
        """Take the sums of 1 and the features times themselves, and times the influences."""
        center = moments[0, 1:] / moments[0, 0]
        sizes, axes = np.linalg.eigh(moments[1:, 1:] / moments[0, 0] - np.outer(center, center))
        kept = sizes > _COLLINEAR * max(sizes.max(initial=0), 1)
        inverse = axes[:, kept] / sizes[kept] @ axes[:, kept].T
        slopes = inverse @ (products[1:] - np.outer(center, products[0])) / moments[0, 0]
        return cls(center, inverse, slopes)


def calibrate(
    sides: Sides, estimand: Estimand, grid: Grid, part: Callable[[Rows], Rows], arm: int
) -> Carried:
    """Estimate every figure from the ``part`` of the training rows that is one arm."""
    train, linearized = sides.train, Linearized.of(estimand, part(sides.train.for_metric))
    weighted, plain = train.reduce(partial(_totals, part, linearized, grid), _merged)
    influences = partial(_influences, linearized, weighted)
    line = Line.of(*train.reduce(partial(_moments, part, influences), _added))
    mass = weighted.sums[0].sum()
    parts, share = train.reduce(partial(_parts, part, influences, line, mass, grid), _added)
    shape = linearized.n_metrics, grid.n_subgroups, -1
    values = weighted.means - (line.center @ line.slopes).reshape(shape[:2])
    found = Influences.of(parts.T.reshape(shape), share[None, None], _n_draws(weighted))
    targets = np.zeros((0, line.slopes.shape[1]))
    if (covariance := sides.fit.target_covariance) is not None:
        sizes, axes = np.linalg.eigh(covariance)
        targets = (axes * np.sqrt(np.maximum(sizes, 0))).T @ line.slopes
    estimates = {}
    for at, linear in linearized.linears.items():
        of_margins = Influence({"margins": targets[:, at[0] * grid.n_subgroups + at[1]]})
        estimates[at] = PointEstimate(
            float(values[at]),
            found.of_figure(*at) + of_margins + rest_of(linear, arm, at),
            support=linear.support,
            bounds=estimand.bounds(at[0]),
            bias=linear.bias,
            curve=linear.curve,
        )
    rows = part(train.for_model)
    pseudo = linearized.pseudo_outcomes(rows)
    evidence = evidence_of(Residuals(rows, pseudo, grid.n_subgroups), arm)
    sizes = np.array([plain.size, np.full(grid.n_subgroups, np.inf)])
    return Carried(linearized, estimates, plain.means, sizes, rows, pseudo, evidence)


def with_ones(rows: Rows) -> Floats:
    return np.column_stack([np.ones(len(rows)), rows.coded])


def _n_draws(totals: Totals) -> Floats | None:
    return totals.size if totals.of_counts else None


def _totals(
    part: Callable[[Rows], Rows], linearized: Linearized, grid: Grid, rows: Rows
) -> tuple[Totals, Totals]:
    pseudo = linearized.pseudo_outcomes(rows := part(rows))
    return grid.totals(rows, rows.weighted, pseudo), grid.totals(rows, rows.share, pseudo)


def _merged(one: Any, two: Any) -> Any:
    return tuple(map(Totals.merged, one, two))


def _added(one: Any, two: Any) -> Any:
    return tuple(map(add, one, two))


def _influences(linearized: Linearized, totals: Totals, rows: Rows) -> Floats:
    """Return rows x figures. A row has no influence on another subgroup's figure."""
    centered = linearized.pseudo_outcomes(rows) - totals.means.T[rows.subgroup]
    found = np.zeros((len(rows), *totals.means.shape))
    scale = totals.sums[0].sum() / totals.mass[rows.subgroup]
    found[np.arange(len(rows)), :, rows.subgroup] = centered * scale[:, None]
    return found.reshape(len(rows), totals.means.size)


def _moments(
    part: Callable[[Rows], Rows], influences: Callable[[Rows], Floats], rows: Rows
) -> tuple[Floats, Floats]:
    features = with_ones(rows := part(rows))
    weighted = features.T * rows.weighted
    return weighted @ features, weighted @ influences(rows)


def _parts(
    part: Callable[[Rows], Rows],
    influences: Callable[[Rows], Floats],
    line: Line,
    mass: float,
    grid: Grid,
    rows: Rows,
) -> tuple[Floats, Floats]:
    rows = part(rows)
    centered, weight = rows.coded - line.center, rows.weighted / mass
    counts = 1.0 if rows.counts is None else rows.counts
    whitened = centered @ line.inverse
    effective = weight * (1 - whitened @ line.center) / np.sqrt(counts)
    leverage = np.minimum(
        weight * np.einsum("np,np->n", whitened, centered) / counts, _MOST_LEVERAGE
    )
    members = membership(slot := grid.slot(rows), grid.n_slots, effective / (1 - leverage))
    residuals = influences(rows) - centered @ line.slopes
    return members @ residuals, sum_by(slot, effective, grid.n_slots)
