"""The ways to write a number or a date, as SQL in ``v`` that gives null for any other text."""

# What a cell of text holds, with composed accents and without the spaces around it.
TRIMMED = r"nfc_normalize(regexp_replace(v::VARCHAR, '^[\s\pZ]+|[\s\pZ]+$', '', 'g'))"
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null")

# Amounts, times and dates that no spelling below covers: "$12", "(3.5)", "9:30", "EUR 1.50".
QUANTITY = r"regexp_matches(v, '^[^\pL\pN]*\pN|\d[.,]\d|^\pL{3,9}\.?[ -]\d{4}$')"


def _number(decimal: str, thousands: str) -> str:
    group = rf"[{thousands}''’\pZ]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    pattern = rf"[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    plain = f"translate(regexp_replace(v, '{group}', '', 'g'), '{decimal}−', '.-')"
    return f"""CASE WHEN regexp_full_match(v, '{pattern}') THEN try_cast({plain} AS DOUBLE)
        WHEN regexp_full_match(v, '(?i)[-+]?inf(inity)?') THEN try_cast(v AS DOUBLE)
        WHEN lower(v) = 'true' THEN 1 WHEN lower(v) = 'false' THEN 0 END"""


def _date(short: str, long: str | None) -> str:
    """Read dates in one order, given its formats with two- and four-digit years."""
    times = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S-%f", " %I:%M %p", " %I:%M:%S %p"]

    def parse(*days: str) -> str:
        formats = [day + time for day in days for time in times]
        return f"try_strptime(regexp_replace(v, '[/.]', '-', 'g'), {formats})"

    named = ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"]
    # The patterns come first because strptime would take "24" for the year 24.
    return rf"""CASE
        WHEN regexp_matches(v, '^\d{{4}}[-/.]\d\d?[-/.]\d') THEN
            coalesce(try_cast(v AS TIMESTAMPTZ)::TIMESTAMP, {parse("%Y-%m-%d")})
        WHEN regexp_matches(v, '^\d\d?[-/.]\d\d?[-/.]\d{{4}}( |$)') THEN
            {parse(long) if long else "NULL"}
        WHEN regexp_matches(v, '^\d\d?[-/]\d\d?[-/]\d\d( |$)|^\d\d\.\d\d\.\d\d( |$)') THEN
            {parse(short)}
        WHEN regexp_matches(v, '^\d\d?-\pL{{3}}-\d\d( |$)') THEN {parse("%d-%b-%y")}
        WHEN regexp_matches(v, '\d{{4}}') THEN {parse(*named)} END"""


# Each kind of column, and its readings under the names that the flags take.
READINGS = {
    "number": {"point": _number(".", ","), "comma": _number(",", ".")},
    "date": {
        "dmy": _date("%d-%m-%y", "%d-%m-%Y"),
        "mdy": _date("%m-%d-%y", "%m-%d-%Y"),
        "ymd": _date("%y-%m-%d", None),
    },
}
FLAGS = {"number": "--decimal", "date": "--date-order"}
