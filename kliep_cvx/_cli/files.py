"""Open what the user names: a text or Parquet file, a folder of Parquet, or standard input."""

import gzip
import re
import sys
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import pyarrow as pa
import pyarrow.parquet as pq

from .delimited import read_delimited
from .memory import require_room
from .messages import listed

_BLOCK_BYTES = 2**24
_UNNAMED = ("__index_level_", "__null_dask_index__")  # how pandas and Dask store row labels


class Sheet(NamedTuple):
    """A file's columns by name: text as it was written, or typed if ``separator`` is None."""

    path: Path
    columns: dict[str, pa.ChunkedArray]
    separator: str | None
    row_labels: list[str]  # the columns that were an index in pandas

    def find(self, name: str) -> str | None:
        """Return this file's spelling of a name; case, spaces and underscores may differ."""
        matches = [name] * (name in self.columns) or [c for c in self.columns if _same(c, name)]
        if len(matches) > 1:
            raise ValueError(f"{self.path}: {name!r} could be {listed(matches)}. Rename one.")
        return matches[0] if matches else None


def read_sheet(path: Path, separator: str | None, encoding: str) -> Sheet:
    """Read a folder, or a name that says so, as Parquet, and all else as delimited text."""
    try:
        if path.is_dir() or (path.suffix.lower() in {".parquet", ".pq"} and path.stat()):
            table, separator = _read_parquet(path), None
        else:
            table, separator = read_delimited(path, _read_bytes(path), separator, encoding)
    except (pa.ArrowInvalid, pa.ArrowTypeError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is damaged, or not what its name says: {error}") from error
    if not table.num_rows:
        raise ValueError(f"{path} has no data rows.")
    if twice := [name for name, count in Counter(table.column_names).items() if count > 1]:
        raise ValueError(f"{path} has more than one column named {listed(twice)}. Rename one.")
    columns = {name: table[name] for name in table.column_names if not name.startswith(_UNNAMED)}
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return Sheet(path, columns, separator, [name for name in columns if name in index])


def _same(*names: str) -> bool:
    return len({re.sub(r"[\s_]", "", normalize("NFKC", name)).casefold() for name in names}) == 1


def _read_bytes(path: Path) -> bytes:
    require_room(path, size := path.stat().st_size if path.is_file() else 0)
    blocks, opener = [], gzip.open if path.suffix.lower() == ".gz" else open
    with sys.stdin.buffer if str(path) == "-" else opener(path, "rb") as file:
        while block := file.read(max(size, _BLOCK_BYTES)):  # a lone block is never copied
            blocks.append(block)
            require_room(path, sum(map(len, blocks)))
    return b"".join(blocks)


def _read_parquet(path: Path) -> pa.Table:
    dataset = pq.ParquetDataset(path, partitioning="hive" if path.is_dir() else None)
    # Dask numbers its files without padding, and part.2 comes before part.10.
    parts = sorted(dataset.fragments, key=lambda f: re.sub(r"\d+", lambda n: f"{n[0]:0>9}", f.path))
    schemas = [dataset.schema, *(part.physical_schema for part in parts[1:])]
    schema = pa.unify_schemas(schemas, promote_options="permissive") if parts[1:] else schemas[0]
    require_room(path, 4 * len(schema) * sum(part.metadata.num_rows for part in parts))
    return pa.concat_tables([part.to_table(schema) for part in parts] or [schema.empty_table()])
