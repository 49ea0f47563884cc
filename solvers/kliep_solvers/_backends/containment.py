"""Keep a backend's exceptions, printing and signal handling from reaching the caller."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from typing import Any

from .._program import SolverError

_STDOUT = 1
# ECOS, SCS and OSQP each swap the process's Ctrl-C handler during a call, as we may swap standard
# output. Two threads that each saved and restored them could leave the wrong one in place.
BACKEND_LOCK = threading.RLock()


@contextmanager
def errors_as_solver_error(name: str) -> Iterator[None]:
    """Turn whatever a backend raises, such as for a missing licence, into a `SolverError`."""
    try:
        yield
    except Exception as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
        raise SolverError(f"Backend {name!r} failed ({reason}). Use another solver.") from error


@contextmanager
def errors_as_wrong_option(name: str, options: Mapping[str, Any]) -> Iterator[None]:
    """Blame the user's options for a failure on a trivial program."""
    try:
        yield
    except SolverError as error:
        raise ValueError(
            f"Solver {name!r} cannot take the options {dict(options)!r}: {error.__cause__}. "
            "Its own manual lists their names and types."
        ) from error


class _OtherThreadsOnly:
    """A text stream that drops what the thread that made it writes."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._muted = stream, threading.get_ident()

    def write(self, text: str) -> int:
        muted = threading.get_ident() == self._muted or self._stream is None
        return len(text) if muted else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def stdout_discarded() -> Iterator[None]:
    """Discard what this thread prints. What C prints goes too, unless there are other threads."""
    alone = threading.active_count() == 1
    with (
        BACKEND_LOCK,
        _descriptor_discarded() if alone else nullcontext(),
        redirect_stdout(_OtherThreadsOnly(sys.stdout)),
    ):
        yield


@contextmanager
def _descriptor_discarded() -> Iterator[None]:
    with open(os.devnull, "w") as nowhere:
        _flush_stdout()
        saved = os.dup(_STDOUT)  # if it was closed, `nowhere` has just taken its number
        try:
            os.dup2(nowhere.fileno(), _STDOUT)
            yield
        finally:
            _flush_stdout()
            os.dup2(saved, _STDOUT)
            os.close(saved)


@contextmanager
def interrupt_deferred() -> Iterator[None]:
    """Hold Ctrl-C back from this thread until the end, where the system can."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _flush_stdout() -> None:
    """Empty Python's buffer and C's, or their text would come out on the wrong side of a switch."""
    if sys.__stdout__:
        with suppress(OSError, ValueError):  # closed, which is for its next writer to find
            sys.__stdout__.flush()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
