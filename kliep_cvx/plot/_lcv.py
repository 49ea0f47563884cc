"""The held-out score of each kernel width."""

import numpy as np
from matplotlib.axes import Axes

from .._sklearn.kliep import KLIEP
from .._sklearn.log_linear import LogLinearKLIEP
from ._log_linear import draw_slacks
from ._style import axes_or_new, say, title_and_legend

_NATS_IN_VIEW = 5  # below the best score; no width that far down is a rival
_MOST_TICKS = 9


def lcv(model: KLIEP | LogLinearKLIEP, ax: Axes | None = None) -> Axes:
    """Draw the held-out score against the kernel width, with a line for each number of centres.

    Bars show the standard deviation over folds. A candidate that failed, or that scored far below
    the best, is a triangle on the lower edge. For a log-linear model, it draws the slacks.

    Parameters
    ----------
    model : KLIEP or LogLinearKLIEP
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if isinstance(model, LogLinearKLIEP):
        draw_slacks(ax := axes_or_new(ax), model)
        return ax
    chosen, results = model.report().sigma, model.cv_results_
    sigma, counts, score = results["sigma"], results["n_centers"], results["mean_score"]
    score = score - results["penalty"]
    ax = axes_or_new(ax)
    ax.set_title("Likelihood cross validation")
    if not np.isfinite(score).any():
        reason = "Only one candidate" if len(sigma) == 1 else "No finite score"
        say(ax, f"{reason}: sigma = {chosen:.3g}")
        return ax
    # An overfitted width can score -1e200, which would flatten the rest of the curve.
    best = score[np.isfinite(score)].max()
    in_view = np.isfinite(score) & (score >= best - max(_NATS_IN_VIEW, 2 * abs(best)))
    mean, spread = np.where(in_view, [score, results["std_score"]], np.nan)
    order = np.argsort(sigma)
    for count in np.unique(counts):
        rows = order[counts[order] == count]
        label = f"{count:,} centres"
        ax.errorbar(sigma[rows], mean[rows], spread[rows], fmt="o-", elinewidth=0.7, label=label)
    if not in_view.all():
        ax.plot(
            sigma[~in_view],
            np.zeros(np.sum(~in_view)),
            "kv",
            transform=ax.get_xaxis_transform(),
            clip_on=False,
            label="far lower, or failed",
        )
    ax.axvline(chosen, color="black", linestyle=":", linewidth=1, label=f"chosen: {chosen:.3g}")
    ylabel = "held-out score" + ", less its penalty" * bool(results["penalty"].any())
    ax.set(xscale="log", xlabel="sigma", ylabel=ylabel)
    ticks = np.unique(sigma)
    ticks = ticks[:: 1 + len(ticks) // _MOST_TICKS]
    ax.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    ax.minorticks_off()
    title_and_legend(ax, ax.get_title())
    return ax
