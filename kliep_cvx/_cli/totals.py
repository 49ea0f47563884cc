"""Refuse a row that sums up the others, as spreadsheets have above or below their data."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._types import Floats
from .files import Sheet
from .parsing import first_row

_SUM = r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|somme|suma|(ins)?gesamt\pL*)"
TOTAL = rf"(?i)^\W*({_SUM}|all|overall)\W*$"
_ANY_TOTAL = rf"(?i)\b{_SUM}\b|^\W*(all|overall)\b"  # also "North total", but also "Total Recall"
_AVERAGE = r"(?i)^\W*(averages?|avg|mean|median|mittelwert|durchschnitt|moyenne|promedio)\W*$"
_EDGE = 5  # rows at each end; room for a total, an average, a least, a most and a count
_ROUNDING = 1e-3  # of a sum, against the sum of cells that were rounded for display
_CHANCE = 3e-5  # of one match without a label; a clean file is then refused once in 1,000 at most
_FEWEST = 5  # values, below which one of them is often the sum of the others


def refuse_summary_rows(sheet: Sheet, numbers: Sequence[pa.ChunkedArray]) -> None:
    """Judge the rows at both ends, by the sheet's text and by those ``numbers`` that are used."""
    n_rows = len(next(iter(sheet.columns.values())))
    columns = [np.asarray(cells.cast(pa.float64(), safe=False)) for cells in numbers]
    texts = [c for c in sheet.columns.values() if c.type in (pa.string(), pa.large_string())]
    if n_rows <= 3:
        return
    found = {*_sums(columns, n_rows), *_labelled(texts, columns), *_subtotals(texts, columns)}
    if found:
        rows = [row + 1 + sum(above <= row for above in sheet.empty_rows) for row in sorted(found)]
        which = f"row {rows[0]} holds" if len(rows) == 1 else f"rows {str(rows[:12])[1:-1]} hold"
        raise ValueError(
            f"{sheet.path}: data {which} totals or averages of the other rows. Remove such rows."
        )


def _sums(columns: list[Floats], n_rows: int) -> Iterator[int]:
    """Yield the rows most of whose numbers are sums, and too exactly so for chance."""
    if n_rows <= _FEWEST + 1:
        return
    last = n_rows - 1
    places = [(0, 1, n_rows), (0, 2, n_rows), (1, 2, n_rows)]  # a row, and the rows that it may sum
    places += [(last - up, 0, last - cut) for cut in range(3) for up in range(cut + 1)]
    for row, start, stop in places:
        filled = [x for x in columns if np.isfinite(x[row]) and x[row]]
        chances = [_chance_of_sum(x[row], x[start:stop]) for x in filled]
        matches = [chance for chance in chances if chance < 1]
        if 2 * len(matches) >= len(filled) and np.prod(matches) < _CHANCE:
            yield row


def _chance_of_sum(value: float, others: Floats) -> float:
    """Return roughly how often a value would be as close to the others' sum; 1 if it is not."""
    if not _close(value, total := np.nansum(others), _ROUNDING):
        return 1.0
    others = others[np.abs(others) > 0]
    if len(others) < _FEWEST:
        return 1.0
    if len(others) > _FEWEST and abs(value) > 2 * np.abs(others).max():
        return 0.0
    return float(max(2 * abs(value - total), _last_digit(value)) / np.linalg.norm(others))


def _labelled(texts: list[pa.ChunkedArray], columns: list[Floats]) -> Iterator[int]:
    """Yield the rows that are called a total or an average, if their cells bear that out."""
    for cells in texts:
        rows = np.flatnonzero(_matching(cells, f"{TOTAL}|{_AVERAGE}"))
        words = np.array(cells.take(rows).to_pylist() if len(rows) else [])
        _, first, counts = np.unique(words, return_index=True, return_counts=True)
        rows = rows[first[counts == 1]]  # "average" is a common answer
        rows = rows[(rows < _EDGE) | (rows >= len(cells) - _EDGE)]
        if not len(rows):
            continue
        called = np.isin(np.arange(len(cells)), rows)
        gaps = [_matching(other, r"^\s*$") for other in texts]
        for row in rows:
            filled = [(x[row], x[~called]) for x in columns if np.isfinite(x[row])]
            filled = [(value, rest) for value, rest in filled if not np.isnan(rest).all()]
            central = sum(
                _close(value, np.nanmean(rest), _ROUNDING) or value == np.nanmedian(rest)
                for value, rest in filled
            )
            if (
                2 * central > len(filled)
                or any(_close(v, np.nansum(rest), _ROUNDING) and v for v, rest in filled)
                or any(abs(v) > 2 * np.nanmax(np.abs(rest)) > 0 for v, rest in filled)
                or any(gap[row] and not gap[~called].any() for gap in gaps)
            ):
                yield int(row)


def _subtotals(texts: list[pa.ChunkedArray], columns: list[Floats]) -> Iterator[int]:
    """Yield the rows whose text speaks of totals, if they count the others once or more."""
    called = np.any([_matching(cells, _ANY_TOTAL) for cells in texts], axis=0)
    if not 0 < np.mean(called) < 0.4:  # a third, with a total for each two rows
        return
    sums = [(np.nansum(x[called]), np.nansum(x[~called])) for x in columns]
    # Many sums of small whole numbers agree by chance.
    sums = [(own, rest) for own, rest in sums if own and abs(rest) > 20 * _last_digit(rest)]
    matches = sum(any(_close(own, k * rest, 1e-4) for k in (1, 2, 3)) for own, rest in sums)
    if matches and 2 * matches >= len(sums):
        yield from map(int, np.flatnonzero(called))


def _matching(cells: pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Mark the rows that have a pattern, if any row at either end has it."""
    if max(first_row(cells[:_EDGE], pattern), first_row(cells[-_EDGE:], pattern)) < 0:
        return np.zeros(len(cells), dtype=bool)
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def _close(value: float, exact: float, share: float) -> bool:
    return bool(abs(value - exact) <= max(_last_digit(value) / 2, share * abs(value)))


def _last_digit(value: float) -> float:
    return 10.0 ** -len(np.format_float_positional(value, 9).partition(".")[2])
