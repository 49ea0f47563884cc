"""Pictures of a fit, drawn from the summaries that a model keeps. They need matplotlib."""

from itertools import cycle
from numbers import Integral
from typing import Any

import numpy as np

from kliep_solvers import Comparison

from .._report.render import shorten
from .._report.result import ColumnBalance
from .._sklearn.kliep import KLIEP

try:
    from matplotlib import dates, pyplot, ticker
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
except ModuleNotFoundError as error:
    raise ImportError(
        'kliep_cvx.plot needs matplotlib, the plot extra. In a clone: pip install ".[plot]"'
    ) from error

__all__ = ["balance", "column", "comparison", "lcv", "overview", "weights"]

_TRAINING, _WEIGHTED, _TEST = "#a6a6a6", "#0072b2", "#d55e00"  # distinct to the colour-blind
_SAMPLES = ("training", "weighted training", "test")
_MOST_COLUMNS = 20
_MOST_LEVELS = 12
_SMALLEST_GAP = 1e-16


def weights(model: KLIEP, ax: Axes | None = None) -> Axes:
    """Draw the distribution of the training weights, on a log scale.

    Parameters
    ----------
    model : KLIEP
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    report = model.report()
    edges, shares = report._weights.edges, report._weights.shares[0]
    first, last = np.flatnonzero(shares)[[0, -1]]
    ax = _axes(ax)
    ax.stairs(shares[first : last + 1], edges[first : last + 2], fill=True, color=_WEIGHTED)
    ax.axvline(1, color="black", linestyle=":", linewidth=1)
    ax.set(
        xscale="log",
        xlim=(min(edges[first], 0.1) / 1.2, max(edges[last + 1], 10) * 1.2),
        xlabel="weight" + " (the first bar holds all smaller ones)" * int(first == 0),
        ylabel="share of training rows",
        title=f"Weights: worth {report.effective_sample_size:,.0f} of {report.n_train:,} rows",
    )
    ax.xaxis.set_major_locator(ticker.LogLocator(numticks=8))
    ax.xaxis.set_major_formatter("{x:g}")
    _in_percent(ax.yaxis)
    return ax


def balance(model: KLIEP, ax: Axes | None = None) -> Axes:
    """Draw each column's distance from the test sample, before and after weighting.

    Of more than 20 columns, the 20 with the largest distance before or after are shown.

    Parameters
    ----------
    model : KLIEP
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    columns = model.report().columns
    shown = sorted(columns, key=lambda c: -max(c.ks_before, c.ks_after))[:_MOST_COLUMNS]
    before, after = [c.ks_before for c in shown], [c.ks_after for c in shown]
    rows = range(len(shown))
    ax = _axes(ax)
    ax.hlines(rows, before, after, color=_TRAINING, linewidth=1)
    ax.plot(before, rows, "o", color=_TRAINING, markersize=8, clip_on=False, label="before")
    ax.plot(after, rows, "o", color=_WEIGHTED, markersize=5, clip_on=False, label="after")
    _name_rows(ax, [c.name for c in shown])
    part = f": worst {len(shown)} of {len(columns):,} columns" * (len(shown) < len(columns))
    ax.set(
        xlim=(0, 1.05 * max(0.1, *before, *after)),
        xlabel="KS distance from the test sample",
        title=f"Balance{part}",
    )
    ax.legend(fontsize="small")
    return ax


def column(model: KLIEP, name: str | int, ax: Axes | None = None) -> Axes:
    """Draw one column's distribution in the training, weighted training and test sample.

    Parameters
    ----------
    model : KLIEP
        A fitted model.
    name : str or int
        The column's name, or its position.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    ValueError
        If the model has no such column.
    """
    found = _find_column(model.report().columns, name)
    ax = _axes(ax)
    (_draw_levels if found._histogram.labels else _draw_histogram)(ax, found)
    ax.set_title(_plain(found.name))
    ax.legend(fontsize="small")
    return ax


