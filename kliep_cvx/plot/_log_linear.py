"""What the pictures show of a log-linear model: its margins and its slack."""

import numpy as np
from matplotlib.axes import Axes

from .._report.margins import MarginsReport
from .._sklearn.log_linear import LogLinearKLIEP
from ._style import MOST_COLUMNS, TEST, TRAINING, WEIGHTED, name_rows, say, title_and_legend


def draw_margins(ax: Axes, report: MarginsReport) -> None:
    """Draw how far each mean and share lies from its target, before and after weighting."""
    shown = report.worst(MOST_COLUMNS)
    before, after = [-m.smd_before for m in shown], [-m.smd_after for m in shown]
    rows, reach = range(len(shown)), 1.1 * np.abs([0.1, *before, *after]).max()
    ax.axvline(0, color=TEST, linestyle="--", linewidth=1, label="target")
    ax.hlines(rows, before, after, color=TRAINING, linewidth=1)
    ax.plot(before, rows, "o", color=TRAINING, markersize=8, label="before")
    ax.plot(after, rows, "o", color=WEIGHTED, markersize=5, label="after")
    name_rows(ax, [margin.label for margin in shown])
    ax.set(xlim=(-reach, reach), xlabel="sample less target, in standard deviations")
    count = len(report.margins)
    title_and_legend(ax, "Balance" + f": worst {len(shown)} of {count:,}" * (len(shown) < count))


def draw_slacks(ax: Axes, model: LogLinearKLIEP) -> None:
    """Draw the held-out score of each slack, evenly spaced, since one of them is often 0."""
    results = model.cv_results_
    order = np.argsort(results["slack"])
    slack, score, spread = (results[name][order] for name in ("slack", "mean_score", "std_score"))
    ax.set_title("Likelihood cross validation")
    if not (finite := np.isfinite(score)).any():
        reason = "Only one candidate" if len(slack) == 1 else "No finite score"
        say(ax, reason + ("" if isinstance(model.slack_, dict) else f": slack = {model.slack_:g}"))
        return
    places = np.arange(len(slack))
    ax.errorbar(
        places[finite], score[finite], spread[finite], fmt="o-", color=WEIGHTED, elinewidth=0.7
    )
    if not finite.all():
        ax.plot(
            places[~finite],
            np.zeros(np.sum(~finite)),
            "kv",
            transform=ax.get_xaxis_transform(),
            clip_on=False,
            label="impossible",
        )
    chosen = slack.tolist().index(model.slack_)
    ax.axvline(
        chosen, color="black", linestyle=":", linewidth=1, label=f"chosen: {slack[chosen]:g}"
    )
    ax.set_xticks(places, [f"{value:g}" for value in slack])
    ax.set(xlabel="slack", ylabel="held-out score", xlim=(-0.5, len(slack) - 0.5))
    title_and_legend(ax, ax.get_title())
