"""Turn columns of text into numbers and dates, and stop where that would take a guess."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import permutations
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .messages import listed, note
from .reading import Sheet
from .spellings import FLAGS, MISSING, QUANTITY, READINGS, TRIMMED
from .sql import evaluate

_TYPES = {"number": pa.float64(), "date": pa.timestamp("us"), "text": pa.string()}


class Column:
    """One column of one file. Text is parsed once for each distinct value."""

    def __init__(self, sheet: Sheet, name: str, missing: Iterable[str]) -> None:
        self.name = name
        self.where = f"{sheet.path}, column {name!r}"
        self.cells = sheet.columns[name]
        self.categorical = pa.types.is_dictionary(self.cells.type)
        if self.categorical:
            self.cells = self.cells.cast(self.cells.type.value_type)
        self.stored_kind = self._stored_kind()
        self._missing = pa.array([*MISSING, *(word.strip().lower() for word in missing)])
        self._readings: dict[str, dict[str, pa.ChunkedArray]] = {}

    def _stored_kind(self) -> str:
        stored, types = self.cells.type, pa.types
        if types.is_nested(stored) or types.is_binary(stored) or types.is_large_binary(stored):
            raise ValueError(f"{self.where} holds {stored}. Leave it out with --ignore.")
        if types.is_date(stored) or types.is_timestamp(stored):
            return "date"
        numeric = [types.is_integer, types.is_floating, types.is_decimal, types.is_boolean]
        return "number" if any(test(stored) for test in numeric) else "text"

    @cached_property
    def text(self) -> pa.ChunkedArray:
        """The cells as trimmed text, with null for a missing value."""
        text = evaluate(TRIMMED, self.cells)
        return pc.if_else(pc.is_in(pc.utf8_lower(text), self._missing), None, text)

    @cached_property
    def distinct(self) -> pa.ChunkedArray:
        """The distinct values of ``text``, in order of appearance."""
        return pa.chunked_array([self.text.drop_null().unique()])

    def spelled_as(self, levels: Sequence[str]) -> pa.ChunkedArray:
        """Return the text as a model knows it: one fitted in Python may have " a" or "NA"."""
        known = pa.chunked_array([levels], pa.string())
        exact = pc.index_in(evaluate("v::VARCHAR", self.cells), known)
        close = pc.index_in(evaluate(TRIMMED, self.cells), evaluate(TRIMMED, known))
        return pc.coalesce(known.take(pc.coalesce(exact, close)), self.text)

    def readings(self, kind: str) -> dict[str, pa.ChunkedArray]:
        """Parse the distinct values in each way that a kind can be written."""
        if kind not in self._readings:
            # Date queries are slow to plan, so plain words are spared them.
            dated = pc.any(pc.match_substring_regex(self.distinct, r"\d")).as_py()
            self._readings[kind] = {
                way: evaluate(sql if dated or kind != "date" else "NULL::TIMESTAMP", self.distinct)
                for way, sql in READINGS[kind].items()
            }
        return self._readings[kind]

    def unread(self, kind: str) -> int:
        """Count the distinct values that the best reading of a kind cannot parse."""
        return min(values.null_count for values in self.readings(kind).values())

    def rows_read(self, kind: str) -> int:
        """Count the rows that the best reading of a kind can parse."""
        parsed = (self.distinct.filter(v.is_valid()) for v in self.readings(kind).values())
        return max(pc.is_in(self.text, values).to_numpy().sum() for values in parsed)

    def ways(self, kind: str) -> list[str]:
        """Return the readings that fit every value; stop if there is none."""
        readings = self.readings(kind)
        if fitting := [way for way, values in readings.items() if not values.null_count]:
            return fitting
        best = min(readings.values(), key=lambda values: values.null_count)
        stray = self.distinct.filter(best.is_null())[0].as_py()
        raise ValueError(
            f"{self._place(stray)} is not a {kind} like the column's other values. Correct it, "
            "or remove the row if it holds units or totals. If it marks a missing value, pass "
            f"--na={shlex.quote(stray[:60])}; if the column holds categories, fit with "
            f"--text {shlex.quote(self.name)}."
        )

    def parse(self, kind: str, preferred: Iterable[str | None]) -> pa.ChunkedArray:
        """Parse the text. Where readings disagree, take the first preferred one that fits."""
        ways, readings = self.ways(kind), self.readings(kind)
        way = next((way for way in preferred if way in ways), None)
        first = readings[way or ways[0]]
        if way is None and (rivals := [w for w in ways if not readings[w].equals(first)]):
            i = pc.index(pc.not_equal(first, readings[rivals[0]]), True).as_py()
            options = [f"{FLAGS[kind]} {w} reads it as {readings[w][i]}" for w in ways]
            raise ValueError(
                f"{self._place(self.distinct[i].as_py())} is ambiguous: "
                f"{'; '.join(options).replace(' 00:00:00', '')}. Pass one of these."
            )
        return first.take(pc.index_in(self.text, self.distinct))

    def _place(self, value: str) -> str:
        row = pc.index(self.text, value).as_py() + 1
        return f"{self.where}, data row {row}: {listed([value])}"


def infer_kind(columns: Sequence[Column]) -> str:
    """Decide what a column holds, from all the files that have it.

    Half of the distinct values or most of the rows are enough, so that markers such as "?"
    outvote the numbers neither by being common nor by being varied. :meth:`Column.ways` then
    stops at the marker.
    """
    for column in columns:
        if column.stored_kind != "text" or column.categorical:
            return column.stored_kind
    total = sum(len(column.distinct) for column in columns)
    rows = sum(len(column.text) - column.text.null_count for column in columns)
    for kind in READINGS:
        unread = sum(column.unread(kind) for column in columns)
        if unread <= total / 2 or sum(column.rows_read(kind) for column in columns) > rows / 2:
            _refuse_serial_dates(columns)
            return kind
    for column in columns:
        found = column.distinct.filter(evaluate(QUANTITY, column.distinct))
        if len(found) > max(12, len(column.distinct) / 2):
            name = shlex.quote(column.name)
            raise ValueError(
                f"{column.where} seems to hold numbers or dates in a form that kliep does not "
                f"read: {listed(found[:3].to_pylist())}. Write them like -1234.5 or 2024-01-31, "
                f"pass --text {name} if they are categories, or --ignore {name}."
            )
    _note_lookalikes(columns)
    return "text"


def typed_table(
    sheet: Sheet,
    columns: Mapping[str, Column],
    kinds: Mapping[str, str],
    flagged: Mapping[str, str | None],
) -> pa.Table:
    """Convert one file's columns to their kinds. ``flagged`` has the user's reading of each."""
    written = {n: c for n, c in columns.items() if kinds[n] not in {"text", c.stored_kind}}
    # Columns that fit only one reading show how the file is written. That outranks the flags,
    # which apply to both files although only one may need them.
    shown: dict[str, set[str]] = {kind: set() for kind in READINGS}
    for name, column in written.items():
        if len(ways := column.ways(kinds[name])) == 1:
            shown[kinds[name]].update(ways)

    table = {}
    for name, column in columns.items():
        kind = kinds[name]
        if name in written:
            preferred = [*(shown[kind] if len(shown[kind]) == 1 else []), flagged[kind]]
            # Between commas 1.234 is a fraction; between semicolons it may be a thousand.
            plain = sheet.separator in {",", None} and not shown[kind]
            if plain and not pc.any(pc.match_substring(column.distinct, ",")).as_py():
                preferred.append("point")
            values = column.parse(kind, preferred)
            if (flag := flagged[kind]) and not values.equals(
                column.parse(kind, [flag, *preferred])
            ):
                note(
                    f"{column.where} was read as {preferred[0]}, like the file's other columns, "
                    f"although {FLAGS[kind]} says {flag}. If that is wrong, write them alike."
                )
        else:
            values = column.text if kind == "text" else column.cells
        table[name] = values.cast(_TYPES[kind], safe=False)
    if "comma" in shown["number"]:
        note(f"{sheet.path} was read with decimal commas.")
    if sheet.separator is not None:
        _refuse_totals(sheet, [table[name] for name in table if kinds[name] == "number"])
    return pa.table(table)


def _refuse_serial_dates(columns: Sequence[Column]) -> None:
    for one, other in permutations([column for column in columns if len(column.distinct)], 2):
        if not one.unread("number") and other.unread("number") and not other.unread("date"):
            raise ValueError(
                f"{one.where} holds numbers, but {other.where} holds dates. "
                "Write dates like 2024-01-31 in both files."
            )


def _note_lookalikes(columns: Sequence[Column]) -> None:
    seen: dict[str, str] = {}
    for column in columns:
        for value in column.distinct.to_pylist():
            twin = seen.setdefault(normalize("NFKC", value).casefold().rstrip("."), value)
            if twin != value:
                note(f"{column.where}: {listed([value, twin])} count as different categories.")
                return


def _refuse_totals(sheet: Sheet, numbers: Iterable[pa.ChunkedArray]) -> None:
    last = [(cells[-1].as_py() or "").strip().lower() for cells in sheet.columns.values()]
    if all(last) and not any("total" in cell or cell.startswith("sum") for cell in last):
        return
    for column in numbers:
        values = column.fill_null(0).to_numpy()
        above = values[:-1]
        # With fewer values, or with both signs, a match could be chance.
        if (above > 0).sum() >= 5 and above.min() >= 0 and np.isclose(above.sum(), values[-1]):
            raise ValueError(f"{sheet.path}: the last row holds the columns' totals. Remove it.")
