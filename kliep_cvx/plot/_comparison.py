"""The solvers' gaps against their times."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from kliep_solvers import Comparison

from ._style import axes_or_new, plain

_SMALLEST_GAP = 1e-16  # the precision of a float


def comparison(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Draw each solver's duality gap against its time. Lower and further left is better.

    A hollow marker is an answer that is not certified. Gaps below 1e-16 are drawn at 1e-16, and a
    solver that failed appears only in the legend.

    Parameters
    ----------
    comparison : Comparison
        From :func:`kliep_cvx.solvers.compare`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = axes_or_new(ax)
    for row, marker in zip(comparison, cycle("osD^vPX<>")):
        # The space keeps a name with a leading underscore in the legend.
        label = f" {plain(row.solver, 24)}"
        if not np.isfinite(row.gap):
            ax.plot([], [], " ", label=label + (" (failed)" if row.error else " (infinite gap)"))
            continue
        ax.plot(
            row.seconds,
            max(row.gap, _SMALLEST_GAP),
            marker,
            markersize=8,
            fillstyle="full" if row.certified else "none",
            label=label + " (not certified)" * (not row.certified),
        )
    ax.set(xlabel="seconds", ylabel="duality gap", title="Solvers")
    if any(np.isfinite(row.gap) for row in comparison):
        ax.set(xscale="log", yscale="log")
        ax.margins(0.1)
        ax.grid(alpha=0.3)
    else:
        ax.set(xticks=[], yticks=[])
    if comparison.rows:
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
