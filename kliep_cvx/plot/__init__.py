"""Pictures of a fit, drawn from the summaries that a model keeps. They need matplotlib."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        'kliep_cvx.plot needs matplotlib, the plot extra. In a clone: pip install ".[plot]"'
    ) from error

from ._balance import balance, contributions
from ._batches import batches
from ._column import column
from ._comparison import comparison
from ._lcv import lcv
from ._overview import overview
from ._weights import weights

__all__ = [
    "balance",
    "batches",
    "column",
    "comparison",
    "contributions",
    "lcv",
    "overview",
    "weights",
]
