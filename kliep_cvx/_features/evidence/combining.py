"""Spend the chance of a false alarm on the families of tests, and on the search."""

import numpy as np

from ..._data.prepare import Samples
from . import joint, levels, numbers
from .pair import Pair, simes

ALPHA = 0.05
CLEAR = 1e-6  # a smaller p-value changes no decision, so the remaining tests are skipped

# Each family's part of the false alarms follows how common its kind of shift is. Cheap ones first.
_PARTS = {
    numbers.locations: 0.25,
    levels.each_level: 0.11,
    numbers.spreads: 0.09,
    numbers.shapes: 0.08,
    levels.all_levels: 0.08,
    levels.rare_levels: 0.02,
    joint.all_columns: 0.23,
    joint.all_spreads: 0.06,
    joint.pairs: 0.08,
}
_HANDFUL = 10  # of independent rows; with fewer, no mean can differ by enough
_SEARCH_PART = 0.1  # it adds only the shapes that no family covers


def p_value(samples: Samples) -> float:
    """Test whether both samples come from one population. Below ``CLEAR``, it is an upper bound."""
    pair, parts = Pair(samples), _PARTS
    if min(samples.train.draw.size, samples.test.draw.size) < _HANDFUL:
        parts = {numbers.gaps: 1.0} | parts
    found, weights, total = [], [], sum(parts.values())
    for family, part in parts.items():
        p = family(pair)
        if len(p):
            found.append(simes(p))
            weights.append(part)
            if found[-1] * total / part < CLEAR:
                return found[-1] * total / part
    return simes(np.array(found), np.array(weights))


def combine(p: float, log_evidence: float) -> float:
    """Add the search's evidence, the log of an e-value, to the families' p-value."""
    return float(min(1, p / (1 - _SEARCH_PART), np.exp(-max(log_evidence, 0)) / _SEARCH_PART))
