"""Write a file whole or not at all."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_MAX_LINKS = 40  # as many as Linux follows


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` if the block succeeds.

    A stream that is already open, such as /dev/stdout, is added to instead.
    """
    if (descriptor := open_descriptor(Path(path))) is not None:
        with TemporaryDirectory() as folder, open(descriptor, "wb", closefd=False) as stream:
            yield Path(folder, "whole")
            with Path(folder, "whole").open("rb") as whole:
                shutil.copyfileobj(whole, stream)
        return
    target = Path(path).resolve()  # through a link, so that the link survives
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    temporary = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield temporary
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def open_descriptor(path: Path) -> int | None:
    """Return the file descriptor that a path stands for, as /dev/stdout does for 1."""
    for _ in range(_MAX_LINKS):
        path = path.parent.resolve() / path.name
        if found := re.fullmatch(rf"/(?:dev|proc/{os.getpid()})/fd/(\d+)", str(path)):
            return int(found[1])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
