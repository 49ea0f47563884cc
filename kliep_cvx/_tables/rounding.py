"""Make numbers equal where only rounding tells them apart.

Ranks, distinct values and trees see the last bit of a number, but it matters only at a value that
many rows share. So such values become *anchors*, and a cell within rounding of one takes its value.
All other cells stay exactly as they are.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from .._types import Floats, Indices
from .sealing import SHARED_BY

_DOUBLE = 1e-14  # relative: some steps of arithmetic, or a spreadsheet's 15 digits
_SINGLE = 2 * float(np.finfo(np.float32).eps)  # relative: a cast, and a step of arithmetic
_LARGEST_ERROR = 0.25  # so that whole numbers, however large, stay apart
_WHOLE_ERROR = 0.01  # a cast keeps a whole number, which therefore needs little room
_ISOLATION = 4  # the forms of one value lie this many times closer than its neighbours do
_WRITTEN = 5e-5  # relative: five significant digits, the fewest that programs write by default
_LONG = 8  # significant digits; nobody typed a value with so many, so it may come back rounded
_MAX_ANCHORS = 1000  # any other value has under 0.1% of the rows, too few to show a shift
_SURE_CASTS = 3  # one pair can look like a cast by chance, but hardly three


@dataclass(frozen=True, eq=False)
class Anchors:
    """Sorted values, and how far from each a cell may lie to take it."""

    values: Floats
    reach: Floats

    def snap(self, cells: Floats) -> Floats:
        """Return the cells with each near miss replaced; the same array if there is none."""
        low, high = self.values - self.reach, self.values + self.reach
        ordered = np.sort(cells)  # several times faster than a search for each cell
        near = ordered.searchsorted(high, "right") - ordered.searchsorted(low)
        equal = ordered.searchsorted(self.values, "right") - ordered.searchsorted(self.values)
        if (near == equal).all():
            return cells
        nearest = high[:-1].searchsorted(cells)
        within = (low[nearest] <= cells) & (cells <= high[nearest])
        return np.where(within, self.values[nearest], cells)

    @cached_property
    def moves_whole_numbers(self) -> bool:
        off = np.abs(np.rint(self.values) - self.values)
        return bool((np.where(off > 0, off, 1) <= self.reach).any())


@dataclass(frozen=True)
class _Runs:
    """Stretches of the sorted distinct values that could each be one common value."""

    first: Indices
    last: Indices
    gap: Floats  # to the nearest value outside


def learn_anchors(cells: Floats, may_be_single: bool) -> Anchors | None:
    """Find the anchors among both samples' finite cells. Dates are never single precision."""
    cells = np.sort(cells)
    with np.errstate(over="ignore"):
        spans = cells[2:] - cells[:-2]  # a common value has three rows in one of its two forms
    if not (spans <= 3 * (_SINGLE * np.abs(cells[1:-1]) + _DOUBLE)).any():
        return None  # no value is common, as in most columns of measurements
    values, counts = np.unique(cells, return_counts=True)
    size = np.abs(values)
    error = np.minimum(_DOUBLE * size, _LARGEST_ERROR)
    if (size == 0).any():  # 0.1 + 0.2 - 0.3 is off by the rounding of its terms
        residue = _DOUBLE * min(size.max(), 1)
        error[size <= residue] = 2 * residue
    if may_be_single:
        error[1:] = np.maximum(error[1:], _lost_in_writing(values, counts))
    runs = _runs(values, counts, error)
    if may_be_single:
        single_error = np.maximum(error, _SINGLE * size)
        wider = _runs(values, counts, single_error)
        if _shows_casts(values, wider, error):
            runs = wider
    if not len(runs.first):
        return None
    anchors = values[runs.first]
    for run in np.flatnonzero(runs.last > runs.first):
        forms = values[runs.first[run] : runs.last[run] + 1].tolist()
        anchors[run] = min(forms, key=lambda form: (_is_cast(form), len(repr(form))))
    seen = np.maximum(anchors - values[runs.first], values[runs.last] - anchors)
    room = np.where(anchors % 1 == 0, _WHOLE_ERROR, _LARGEST_ERROR)
    # Rows at predict may be single precision, which is allowed for if it loses no detail.
    cast = _SINGLE * np.abs(anchors) * may_be_single
    reach = np.maximum(error[runs.first], np.where(cast < np.minimum(runs.gap / 2, room), cast, 0))
    if may_be_single:  # or written with fewer digits
        written = _WRITTEN * np.abs(anchors) * [_digits(value) >= _LONG for value in anchors]
        reach = np.maximum(reach, np.where(written < np.minimum(runs.gap / 2, room), written, 0))
    reach = np.maximum(np.minimum(reach, runs.gap / 2), seen)
    if anchors.tolist() == [0] and not seen.any():
        return None  # every cast keeps a zero, and sparse tables have thousands of such columns
    return Anchors(anchors, reach)


