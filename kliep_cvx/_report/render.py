"""Lay a report out for a terminal or a notebook. Users' text is escaped in both."""

import textwrap
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .result import Report

_HEADER = ("column", "SMD before", "SMD after", "KS before", "KS after", "unmatched")
_SHOWN_COLUMNS = 20


def as_text(report: "Report") -> str:
    figures, table = _figures(report), [_HEADER, *_column_rows(report)]
    width = max(len(row[0]) for row in table)
    return "\n".join(
        [
            f"Verdict: {report.verdict}",
            textwrap.fill(report.advice, 88),
            "",
            *(f"{label:<24}{value}" for label, value in figures),
            "",
            *(f"{name:<{width}}" + "".join(f"{c:>12}" for c in cells) for name, *cells in table),
            *_left_out(report),
        ]
    )


def as_html(report: "Report") -> str:
    def row(cells: tuple[str, ...], tag: str = "td") -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return (
        f"<div><p><strong>Verdict: {escape(report.verdict)}.</strong> {escape(report.advice)}</p>"
        f"<table>{''.join(map(row, _figures(report)))}</table>"
        f"<table>{row(_HEADER, 'th')}{''.join(map(row, _column_rows(report)))}</table>"
        f"<p>{''.join(_left_out(report))}</p></div>"
    )


def shorten(name: str, length: int = 36) -> str:
    """Return a name without control characters, cut in the middle if it is long."""
    name = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in name)
    return name if len(name) <= length else f"{name[: length // 2]}...{name[3 - length // 2 :]}"


def _figures(report: "Report") -> list[tuple[str, str]]:
    causes = ", ".join(map(shorten, report.unmatched_columns[:_SHOWN_COLUMNS]))
    return [
        ("rows", f"{report.n_train:,} training, {report.n_test:,} test"),
        (
            "effective sample size",
            f"{report.effective_sample_size:,.1f} ({report.effective_share:.1%})",
        ),
        (
            "largest weight",
            f"{report.largest_weight:.4g} ({report.largest_weight_share:.1%} of the total)",
        ),
        ("KL divergence", f"{report.kl_divergence:.3f} (held out)"),
        ("unmatched test rows", f"{report.unmatched_share:.1%}" + f" ({causes})" * bool(causes)),
        ("duality gap", f"{report.gap:.1e} ({'' if report.certified else 'NOT '}certified)"),
        ("sigma", f"{report.sigma:.4g}" + " (at the edge of its grid)" * report.sigma_at_edge),
    ]


def _column_rows(report: "Report") -> list[tuple[str, ...]]:
    worst = sorted(report.columns, key=lambda column: -column.ks_before)[:_SHOWN_COLUMNS]
    return [
        (
            shorten(column.name),
            *(f"{smd:z.2f}" for smd in (column.smd_before, column.smd_after)),
            *(f"{ks:.2f}" for ks in (column.ks_before, column.ks_after)),
            f"{column.unmatched_share:.0%}",
        )
        for column in worst
    ]


def _left_out(report: "Report") -> list[str]:
    count = len(report.columns) - _SHOWN_COLUMNS
    return [f"and {count} more that differ less; to_dict() has them all"] if count > 0 else []
