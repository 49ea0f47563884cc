"""A scorer that weighs held-out training rows so that they stand for the test population."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import check_scoring

from .._report.balance import TAIL
from .._report.result import Histogram
from .._sampling.samples import own_columns
from .._tables.alignment import line_up
from .._tables.frames import columns_of
from .._tables.stream import RowStream
from .._types import Floats, Indices
from .weighing import capped_weights, recalled_weight
from .weighter import Weighter, is_fitted, unwrap

_INSIDE = (
    "Give it a plain scoring, and put it inside ImportanceWeighted, which weighs its scores too."
)
# Rows are foreign if a range holds so many times the rows that it can, plus these deviations.
_CROWDING, _DEVIATIONS = 1.5, 5
_FEWEST_ROWS = 20  # fewer show nothing of a distribution


class _NoMetric(AttributeError, ValueError):
    """Reads as a refusal where the metric is needed, and as absence to ``hasattr``."""


@dataclass(frozen=True)
class _WeightedScorer:
    weighter: Weighter
    scorer: Callable[..., float]
    weighs_rows: ClassVar = True  # so a search inside ImportanceWeighted need not give it weights

    # A search would hand its scorer the weights that it trains with, and importance weights would
    # then count twice. So the signature asks for none, and any that come unasked are not used.
    def __call__(self, estimator: Any, X: Any, y: Any, **unasked: Any) -> float:
        _check_caller(estimator)
        rows, values = line_up(X, "X", {"y": y}, collect=True)
        X, y = rows.source, values["y"].source if values else None
        weights = capped_weights(self.weighter, X)
        if (own := self._survey_weight(rows)) is not None:
            weights = weights * own
        elif not any(fit.weighted for fit in self.weighter._result.fingerprints[:1]):
            _check_columns(self.weighter, rows)
        try:
            return self.scorer(estimator, X, y, sample_weight=weights)
        except TypeError as error:
            if "unexpected keyword argument 'sample_weight'" not in str(error):
                raise
            raise ValueError(
                f"{self.scorer!r} takes no sample_weight, so it cannot be importance-weighted."
            ) from error

    @property
    def _score_func(self) -> Any:
        raise _NoMetric(
            "Threshold tuning calls the bare metric, without the rows that make_weighted_scorer "
            f"needs. {_INSIDE}"
        )

    def _survey_weight(self, rows: RowStream) -> Floats | None:
        try:
            return recalled_weight(self.weighter, rows)
        except ValueError as error:
            raise ValueError(
                "The weighter was fitted with train_weight, and cannot tell what each of these "
                "rows had: it was loaded, or equal rows had different weights. Fit it to a pandas "
                "frame with a unique index and score rows of that frame, or put the search inside "
                "ImportanceWeighted and pass sample_weight."
            ) from error


def _check_caller(estimator: Any) -> None:
    """Refuse the models that are known to score something else in place of the rows."""
    if getattr(estimator, "_in_fit", False):
        caller = f"{type(estimator).__name__} hands its scorer bin codes"
    elif type(estimator).__name__ in ("_IdentityRegressor", "_IdentityClassifier"):
        caller = "Without cv, RidgeCV and RidgeClassifierCV hand their scorer predictions"
    else:
        return
    raise ValueError(f"{caller} in place of X, so make_weighted_scorer cannot weigh it. {_INSIDE}")


def _check_columns(weighter: Weighter, rows: RowStream) -> None:
    """Refuse numbers that no choice among the weighter's rows could give, such as scaled ones."""
    report, schema = weighter.report(), weighter._result.schema
    if rows.n_rows < _FEWEST_ROWS:
        return
    histograms = {
        column.name: column._histogram for column in report.columns if column.kind == "number"
    }
    table = own_columns(rows, schema).parts[0][0]
    for column, cells in zip(schema.columns, columns_of(table), strict=True):
        if column.kind != "number" or column.name not in histograms:
            continue
        counts, shares = _beside(histograms[column.name], cells.numbers())
        found, room = (np.cumsum(np.append(0, values)) for values in (counts, shares))
        found, room = found - found[:, None], np.maximum(room - room[:, None], 0)  # of each range
        found, room = found * min(1, report.n_train / rows.n_rows), room * report.n_train
        if (found > _CROWDING * room + _DEVIATIONS * np.sqrt(room + 1)).any():
            raise ValueError(
                f"Column {column.name!r} of X is unlike any part of the rows that the weighter was "
                "fitted on. It may have been transformed, as by a pipeline around the search. Put "
                "the pipeline inside the search, so that the scorer gets the raw columns."
            )


def _beside(histogram: Histogram, cells: Floats) -> tuple[Indices, Floats]:
    """Count cells in and around the bars, and give the larger of the samples' shares of each."""
    shares, cells = np.fmax(histogram.shares[0], histogram.shares[2]), cells[np.isfinite(cells)]
    if not histogram.labels:
        edges = histogram.edges
        places = np.searchsorted(edges[1:-1], cells) + (cells >= edges[0]) + (cells > edges[-1])
        return np.bincount(places, minlength=len(shares) + 2), np.pad(
            shares, 1, constant_values=2 * TAIL
        )
    values = [float(label) for label in histogram.labels if not label.startswith("(")]
    seen = np.isclose(cells[:, None], values, rtol=1e-6).any(axis=1)
    return np.array([np.sum(~seen)]), np.array([2 * TAIL])


def make_weighted_scorer(
    weighter: Any, scoring: str | Callable[..., float]
) -> Callable[[Any, Any, Any], float]:
    """Return a scorer that estimates the score on the test population, with no test labels.

    Parameters
    ----------
    weighter : KLIEP
        A fitted weighter, plain or frozen. It takes its own columns, by name, from a frame that
        has more. Rows that it was fitted on also keep their ``train_weight``.
    scoring : str or callable
        A scikit-learn scorer that takes ``sample_weight``, or its name.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``, for the ``scoring`` argument of cross validation and searches.
    """
    fitted = unwrap(weighter)
    if not is_fitted(fitted):
        raise ValueError("The weighter must be fitted: pass KLIEP().fit(X_train, X_test).")
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(
            f"scoring must be one scorer or its name, such as 'accuracy', got {scoring!r}."
        )
    # The copy keeps the scorer as it is when the user's object is fitted again.
    return _WeightedScorer(copy(fitted), check_scoring(scoring=scoring))
