"""All that a fit keeps, besides the training weights."""

from dataclasses import dataclass
from typing import Generic

from ._ratio.interface import M
from ._report.result import Report
from ._sampling.fingerprint import Fingerprint, KeptDesign
from ._tables.schema import Schema


@dataclass(frozen=True)
class FitResult(Generic[M]):
    """The columns, the model, the verdict on it, and which rows it was fitted to."""

    schema: Schema
    model: M
    report: Report
    fingerprints: tuple[Fingerprint, ...] = ()  # one for each table; none from an older file
    designs: tuple[KeptDesign | None, ...] = ()  # likewise; none from any file
