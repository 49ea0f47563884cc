"""Four pictures under the verdict."""

from typing import Any

import numpy as np
from matplotlib import pyplot

from .._sklearn.kliep import KLIEP
from .._sklearn.log_linear import LogLinearKLIEP
from .._sklearn.weighter import Weighter
from ._balance import balance, contributions
from ._column import column
from ._lcv import lcv
from ._weights import weights


def overview(model: Weighter, ax: Any = None) -> np.ndarray:
    """Draw the :func:`weights`, :func:`balance`, :func:`column` and :func:`contributions`.

    The column is the one that differs most. If the model was given a list of widths or slacks,
    :func:`lcv` takes the place of the contributions. With margins, the next column does.

    Parameters
    ----------
    model : weighter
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
        count = len(report.cautions)
        cautions = f", with {count} caution{'s' * (count > 1)} in report()" * bool(count)
        figure.suptitle(f"Verdict: {report.verdict}{cautions}", fontweight="bold")
    axes = np.asarray(ax, dtype=object)
    if axes.size != 4:
        raise ValueError(
            f"overview needs 4 axes, such as those of subplots(2, 2); got {axes.size}."
        )
    weights(model, axes.flat[0])
    balance(model, axes.flat[1])
    differences = [
        c.ks_before - np.nan_to_num(c.ks_noise) if report.n_test else abs(c.smd_before)
        for c in report.columns
    ]
    worst, *others = np.argsort(np.negative(differences), kind="stable").tolist()
    column(model, worst, axes.flat[2])
    saved_without = np.isnan(report.columns[0].contribution)
    widths = isinstance(model, KLIEP) and (np.size(model.sigma) > 1 or saved_without)
    slacks = isinstance(model, LogLinearKLIEP) and len(model.cv_results_["slack"]) > 1
    if widths or slacks:
        lcv(model, axes.flat[3])
    elif others and not report.n_test:
        column(model, others[0], axes.flat[3])
    else:
        contributions(model, axes.flat[3])
    return axes
