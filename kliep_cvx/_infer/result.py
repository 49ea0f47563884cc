"""An estimate as a plain object."""

import math
import textwrap
from dataclasses import dataclass, fields
from html import escape
from typing import Any

from .._report.result import Report

_LINE = 88


@dataclass(frozen=True, repr=False)
class Estimate:
    """A mean, a score or a difference of scores in the population that the test rows come from.

    Attributes
    ----------
    name : str
        What is estimated, such as "mean" or "accuracy less the baseline's".
    value, standard_error : float
        The estimate and its standard error.
    low, high : float
        The interval for the population's value. It leans towards a long tail.
    rows_low, rows_high : float
        The interval for the figure that the test rows themselves will give once all are labelled.
        NaN without test rows.
    level : float
        How often each interval is meant to hold its figure.
    uncorrected : float
        The same figure on the training rows, without importance weights.
    n_labels : int
        How many labelled test rows it rests on. If any, it does not rest on the assumption.
    without_labels : float
        The estimate under the assumption, which is ``value`` if there are no labels.
    assumption_p_value : float
        Of "the labels agree with ``without_labels``"; NaN if there are none.
    assumption : str
        What the estimate assumes, or what the labels said of that.
    conclusion : str
        With a baseline, which model is better, if that can be told; otherwise empty.
    cautions : tuple of str
        Reasons to doubt the interval; usually none.
    report : Report
        The report on the weights.
    """

    name: str
    value: float
    standard_error: float
    low: float
    high: float
    rows_low: float
    rows_high: float
    level: float
    uncorrected: float
    n_labels: int
    without_labels: float
    assumption_p_value: float
    assumption: str
    conclusion: str
    cautions: tuple[str, ...]
    report: Report
    _note: str = ""

    def __repr__(self) -> str:
        paragraphs = [textwrap.fill(text, _LINE) for text in self._paragraphs()]
        figures = [f"{label:<24}{value}" for label, value in self._figures()]
        return "\n".join([self._headline(), *figures, "", *paragraphs])

    def _repr_html_(self) -> str:
        rows = (f"<tr><td>{escape(a)}</td><td>{escape(b)}</td></tr>" for a, b in self._figures())
        paragraphs = "".join(f"<p>{escape(text)}</p>" for text in self._paragraphs())
        headline = f"<p><strong>{escape(self._headline())}</strong></p>"
        return f"<div>{headline}<table>{''.join(rows)}</table>{paragraphs}</div>"

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes, with the report's, as plain values that are valid JSON."""
        values = {f.name: plain(getattr(self, f.name)) for f in fields(self) if f.name[0] != "_"}
        return values | {"cautions": list(self.cautions), "report": self.report.to_dict()}

    def _shown(self, value: float) -> str:
        return rounded(value, self.high - self.low)

    def _headline(self) -> str:
        value, low, high = map(self._shown, (self.value, self.low, self.high))
        return f"{self.name} in the test population: {value} ({self._interval(low, high)})"

    def _interval(self, low: str, high: str) -> str:
        return f"{100 * self.level:g}% interval {low} to {high}"

    def _figures(self) -> list[tuple[str, str]]:
        own = self._interval(self._shown(self.rows_low), self._shown(self.rows_high))
        return [
            ("uncorrected", self._shown(self.uncorrected)),
            *[("without the labels", self._shown(self.without_labels))] * bool(self.n_labels),
            *[("on these test rows", own)] * (not math.isnan(self.rows_low)),
            ("verdict on the weights", self.report.verdict),
        ]

    def _paragraphs(self) -> list[str]:
        cautions = (f"Caution: {text}" for text in self.cautions)
        return [text for text in (self.conclusion, *cautions, self._note, self.assumption) if text]


def rounded(value: float, width: float) -> str:
    """Show the digits that matter beside an interval of this width."""
    if not 1e-9 < width < 1e12 or width < 1e-12 * abs(value):
        return f"{value:z.4g}"
    return f"{value:z,.{max(1 - math.floor(math.log10(width)), 0)}f}"


def plain(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
