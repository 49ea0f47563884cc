"""Each batch's shift, and its estimate."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from .._infer.monitoring.table import Monitoring
from .._shift.two_sample_test import ALPHA
from ._style import TEST, TRAINING, WEIGHTED, plain, title_and_legend

_VERDICTS = {"no shift": TRAINING, "usable": WEIGHTED, "poor overlap": TEST}
_MOST_NAMES = 26
_LETTERS_IN_A_ROW = 70


def batches(table: Monitoring, ax: Any = None) -> np.ndarray:
    """Draw the size of each batch's shift, under its estimate if the table has any.

    Parameters
    ----------
    table : Monitoring
        The result of :func:`kliep_cvx.monitor`.
    ax : Axes or sequence of Axes, optional
        Where to draw: two if there are estimates, and otherwise one.

    Returns
    -------
    ndarray of Axes
    """
    if not isinstance(table, Monitoring):
        raise ValueError(f"table must be the result of monitor, got {type(table).__name__}.")
    count = 1 + bool(table.estimates)
    if ax is None:
        size = 8, 1.6 + 2.4 * count
        ax = pyplot.subplots(count, sharex=True, figsize=size, layout="constrained")[1]
    axes = np.ravel(ax)
    if len(axes) != count:
        raise ValueError(f"This table needs {count} Axes, got {len(axes)}.")
    if table.estimates:
        _estimates(table, axes[0])
    _shifts(table, axes[-1])
    step = -(-len(table) // _MOST_NAMES)
    names = [plain(row["batch"], 20) for row in table[::step]]
    crowded = len(names) * (1 + max(map(len, names))) > _LETTERS_IN_A_ROW
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    for panel in axes:
        panel.set_xticks(range(0, len(table), step), names, fontsize="small", **slant)
        panel.set_xlim(-0.6, len(table) - 0.4)
    return axes


def _shifts(table: Monitoring, ax: Axes) -> None:
    for verdict, color in _VERDICTS.items():
        if own := {at: row for at, row in enumerate(table) if row["verdict"] == verdict}:
            sizes = [row["kl_divergence"] for row in own.values()]
            ax.bar(list(own), sizes, color=color, edgecolor=color, linewidth=1.5, label=verdict)
    for at, row in enumerate(table):
        text = row["leading_columns"][:1] or [row["verdict"]] * (row["verdict"] not in _VERDICTS)
        if text and len(table) <= _MOST_NAMES:
            place = at, np.nan_to_num(row["kl_divergence"])
            style: dict[str, Any] = {"rotation": 90, "ha": "center", "fontsize": "x-small"}
            ax.annotate(plain(text[0], 16), place, (0, 3), textcoords="offset points", **style)
    largest = max((report.kl_divergence for report in table.reports.values()), default=0)
    ax.set(ylabel="KL divergence", ylim=(0, 1.7 * largest or 0.1))
    title = "Size of the shift, and its leading column"
    title_and_legend(ax, title) if table.reports else ax.set_title(title)


def _estimates(table: Monitoring, ax: Axes) -> None:
    first = next(iter(table.estimates.values()))
    ax.axhline(first.uncorrected, color=TRAINING, linestyle="--", label="uncorrected")
    kinds: dict[tuple[str, str, str], list[tuple[float, ...]]] = {}
    for at, row in enumerate(table):
        if row["batch"] in table.estimates:
            kinds.setdefault(_kind(row), []).append((at, row["estimate"], row["low"], row["high"]))
    for (label, color, face), points in kinds.items():
        place, value, low, high = np.transpose(points)
        ax.vlines(place, low, high, color=color)
        ax.plot(place, value, "o", color=color, markerfacecolor=face, label=label)
    ax.set_ylabel(plain(first.name))
    title_and_legend(ax, f"Estimates, with {100 * first.level:g}% intervals")


def _kind(row: dict[str, Any]) -> tuple[str, str, str]:
    """Return a label, a colour and a fill, which is empty for an estimate on trust."""
    if row["assumption_p_value"] < ALPHA:
        return "labels: assumption refuted", TEST, TEST
    if row["labels"]:
        return "labels: not refuted", WEIGHTED, WEIGHTED
    if row["verdict"] == "poor overlap":
        return "no labels, poor overlap", TEST, "white"
    return "no labels", WEIGHTED, "white"
