"""Keep a backend's exceptions, printing and signal handling from reaching the caller."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress

from .._program import SolverError

_STDOUT = 1
# Two threads that each saved and restored the descriptor could leave it pointing at nothing.
_stdout_lock = threading.RLock()


@contextmanager
def errors_as_solver_error(name: str) -> Iterator[None]:
    """Turn whatever a backend raises, such as for a missing licence, into a `SolverError`."""
    try:
        yield
    except Exception as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
        raise SolverError(f"Backend {name!r} failed ({reason}). Use another solver.") from error


@contextmanager
def stdout_discarded() -> Iterator[None]:
    """Discard what the whole process writes to standard output, from Python or from C."""
    with _stdout_lock, open(os.devnull, "w") as nowhere:
        _flush_stdout()
        saved = os.dup(_STDOUT)  # if it was closed, `nowhere` has just taken its number
        try:
            os.dup2(nowhere.fileno(), _STDOUT)
            with redirect_stdout(nowhere):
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
