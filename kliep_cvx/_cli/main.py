"""Run a subcommand, and turn whatever goes wrong into one message and an exit status."""

import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence

from .arguments import build_parser, misuse
from .messages import TOO_LARGE, say


def run() -> None:
    """Run the command as a process of its own."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    try:
        sys.exit(main())
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would complain when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    parser = build_parser()
    args = parser.parse_args(argv or ["--help"])
    if str(getattr(args, "train", "")) == str(getattr(args, "test", "")) == "-":
        parser.error("only one file can come from standard input")
    if fault := misuse(args):
        parser.error(fault)
    try:
        from . import commands, estimating

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            home = estimating if args.command in ("estimate", "monitor") else commands
            getattr(home, args.command)(args)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        say("kliep: interrupted")
        return 130
    except Exception as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):  # inside DuckDB
            say("kliep: interrupted")
            return 130
        say(f"kliep: error: {_describe(error)}")
        return 1
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        say(f"kliep: warning: {message}")
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryException":
        return f"the data is too large for the memory that is free. {TOO_LARGE}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | OSError | RuntimeError):
        # The library names its arguments; a file such as X_train.csv keeps its name.
        named = r"(?<!\S)(?:X_(train|test)|(train|test)_(weight|groups))(?=[.,]?(\s|$))"
        return re.sub(named, _flag_of, str(error))
    return f"{type(error).__name__}: {error}"


def _flag_of(name: re.Match[str]) -> str:
    flag = "--row-weight" if name[3] == "weight" else "--group"
    return name[1].upper() if name[1] else f"{flag} in {name[2].upper()}"