def _runs(values: Floats, counts: Indices, error: Floats) -> _Runs:
    with np.errstate(over="ignore"):
        steps = np.diff(values, prepend=-np.inf, append=np.inf)
    first = np.flatnonzero(steps[:-1] > error)
    rows = np.add.reduceat(counts, first)
    common = np.flatnonzero(rows >= SHARED_BY)
    first, last, rows = first[common], np.append(first[1:], len(values))[common] - 1, rows[common]
    width, gap = values[last] - values[first], np.minimum(steps[first], steps[last + 1])
    tight = np.flatnonzero((width <= error[last]) & (_ISOLATION * width < gap))
    kept = np.sort(tight[np.argsort(-rows[tight], kind="stable")[:_MAX_ANCHORS]])
    return _Runs(first[kept], last[kept], gap[kept])


def _lost_in_writing(values: Floats, counts: Indices) -> Floats:
    """Return each step between neighbours of which one is the other with fewer digits, else 0."""
    with np.errstate(over="ignore"):
        steps = np.diff(values, prepend=-np.inf, append=np.inf)
        inner, lost = steps[1:-1], np.zeros(len(values) - 1)
        isolated = _ISOLATION * inner < np.minimum(steps[:-2], steps[2:])
    close = (inner < _LARGEST_ERROR) & (inner <= 100 * _WRITTEN * np.abs(values[1:]))  # 3 digits
    repeated = np.minimum(counts[:-1], counts[1:]) > 1
    for at in np.flatnonzero(isolated & close & repeated)[:_MAX_ANCHORS]:
        short, long = sorted(values[at : at + 2].tolist(), key=_digits)
        forms = {float(f"{long:.{kept}g}") for kept in range(3, _digits(long) - 1)}
        if short in forms and _digits(long) >= _LONG:
            lost[at] = inner[at]
    return lost


def _digits(value: float) -> int:
    """Count the significant digits, without those that only binary fractions add."""
    return len(f"{abs(value):.13e}".partition("e")[0].replace(".", "").rstrip("0"))


def _shows_casts(values: Floats, runs: _Runs, error: Floats) -> bool:
    """Tell whether most runs hold a number beside its single-precision form.

    Closeness alone proves nothing, since seconds since 1970 lie as close.
    """
    split = values[runs.last] - values[runs.first] > error[runs.last]
    members = [values[a : b + 1] for a, b in zip(runs.first[split], runs.last[split], strict=True)]
    with np.errstate(over="ignore"):
        casts = [
            forms
            for forms in members
            if len(forms) <= _ISOLATION
            and any(
                np.float32(a) == np.float32(b) and (_is_cast(a) or _is_cast(b))
                for a, b in pairwise(forms.tolist())
            )
        ]
    if 2 * len(casts) < len(members):
        return False
    plain_pair = any(len(f) == 2 and _SINGLE * abs(f[0]) < _LARGEST_ERROR for f in casts)
    return len(casts) >= _SURE_CASTS or plain_pair


def _is_cast(value: float) -> bool:
    """Tell whether a value is a float32, or the text of one, that uses all of its digits."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return value in (float(single), float(str(single))) and value != float(f"{value:.6g}")
