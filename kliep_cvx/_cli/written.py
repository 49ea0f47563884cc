"""Give columns of text their types, and stop where that would take a guess."""

from collections.abc import Sequence
from functools import cached_property
from shlex import quote
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from .messages import listed, note
from .spellings import FLAGS, READINGS, evaluate, first_row, plain_readings

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null")
_WORDLESS = r"^[^\pL+<>≤≥]*$"  # a marker such as "?", and no answer such as "never", "5+" or "<1"
# Amounts, times and dates that no spelling covers: "$12", "(3.5)", "9:30", "EUR 1.50".
_QUANTITY = r"^[^\pL\pN]*\pN|\d[.,]\d|^\pL{3,9}\.?[ -]\d{4}$"
_DOUBTS = {
    r"^\d\d?[-/.](\d\d?|\pL{3})[-/.]\d\d( |$)": ": years of two digits fall in 1969 to 2068.",
    r":\d\d(\.\d+)? [A-Z]ST$": " UTC: such a name can mean several zones, so prefer +01:00.",
}
_SIGNS = {"number": r"(?i)^[^\pL]*\d|true|false|inf", "date": r"\d[-/., ].*\d|\pL.*\d{4}"}
_FEW_VALUES = 12  # as many as a question has answers, or a size chart sizes
_ISO = "Write them like -1234.5 or 2024-01-31"


class WrittenColumn:
    """One column of text in one file. Unless it is plain, each distinct value is parsed once."""

    def __init__(self, name: str, where: str, cells: pa.ChunkedArray, missing: list[str]) -> None:
        self.name, self.where, self.cells = name, where, cells
        self._missing = pa.array([*_MISSING, *(word.strip().lower() for word in missing)])
        bare = {} if missing else plain_readings(cells, lambda same: same)
        self._readings = bare or plain_readings(cells, self._cleaned)
        self.plain_kind = next(iter(self._readings), None)

    @cached_property
    def _coded(self) -> pa.DictionaryArray:
        return self.cells.dictionary_encode().combine_chunks()

    @cached_property
    def values(self) -> pa.Array:
        return self._cleaned(self._coded.dictionary)

    @cached_property
    def text(self) -> pa.Array:
        return self.values.take(self._coded.indices)

    def categories(self, known: Sequence[str]) -> pa.Array:
        """Return the text, spelled as a model knows it: one from Python may have " a" or "NA"."""
        levels, raw = pa.array(known, pa.string()), self._coded.dictionary
        text, close = (evaluate("nfc_normalize(v)", self._cleaned(v)) for v in (raw, levels))
        at = pc.coalesce(pc.index_in(raw, levels), pc.index_in(text, close, skip_nulls=True))
        return pc.coalesce(levels.take(at), text).take(self._coded.indices)

    def readings(self, kind: str) -> dict[str, pa.Array]:
        """Parse the cells in each way that a kind can be written; null where that fails."""
        if kind not in self._readings:
            parsed = {way: evaluate(sql, self.values) for way, sql in READINGS[kind].items()}
            self._readings[kind] = {way: v.take(self._coded.indices) for way, v in parsed.items()}
        return self._readings[kind]

    def unread(self, kind: str) -> pa.Array:
        """Return the cells that the best reading of a kind cannot parse."""
        best = min(self.readings(kind).values(), key=lambda values: values.null_count)
        return self.text.filter(best.is_null()).drop_null()

    def ways(self, kind: str) -> list[str]:
        """Return the readings that fit every value; stop if there is none."""
        readings, plain = self.readings(kind).items(), kind == self.plain_kind
        if fitting := [w for w, v in readings if plain or v.null_count == self.text.null_count]:
            return fitting
        stray = self.unread(kind)[0].as_py()
        raise ValueError(
            f"{self._place(pc.index(self.text, stray).as_py())} is not a {kind} like the column's "
            "other values. Correct it, or remove the row if it holds units or totals. If it is "
            f"missing, pass --na={quote(stray[:60])}; for categories, --text {quote(self.name)}."
        )

    def parse(self, kind: str, shown: list[str], flag: str | None, commas: bool) -> pa.Array:
        """Parse the text. The way ``shown`` by the whole file outranks a flag for both files."""
        ways, readings = self.ways(kind), self.readings(kind)
        way = next((way for way in [*shown * (len(shown) == 1), flag] if way in ways), None)
        if kind == self.plain_kind:
            return readings[ways[0]]
        values = readings[way or ways[0]]
        rows = {w: pc.index(pc.not_equal(values, readings[w]), True).as_py() for w in ways}
        # Between commas 1.234 is a fraction; between semicolons it may be a thousand.
        fraction = kind == "number" and commas and not shown and first_row(self.cells, ",") < 0
        if not (way or fraction) and (row := max(rows.values())) >= 0:
            options = "; ".join(f"{FLAGS[kind]} {w} reads it as {readings[w][row]}" for w in ways)
            options = options.replace(" 00:00:00", "")
            raise ValueError(f"{self._place(row)} is ambiguous: {options}. Pass one of these.")
        if flag in rows and rows[flag] >= 0:
            note(f"{self.where} follows the rest of its file, although {FLAGS[kind]} says {flag}.")
        for pattern, doubt in _DOUBTS.items() if kind == "date" else ():
            if (row := first_row(self.text, pattern)) >= 0:
                note(f"{self._place(row)} was read as {values[row]}{doubt}")
        return values

    def _cleaned(self, cells: pa.Array) -> pa.Array:
        """Drop the spaces around each cell, and put null for a missing value."""
        text = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.is_in(pc.utf8_lower(text), self._missing), None, text)

    def _place(self, row: int) -> str:
        return f"{self.where}, data row {row + 1}: {listed([self.text[row].as_py()])}"


