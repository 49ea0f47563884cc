"""The distribution of the weights."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from .._report.weights import NEGLIGIBLE
from .._sklearn.weighter import Weighter
from ._style import TRAINING, WEIGHTED, axes_or_new, in_percent


def weights(model: Weighter, ax: Axes | None = None) -> Axes:
    """Draw the distribution of the training weights, on a log scale.

    Weights below 0.01 share one grey bar, which is labelled and cut to the height of the others.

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
    edges, shares = report._weights.edges, report._weights.shares[0]
    start = int(np.argmin(np.abs(edges - NEGLIGIBLE)))
    negligible, edges, shares = shares[:start].sum(), edges[start:], shares[start:]
    filled = np.flatnonzero(shares)
    first, last = filled[[0, -1]] if len(filled) else (0, 0)
    left, tallest = min(edges[first], 0.1), shares.max() or negligible
    ax = axes_or_new(ax)
    ax.stairs(shares[first : last + 1], edges[first : last + 2], fill=True, color=WEIGHTED)
    if negligible:
        left, height = NEGLIGIBLE / 2, min(negligible, 1.05 * tallest)
        hatch = "//" if height < negligible else None
        ax.bar(left, height, 0.8 * left, align="edge", color=TRAINING, hatch=hatch)
        share = f"{negligible:.0%}" if negligible >= 0.01 else "under 1%"
        label = f"{share} below {NEGLIGIBLE}"
        ax.text(left, 1.08 * tallest, label, fontsize="small", va="bottom")
    ax.axvline(1, color="black", linestyle=":", linewidth=1)
    size, share_of_rows = report.effective_sample_size, report.effective_share
    ax.set(
        xscale="log",
        xlim=(left / 1.2, max(edges[last + 1], 10) * 1.2),
        ylim=(0, 1.18 * tallest),
        xlabel="weight",
        ylabel="share of training rows",
        title=f"Weights: worth {size:,.0f} rows ({share_of_rows:.0%})",
    )
    ax.xaxis.set_major_locator(ticker.LogLocator(numticks=8))
    ax.xaxis.set_major_formatter("{x:g}")
    in_percent(ax.yaxis)
    return ax
