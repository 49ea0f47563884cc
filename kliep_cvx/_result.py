"""All that a fit keeps, besides the training weights."""

from dataclasses import dataclass
from typing import Generic

from ._ratio.interface import M
from ._report.result import Report
from ._tables.schema import Schema


@dataclass(frozen=True)
class FitResult(Generic[M]):
    """The outcome of the steps prepare, features and model, and diagnose."""

    schema: Schema
    model: M
    report: Report
