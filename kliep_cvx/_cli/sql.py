"""Run DuckDB, offline and the same way on every machine."""

from functools import cache

import duckdb
import pyarrow as pa


@cache
def database() -> duckdb.DuckDBPyConnection:
    """Return a connection that fetches no extension and writes nothing to disk."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
        }
    )
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def evaluate(expression: str, values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Apply an SQL expression in ``v`` to each of the values, in order."""
    return pa.table(database().from_arrow(pa.table({"v": values})).project(expression))[0]
