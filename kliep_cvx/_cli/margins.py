"""Read published figures, in the layouts in which people publish and type them.

Every layout becomes a list of figures as they were written. Those are then grouped by the columns
that they describe, and read in the light of the training file.
"""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .._tables.derived import read_band
from .files import JSON, Sheet, json_sheet, loosely, read_json, read_sheet, suffix_of
from .messages import listed, note
from .parsing import TOTAL, WAYS, WrittenColumn, first_row, read_numbers

Names = tuple[str, ...]

_COLUMN = {"column", "variable", "characteristic", "name", "feature", "covariate", "var"}
_LEVEL = {"level", "category", "group", "statistic", "stat", "label", "class", "band"}
_PERCENT = {"%", "percent", "percentage", "pct", "percent(%)", "share(%)"}
_COUNTS = {"value", "target", "count", "n", "n(%)", "freq", "frequency", "population", "number"}
_SHARES = {"share", "proportion", "prop", *_PERCENT}
_STATISTICS = {"mean": "mean", "average": "mean", "avg": "mean", "median": "median", "sd": "sd"}
_SD = r"\b(s\.d\.?|st(an)?d(ard|\.)?( ?dev(iation|\.)?)?|st\.? ?dev\.?)(?!\w| ?err)"
_SIZES = {"n", "size", "samplesize"}
_CROSS = re.compile(r"(\s+(?:x|by)\s+|\s*[,;:*×&/\\|]\s*)")  # as in "sex x town"
# As in a paper's first table: "Age, mean (SD)" or "Sex, n (%)".
_REMARK = re.compile(r"(?i)[\s,_:—-]*\(?(?<![^\W_])((?:mean|median|sd|n|no\.)(?![^\W_]).*|%\)?)$")
_PAIR = re.compile(r"([^(\[±]+?)\s*(?:[(\[]([^()]+)[)\]]|(?:±|\+/-)\s*(.+))")  # 51 (3.2), 51 ± 3.2
_MOST_LEVELS = 20_000  # that are searched for a name; a column with more is no table's side
_QUALIFIER = re.compile(r"\s*(?:\((.*)\)|,(.*))$")  # a unit, or a level
_OTHER_STATISTICS = {"min", "max", "minimum", "maximum", "range", "iqr", "se", "variance", "mode"}
_CODE = re.compile(r"-?[\d.]+")
_BLANK = {"", "-", "–", "—", "na", "n/a", "nan"}


class Figure(NamedTuple):
    """A number as it was written. Its levels are empty for a mean, or may name a statistic."""

    columns: Names
    levels: Names
    text: str
    percent: str = ""  # beside a count, as in "147 (49%)"


def read_margins(
    args: Namespace, train: Sheet, only: Sequence[str], ignored: Sequence[str]
) -> tuple[dict[Any, Any], float | None, dict[str, Names]]:
    """Return the library's ``margins``, their size if stated, and each column's categories."""
    margins: dict[Names, Any] = {}
    size = None
    for path in args.margins:
        reader = _Reader(path, train, args)
        for columns, figure in reader.margins().items():
            if margins.setdefault(columns, figure) is not figure:
                raise ValueError(f"{path}: an earlier file has figures for {listed(columns)} too.")
        size = size or reader.size
    if lacking := [name for name in only if not any(name in columns for columns in margins)]:
        raise ValueError(f"--balance: the margins have no figure for {listed(lacking)}.")
    margins = {
        columns: figure
        for columns, figure in margins.items()
        if not set(columns) & set(ignored) and (not only or set(columns) <= set(only))
    }
    if not margins:
        raise ValueError("--balance and --ignore leave no figure of the margins to meet.")
    levels: dict[str, dict[str, None]] = {name: {} for columns in margins for name in columns}
    for columns, figure in margins.items():
        for key in figure if isinstance(figure, dict) else ():
            for name, level in zip(columns, key if columns[1:] else [key], strict=True):
                levels[name][level] = None
    categories = {name: _categories(train, name, tuple(found)) for name, found in levels.items()}
    return {c if c[1:] else c[0]: figure for c, figure in margins.items()}, size, categories


