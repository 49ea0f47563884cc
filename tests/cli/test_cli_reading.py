"""Files as people save them give the table that a clean file gives, or a message."""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kliep_cvx._cli.arguments import build_parser
from kliep_cvx._cli.samples import read_pair

CLEAN = """\
unit price,city,sold,new
1234.5,Zürich,2024-01-31,true
-0.25,São Paulo,2024-02-01,false
,Zürich,2023-12-05,true
7,,,false
"""
EXPECTED = {
    "unit price": [1234.5, -0.25, None, 7],
    "city": ["Zürich", "São Paulo", "Zürich", None],
    "sold": [datetime(2024, 1, 31), datetime(2024, 2, 1), datetime(2023, 12, 5), None],
    "new": [1, 0, 1, 0],
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(stem, content):
    if isinstance(content, pa.Table):
        pq.write_table(content, f"{stem}.parquet")
        return f"{stem}.parquet"
    Path(f"{stem}.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return f"{stem}.csv"


def read(test, *flags, train=None):
    """Return the test table, read beside ``train`` or else beside a copy of itself."""
    paths = [write("train", test if train is None else train), write("test [1]", test)]
    return read_pair(build_parser().parse_args(["weights", *paths, *flags]))[1].to_pydict()


def column(*cells, separator=";"):
    return f"x{separator}n\n" + "".join(f'"{cell}"{separator}1\n' for cell in cells)


SAVED = {
    "clean": CLEAN,
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "empty rows": CLEAN.replace("true\n", "true\n\n  \n,,,\n") + ",,,\n\n",
    "title": "Sales\n\n" + CLEAN,
    "padded title": "Sales;;;\n;;;\n" + SEMICOLONS,
    "separator line": "sep=;\n" + SEMICOLONS,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "header spelling": CLEAN.replace("unit price,city", "Unit_Price , CITY"),
    "row labels": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "missing markers": CLEAN.replace("\n,", "\nn/a,").replace("7,,,", "7,NA,NULL,"),
    "minus sign": CLEAN.replace("-0.25", "−2.5E-1").replace("true", "TRUE"),
    "parquet": pa.table(
        {
            "new": [True, False, True, False],
            "city": pa.array(EXPECTED["city"]).dictionary_encode(),
            "sold": [date(2024, 1, 31), date(2024, 2, 1), date(2023, 12, 5), None],
            "unit price": [Decimal("1234.5"), Decimal("-0.25"), None, Decimal(7)],
        }
    ),
    "parquet of text": pa.table(EXPECTED | {"unit price": ["1234.5", "-0.25", "n/a", "7"]}),
}


@pytest.mark.parametrize("name", SAVED)
def test_saved_forms_read_like_the_clean_file(name):
    assert read(SAVED[name], train=CLEAN) == EXPECTED


@pytest.mark.parametrize(
    "form",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y",
     "%m/%d/%y", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT01:00:00+01:00"],
)  # fmt: skip
def test_date_spellings(form):
    days = EXPECTED["sold"][:3]
    assert read(column(*(day.strftime(form) for day in days)))["x"] == days


@pytest.mark.parametrize(
    ("cell", "flag", "value"),
    [
        ("1,234", ["--decimal", "point"], 1234),
        ("1,234", ["--decimal", "comma"], 1.234),
        ("1.234", ["--decimal", "comma"], 1234),
        ("01/02/2024", ["--date-order", "dmy"], datetime(2024, 2, 1)),
        ("01/02/2024", ["--date-order", "mdy"], datetime(2024, 1, 2)),
        ("24/01/31", ["--date-order", "ymd"], datetime(2024, 1, 31)),
    ],
)
def test_ambiguous_value_needs_its_flag(cell, flag, value):
    with pytest.raises(ValueError, match=f"row 1: '{cell}' is ambiguous.*{' '.join(flag)}"):
        read(column(cell, cell))
    assert read(column(cell, cell), *flag)["x"] == [value, value]


def test_between_commas_only_a_quoted_comma_is_ambiguous():
    assert read(column("1.234", "5", separator=","))["x"] == [1.234, 5]
    with pytest.raises(ValueError, match="--decimal"):
        read(column("1,234", "5", separator=","))


def test_other_columns_settle_a_value_and_outrank_the_flag(capsys):
    assert read("x;y\n1.234;0,5\n7;1\n")["x"] == [1234, 7]
    assert read("x;y\n1.234;0.5\n7;1\n", "--decimal", "comma")["x"] == [1.234, 7]
    assert "although --decimal says comma" in capsys.readouterr().err


def test_varied_markers_do_not_turn_a_count_into_text():
    with pytest.raises(ValueError, match="'-' is not a number"):
        read(column(0, 1, 1, 0, 1, "-", "?", "unknown"))


def test_marker_is_named_however_common_it_is():
    cells = column(1, 2, *["?"] * 20)
    with pytest.raises(ValueError, match=r"row 3: '\?' is not a number.*--na='\?'.*--text x"):
        read(cells)
    assert read(cells, "--na", "?")["x"] == [1, 2, *[None] * 20]
    assert read(cells, "--text", "X")["x"] == ["1", "2", *["?"] * 20]


def test_kind_is_decided_from_both_files():
    assert read(column(1, 1), train=column("A", "B", "C", 1))["x"] == ["1", "1"]
    assert read(column("", ""), train=column("A", "B"))["x"] == [None, None]
    with pytest.raises(ValueError, match=r"holds numbers, but train\.csv, column 'x' holds dates"):
        read(column(45322, 45323), train=column("2024-01-31", "2024-02-01"))


def test_parquet_categories_stay_categories():
    assert read(pa.table({"x": pa.array(["01", "2"]).dictionary_encode()})) == {"x": ["01", "2"]}


def test_hashes_and_apostrophes_lose_no_row():
    cells = ["#a", "'b", "c'", "#d"]
    assert read("x,n\n" + "".join(f"{cell},1\n" for cell in cells))["x"] == cells


@pytest.mark.parametrize("word", ["Ärger", "Привет", "姑坏", "👨‍🔧 ✅", "73 ℃ µ㎡ №", "é"])
def test_utf8_is_not_taken_for_a_windows_encoding(word):
    assert read(column(word, "a"))["x"] == [word, "a"]


def test_flags_name_the_encoding_and_the_separator():
    assert read(column("Łódź", "a").encode("cp1250"), "--encoding", "cp1250")["x"] == ["Łódź", "a"]
    assert read("x\n1,5\n2,5\n", "--sep", ";") == {"x": [1.5, 2.5]}


ROWS = "".join(f"r{i},{i}\n" for i in range(1, 7))
REFUSED = {
    "is empty": "\n",
    "is empty.": "",
    "no data rows": "x,y\n",
    "not text in UTF-8": b"PK\x03\x04\x14\x00\x00\x00\x81\x8d",
    "more than one column named 'x'": "x,x\n1,2\n",
    "column 2 has no name": "x,,z\n1,2,3\n",
    "looks like data.*--sep": "x\n1,5\n2,5\n",
    "data row 7 has 1 of 2 fields": f"x,y\n{ROWS}cut\n{ROWS}",
    "Line: 8.*a,1,5": f"x,y\n{ROWS}a,1,5\n{ROWS}",
    "closed quotes": f'x,y\n{ROWS}"a,1\n{ROWS}',
    "totals": f"x,y\n{ROWS}Total,21\n",
    "'2024-02-30' is not a date": column("2024-02-28", "2024-02-29", "2024-02-30"),
    "'01/31/2024' is not a date": column("31/01/2024", "30/01/2024", "01/31/2024"),
    "'2,5' is not a number": column("1.5", "3.5", "2,5"),
    r"'\$0.50'.*--text x": column(*(f"${i}.50" for i in range(20))),
    "holds list.*--ignore": pa.table({"x": [[1], [2]]}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusal_names_the_file_and_the_cause(message):
    with pytest.raises(ValueError, match=rf"^train\..*{message}"):
        read(REFUSED[message])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Sales,\nx,n\n1,1\n", "skipped 1 line(s) above the header"),
        ("x,n\n1,1\n,\n2,1\n", "skipped 1 empty row(s)"),
        ("x,n\n,\n1,1\n2,1\n,\n", "skipped 2 empty row(s)"),
        ("x\n1\n\n2\n", "skipped 1 empty row(s)"),
        (column("male", "Male"), "'Male', 'male' count as different"),
        (column("a", "b"), "read as categories: 'x'"),
        (column("1,5", "2"), "decimal commas"),
        (column("é", "a").encode("cp1252"), "read as cp1252"),
    ],
)
def test_choices_are_announced(content, said, capsys):
    read(content)
    assert said in capsys.readouterr().err