def lcv(model: KLIEP, ax: Axes | None = None) -> Axes:
    """Draw the held-out score against the kernel width, with a line for each number of centres.

    Bars show the standard deviation over folds. A candidate that failed, or that scored far below
    the best, is a triangle on the lower edge.

    Parameters
    ----------
    model : KLIEP
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    chosen, results = model.report().sigma, model.cv_results_
    sigma, counts, score = results["sigma"], results["n_centers"], results["mean_score"]
    score = score - results["penalty"]
    ax = _axes(ax)
    ax.set_title("Likelihood cross validation")
    if not np.isfinite(score).any():
        reason = "Only one candidate" if len(sigma) == 1 else "No finite score"
        ax.text(0.5, 0.5, f"{reason}: sigma = {chosen:.3g}", ha="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return ax
    # An overfitted width can score -1e200, which would flatten the rest of the curve.
    best = score[np.isfinite(score)].max()
    in_view = np.isfinite(score) & (score >= best - max(5, 2 * abs(best)))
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
    ticks = ticks[:: 1 + len(ticks) // 9]
    ax.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    ax.minorticks_off()
    ax.legend(fontsize="small")
    return ax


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
    ax = _axes(ax)
    for row, marker in zip(comparison, cycle("osD^vPX<>")):
        # The space keeps a name with a leading underscore in the legend.
        label = f" {_plain(row.solver, 24)}"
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


def overview(model: KLIEP, ax: Any = None) -> np.ndarray:
    """Draw :func:`weights`, :func:`balance`, the :func:`column` that differs most, and :func:`lcv`.

    Parameters
    ----------
    model : KLIEP
        A fitted model.
    ax : array or list of four matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure with the verdict as its title.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        Of shape (2, 2), or of the shape of ``ax``.
    """
    report = model.report()
    if ax is None:
        figure, ax = pyplot.subplots(2, 2, figsize=(11, 7.5), layout="constrained")
        figure.suptitle(f"Verdict: {report.verdict}", fontweight="bold")
    axes = np.asarray(ax, dtype=object)
    if axes.size != 4:
        raise ValueError(
            f"overview needs 4 axes, such as those of subplots(2, 2); got {axes.size}."
        )
    weights(model, axes.flat[0])
    balance(model, axes.flat[1])
    column(model, int(np.argmax([c.ks_before for c in report.columns])), axes.flat[2])
    lcv(model, axes.flat[3])
    return axes


def _axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(figsize=(7, 4.2), layout="constrained")[1] if ax is None else ax


def _plain(text: str, length: int = 40) -> str:
    """Return users' text, short enough to fit, and never read as mathtext."""
    return shorten(text, length).replace("$", r"\$")


def _in_percent(axis: Axis) -> None:
    axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%" if share <= 1 else "")


def _name_rows(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), [_plain(name, 28) for name in names], fontsize="small")
    ax.set_ylim(len(names) - 0.4, -0.6)


def _find_column(columns: tuple[ColumnBalance, ...], name: str | int) -> ColumnBalance:
    names = [c.name for c in columns]
    if name in names:
        return columns[names.index(str(name))]
    if isinstance(name, Integral) and -len(columns) <= int(name) < len(columns):
        return columns[int(name)]
    known = ", ".join(map(repr, names[:_MOST_COLUMNS])) + ", ..." * (len(names) > _MOST_COLUMNS)
    raise ValueError(f"No column {name!r}. Give a position below {len(names)}, or one of {known}.")


def _draw_histogram(ax: Axes, column: ColumnBalance) -> None:
    edges, shares = column._histogram.edges, column._histogram.shares
    if column.kind == "date":
        edges = edges + dates.date2num(np.datetime64("1970-01-01"))
        ax.set_xlim(edges[0], edges[-1])  # a margin after 9999-12-31 is no date
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    # The bars leave out missing values, so the legend has to own up to them.
    labels = [
        sample
        + f" ({abs(1 - shown):.1%} missing)" * (column.missing_train + column.missing_test > 0)
        for sample, shown in zip(_SAMPLES, shares.sum(axis=1), strict=True)
    ]
    ax.stairs(shares[0], edges, fill=True, color=_TRAINING, alpha=0.6, label=labels[0])
    ax.stairs(shares[1], edges, color=_WEIGHTED, linewidth=2, label=labels[1])
    ax.stairs(shares[2], edges, color=_TEST, linewidth=1.5, linestyle="--", label=labels[2])
    ax.set(ylabel="share of rows", ylim=(0, 1.3 * shares.max()))  # with room for the legend
    _in_percent(ax.yaxis)


def _draw_levels(ax: Axes, column: ColumnBalance) -> None:
    labels, shares = list(column._histogram.labels), column._histogram.shares
    if column.kind == "text" and len(labels) > _MOST_LEVELS:
        kept, rest = np.split(np.argsort(-shares.max(axis=0), kind="stable"), [_MOST_LEVELS - 1])
        labels = [*(labels[index] for index in kept), f"({len(rest)} more)"]
        shares = np.column_stack([shares[:, kept], shares[:, rest].sum(axis=1)])
    for index, color in enumerate([_TRAINING, _WEIGHTED, _TEST]):
        rows = np.arange(len(labels)) + 0.27 * (index - 1)
        ax.barh(rows, shares[index], 0.27, color=color, label=_SAMPLES[index])
    _name_rows(ax, labels)
    ax.set(xlabel="share of rows", xlim=(0, 1.3 * shares.max()))
    _in_percent(ax.xaxis)