def _categories(train: Sheet, name: str, levels: Names) -> Names:
    """Return the levels if the column's cells are such; none if they are bands or statistics."""
    words = {loosely(level) for level in levels if not _CODE.fullmatch(level)} - {"(missing)"}
    if name not in train.written:
        return levels if "string" in str(train.columns[name].type) else ()
    if words:
        return levels if words & _cells(train, name) else ()
    return levels if first_row(train.columns[name], r"(?i)^\s*(true|false)\s*$") < 0 else ()


def _cells(train: Sheet, name: str) -> set[str]:
    """Return a column's distinct cells, unless it has too many for a table to list."""
    cells = train.columns[name]
    if pa.types.is_nested(cells.type) or len(distinct := cells.unique()) > _MOST_LEVELS:
        return set()
    return {loosely(str(cell)) for cell in distinct.to_pylist()}


class _Reader:
    """One file of margins."""

    def __init__(self, path: Path, train: Sheet, args: Namespace) -> None:
        self.path, self.train, self.args = path, train, args
        self.size: float | None = None
        self.separator: str | None = None
        self.has_counts = False
        self.columns_of = cache(self._columns_of)
        self.cells = cache(partial(_cells, train))

    def margins(self) -> dict[Names, Any]:
        """Return the figures for each column, or for each tuple of crossed ones."""
        if suffix_of(self.path) not in JSON:
            figures = list(self._from_table(read_sheet(self.path, None, self.args.encoding)))
        elif isinstance(value := read_json(self.path, self.args.encoding, _no_repeats), dict):
            figures = list(self._from_object(value))
        else:
            figures = list(self._from_table(json_sheet(self.path, value)))
        written = [text for figure in figures for text in (figure.text, figure.percent)]
        texts = pa.array([text.rstrip("% \xa0\u202f") for text in written], pa.string())
        point, comma = (read_numbers(texts, way).to_pylist() for way in WAYS["number"])
        self.numbers = {text: both for text, *both in zip(written, point, comma, strict=True)}
        sure = {p is None for p, c in self.numbers.values() if (p is None) != (c is None)}
        self.way = WAYS["number"][sure.pop()] if len(sure) == 1 else None
        groups: dict[Names, list[Figure]] = {}
        for figure in figures:
            groups.setdefault(figure.columns, []).append(figure)
        if sizes := groups.pop((), None):
            self.size = self._counts(sizes[:1])[0]
        if not groups:
            raise ValueError(f"{self.path} has no figures.")
        return {columns: self._margin(columns, group) for columns, group in groups.items()}

    def _columns_of(self, name: str) -> Names | None:
        """Return the training columns that a name stands for: none if it is the sample's size."""
        if found := self.train.find(name):
            return (found,)
        if loosely(name) in _SIZES:
            return ()
        crossed = [self.train.find(part) for part in _CROSS.split(name)[::2]]
        return tuple(filter(None, crossed)) if name and all(crossed) else None

    def _unknown(self, name: str) -> ValueError:
        return ValueError(
            f"{self.path}: {self.train.path} has no column {name!r}. Its columns are "
            f"{listed(self.train.others([]), 30)}."
        )

    def _from_object(self, margins: dict[str, Any]) -> Iterator[Figure]:
        for name, value in margins.items():
            if (columns := self.columns_of(name)) is None:
                raise self._unknown(name)
            for keys, leaf in _leaves(value):
                if not isinstance(leaf, str):
                    where = listed([name, *keys])
                    raise ValueError(
                        f"{self.path}: {where} must be a number, or an object of them."
                    )
                levels = _split(keys[0], name, len(columns)) if len(keys) == 1 else keys
                yield Figure(columns, levels, leaf)

    def _from_table(self, sheet: Sheet) -> Iterator[Figure]:
        self.separator = sheet.separator
        names = list(sheet.columns)
        cells = ([_text(cell) for cell in column.to_pylist()] for column in sheet.columns.values())
        rows = [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]
        own = [name for name in names if name and self.columns_of(name)]
        titles = {loosely(name): name for name in names}
        lists = [titles[title] for title in titles if title in _COLUMN] + names[:1]
        described = (self._described(row[lists[0]])[0] is not None for row in rows)
        # Below a training column's name stand its levels, and one may be named like a column.
        if all(described) if lists[0] in own else any(described):
            if names[0] in own and len(names) in (2, 3) and _CODE.match(names[-1]):  # no header
                titles = dict(zip(["value", "level"], names[:0:-1], strict=False))
                rows.insert(0, {name: name for name in names})
            return self._from_list(rows, lists[0], titles)
        others = {title: name for title, name in titles.items() if name not in own}
        if own and (across := self._across(names, own)):
            return self._from_crosstab(rows, own, across)
        if own and (value := self._value_column(others)):
            return self._from_cells(rows, own, value)
        if len(rows) == 1 and all(self._described(name)[0] is not None for name in names):
            listing = [{"column": name, "value": text} for name, text in rows[0].items()]
            return self._from_list(listing, "column", {"value": "value"})
        if names[0] == "" and (first := self._holding([row[""] for row in rows])):
            columns = {first if n == "" else n: cells for n, cells in sheet.columns.items()}
            return self._from_table(Sheet(sheet.path, columns, sheet.written, sheet.separator))
        if loosely(lists[0]) in _COLUMN:
            raise self._unknown(rows[0][lists[0]])
        raise ValueError(
            f"{self.path} needs the columns 'column', 'level' and 'value', or columns of "
            f"{self.train.path} beside one of counts, or a crossed table with a corner such as "
            f"'sex x town'. Its columns are {listed(names)}."
        )

    def _value_column(self, titles: dict[str, str]) -> str | None:
        """Return the column of figures. Counts go first, since they have more digits."""
        named = [name for name in titles.values() if name]
        for known in (_COUNTS, _SHARES):
            if (found := [titles[title] for title in titles if title in known])[1:]:
                raise ValueError(
                    f"{self.path}: {listed(found)} could each hold the figures. Keep one."
                )
            if found and named[1:]:
                note(f"{self.path}: took the figures from the column {found[0]!r}.")
            if found:
                self.has_counts = loosely(found[0]) in _COUNTS - {"value", "target"}
                return found[0]
        return named[0] if len(named) == 1 else None

    def _described(self, name: str) -> tuple[Names | None, str, str]:
        """Split a name such as "Age (years), mean (SD)" into its columns, qualifier and remark."""
        qualifier = remark = ""
        if self.columns_of(name) is None and (found := _REMARK.search(name)):
            name, remark = name[: found.start()], found[1]
        if self.columns_of(name) is None and (found := _QUALIFIER.search(name)):
            name, qualifier = name[: found.start()], (found[1] or found[2] or "").strip()
        return self.columns_of(name), qualifier, remark

    def _from_list(
        self, rows: list[dict[str, str]], key: str, titles: dict[str, str]
    ) -> Iterator[Figure]:
        """Read rows that name a column, or follow one that does, and give a level or statistics."""
        titles = {title: name for title, name in titles.items() if name != key}
        statistics = {name: word for name in titles.values() if (word := _statistic_of(name))}
        levels = [name for title, name in titles.items() if title in _LEVEL]
        rest = {t: name for t, name in titles.items() if name not in [*levels, *statistics]}
        if not (value := self._value_column(rest)) and not statistics:
            raise ValueError(
                f"{self.path} needs a column of figures named 'value'. It has {listed(rows[0])}."
            )
        name, remark, heading = "", "", False
        columns: Names | None = None
        waiting: dict[Names, str] = {}  # the columns that are named, but have no figure yet
        for row in rows:
            label, text = next(filter(None, map(row.get, levels)), ""), _written(row, value)
            stated = {statistic: row[n] for n, statistic in statistics.items() if _written(row, n)}
            if (found := self._described(row[key]))[0] is not None:
                name, (columns, qualifier, remark), heading = row[key], found, not (text or stated)
                if text and not label and _is_level(qualifier, remark, text):
                    label = qualifier
            elif row[key] and heading and not label:  # a level, indented below its column
                label = row[key]
            elif row[key]:
                raise self._unknown(row[key])
            if columns is None:
                raise self._unknown(name)
            waiting[columns] = "" if text or stated else waiting.get(columns, name)
            if stated:  # a count beside them is that of the people measured
                yield from (Figure(columns, (word,), cell) for word, cell in stated.items())
            elif text:
                split = _split(label, name, len(columns))
                yield from self._figures(columns, split, remark or value or "", text)
            elif label:
                raise ValueError(f"{self.path}: {name!r} has no figure for {label!r}.")
        if lacking := list(filter(None, waiting.values())):
            raise ValueError(f"{self.path} has no figure for {listed(lacking)}.")

    def _from_cells(
        self, rows: list[dict[str, str]], own: list[str], value: str
    ) -> Iterator[Figure]:
        """Read a row for each cell of a table. A blank level leaves its column out of that row."""
        merged = own[1:] and all(row[own[-1]] or self._is_total(row[own[0]]) for row in rows)
        above = dict.fromkeys(own, "")
        for row in rows:
            above = {name: row[name] or (above[name] if merged else "") for name in own}
            columns, levels = self._crossed(above)
            yield from self._figures(columns, levels, "", _written(row, value))

    def _from_crosstab(
        self, rows: list[dict[str, str]], own: list[str], across: str
    ) -> Iterator[Figure]:
        """Read a table whose header has the levels of one more column."""
        above = dict.fromkeys(own, "")
        for row in rows:
            above = {name: row[name] or above[name] for name in own}
            columns, levels = self._crossed(above)
            columns = (*columns[: len(levels)], across)
            for level in (name for name in row if name and name not in own):
                yield from self._figures(columns, (*levels, level), "", _written(row, level))

    def _figures(self, columns: Names, levels: Names, remark: str, text: str) -> Iterator[Figure]:
        """Yield a cell's figure, or the two of a cell such as "51 (3.2)" for "mean (SD)"."""
        title = levels[0] if len(levels) == 1 else "" if levels else remark
        words = list(map(_STATISTICS.get, re.findall(r"[a-z]+", re.sub(_SD, "sd", title.lower()))))
        pair = _PAIR.fullmatch(text)
        if any(words[:1]) and columns and loosely(title) not in self.cells(columns[0]):
            if words[:2] == ["mean", "sd"] and pair:
                yield Figure(columns, ("sd",), pair[2] or pair[3])
            if words[0] and (pair or words[1:] == [] or not levels):
                yield Figure(columns, (words[0],), pair[1] if pair else text)
                return
        if pair and pair[2] and (levels or "%" in remark + text):
            yield Figure(columns, levels, pair[1], pair[2].rstrip("% ") + "%")
        elif text:
            yield Figure(columns, levels, text.rstrip("%") + "%" if remark[:1] == "%" else text)

    def _crossed(self, row: dict[str, str]) -> tuple[Names, Names]:
        filled = {name: (self.columns_of(name) or (), cell) for name, cell in row.items() if cell}
        columns = tuple(column for found, _ in filled.values() for column in found)
        levels = (_split(cell, name, len(found)) for name, (found, cell) in filled.items())
        return columns, tuple(level for found in levels for level in found)

    def _across(self, names: list[str], own: list[str]) -> str | None:
        """Return the column whose levels the header has: named in the corner, or found by them."""
        levels = [name for name in names if name and name not in own and not self._is_total(name)]
        corner = self.columns_of(own[-1]) or ()
        if len(levels) < 2 or any(loosely(level) in _COUNTS | _SHARES for level in levels):
            return None
        return corner[-1] if corner[1:] else self._holding(levels, corner)

    def _holding(self, levels: list[str], taken: Names = ()) -> str | None:
        wanted = {loosely(level) for level in levels if not self._is_total(level)}
        cells = {name: self.cells(name) for name in self.train.others(taken)}
        found = [name for name, own in cells.items() if 2 * len(wanted & own) > len(wanted | own)]
        if len(found) > 1:
            raise ValueError(
                f"{self.path}: {listed(levels, 3)} could be levels of {listed(found)}. Name both "
                "columns in the table's corner, as in 'sex x town'."
            )
        return found[0] if found else None

    def _is_total(self, level: str, column: str | None = None) -> bool:
        if not re.match(TOTAL, level):
            return False
        return column is None or loosely(level) not in self.cells(column)

    def _margin(self, columns: Names, figures: list[Figure]) -> Any:
        """Return a mean, a dict of statistics, or a dict with each level's share or count."""
        figures = [
            figure for figure in figures if not any(map(self._is_total, figure.levels, columns))
        ]
        if len(figures) == 1 and figures[0].percent:  # a lone count says nothing
            figures = [figures[0]._replace(text=figures[0].percent)]
        keys = [figure.levels for figure in figures]
        if len(set(keys)) < len(keys) or (() in keys and keys[1:]) or not keys:
            raise ValueError(
                f"{self.path}: {listed(columns)} needs one mean, or one figure for each level. "
                "Names that differ only in case, spaces or underscores count as the same."
            )
        if keys == [()] and not columns[1:]:
            return self._statistic(figures[0])
        if wrong := [levels for levels in keys if len(levels) != len(columns)]:
            raise ValueError(
                f"{self.path}: {listed(wrong[0]) or 'a figure'} does not give one level for each "
                f"of {listed(columns)}. Write the levels as the columns are, such as 'f x north'."
            )
        statistics = [_statistic_of(levels[0]) for levels in keys]
        if not columns[1:] and all(statistics):
            return dict(zip(statistics, map(self._statistic, figures), strict=True))
        shares = dict(zip((k if k[1:] else k[0] for k in keys), self._counts(figures), strict=True))
        if len(shares) == 1 and figures[0].text.endswith("%") and not columns[1:]:
            return shares | self._remainder(columns[0], shares)
        # The library doubts counts that look like percentages, since it sees no title.
        counted = self.has_counts or all(figure.percent for figure in figures)
        is_tally = counted and not any(0 < count < 1 for count in shares.values())
        return Counter(shares) if is_tally else shares

    def _remainder(self, name: str, shares: dict[Any, float]) -> dict[str, float]:
        """Give the rest to the other of two levels, since a paper lists only "male: 49%"."""
        ((level, share),) = shares.items()
        cells = self._column(name).values.drop_null().to_pylist()
        others = {loosely(cell): cell for cell in cells if loosely(cell) != loosely(level)}
        listed_too = len({*map(loosely, cells)}) == 2
        return dict.fromkeys(others.values(), 1 - share) if listed_too and len(others) == 1 else {}

    def _column(self, name: str) -> WrittenColumn:
        cells = self.train.columns[name].cast(pa.string())
        return WrittenColumn(name, f"{self.train.path}, column {name!r}", cells, self.args.na)

    def _statistic(self, figure: Figure) -> Any:
        name, text = figure.columns[0], figure.text
        if self.numbers[text] == [None, None]:
            day = WrittenColumn(name, f"{self.path}, {name!r}", pa.chunked_array([[text]]), [])
            if not len(day.unread("date")):
                return day.parse("date", [], self.args.date_order, False)[0].as_py()
        (number,) = self._read([figure], self.way or self.args.decimal or self._plain_way(text))
        if not text.endswith("%"):
            return number
        # A column may itself hold percentages.
        readings = self._column(name).readings("number").values()
        largest = pc.max(min(readings, key=lambda values: values.null_count)).as_py()
        return number if (largest or 0) > 1 else number / 100

    def _counts(self, figures: list[Figure]) -> list[float]:
        """Read the figures of one table. 1.200 is judged by the company that it keeps."""
        percent = {
            figure.text.endswith("%") for figure in figures if any(self.numbers[figure.text])
        }
        if len(percent) > 1:
            raise ValueError(
                f"{self.path}: only some figures of {listed(figures[0].columns)} have a % sign. "
                "Give all of them as counts, or all as percentages."
            )
        readings = {
            way: [self.numbers[figure.text][i] for figure in figures]
            for i, way in enumerate(WAYS["number"])
        }
        ways = {way: values for way, values in readings.items() if None not in values}
        whole = [way for way, values in ways.items() if all(v.is_integer() for v in values)]
        hundred = [way for way, values in ways.items() if abs(sum(values) - 100) < 0.1]
        doubtful = [len(set(self.numbers[figure.text])) > 1 for figure in figures]
        if len(ways) == 1 or not any(doubtful) or hundred:
            way = next(iter(hundred or ways), "point")
        elif whole and (all(doubtful) or self.way in whole):
            way = whole[0]  # the shares are the same either way, or the file's own way gives counts
        elif whole and not self.args.decimal and min(readings[whole[0]]) > 100:
            way = whole[0]  # all are too large for percentages, so 1.200 is not 1.2 people
        else:
            way = self.args.decimal
        values = self._read(figures, way)
        if percent == {True}:
            return [round(value / 100, 12) for value in values]  # the last digit shows the rounding
        return values

    def _plain_way(self, text: str) -> str | None:
        """Between commas 1.234 is a fraction, as in any other file."""
        return "point" if self.separator in {",", None} and "," not in text else None

    def _read(self, figures: list[Figure], way: str | None) -> list[float]:
        values = []
        for figure in figures:
            point, comma = self.numbers[figure.text]
            where = f"{self.path}, {listed(figure.columns + figure.levels)}: {figure.text!r}"
            if point is None and comma is None:
                raise ValueError(f"{where} is not a number, a percentage or a date.")
            if way is None and None not in (point, comma) and point != comma:
                raise ValueError(
                    f"{where} is ambiguous: --decimal point reads it as {point:g}; --decimal comma "
                    f"reads it as {comma:g}. Pass one of these, or write no thousands mark."
                )
            values.append(
                comma if point is None or (way == "comma" and comma is not None) else point
            )
        return values


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(read := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"{max(keys, key=keys.count)!r} is given twice")
    return read


