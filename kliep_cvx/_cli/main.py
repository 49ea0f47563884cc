"""Run a subcommand, and turn whatever goes wrong into one message and an exit status."""

import os
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .arguments import parse_arguments
from .messages import TOO_LARGE, glossary, say

_STOPS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
    if hasattr(signal, name)
]


def run() -> None:
    """Run the command as a process of its own."""
    for stop in _STOPS:
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, _interrupt)
    try:
        sys.exit(main())
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would complain when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    args = parse_arguments(sys.argv[1:] if argv is None else argv)
    try:
        from . import commands

        with _warnings_as_lines(args):
            status = getattr(commands, args.command)(args)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        say("kliep: interrupted")
        return 130
    except Exception as error:
        _tell("error", _describe(error), args)
        return 1
    return status or 0


def _interrupt(*_: object) -> None:
    """Unwind as after Ctrl-C, which removes the temporary files."""
    if not isinstance(sys.exception(), KeyboardInterrupt):  # a closing terminal signals twice
        raise KeyboardInterrupt


@contextmanager
def _warnings_as_lines(args: Namespace) -> Iterator[None]:
    """Show each warning once, after the result. Poor overlap is part of the result already."""
    from .. import OverlapWarning

    texts: dict[str, None] = {}

    def hold(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if not issubclass(category, OverlapWarning):
            texts[str(message)] = None

    usual, warnings.showwarning = warnings.showwarning, hold
    try:
        yield
    finally:
        warnings.showwarning = usual
    for text in texts:
        _tell("warning", text, args)


def _tell(kind: str, text: str, args: Namespace) -> None:
    say(f"kliep: {kind}: {text} {glossary(text, args)}".rstrip())


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"the data is too large for the memory that is free. {TOO_LARGE}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | OSError | RuntimeError):
        return str(error)
    return f"{type(error).__name__}: {error}"