def infer_kind(columns: Sequence[WrittenColumn]) -> str:
    """Decide what a column of text holds, from all the files that have it.

    Half of the distinct values or most of the rows are enough, so that markers such as "?"
    outvote the numbers neither by being common nor by being varied. Parsing then stops at them.
    """
    first, last, name = columns[0], columns[-1], quote(columns[0].name)
    if first.plain_kind and first.plain_kind == last.plain_kind:
        return first.plain_kind
    for one, other in [(first, last), (last, first)]:
        numbers = one.plain_kind == "number" and one.text.null_count < len(one.text)
        if numbers and len(other.unread("number")) and not len(other.unread("date")):
            raise ValueError(f"{one.where} holds numbers, but {other.where} holds dates. {_ISO}.")
    rows = sum(len(column.text) - column.text.null_count for column in columns)
    values = pa.chunked_array([column.values for column in columns]).unique().drop_null()
    for kind in READINGS:
        if rows and first_row(values, _SIGNS[kind]) < 0:
            continue  # as for most text, which is then spared the slow queries
        unread = pa.chunked_array([column.unread(kind) for column in columns])
        strays = unread.unique()
        # Answers such as 1 to 5 and "unsure". A word that a file has once may be a unit or a slip.
        few = len(values) - len(strays) <= _FEW_VALUES and len(unread) > len(columns)
        answers = kind == "number" and few and first_row(strays, _WORDLESS) < 0
        if not answers and (len(strays) <= len(values) / 2 or len(unread) < rows / 2):
            return kind
    found = values.filter(pc.match_substring_regex(values, _QUANTITY))
    if len(found) > max(_FEW_VALUES, len(values) / 2):
        raise ValueError(
            f"{first.where} seems to hold numbers or dates in a form that kliep does not read: "
            f"{listed(found[:3].to_pylist())}. {_ISO}, or pass --text {name} or --ignore {name}."
        )
    seen: dict[str, str] = {}
    for value in (normalize("NFC", value) for value in values.to_pylist()):
        twin = seen.setdefault(normalize("NFKC", value).casefold().rstrip("."), value)
        if twin != value:
            note(f"column {first.name!r}: {listed([value, twin])} count as different categories.")
            break
    return "text"
