"""Check the weights that users give their rows."""

from typing import Any

import numpy as np

from .._types import Floats


def checked_weight(role: str, length: int, weight: Any) -> Floats:
    try:
        values = np.asarray(weight, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{weight_name(role)} must hold numbers.") from error
    check_weight_shape(values.shape, length, role)
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise ValueError(f"{weight_name(role)} must be finite and at least 0 on every row.")
    return values


def check_weight_shape(shape: tuple[int, ...], length: int, role: str) -> None:
    if shape != (length,):
        raise ValueError(
            f"{weight_name(role)} must have one number for each of the {length} rows of {role}, "
            f"got shape {shape}."
        )


def check_total(total: float, role: str) -> float:
    if not 0 < total < np.inf:
        raise ValueError(f"{weight_name(role)} must have a positive, finite sum, got {total}.")
    return float(total)


def weight_name(role: str) -> str:
    return f"{role.removeprefix('X_')}_weight"
