"""Read a CSV, TSV or Parquet file into named columns. Text is left as it was written."""

import logging
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from bs4.dammit import UnicodeDammit

from .messages import listed, note
from .sql import database

# Left to itself DuckDB may take "#" for a comment or "'" for a quote, and lose rows.
_DIALECT = """header = false, all_varchar = true, comment = '', quote = '"', escape = '"'"""
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # _decode has its own message


@dataclass(frozen=True)
class Sheet:
    """A file's columns by name. ``separator`` is None for Parquet."""

    path: Path
    columns: dict[str, pa.ChunkedArray]
    separator: str | None

    def find(self, name: str) -> str | None:
        """Return this file's spelling of a name; case, spaces and underscores may differ."""
        if name in self.columns:
            return name
        matches = [own for own in self.columns if _key(own) == _key(name)]
        if len(matches) > 1:
            raise ValueError(f"{self.path}: {name!r} could be {listed(matches)}. Rename one.")
        return matches[0] if matches else None


def read_sheet(path: Path, *, separator: str | None, encoding: str) -> Sheet:
    """Read a file: Parquet if its name says so, and otherwise delimited text."""
    if path.suffix.lower() in {".parquet", ".pq"}:
        table, separator = _read_parquet(path), None
    else:
        cells, separator, skipped = _read_cells(path, separator, encoding)
        table = _below_header(path, cells, skipped)
    if not table.num_rows:
        raise ValueError(f"{path} has no data rows.")
    if twice := [name for name, count in Counter(table.column_names).items() if count > 1]:
        raise ValueError(f"{path} has more than one column named {listed(twice)}. Rename one.")
    return Sheet(path, dict(zip(table.column_names, table.columns, strict=True)), separator)


def _key(name: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name)).casefold()


def _read_parquet(path: Path) -> pa.Table:
    with path.open("rb") as file:
        try:
            table = pq.ParquetFile(file).read()
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from error
    # pandas stores its row labels under such names.
    return table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])


def _decode(path: Path, encoding: str) -> str:
    # This goes by the byte-order mark and then in order. Statistical detectors mistake UTF-8
    # tables, which have little prose to go on, for Windows encodings.
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", encoding])
    text, used = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    expected = used == encoding or used.startswith("utf")
    if text and (not expected or decoded.contains_replacement_characters or "\0" in text[:16]):
        raise ValueError(
            f"{path} is not text in UTF-8, UTF-16 or {encoding}. Name its encoding with "
            "--encoding, or save it as CSV if it is a workbook or an archive."
        )
    if not used.startswith("utf"):
        note(f"{path} was read as {used}; --encoding names another encoding.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_cells(path: Path, separator: str | None, encoding: str) -> tuple[pa.Table, str, int]:
    """Return the cells, the separator and the number of lines skipped above the table.

    An empty cell is "", and a cell that a short row lacks is null.
    """
    text = _decode(path, encoding)
    if not text or text.isspace():
        raise ValueError(f"{path} is empty.")
    with TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        copy.write_text(text, encoding="utf-8", newline="")
        del text
        try:
            width, separator, skip = _sniff(copy, separator)
            cells = database().sql(
                f"""FROM read_csv(?, {_DIALECT}, auto_detect = false, columns = ?, delim = ?,
                skip = ?, null_padding = true, nullstr = chr(1), parallel = false)""",
                params=[str(copy), {f"c{i}": "VARCHAR" for i in range(width)}, separator, skip],
            )
            # DuckDB drops blank lines, but in a lone column they may be values.
            if width == 1 and (blank := copy.read_text("utf-8").strip().split("\n").count("")):
                note(f"{path}: skipped {blank} empty row(s); write NA for a missing value.")
            return cells.to_arrow_table(), separator, skip
        except duckdb.InvalidInputException as error:
            # The rest of DuckDB's message is about options that this command does not have.
            cause = re.split(r"Possible (?:fix|Solution)|The search space", str(error))[0]
            cause = cause.removeprefix("Invalid Input Error: ").replace(str(copy), str(path))
            lines = [line[:120].rstrip(".") for line in cause.splitlines() if line.strip()]
            raise ValueError(
                f"{path}: {'; '.join(lines[:2] + lines[2:][-1:])}. Every row needs the same "
                "number of fields and closed quotes; --sep names the separator."
            ) from error


def _sniff(path: Path, separator: str | None) -> tuple[int, str, int]:
    """Ask DuckDB for the number of columns, the separator and the lines above the table."""
    delim = "" if separator is None else f", delim = chr({ord(separator)})"
    query = f"""SELECT len(Columns), Delimiter, SkipRows
        FROM sniff_csv(?, {_DIALECT}{delim}, ignore_errors = ?)"""
    # One ragged row makes the strict pass see a single column, or give up. The lenient pass
    # gets the layout of such a file, so that reading it can point at the row.
    lenient = database().execute(query, [str(path), True]).fetchall()[0]
    try:
        strict = database().execute(query, [str(path), False]).fetchall()[0]
    except duckdb.InvalidInputException:
        return lenient
    return strict if strict[0] > 1 else lenient


def _below_header(path: Path, cells: pa.Table, skipped: int) -> pa.Table:
    """Name the columns, and drop the title rows, empty rows and empty unnamed columns."""
    filled = [pc.not_equal(pc.utf8_trim_whitespace(c), "").fill_null(False) for c in cells.columns]
    counts = reduce(pc.add, (mask.cast(pa.int32()) for mask in filled)).to_numpy()
    used = [i for i, mask in enumerate(filled) if pc.any(mask).as_py()]
    rows = counts.nonzero()[0]
    if not used:
        raise ValueError(f"{path} is empty.")

    # A spreadsheet pads its title with separators, so DuckDB takes the title for a row.
    top = next(
        (i for i, r in enumerate(rows) if counts[r] > len(used) / 2 or filled[used[-1]][r].as_py())
    )
    header = [(column[rows[top]].as_py() or "").strip() for column in cells.columns]
    if skipped or top:
        if any(_NUMBER.fullmatch(name) for name in header):
            raise ValueError(
                f"{path}: the first full row, {listed(header)}, looks like data. Give each "
                "column a name above it, or name the separator with --sep: ';' if this is one "
                "column with decimal commas."
            )
        note(f"{path}: skipped {skipped + top} line(s) above the header.")
    if len(header) == 1 and re.search(r"[,;\t].*[,;\t]", header[0]):
        raise ValueError(
            f"{path}: {listed(header)} was read as one column. Every row needs the same number "
            "of fields and closed quotes; --sep names the separator."
        )

    body = rows[top + 1 :]
    if len(body) and (gaps := len(cells) - rows[top] - 1 - len(body)):
        note(f"{path}: skipped {gaps} empty row(s); they get no weight.")
    cells = cells.take(body)
    named = [i for i, name in enumerate(header) if name]
    if (short := pc.index(cells[named[-1]].is_null(), True).as_py()) >= 0:
        found = [cell for cell in cells.slice(short, 1).to_pylist()[0].values() if cell is not None]
        raise ValueError(
            f"{path}: data row {short + 1} has {len(found)} of {named[-1] + 1} fields: "
            f"{listed(found, 4)}. Complete or remove it."
        )
    for i in set(used) - set(named):
        if i > 0:
            raise ValueError(f"{path}: column {i + 1} has no name in the header {listed(header)}.")
        note(f"{path}: left out the first column, which has no name, as row labels.")
    return cells.select(named).rename_columns([header[i] for i in named])