def _leaves(value: Any, keys: Names = ()) -> Iterator[tuple[Names, Any]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, key))
    else:
        yield keys, value


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _is_level(qualifier: str, remark: str, figure: str) -> bool:
    """Tell "Age (>65)" and "Smoker, never" from "Age (years)", whose figure is the column's own."""
    if loosely(qualifier) in {"", "%", "yes"}:
        return False
    is_share = "%" in remark + figure
    return bool(is_share or read_band(qualifier)) or loosely(qualifier) in _OTHER_STATISTICS


def _statistic_of(title: str) -> str | None:
    return _STATISTICS.get(re.sub(_SD, "sd", loosely(title)))


def _written(row: dict[str, str], column: str | None) -> str:
    """Return a row's figure, with the % sign that its column's title may have."""
    if column is None or row[column].lower() in _BLANK:
        return ""
    return row[column].rstrip("%") + "%" if loosely(column) in _PERCENT else row[column]


def _split(levels: str, name: str, count: int) -> Names:
    """Split "f x north" at the mark that the name "sex x town" has, or else at any such mark."""
    if count < 2 or not levels:
        return (levels,) if levels else ()
    mark = _CROSS.split(name)[1].strip()
    parts = re.split(rf"\s+{mark}\s+" if mark.isalpha() else re.escape(mark), levels)
    parts = parts if len(parts) == count else _CROSS.split(levels)[::2]
    return tuple(map(str.strip, parts)) if len(parts) == count else (levels,)
