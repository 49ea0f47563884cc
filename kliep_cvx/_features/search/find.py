"""The search from start to end: smooth terms, then levels, then trees where they pay."""

from dataclasses import replace

import numpy as np

from ..._data.prepare import Samples
from ..axis import Axis
from ..evidence import ALPHA, CLEAR, combine, p_value
from ..shift import Shift
from .blend import blend_with_trees
from .levels import add_levels
from .measures import Tabulated, far_outliers, make_forms, tabulate
from .pool import Finding, Pool
from .selection import select, select_broad

_OUTLIER_WEIGHT = 1e-3  # not 0, which would leave a row without a fold
_WORTH_CORRECTING = 2.0  # nats of evidence; weights from less add more noise than they remove
_NO_DOUBT = 20.0  # nats of evidence that leave no doubt of a shift


def find_shift(samples: Samples, quick: bool) -> Shift:
    """Test for a shift, and learn the axis. ``quick`` is for when it serves only the report."""
    pool = Pool.of(samples)
    tables = tabulate(samples.ranked, pool)
    found, pool = _smooth(samples, pool, tables, quick)
    if not quick:
        found = blend_with_trees(samples, pool, tables, found)
    chance = combine(1.0, found.log_evidence)
    if chance > CLEAR:
        chance = combine(p_value(samples), found.log_evidence)
    if chance >= ALPHA or found.log_evidence < _WORTH_CORRECTING:
        found = Finding(Axis((), 0.0), np.zeros(len(pool.weight)), 0.0, 0.0)
    train, test = np.split(found.held_out, [len(samples.train.draw.rows)])
    return Shift(samples, found.axis, train, test, chance)


def _smooth(
    samples: Samples, pool: Pool, tables: list[Tabulated], quick: bool
) -> tuple[Finding, Pool]:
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
