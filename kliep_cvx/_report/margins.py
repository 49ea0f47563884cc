"""The report when there are targets but no test rows: what can be known, and no more."""

import math
from dataclasses import dataclass

import numpy as np

from .render import Table, shorten
from .result import Report, left_out

_HEADER = "margin", "training", "weighted", "target", "SMD before", "after"
_SHOWN = 40


@dataclass(frozen=True)
class Margin:
    """One target: a column's mean if ``level`` is None, and otherwise a level's share.

    The standardised differences are target minus sample, in training standard deviations.
    """

    column: str
    level: str | None
    training: float
    weighted: float
    target: float
    smd_before: float
    smd_after: float

    @property
    def label(self) -> str:
        return self.column if self.level is None else f"{self.column}: {self.level}"


@dataclass(frozen=True, repr=False)
class MarginsReport(Report):
    """A report with ``n_test`` of 0, in which every figure that needs test rows is NaN."""

    margins: tuple[Margin, ...] = ()

    def worst(self, count: int) -> list[Margin]:
        """Return the margins that were furthest off, in their own order."""
        sizes = [-max(abs(m.smd_before), abs(m.smd_after)) for m in self.margins]
        return [self.margins[index] for index in sorted(np.argsort(sizes, kind="stable")[:count])]

    def _table(self) -> Table:
        dates = {column.name for column in self.columns if column.kind == "date"}
        rows = [
            (
                shorten(m.label),
                *(_figure(v, m, m.column in dates) for v in (m.training, m.weighted, m.target)),
                *(f"{smd:z.2f}" for smd in (m.smd_before, m.smd_after)),
            )
            for m in self.worst(_SHOWN)
        ]
        return Table(_HEADER, rows, footer=left_out(len(self.margins) - len(rows)))


def _figure(value: float, margin: Margin, is_date: bool) -> str:
    if margin.level is not None:
        return f"{value:z.1%}"
    if is_date:
        return str(np.datetime64(math.floor(round(value, 3)), "D"))
    size = max(abs(margin.training), abs(margin.target))
    if not 1e-3 <= size < 1e12:
        return f"{value:z.4g}"
    return f"{value:z,.{max(0, 3 - math.floor(math.log10(size)))}f}"  # four digits, aligned
