"""The ways to write a number or a date, as SQL in ``v`` that gives null for any other text."""

from collections.abc import Callable
from contextlib import suppress

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

# The same on every machine: it fetches no extension and writes nothing to disk.
DATABASE = duckdb.connect(config={"autoload_known_extensions": False, "temp_directory": ""})
DATABASE.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
_OFFSET = r"(:\d\d|\.\d+) (?:\+|(-))(\d\d):?(\d\d)$"  # after a space: 10:00 +0530


def _number(decimal: str, thousands: str) -> str:
    group = rf"[{thousands}''’\pZ]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    pattern = rf"[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    plain = f"translate(regexp_replace(v, '{group}', '', 'g'), '{decimal}−', '.-')"
    return f"""CASE WHEN regexp_full_match(v, '{pattern}') THEN try_cast({plain} AS DOUBLE)
        WHEN regexp_full_match(v, '(?i)[-+]?inf(inity)?') THEN try_cast(v AS DOUBLE)
        WHEN lower(v) = 'true' THEN 1 WHEN lower(v) = 'false' THEN 0 END"""


def _date(short: str, *long: str) -> str:
    """Read dates in one order, given its formats with two- and four-digit years."""
    times = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S-%f", " %I:%M %p", " %I:%M:%S %p"]
    local = rf"regexp_replace(v, '{_OFFSET}', '\1')"
    offset = rf"regexp_replace(regexp_extract(v, '{_OFFSET}'), '{_OFFSET}', '\2\3:\4')"

    def parse(*days: str) -> str:
        formats = [day + time for day in days for time in times]
        return f"try_strptime(translate({local}, '/.', '--'), {formats})" if days else "NULL"

    named = ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"]
    # The patterns come first because strptime would take "24" for the year 24.
    return rf"""CASE WHEN regexp_matches(v, '^\d{{4}}[-/.]\d\d?[-/.]\d') THEN
            coalesce(try_cast({local} AS TIMESTAMPTZ)::TIMESTAMP, {parse("%Y-%m-%d")})
        WHEN regexp_matches(v, '^\d\d?[-/.]\d\d?[-/.]\d{{4}}( |$)') THEN {parse(*long)}
        WHEN regexp_matches(v, '^\d\d?[-/]\d\d?[-/]\d\d( |$)|^\d\d\.\d\d\.\d\d( |$)') THEN
            {parse(short)}
        WHEN regexp_matches(v, '^\d\d?-\pL{{3}}-\d\d( |$)') THEN {parse("%d-%b-%y")}
        WHEN regexp_matches(v, '\d{{4}}') THEN {parse(*named)}
        END - coalesce(try_cast({offset} AS INTERVAL), INTERVAL 0 DAY)"""


# Each kind of column, and its readings under the names that the flags take.
READINGS = {
    "number": {"point": _number(".", ","), "comma": _number(",", ".")},
    "date": {
        "dmy": _date("%d-%m-%y", "%d-%m-%Y"),
        "mdy": _date("%m-%d-%y", "%m-%d-%Y"),
        "ymd": _date("%y-%m-%d"),
    },
}
FLAGS = {"number": "--decimal", "date": "--date-order"}


def evaluate(sql: str, values: pa.Array) -> pa.Array:
    """Apply an SQL expression in ``v`` to each of the values, in order."""
    return pa.table(DATABASE.from_arrow(pa.table({"v": values})).project(sql))[0].combine_chunks()


def plain_readings(cells: pa.Array, clean: Callable[[pa.Array], pa.Array]) -> dict[str, dict]:
    """Read text that leaves no doubt by a cast, which is many times faster than the SQL."""
    head = clean(cells[:1000])  # enough to show a decimal mark; and a cast of all is slow to fail
    for kind, type_ in [("number", "float64"), ("date", "timestamp[us]")]:
        with suppress(pa.ArrowInvalid):
            head.cast(type_)
            ways = list(READINGS[kind])
            if kind == "number" and first_row(head, r"(^|\D)0\.|\.(\d\d?|\d{4,})$") >= 0:
                ways = ["point"]
            elif kind == "number" and pc.any(pc.match_substring(cells, ".")).as_py():
                break  # 1.234 could also be a thousand
            return {kind: dict.fromkeys(ways, clean(cells).cast(type_).combine_chunks())}
    return {}


def first_row(text: pa.Array, pattern: str) -> int:
    return int(pc.index(pc.match_substring_regex(text, pattern), True).as_py())
