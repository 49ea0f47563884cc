"""Turn a saved file back into an estimator."""

import os
from functools import partial

from .._saving.model import read_model
from .._saving.records.saved import Saved
from .kliep import KLIEP


def load(path: str | os.PathLike[str]) -> KLIEP:
    """Open a model that :meth:`KLIEP.save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    KLIEP
        Fitted, with its report. ``weights_`` is a plain array, or None if it was lazy.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, foreign, oversized, or from a newer release.
    """
    return read_model(path, {"kliep": partial(_restore, KLIEP)})


def _restore(estimator: type[KLIEP], saved: Saved) -> KLIEP:
    return estimator(**saved.params)._adopt(saved.result, saved.weights)
