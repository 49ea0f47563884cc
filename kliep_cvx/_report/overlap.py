"""Find the test rows that no training row resembles. The thresholds are in docs/report.md."""

from dataclasses import dataclass

import numpy as np

from .._sampling.samples import Samples
from .._shift.search import Shift
from .result import ColumnBalance

_LEAST_REACH = 20  # normal samples 2 deviations apart, which weighting can handle, stay within it
_ROWS_PER_REACH = 50  # a larger sample reaches further: 50 of its rows can stand for all test rows
_POOR_IN_A_COLUMN = 0.25
_POOR_ON_AXIS = 0.45  # more, since the axis adds up the columns; normal samples 3 apart come near
_STRAY_ROWS = 5  # about so many rows of one sample fall outside the other by chance
_CERTAIN = 0.9  # so large a share is poor however few rows there are
_LEAST_CAUSE = 0.02


@dataclass(frozen=True)
class Overlap:
    """The share of unmatched test rows, whether it is too large, and the columns behind it."""

    unmatched: float
    is_poor: bool
    causes: tuple[str, ...]


def reach(samples: Samples) -> float:
    """Return the largest ratio that training rows can be trusted to make up for."""
    return max(_LEAST_REACH, samples.train.size / _ROWS_PER_REACH)


def measure_overlap(samples: Samples, shift: Shift, columns: tuple[ColumnBalance, ...]) -> Overlap:
    on_axis = _unmatched_on_axis(samples, shift)
    in_a_column = max(column.unmatched_share for column in columns)
    unmatched, stray = (
        max(on_axis, in_a_column),
        _STRAY_ROWS / min(samples.train.size, samples.test.size),
    )
    is_poor = any(
        share > min(_CERTAIN, limit + 2 * stray)
        for share, limit in [(in_a_column, _POOR_IN_A_COLUMN), (on_axis, _POOR_ON_AXIS)]
    )
    least = min(_CERTAIN, max(_LEAST_CAUSE + stray, unmatched / 4))
    ranked = sorted(columns, key=lambda column: -column.unmatched_share)
    return Overlap(unmatched, is_poor, tuple(c.name for c in ranked if c.unmatched_share >= least))


def joint_causes(columns: tuple[ColumnBalance, ...]) -> tuple[str, ...]:
    """Name the columns that matter most, when none separates the samples alone."""
    learned = any(column.contribution for column in columns)
    sizes = np.array([np.sqrt(c.contribution) if learned else c.ks_before for c in columns])
    leading = np.argsort(-sizes, kind="stable")[: np.sum(sizes >= sizes.max() / 2)]
    return tuple(columns[index].name for index in leading)


def _unmatched_on_axis(samples: Samples, shift: Shift) -> float:
    """Return the largest excess of test rows over what training rows reach, in an upper tail."""
    positions = np.concatenate([shift.held_out_train, shift.held_out_test])
    order = np.argsort(-positions)
    shares = np.append(
        -reach(samples) * samples.train.subsample.share, samples.test.subsample.share
    )
    excess = np.cumsum(shares[order])[:-1]
    return min(float(excess[np.diff(positions[order]) < 0].max(initial=0)), 1.0)
