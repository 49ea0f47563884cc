"""What a user should know before relying on the verdict. The thresholds are in docs/report.md."""

from collections.abc import Iterator

import numpy as np

from .._sampling.recurrence import with_inferred_clusters
from .._sampling.samples import Samples
from .._shift.search import Shift
from .._types import Floats
from .balance import KOLMOGOROV
from .overlap import NEGLIGIBLE, WeightFigures
from .render import listed
from .result import ColumnBalance

_FALSE_ALARMS = 0.01  # the chance that noise alone raises a caution, over all columns
_GLARING = 0.2  # a KS distance of half a deviation, which uneven weights do not excuse
_LARGE = 0.1  # a KS distance that matters whatever it was before: a quarter of a deviation
_SMALL = 0.04  # one that never matters: a tenth of a deviation, the usual limit of balance
_TINY_SAMPLE = 30  # rows; a mean of fewer is not even near normal
_JOINT_DEVIATIONS = 2.33  # the normal's quantile for that chance of a false alarm
_SMALL_SMD = 0.1
_BLIND = 0.4  # a KS distance of a whole deviation


def shift_cautions(
    samples: Samples,
    shift: Shift,
    columns: tuple[ColumnBalance, ...],
    sizes: Floats,
    weights: WeightFigures,
    weighted: Floats,
) -> Iterator[str]:
    """Check the weights for samples that differ. ``weighted`` is each training row's part."""
    before, after, noise = np.array([(c.ks_before, c.ks_after, c.ks_noise) for c in columns]).T
    # A column that chance explained must stand out among them all, a shifted one among the shifted.
    among_all = noise * _for_many(len(columns))
    shifted = before > among_all
    noise = np.where(shifted, noise * _for_many(max(shifted.sum(), 1)), among_all)
    # Uneven weights leave fewer rows, and so more noise.
    widening = np.sqrt((1 / sizes) @ [1 / weights.kept_share, 1] / (1 / sizes).sum(axis=1))
    beyond_chance = after > np.maximum(noise * widening, _SMALL)
    worse = beyond_chance & (after > before + _SMALL)
    worse |= (after > before.max() + _SMALL / 2) & (after > noise)
    left = beyond_chance & ((after > _LARGE) | (after > before / 2))
    left = (left | shifted & (after > np.maximum(among_all, _GLARING))) & ~worse
    if left.any():
        yield f"The weights did not remove the shift in {_worst(columns, left)}."
    elif (share := _left_jointly(samples, shift, weighted)) > 0.5:
        yield (
            "The weights did not remove the shift in the columns taken together: "
            f"{min(share, 1):.0%} of it is left."
        )
    if worse.any():
        yield f"The weights made the balance worse in {_worst(columns, worse)}."
    yield from weight_cautions(samples, weights)
    if with_inferred_clusters(samples, runs=True) is not samples:
        yield (
            "The rows look clustered, and chance differences between clusters can pass for a "
            "shift. If rows share a customer, a site or a day, pass train_groups and test_groups."
        )


def weight_cautions(samples: Samples, weights: WeightFigures) -> Iterator[str]:
    """Check what the weights show on their own."""
    if weights.negligible_share > 0.5:
        yield (
            f"{weights.negligible_share:.0%} of the training rows have a weight below "
            f"{NEGLIGIBLE}, so they are in effect dropped."
        )
    if (size := weights.kept_share * samples.train.size) < _TINY_SAMPLE:
        yield (
            f"The effective sample is tiny: about {size:.0f} independent training rows. Whatever "
            "is computed with the weights will be noisy."
        )


def no_shift_cautions(
    samples: Samples, columns: tuple[ColumnBalance, ...], unmatched: bool
) -> Iterator[str]:
    """Say so if the test could have missed even a large shift."""
    size = min(min(side.size, side.subsample.n_clusters) for side in (samples.train, samples.test))
    large = np.array([column.ks_before > _BLIND for column in columns])
    if size < _TINY_SAMPLE / 2 or unmatched or (large.any() and size < _TINY_SAMPLE):
        worst = max(columns, key=lambda column: column.ks_before)
        yield (
            f"One sample is worth only about {size:,.0f} independent row(s), so even a large shift "
            f"could go unnoticed. {worst.name!r} differs most (KS {worst.ks_before:.2f})."
        )


def _for_many(count: int) -> float:
    """Widen a noise level from one test at 5% to many, by the tail of Kolmogorov's law."""
    return float(np.sqrt(np.log(2 * count / _FALSE_ALARMS) / 2) / KOLMOGOROV)


def _worst(columns: tuple[ColumnBalance, ...], chosen: Floats) -> str:
    found = sorted((columns[index] for index in np.flatnonzero(chosen)), key=lambda c: -c.ks_after)
    which = f"in {found[0].name!r}, " if len(found) > 1 else ""
    distances = f"KS {found[0].ks_before:.2f} before and {found[0].ks_after:.2f} after"
    return f"{listed([column.name for column in found])} ({which}{distances})"


def _left_jointly(samples: Samples, shift: Shift, weighted: Floats) -> float:
    """Return the share of the shift in the learned log ratio that is left, if it matters."""
    train, test = samples.train.subsample, samples.test.subsample
    if not weighted.any():
        return 0.0
    weighted = weighted / weighted.sum()
    target = test.share @ shift.held_out_test
    before, after = (target - share @ shift.held_out_train for share in (train.share, weighted))
    spread = test.share @ (shift.held_out_test - target) ** 2
    errors = weighted * (shift.held_out_train - target + after)
    variance = train.design_effect * np.sum(errors**2 / train.counts) + spread / test.size
    limit = max(_JOINT_DEVIATIONS * np.sqrt(variance), _SMALL_SMD * np.sqrt(spread))
    return float(after / before) if min(before, after) > limit else 0.0
