"""The flags that ask for exact means: ``--balance``, ``--margins`` and ``--slack``."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from .files import Sheet, read_sheet
from .messages import listed
from .samples import Columns, _require, _select, _typed, read_pair

_HEADER = "column", "level", "value"


class Inputs(NamedTuple):
    """The rows to weight, what sets their targets, and the columns that are not fitted on."""

    train: pa.Table
    test: pa.Table | None
    margins: dict[str, Any] | None
    balanced: list[str]
    kept: Columns
    aside: dict[str, tuple[pa.ChunkedArray | None, ...]]


def read_balanced(args: Namespace, *aside: tuple[str, str | None, str | None]) -> Inputs:
    """Read TRAIN, and TEST or the margins. ``aside`` is as for `read_pair`."""
    if args.margins is None:
        train, test, kept, found = read_pair(args, *aside)
        header = Sheet(args.train, dict.fromkeys(train.column_names), None, [])
        if left_out := [name for name in args.balance if not header.find(name)]:
            raise ValueError(f"--balance: another flag leaves {listed(left_out)} out of the fit.")
        names = [_require("--balance", name, [header]) for name in args.balance]
        return Inputs(train, test, None, names, kept, found)
    given = _read_margins(args.margins, args)
    sheet = read_sheet(args.train, args.sep, args.encoding)
    margins = {_require(str(args.margins), name, [sheet]): given[name] for name in given}
    ignored = [_require("--ignore", name, [sheet]) for name in args.ignore]
    asked = [_require("--balance", name, [sheet]) for name in args.balance] or list(margins)
    if lacking := [name for name in asked if name not in margins]:
        raise ValueError(f"--balance: {args.margins} has no figure for {listed(lacking)}.")
    margins = {name: margins[name] for name in asked if name not in ignored}
    levels = {name: tuple(figure) for name, figure in margins.items() if isinstance(figure, dict)}
    text = {*levels, *(_require("--text", name, [sheet]) for name in args.text)}
    named = {flag: _require(flag, name, [sheet]) for flag, name, _ in aside if name}
    kinds = {named[flag]: kind for flag, name, kind in aside if name}
    kinds |= {name: "text" if name in text else None for name in margins}
    (columns,) = _typed([sheet], kinds, args, levels)
    found = {flag: (columns.get(named.get(flag, "")), None) for flag, *_ in aside}
    kept = _select(sheet, [_require("--keep", name, [sheet]) for name in args.keep])
    return Inputs(pa.table(columns).select(list(margins)), None, margins, [*margins], kept, found)


def _read_margins(path: Path, args: Namespace) -> dict[str, Any]:
    """Read a JSON object like the library's ``margins``, or a table with a row for each figure."""
    if path.suffix.lower() != ".json":
        return _from_table(path, args)
    try:
        margins = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise ValueError(f"{path} cannot be read as JSON: {error}.") from error
    if not isinstance(margins, dict):
        raise ValueError(f'{path} must hold one object, such as {{"age": 47.2}}.')
    return margins


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ValueError(f"{max(keys, key=keys.count)!r} is given twice")
    return dict(pairs)


def _from_table(path: Path, args: Namespace) -> dict[str, Any]:
    sheet = read_sheet(path, None, args.encoding)
    if not all(map(sheet.find, _HEADER)):
        raise ValueError(
            f"{path} needs the columns {listed(_HEADER)}, with an empty level for a mean, or a "
            f"name that ends in .json. Its columns are {listed(sheet.columns)}."
        )
    names, levels = (
        cells.cast(pa.string()).to_pylist() for cells in _select(sheet, _HEADER[:2]).values()
    )
    values = _typed([sheet], {"value": "number"}, args, {})[0]["value"].to_pylist()
    figures: dict[str, dict[str, Any]] = {}
    for name, level, value in zip(names, levels, values, strict=True):
        own, level = figures.setdefault((name or "").strip(), {}), (level or "").strip()
        if level in own or (own and "" in (level, *own)):
            raise ValueError(f"{path}: {name!r} needs one mean, or one row for each level.")
        own[level] = value
    return {name: own.get("", own) for name, own in figures.items()}
