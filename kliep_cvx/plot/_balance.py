"""One figure for each column: its distance, or its part in the shift."""

import numpy as np
from matplotlib.axes import Axes

from .._report.margins import MarginsReport
from .._sklearn.weighter import Weighter
from ._log_linear import draw_margins
from ._style import (
    MOST_COLUMNS,
    TRAINING,
    WEIGHTED,
    axes_or_new,
    in_percent,
    name_rows,
    say,
    title_and_legend,
)

_NOISE = "#f3e6cf"
_MOST_BARS = 12
_FEWEST_BARS = 4  # room for so many keeps a lone bar from filling the picture


def balance(model: Weighter, ax: Axes | None = None) -> Axes:
    """Draw each column's distance from the test sample, before and after weighting.

    A band shows the distances that chance alone gives. Of more than 20 columns, the 20 that lie
    furthest beyond it, before or after, are shown. After a fit to margins, it draws each mean's and
    share's standardised difference from its target instead.

    Parameters
    ----------
    model : weighter
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    report = model.report()
    if isinstance(report, MarginsReport):
        draw_margins(ax := axes_or_new(ax), report)
        return ax
    columns = report.columns
    shown = sorted(columns, key=lambda c: np.nan_to_num(c.ks_noise) - max(c.ks_before, c.ks_after))[
        :MOST_COLUMNS
    ]
    before, after = [c.ks_before for c in shown], [c.ks_after for c in shown]
    rows = range(len(shown))
    ax = axes_or_new(ax)
    noise = [c.ks_noise for c in shown]
    if np.isfinite(noise).all():
        ax.barh(rows, noise, 0.8, color=_NOISE, label="chance alone")
    ax.hlines(rows, before, after, color=TRAINING, linewidth=1)
    ax.plot(before, rows, "o", color=TRAINING, markersize=8, clip_on=False, label="before")
    ax.plot(after, rows, "o", color=WEIGHTED, markersize=5, clip_on=False, label="after")
    name_rows(ax, [c.name for c in shown])
    part = f": worst {len(shown)} of {len(columns):,} columns" * (len(shown) < len(columns))
    ax.set(
        xlim=(0, 1.05 * np.nanmax([0.1, *before, *after, *noise])),
        xlabel="KS distance from the test sample",
    )
    title_and_legend(ax, f"Balance{part}")
    return ax


def contributions(model: Weighter, ax: Axes | None = None) -> Axes:
    """Draw each column's share of the learned shift, for at most the 12 largest.

    Parameters
    ----------
    model : weighter
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    columns = sorted(model.report().columns, key=lambda column: -column.contribution)
    ax = axes_or_new(ax)
    ax.set_title("Contributions to the shift")
    names = [c.name for c in columns if c.contribution > 0]
    shares = [c.contribution for c in columns[: len(names)]]
    if not model.report().n_test:
        say(ax, "Without test rows, the shift is unknown")
        return ax
    if not names:
        saved_without = np.isnan(columns[0].contribution)
        say(ax, "This model was saved without them" if saved_without else "No shift was learned")
        return ax
    if len(names) > _MOST_BARS:
        rest = slice(_MOST_BARS - 1, None)
        names[rest], shares[rest] = [f"({len(names[rest]):,} more)"], [sum(shares[rest])]
    bars = ax.barh(range(len(names)), shares, 0.7, color=WEIGHTED)
    labels = [f"{share:.0%}" if share >= 0.005 else "<1%" for share in shares]
    ax.bar_label(bars, labels, padding=3, fontsize="small")
    name_rows(ax, names)
    ax.set_ylim(max(len(names), _FEWEST_BARS) - 0.4, -0.6)
    ax.set(xlabel="share of the learned shift", xlim=(0, 1.12 * max(shares)))
    in_percent(ax.xaxis)
    return ax
