"""The result of monitoring: a list of rows that prints as a table."""

import math
import textwrap
from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

from ..._report.render import shorten
from ..._report.result import Report
from ..._shift.two_sample_test import ALPHA
from ..result import Estimate, plain, rounded

_LINE = 88
_LEFT = {"batch", "verdict", "leading columns"}


class Monitoring(list[dict[str, Any]]):
    """A list with a dict for each batch, so ``pandas.DataFrame(table)`` loads it.

    The keys are ``batch``, ``rows``, ``verdict``, ``p_value`` (adjusted for the number of batches),
    ``kl_divergence``, ``leading_columns`` and ``note``. With an estimate, there are also
    ``estimate``, ``low``, ``high``, ``labels`` and ``assumption_p_value`` (adjusted likewise).

    Attributes
    ----------
    reports, estimates : dict
        The :class:`Report` and the :class:`Estimate` of each batch that has one, by its name.
    """

    def __init__(
        self,
        rows: Iterable[dict[str, Any]],
        reports: dict[str, Report],
        estimates: dict[str, Estimate],
        assumption: str = "",
    ) -> None:
        super().__init__(rows)
        self.reports, self.estimates, self._assumption = reports, estimates, assumption

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        pads = [str.ljust if title in _LEFT else str.rjust for title in cells[0]]
        lines = [
            "  ".join(pad(cell, n) for pad, cell, n in zip(pads, row, widths, strict=True)).rstrip()
            for row in cells
        ]
        return "\n".join([*lines, "", *(textwrap.fill(text, _LINE) for text in self._remarks())])

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for tag, row in zip(["th", *["td"] * len(self)], self._cells(), strict=True)
        )
        remarks = "".join(f"<p>{escape(text)}</p>" for text in self._remarks())
        return f"<div><table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>{remarks}</div>"

    def to_dict(self) -> dict[str, list[Any]]:
        """Return a list for each key, of plain values that are valid JSON."""
        return {key: [plain(row[key]) for row in self] for key in self[0]}

    def _cells(self) -> list[list[str]]:
        widths = sorted(estimate.high - estimate.low for estimate in self.estimates.values())
        shown = [dict(self._shown(row, widths[len(widths) // 2] if widths else 1)) for row in self]
        return [list(shown[0]), *(list(row.values()) for row in shown)]

    def _shown(self, row: dict[str, Any], width: float) -> Iterator[tuple[str, str]]:
        yield from [("batch", shorten(row["batch"])), ("rows", f"{row['rows']:,}")]
        yield from [("verdict", row["verdict"]), ("p-value", _p(row["p_value"]))]
        yield "KL", "" if math.isnan(row["kl_divergence"]) else f"{row['kl_divergence']:.3f}"
        if self.estimates:
            value, low, high = (rounded(row[key], width) for key in ("estimate", "low", "high"))
            known = row["batch"] in self.estimates
            yield from [("estimate", value * known), ("interval", f"{low} to {high}" * known)]
        if any(estimate.n_labels for estimate in self.estimates.values()):
            yield "labels", f"{row['labels']:,}"
            p = row["assumption_p_value"]
            yield (
                "assumption",
                "untested" if math.isnan(p) else "REFUTED" if p < ALPHA else "not refuted",
            )
        yield "leading columns", ", ".join(shorten(name, 20) for name in row["leading_columns"])

    def _remarks(self) -> Iterator[str]:
        count = len(self.reports)
        yield f"P-values are adjusted for {count} batch{'es' * (count != 1)}."
        for first in list(self.estimates.values())[:1]:
            yield (
                f"The estimate is the {first.name}, with a {100 * first.level:g}% interval for the "
                f"population behind each batch. Uncorrected: {first._shown(first.uncorrected)}."
            )
            yield self._assumption
        batches: dict[str, list[str]] = {}
        for row in (row for row in self if row["note"]):
            batches.setdefault(row["note"], []).append(shorten(row["batch"]))
        yield from (f"{', '.join(names)}: {note}" for note, names in batches.items())


def _p(value: float) -> str:
    if math.isnan(value):
        return ""
    return "<0.001" if value < 0.001 else f"{math.floor(value * 1000) / 1000:.3f}"
