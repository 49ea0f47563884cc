"""Write and read the file. docs/saved-format.md describes it."""

import json
import math
import os
import zipfile
from collections.abc import Callable
from typing import IO, Any, TypeVar

import numpy as np

from .. import __version__
from .._atomic import atomic_write
from .._result import FitResult
from .._types import Floats
from .codec import Arrays, decode, encode
from .params import read_params, write_params

T = TypeVar("T")

FORMAT = "kliep_cvx"
VERSION = 1
_MAX_HEADER_BYTES = 64 * 2**20
_MAX_BYTES = 4 * 2**30


class _Refusal(ValueError):
    """A cause that is already worded for the user."""


def write_model(
    path: str | os.PathLike[str], params: dict[str, Any], fitted: FitResult, weights: Any
) -> None:
    arrays: Arrays = {} if weights is None else {"weights": np.asarray(weights)}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "params": write_params(params),
        "model": encode(fitted, arrays),
    }
    arrays["header"] = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    try:
        _check_sizes({f"{name}.npy": array.nbytes + 1024 for name, array in arrays.items()})
    except _Refusal as error:
        raise ValueError(f"Cannot save {path}: {error} Use pickle for this model.") from None
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def read_model(path: str | os.PathLike[str], build: Callable[..., T]) -> T:
    """Return ``build(params, fitted, weights)``, whose failure also means a damaged file."""
    with open(path, "rb") as file:
        try:
            return build(*_read(file))
        except _Refusal as error:
            raise ValueError(f"Cannot load {path}: {error}") from None
        except Exception as error:  # damage can surface from zipfile, NumPy or json as anything
            raise ValueError(
                f"Cannot load {path}: it is truncated, damaged or not a kliep_cvx model "
                f"({type(error).__name__}: {error}). Copy or save it again."
            ) from error


def _read(file: IO[bytes]) -> tuple[dict[str, Any], FitResult, Floats | None]:
    with zipfile.ZipFile(file) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
        _check_sizes(sizes)
        header = None
        if "header.npy" in sizes:
            header = json.loads(_read_array(archive, "header.npy").tobytes())
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise _Refusal("it is not a kliep_cvx model. Pass a file that KLIEP.save wrote.")
        if header["version"] > VERSION:
            raise _Refusal(
                f"it has format version {header['version']}, newer than the {VERSION} that this "
                "release reads. Upgrade kliep_cvx."
            )
        arrays = {name.removesuffix(".npy"): _read_array(archive, name) for name in sizes}
    fitted = decode(header["model"], FitResult, arrays)
    if not np.isfinite(fitted.ratio.log_weights(fitted.centers[:1])).all():
        raise ValueError("its weights are not finite")
    return read_params(header["params"], fitted), fitted, arrays.get("weights")


def _check_sizes(sizes: dict[str, int]) -> None:
    if sum(sizes.values()) > _MAX_BYTES or sizes.get("header.npy", 0) > _MAX_HEADER_BYTES:
        raise _Refusal(
            f"it is too large, at {sum(sizes.values()) / 2**20:,.0f} MiB unpacked. The limits are "
            f"{_MAX_BYTES // 2**20:,} MiB in all and {_MAX_HEADER_BYTES // 2**20} MiB of header."
        )


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        # NumPy allocates what the array claims to need before it reads a byte.
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize > archive.getinfo(name).file_size:
            raise _Refusal(f"its array {name} claims to be larger than it is. Save it again.")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
