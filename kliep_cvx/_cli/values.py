"""Parse the values of flags. Nothing here may import the numerical stack."""

import codecs
from argparse import ArgumentTypeError
from pathlib import Path


def sigma(text: str) -> str | float | list[float]:
    if text == "auto":
        return text
    try:
        widths = [float(part) for part in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not auto, a number or a list like 0.5,1,2") from None
    return widths if len(widths) > 1 else widths[0]


def slack(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number, or a list like 0,0.05") from None


def separator(text: str) -> str:
    separator = "\t" if text in {"tab", r"\t"} else text
    if len(separator) != 1 or separator in '"\r\n':
        raise ArgumentTypeError(f"{text!r} cannot separate fields; give one character, or tab")
    return separator


def encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError:
        raise ArgumentTypeError(f"{text!r} is not an encoding, such as cp1250") from None


def table_path(text: str) -> Path | None:
    if Path(text).suffix.lower() in {".xlsx", ".xls", ".json", ".gz", ".zip"}:
        raise ArgumentTypeError(f"cannot write {text}; the formats are .csv, .tsv and .parquet")
    return None if text == "-" else Path(text)
