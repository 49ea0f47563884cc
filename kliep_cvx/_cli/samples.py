"""Choose the columns of the user's files and hand them over as typed tables."""

import shlex
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from .._data.schema import Schema
from .columns import Column, infer_kind, typed_table
from .messages import listed, note
from .reading import Sheet, read_sheet


def read_pair(args: Namespace) -> tuple[pa.Table, pa.Table, dict[str, pa.ChunkedArray]]:
    """Return the training and test tables, with the same columns, and the kept columns."""
    train, test = sheets = [_read(args.train, args), _read(args.test, args)]
    for name in args.ignore:
        if not any(sheet.find(name) for sheet in sheets):
            raise _no_column("--ignore", name, train)
    kept = _kept(train, args.keep)
    left_out = [*args.ignore, *args.keep]
    names = _other_columns(train, left_out)
    if not names:
        raise ValueError(f"{train.path} has no column left to compare the files on.")
    if absent := [name for name in names if not test.find(name)]:
        remedy = "Leave out a label with " + " ".join(
            f"--ignore {shlex.quote(name)}" for name in absent[:5]
        )
        if len(absent) == len(names):
            remedy = "Both files need a header row with the same names; --sep names the separator"
        raise ValueError(
            f"{test.path} lacks {listed(absent)}, which {train.path} has. Its columns are "
            f"{listed(test.columns)}. {remedy}."
        )
    if extra := _other_columns(test, [*names, *left_out]):
        note(f"left out {listed(extra)}, which only {test.path} has.")

    text = {_require("--text", name, train) for name in args.text}
    columns = [_columns(sheet, names, args) for sheet in sheets]
    kinds = {n: "text" if n in text else infer_kind([c[n] for c in columns]) for n in names}
    tables = [_typed(sheet, c, kinds, args) for sheet, c in zip(sheets, columns, strict=True)]
    if categories := [name for name in names if kinds[name] == "text"]:
        note(f"read as categories: {listed(categories)}.")
    return tables[0], tables[1], kept


def read_new_rows(args: Namespace, schema: Schema) -> tuple[pa.Table, dict[str, pa.ChunkedArray]]:
    """Return the columns that a model was fitted on, as their kinds, and the kept columns."""
    sheet = _read(args.data, args)
    kinds = {column.name: column.kind for column in schema.columns}
    kept = _kept(sheet, args.keep)
    if absent := [name for name in kinds if not sheet.find(name)]:
        raise ValueError(
            f"{sheet.path} lacks {listed(absent)}, which the model was fitted on. "
            f"Its columns are {listed(sheet.columns)}."
        )
    columns = _columns(sheet, list(kinds), args)
    table = _typed(sheet, columns, kinds, args)
    for i, known in enumerate(schema.columns):
        if known.kind == "text":
            table = table.set_column(i, known.name, columns[known.name].spelled_as(known.levels))
    return table, kept


def _read(path: Path, args: Namespace) -> Sheet:
    return read_sheet(path, separator=args.sep, encoding=args.encoding)


def _typed(
    sheet: Sheet, columns: Mapping[str, Column], kinds: Mapping[str, str], args: Namespace
) -> pa.Table:
    return typed_table(sheet, columns, kinds, {"number": args.decimal, "date": args.date_order})


def _columns(sheet: Sheet, names: Sequence[str], args: Namespace) -> dict[str, Column]:
    owners: dict[str, str] = {}
    for name in names:
        own = sheet.find(name) or name
        if owners.setdefault(own, name) != name:
            raise ValueError(f"{sheet.path}: {own!r} could be {owners[own]!r} or {name!r}.")
    return {name: Column(sheet, own, args.na) for own, name in owners.items()}


def _other_columns(sheet: Sheet, names: Iterable[str]) -> list[str]:
    found = {sheet.find(name) for name in names}
    return [name for name in sheet.columns if name not in found]


def _kept(sheet: Sheet, names: Iterable[str]) -> dict[str, pa.ChunkedArray]:
    found = [_require("--keep", name, sheet) for name in names]
    if clash := [name for name in found if name.lower() == "weight"]:
        raise ValueError(f"Cannot keep {listed(clash)}: the output has a column of that name.")
    return {name: sheet.columns[name] for name in found}


def _require(flag: str, name: str, sheet: Sheet) -> str:
    if found := sheet.find(name):
        return found
    raise _no_column(flag, name, sheet)


def _no_column(flag: str, name: str, sheet: Sheet) -> ValueError:
    return ValueError(
        f"{flag}: {sheet.path} has no column {name!r}. Its columns are {listed(sheet.columns, 30)}."
        + (f" Repeat {flag} for each column." if "," in name else "")
    )
