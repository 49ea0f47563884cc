"""Choose the columns of the user's files and hand them over as typed tables."""

import re
import shlex
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._tables.arrow import arrow_cells
from .._tables.schema import Column, learn_column
from .files import Sheet, read_sheet
from .messages import listed, note
from .spellings import first_row
from .written import WrittenColumn, infer_kind

Columns = dict[str, pa.ChunkedArray]
Kinds = dict[str, str | None]


class Pair(NamedTuple):
    """The two samples with the same columns, and the columns that are not fitted on."""

    train: pa.Table
    test: pa.Table
    kept: Columns  # of TRAIN, as they were written
    aside: dict[str, tuple[pa.ChunkedArray | None, ...]]  # by flag: in TRAIN and in TEST


def read_pair(args: Namespace, *aside: tuple[str, str | None, str | None]) -> Pair:
    """Read both files. ``aside`` has a flag, the column it names if any, and its kind if fixed."""
    train, test = sheets = [read_sheet(p, args.sep, args.encoding) for p in (args.train, args.test)]
    named = {flag: _require(flag, name, sheets) for flag, name, _ in aside if name}
    kept = _select(train, [_require("--keep", name, [train]) for name in args.keep])
    text = [_require("--text", name, [train]) for name in args.text]
    left_out = [*kept, *named.values(), *(_require("--ignore", n, sheets) for n in args.ignore)]
    if index := [name for name in _others(train, left_out) if name in train.row_labels]:
        note(f"left out {listed(index)}, the index of {train.path}.")
    if balanced := [_require("--balance", name, [train]) for name in getattr(args, "balance", [])]:
        left_out += [name for name in _others(train, balanced) if not test.find(name)]
    if not (names := _others(train, left_out + index)):
        raise ValueError(f"{train.path} has no column left to compare the files on.")
    _require_all(test, names, f"{train.path} has", "Leave out a label with")
    if extra := _others(test, names + left_out + index):
        note(f"left out {listed(extra)}, which only {test.path} has.")

    kinds = {name: "text" if name in text else None for name in names}
    kinds |= {named[flag]: kind for flag, name, kind in aside if name}
    typed = _typed(sheets, kinds, args, {})
    if categories := [name for name in names if kinds[name] == "text"]:
        note(f"read as categories: {listed(categories)}.")
    first, second = (pa.table(columns).select(names) for columns in typed)
    found = {flag: tuple(c.get(named.get(flag, "")) for c in typed) for flag, *_ in aside}
    return Pair(first, second, kept, found)


def read_new_rows(args: Namespace, columns: Sequence[Column]) -> tuple[pa.Table, Columns]:
    """Return the columns that a model was fitted on, as their kinds, and the kept columns."""
    sheet = read_sheet(args.data, args.sep, args.encoding)
    levels = {column.name: column.levels for column in columns}
    _require_all(sheet, list(levels), "the model was fitted on", "Add them, or fit again with")
    (typed,) = _typed([sheet], {column.name: column.kind for column in columns}, args, levels)
    return pa.table(typed), _select(sheet, [_require("--keep", n, [sheet]) for n in args.keep])


def _typed(sheets: list[Sheet], kinds: Kinds, args: Namespace, levels: Mapping) -> list[Columns]:
    """Return each file's columns among ``kinds``, and fill in the kinds that are None."""
    tables = [_select(sheet, kinds) for sheet in sheets]
    unparsed: list[list[tuple[WrittenColumn, str]]] = [[] for _ in sheets]
    untouched = not (args.na or levels or any(sheet.separator for sheet in sheets))
    texts = [_written(sheet, table, args.na) for sheet, table in zip(sheets, tables, strict=True)]
    for name in kinds:
        written, stored = {i: text[name] for i, text in enumerate(texts) if name in text}, []
        for i, cells in ((i, table[name]) for i, table in enumerate(tables) if name in table):
            if kinds[name] == "text" and i not in written:
                tables[i][name] = cells.dictionary_encode()
            # Beside a text file, strings such as 1.5 are read as that file's are.
            loose = not untouched and cells.type in (pa.string(), pa.large_string())
            if not (sheets[i].separator or (loose and first_row(cells, r"\d[-.,/]\d") >= 0)):
                stored.append(cells)
        kind = kinds[name] or _stored_kind(name, stored)
        kinds[name] = kind = kind or (infer_kind([*written.values()]) if written else "number")
        for i, column in written.items():
            if kind != "text":
                unparsed[i].append((column, kind))
            elif not untouched:
                tables[i][name] = column.categories(levels.get(name, ()))
    return [t | _parsed(s, u, args) for s, t, u in zip(sheets, tables, unparsed, strict=True)]


