"""Stage a command's output files, and draw its picture."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from .._atomic import atomic_write
from .writing import check_outputs


@contextmanager
def staged(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> Iterator[list[Path | None]]:
    """Check the outputs before any work, and put them in place only if all of it succeeds."""
    check_outputs([path for path in outputs if path], inputs)
    with ExitStack() as stack:
        yield [stack.enter_context(atomic_write(path)) if path else None for path in outputs]


def suffix_of(path: Path | None) -> str:
    return path.suffix.lower() if path else ""


def check_plot(path: Path) -> None:
    if find_spec("matplotlib") is None:
        raise ValueError('--plot needs matplotlib. In the source folder: pip install ".[plot]"')
    if suffix_of(path) not in {".png", ".svg", ".pdf"}:
        raise ValueError(f"Cannot draw {path}: --plot takes a .png, .svg or .pdf file.")


def draw(picture: str, subject: object, path: Path, suffix: str) -> None:
    """Save what the function ``picture`` of `kliep_cvx.plot` draws."""
    from matplotlib import pyplot

    from .. import plot

    pyplot.switch_backend("agg")  # needs no display
    figure = getattr(plot, picture)(subject).flat[0].figure
    figure.savefig(path, format=suffix[1:], dpi=150)
    pyplot.close(figure)
