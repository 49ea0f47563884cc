"""All that a fit keeps, besides the training weights."""

from dataclasses import dataclass
from typing import Generic

from ._data.schema import Schema
from ._models.interface import M
from ._report.result import Report


@dataclass(frozen=True)
class FitResult(Generic[M]):
    """The outcome of the steps prepare, features and model, and diagnose."""

    schema: Schema
    model: M
    report: Report
