"""Turn a saved file back into an estimator."""

import os

from .._saving.model import read_model
from .._saving.records.saved import Saved
from .kliep import KLIEP
from .log_linear import LogLinearKLIEP


def load(path: str | os.PathLike[str]) -> KLIEP | LogLinearKLIEP:
    """Open a model that ``save`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    KLIEP or LogLinearKLIEP
        Fitted, with its report. ``weights_`` is a plain array, or None if it was lazy.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, foreign, oversized, or from a newer release.
    """
    builders = {"kliep": _kliep, "log-linear": _log_linear}
    return read_model(path, builders)


def _kliep(saved: Saved) -> KLIEP:
    return KLIEP(**saved.params)._adopt(saved.result, saved.weights)


def _log_linear(saved: Saved) -> LogLinearKLIEP:
    model = LogLinearKLIEP(**saved.params)
    model.base_ = None
    if model.base is not None:
        base, was_fitted = model.base
        model.base_ = _kliep(base)
        model.base = _kliep(base) if was_fitted else KLIEP(**base.params)
    return model._adopt(saved.result, saved.weights)
