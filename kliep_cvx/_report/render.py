"""Lay a report out for a terminal or a notebook. Users' text is escaped in both."""

import math
import textwrap
from html import escape
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .result import Report

_HEADER = (
    "column",
    "SMD before",
    "after",
    "KS before",
    "after",
    "noise",
    "unmatched",
    "contribution",
)
_SHOWN_COLUMNS = 20
_LINE = 88
_SMALLEST_P = 1e-6  # below it, the p-value is only a bound


class Layout(NamedTuple):
    """What stands below a report's verdict, advice and remarks."""

    figures: list[tuple[str, str]]
    table: list[tuple[str, ...]]  # with its header
    n_left_out: int  # rows of the table


def layout_of(report: "Report") -> Layout:
    table = [_HEADER, *_column_rows(report)]
    return Layout(_figures(report), table, len(report.columns) - _SHOWN_COLUMNS)


def as_text(report: "Report") -> str:
    figures, table, count = report._layout()
    first, *widths = (max(map(len, cells)) for cells in zip(*table, strict=True))
    return "\n".join(
        [
            f"Verdict: {report.verdict}",
            *(textwrap.fill(text, _LINE) for text in (report.advice, *_remarks(report))),
            "",
            *(f"{label:<24}{value}" for label, value in figures),
            "",
            *(
                "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
                for name, *cells in table
            ),
            *_left_out(count),
        ]
    )


def as_html(report: "Report") -> str:
    figures, (header, *rows), count = report._layout()

    def row(cells: tuple[str, ...], tag: str = "td") -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return (
        f"<div><p><strong>Verdict: {escape(report.verdict)}.</strong> {escape(report.advice)}</p>"
        f"{''.join(f'<p>{escape(remark)}</p>' for remark in _remarks(report))}"
        f"<table>{''.join(map(row, figures))}</table>"
        f"<table>{row(header, 'th')}{''.join(map(row, rows))}</table>"
        f"<p>{''.join(_left_out(count))}</p></div>"
    )


def shorten(name: str, length: int = 36) -> str:
    """Return a name without control characters, cut in the middle if it is long."""
    name = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in name)
    return name if len(name) <= length else f"{name[: length // 2]}...{name[3 - length // 2 :]}"


def _remarks(report: "Report") -> list[str]:
    return [f"Caution: {text}" for text in report.cautions] + [f"Note: {t}" for t in report.design]


def _figures(report: "Report") -> list[tuple[str, str]]:
    causes = ", ".join(map(shorten, report.unmatched_columns[:_SHOWN_COLUMNS]))
    p = f"below {_SMALLEST_P:g}" if report.p_value < _SMALLEST_P else _rounded_down(report.p_value)
    optimum = f"optimum {'' if report.certified else 'NOT '}certified"
    sigma = f"{report.sigma:.4g}" + " (at the edge of its grid)" * report.sigma_at_edge
    return [
        ("rows", f"{report.n_train:,} training, {report.n_test:,} test"),
        *[("p-value of no shift", p)] * (not math.isnan(report.p_value)),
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
        ("solver", f"{optimum} (duality gap {report.gap:.1e})"),
        *[("sigma", sigma)] * (not math.isnan(report.sigma)),
    ]


def _rounded_down(p: float) -> str:
    """Return two digits, such that a p-value below 0.05 never prints as 0.05."""
    return f"{min(p, 0.049) if p < 0.05 else p:.2g}"


def _column_rows(report: "Report") -> list[tuple[str, ...]]:
    worst = sorted(report.columns, key=lambda column: -column.ks_before + _known(column.ks_noise))[
        :_SHOWN_COLUMNS
    ]
    return [
        (
            shorten(column.name),
            *(f"{smd:z.2f}" for smd in (column.smd_before, column.smd_after)),
            *(_cell(ks, ".2f") for ks in (column.ks_before, column.ks_after, column.ks_noise)),
            *(_cell(share, ".0%") for share in (column.unmatched_share, column.contribution)),
        )
        for column in worst
    ]


def _cell(value: float, style: str) -> str:
    return "" if math.isnan(value) else format(value, style)


def _known(value: float) -> float:
    return 0 if math.isnan(value) else value


def _left_out(count: int) -> list[str]:
    return [f"and {count} more that differ less; to_dict() has them all"] if count > 0 else []