def _written(sheet: Sheet, table: Columns, missing: list[str]) -> dict[str, WrittenColumn]:
    """Read the columns of text side by side, since PyArrow casts each on one core."""
    read = {}
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for name, cells in table.items():
            where = f"{sheet.path}, column {name!r}"
            if pa.types.is_nested(cells.type):
                raise ValueError(f"{where} holds {cells.type}. Leave it out with --ignore.")
            if "string" in str(cells.type):
                read[name] = pool.submit(WrittenColumn, name, where, cells.cast("string"), missing)
    return {name: column.result() for name, column in read.items()}


def _stored_kind(name: str, stored: list[pa.ChunkedArray]) -> str | None:
    """Return the library's kind for typed columns; None if it would have their text converted."""
    read = [arrow_cells(cells, name) for cells in stored]
    with suppress(ValueError):
        if "text" in (kinds := [cells.kind for cells in read]):
            return learn_column(name, [read[:1], read[1:]], [len(stored[0]), len(stored[-1])]).kind
    return next((kind for kind in kinds if kind in ("number", "date")), None)


def _parsed(sheet: Sheet, columns: list[tuple[WrittenColumn, str]], args: Namespace) -> Columns:
    """Parse one file's columns. Those that fit only one reading show how the file is written."""
    sure = {(kind, *ways) for column, kind in columns if len(ways := column.ways(kind)) == 1}
    if ("number", "comma") in sure:
        note(f"{sheet.path} was read with decimal commas.")
    last = [cells[-1].as_py() or "" for cells in sheet.columns.values() if sheet.separator]
    parsed, labelled = {}, any(re.search(r"(?i)total|^\s*(sum|$)", cell) for cell in last)
    for column, kind in columns:
        flag = args.decimal if kind == "number" else args.date_order
        shown = [way for its_kind, way in sure if its_kind == kind]
        parsed[column.name] = column.parse(kind, shown, flag, sheet.separator in {",", None})
        x = np.array(parsed[column.name].fill_null(0) if labelled and kind == "number" else [0])
        # With fewer values, or with both signs, a match could be chance.
        if (x > 0).sum() > 5 and x.min() >= 0 and np.isclose(x[:-1].sum(), x[-1]):
            raise ValueError(f"{sheet.path}: the last row holds the columns' totals. Remove it.")
    return parsed


def _select(sheet: Sheet, names: Iterable[str]) -> Columns:
    owners: dict[str, str] = {}
    for name in names:
        if (own := sheet.find(name)) and owners.setdefault(own, name) != name:
            raise ValueError(f"{sheet.path}: {own!r} could be {owners[own]!r} or {name!r}.")
    return {name: sheet.columns[own] for own, name in owners.items()}


def _others(sheet: Sheet, names: Iterable[str]) -> list[str]:
    return sorted(sheet.columns.keys() - map(sheet.find, names), key=list(sheet.columns).index)


def _require(flag: str, name: str, sheets: list[Sheet]) -> str:
    if found := next(filter(None, (sheet.find(name) for sheet in sheets)), None):
        return found
    raise ValueError(
        f"{flag}: {sheets[0].path} has no column {name!r}. Its columns are "
        f"{listed(sheets[0].columns, 30)}.{f' Repeat {flag} for each column.' * (',' in name)}"
    )


def _require_all(sheet: Sheet, names: list[str], owner: str, remedy: str) -> None:
    if absent := [name for name in names if not sheet.find(name)]:
        remedy += "".join(f" --ignore {shlex.quote(name)}" for name in absent[:5])
        if absent == names:
            remedy = "It needs a header row with those names; --sep names the separator"
        found = f"Its columns are {listed(sheet.columns)}"
        raise ValueError(f"{sheet.path} lacks {listed(absent)}, which {owner}. {found}. {remedy}.")
