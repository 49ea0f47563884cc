"""What a file holds of one estimator."""

from typing import Any, NamedTuple

from ..._result import FitResult
from ..._types import Floats


class Saved(NamedTuple):
    """An estimator's arguments, its fit, and the training weights unless they were lazy."""

    params: dict[str, Any]
    result: FitResult[Any]
    weights: Floats | None
