"""Write the weights, and guard the files that they go to."""

import csv
import io
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .._atomic import open_descriptor

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_NUMBER = re.compile(r"\s*[-+][\d.,]*([eE][-+]?\d+)?")


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse to overwrite an input or another output, under any of its names."""
    for i, output in enumerate(outputs):
        if any(_same(output, other) for other in inputs):
            raise ValueError(f"Cannot write {output}: it is an input. Give another name.")
        if any(
            other.is_dir() and output.resolve().is_relative_to(other.resolve()) for other in inputs
        ):
            raise ValueError(f"Cannot write {output}: its folder is an input. Give another name.")
        if any(_same(output, other) for other in outputs[:i]):
            raise ValueError(f"Cannot write two outputs to {output}. Give another name.")
        locked = output.parent.is_dir() and not os.access(output.resolve().parent, os.W_OK)
        if locked and open_descriptor(output) is None:
            raise ValueError(f"Cannot write {output}: its folder is read-only.")


def check_kept(names: Sequence[str]) -> None:
    if clash := [name for name in names if name.strip().lower() == "weight"]:
        raise ValueError(f"Cannot keep {clash[0]!r}: the output has a column of that name.")


def write_weights(
    weights: Sequence[float], kept: Mapping[str, pa.ChunkedArray], path: Path | None, suffix: str
) -> None:
    """Write the kept columns and the weights, in the format that ``suffix`` stands for."""
    table = pa.table({**kept, "weight": weights})
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as in a file, whatever the locale
        _write_text(table, sys.stdout, ",")
        sys.stdout.flush()
    elif suffix in {".parquet", ".pq"}:
        pq.write_table(table, path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            _write_text(table, file, "\t" if suffix == ".tsv" else ",")


def _same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


def _write_text(table: pa.Table, file: TextIO, separator: str) -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerow(map(_defused, table.column_names))
    for batch in table.to_batches(65_536):
        *kept, weights = batch.columns
        text = weights.cast(pa.string())  # many times faster than Python's, with the same digits
        with_point = pc.binary_join_element_wise(text, "0", ".")  # so that 1 is read as a float
        text = pc.if_else(pc.ascii_is_decimal(text), with_point, text)
        if kept:
            cells = (map(_defused, column.to_pylist()) for column in kept)
            writer.writerows(zip(*cells, text.to_pylist(), strict=True))
        else:
            file.write("\n".join(text.to_pylist()) + "\n")


def _defused(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
