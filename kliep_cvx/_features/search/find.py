"""The search from start to end."""

import numpy as np

from ..._data.prepare import Samples
from ..axis import Axis
from ..shift import Shift
from .candidates import Candidates
from .logistic import Labels
from .measures import far_outliers, learn_variables
from .selection import Selector

_OUTLIER_WEIGHT = 1e-3


def find_shift(samples: Samples, quick: bool) -> Shift:
    """Learn the axis. ``quick`` is for when it serves only the report."""
    train, test = samples.train.draw, samples.test.draw
    coded = np.asfortranarray(np.vstack([train.rows, test.rows]))
    weight = np.concatenate([train.share * train.size, test.share * test.size])
    is_test = np.repeat([0.0, 1.0], [len(train.rows), len(test.rows)])
    variables = learn_variables(samples.schema, coded, weight)
    # Leaving rows out for where they lie, whichever sample they are from, biases no log odds.
    weight[far_outliers(variables, coded)] *= _OUTLIER_WEIGHT
    candidates = Candidates(variables, coded, samples.seeds.stream("search"))
    selector = Selector(candidates, Labels(is_test, weight))
    selection = selector.quick() if quick else selector.thorough()
    axis = Axis(
        tuple(choice.term.fitted(variables, choice.coefficients) for choice in selection.choices),
        float(selection.fit.coefficients[0] - selector.prior_log_odds),
    )
    held_out = np.zeros(len(coded))
    if axis.terms:
        counts = np.concatenate([train.counts, test.counts])
        held_out = selection.fit.held_out_log_odds(counts) - selector.prior_log_odds
    return Shift(samples, axis, held_out[: len(train.rows)], held_out[len(train.rows) :])
