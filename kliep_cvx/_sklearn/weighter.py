"""What all weighters do once they are fitted."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from .._ratio.interface import Ratio, Solved, weights_of
from .._report.result import Report
from .._result import FitResult
from .._sampling.samples import coded
from .._saving.model import write_model
from .._saving.records import Saved
from .._tables.stream import RowStream, is_dask, open_columns, open_rows
from .._types import Floats
from .._warnings import ConvergenceWarning


class Weighter(BaseEstimator):
    """An estimator of a density ratio. A subclass brings its arguments and ``fit``."""

    __metadata_request__fit: ClassVar = {"X_train": UNUSED, "X_test": UNUSED}
    __metadata_request__score: ClassVar = {"X_test": UNUSED}

    max_weight: float | None

    def predict(self, X: Any) -> Any:
        """Return the weight of each row. ``max_weight`` binds the training rows, not new ones."""
        return self._evaluate(X, weights_of, "weight")

    def predict_log(self, X: Any) -> Any:
        """Return the log weight of each row, which is exact where the weight would overflow."""
        return self._evaluate(X, _log_weights_of, "log_weight")

    def score(self, X_test: Any) -> float:
        """Return J, the mean log weight of rows from the test population."""
        check_is_fitted(self)
        ratio = self._result.model.ratio
        rows = coded(open_rows(X_test, "X_test"), self._result.schema)
        return float(rows.then(ratio.log_weights, ratio.n_dimensions).reduce(np.dot, add))

    def report(self) -> Report:
        """Return the verdict on the weights, and the figures behind it."""
        check_is_fitted(self)
        return self._result.report

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one ``.npz`` file for :func:`load`, at exactly this path.

        Under default settings the file holds no row of either table, and spells out no text that
        fewer than five rows share. At a given ``sigma`` it holds the centres, which are test rows.
        """
        check_is_fitted(self)
        write_model(path, self._saved())

    def _saved(self) -> Saved:
        weights = None if is_dask(self.weights_) else self.weights_
        return Saved(self.get_params(deep=False), self._result, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _evaluate(self, X: Any, function: Callable[[Any, Floats], Floats], name: str) -> Any:
        check_is_fitted(self)
        ratio, rows = self._result.model.ratio, coded(open_columns(X, "X"), self._result.schema)
        return rows.then(partial(function, ratio), ratio.n_dimensions).evaluate(name)

    def _conclude(self, rows: RowStream, solved: Solved[Any], result: Any) -> Self:
        """Warn of any solve that is not certified, and keep the fit of these coded rows."""
        weights, ratio, solution = solved.weights, solved.model.ratio, solved.model.solution
        if not solution.certified:
            warnings.warn(solution.advice, ConvergenceWarning, stacklevel=3)
        elif solved.fold_trouble:
            message = "The final solve is certified, but not every fold's, which may sway LCV."
            warnings.warn(f"{message} {solved.fold_trouble}", ConvergenceWarning, stacklevel=3)
        if weights.lazy:  # start from the user's collection, since nothing else is kept
            weights = rows.then(partial(weights_of, ratio), ratio.n_dimensions)
            weights = weights.then(partial(np.minimum, self.max_weight or np.inf), 1)
        return self._adopt(result, weights.evaluate("weight"))

    def _adopt(self, result: FitResult[Any], weights: Any) -> Self:
        """Set the fitted attributes, after a fit or from a file."""
        schema = result.schema
        self._result = result
        self.weights_ = weights
        self.solution_ = result.model.solution
        self.n_features_in_ = len(schema.columns)
        self.column_kinds_ = {column.name: column.kind for column in schema.columns}
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self


def _log_weights_of(ratio: Ratio, coded: Floats) -> Floats:
    return ratio.log_weights(coded)
