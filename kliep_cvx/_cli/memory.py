"""Refuse a table that cannot fit in memory, before time is spent on it."""

import sys
from functools import cache
from pathlib import Path

from .messages import TOO_LARGE
from .spellings import DATABASE

_COPIES = 3  # at its peak, a run holds at least this many times a file's text or numbers


def require_room(path: Path, n_bytes: int) -> None:
    if _COPIES * n_bytes > _limit():
        raise ValueError(f"{path} is too large for {_limit() / 1e9:.1f} GB of memory. {TOO_LARGE}")


@cache
def _limit() -> float:
    """Ask DuckDB, which knows the limits of containers and job schedulers, and then ``ulimit``."""
    number, unit = DATABASE.sql("SELECT current_setting('memory_limit')").fetchall()[0][0].split()
    limits = [float(number) * 1024 ** ("KMGTP".find(unit[0]) + 1)]
    if sys.platform != "win32":
        import resource

        limits += [resource.getrlimit(cap)[0] for cap in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return float(min(limit for limit in limits if limit > 0))
