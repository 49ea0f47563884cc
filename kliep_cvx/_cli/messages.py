"""Talk to the user on standard error, which keeps standard output for results."""

import sys
from collections.abc import Iterable

TOO_LARGE = (
    "Fit on a sample with --save, and run `kliep apply` on the rest in pieces; or in Python, pass "
    "Dask DataFrames to KLIEP.fit, which reads them a piece at a time."
)


def say(text: object) -> None:
    print(printable(str(text)), file=sys.stderr)


def printable(text: str) -> str:
    """Keep control codes from a file from driving the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def note(text: str) -> None:
    """Report a choice that was made on the user's behalf."""
    say(f"kliep: note: {text}")


def listed(values: Iterable[str], limit: int = 12) -> str:
    """Quote the first few names or cells, cutting long ones."""
    quoted = [repr(value if len(value) <= 60 else f"{value[:60]}...") for value in values]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more
