"""The KLIEP estimator."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from operator import add
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from kliep_solvers import Solver

from ._data.pair import coded
from ._data.sample import is_dask, open_columns, open_sample
from ._fit import Fitted, fit
from ._ratio import Ratio, finite_exp
from ._report.result import Report
from ._saving.model import read_model, write_model
from ._settings import check_settings
from ._types import Floats


class KLIEP(BaseEstimator):
    """Weigh training rows by the ratio of the test density to the training density.

    The ratio is a sum of Gaussian kernels that maximises the mean log weight of the test rows,
    with a mean training weight of 1. ``sigma="auto"`` hands all tuning to the library. A number,
    or a list for likelihood cross validation (LCV), gives the textbook program in the data's own
    units.

    Parameters
    ----------
    sigma : "auto", float or list of float, default "auto"
        The kernel width. "auto" learns the axis along which the samples differ, places the
        kernels on it, and adds smoothing and a constant basis function.
    n_centers : int, float or list, default 100
        How many distinct test rows carry a kernel: a count, a fraction of the test rows, or a
        list of either for LCV. At most 5,000.
    centers : array or data frame, optional
        Centres to use in place of sampled ones, with the columns of ``X_train``.
    solver : str, Solver or callable, default "auto"
        A name from :func:`kliep_cvx.solvers.available_solvers` in any letter case, or a solver.
        "auto" is "newton".
    solver_options : dict, optional
        Options for the solver, such as ``max_iter``.
    tol : float, default 1e-6
        The duality gap at or below which the answer is certified.
    cv : int or scikit-learn splitter, default 5
        A number of shuffled folds, or a splitter, which is applied to each sample.
    holdout : {"both", "test"}, default "both"
        Whose rows LCV holds out. "test" is the paper's LCV, which favours too narrow kernels.
    cv_solver : str, Solver or callable, default "auto"
        The solver for the folds. "auto" is ``solver``, or "newton" if ``sigma`` is automatic.
    standardize : "auto" or bool, default "auto"
        With a given ``sigma``, whether to divide each column by its training standard deviation;
        "auto" does not. With an automatic one, False keeps the raw columns and learns no axis.
    smoothing : "auto" or float, default "auto"
        How many rows to add to each kernel's training mass. "auto" is 1 if ``sigma`` is
        automatic, and otherwise 0.
    max_weight : float, optional
        A cap of at least 1 on the training weights, as a constraint of the program. It adds the
        constant basis function.
    random_state : int, NumPy generator or None, default 0
        Seeds the choice of centres, folds and subsamples.
    n_jobs : int, optional
        How many processes fit the folds; -1 is one for each core.
    verbose : bool, default False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    weights_ : array of shape (n_train,)
        The training weights, with mean 1. A Series for pandas input, and lazy for Dask input.
    sigma_ : float
        The kernel width that was used.
    scale_ : ndarray of shape (n_features,)
        The divisor of each column. On a learned axis, the typical change in the column that
        moves a row by 1; infinite for a column that is ignored.
    centers_ : ndarray of shape (n_centers, n_features)
        The centres, with dates as days since 1970 and text as the position of its level.
    alpha_, log_alpha_ : ndarray of shape (n_centers,)
        Each kernel's coefficient, and its logarithm, which cannot overflow.
    constant_ : float
        The coefficient of the constant basis function; 0 if there is none.
    solution_ : Solution
        The final solve, with its ``objective``, ``gap`` and whether it is ``certified``.
    cv_results_ : dict of arrays
        A row for each candidate, ready for a DataFrame, ranked by ``mean_score - penalty``. A
        lone candidate's score is NaN.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        The columns' names, if ``X_train`` had any.
    column_kinds_ : dict
        For each column's name, whether it was read as "number", "date" or "text".
    """

    __metadata_request__fit: ClassVar = {"X_train": UNUSED, "X_test": UNUSED}
    __metadata_request__score: ClassVar = {"X_test": UNUSED}

    def __init__(
        self,
        sigma: Literal["auto"] | float | Sequence[float] | Floats = "auto",
        n_centers: float | Sequence[float] = 100,
        *,
        centers: Any = None,
        solver: str | Solver | Callable[..., Any] = "auto",
        solver_options: dict[str, Any] | None = None,
        tol: float = 1e-6,
        cv: Any = 5,
        holdout: Literal["both", "test"] = "both",
        cv_solver: str | Solver | Callable[..., Any] = "auto",
        standardize: Literal["auto"] | bool = "auto",
        smoothing: Literal["auto"] | float = "auto",
        max_weight: float | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.sigma = sigma
        self.n_centers = n_centers
        self.centers = centers
        self.solver = solver
        self.solver_options = solver_options
        self.tol = tol
        self.cv = cv
        self.holdout = holdout
        self.cv_solver = cv_solver
        self.standardize = standardize
        self.smoothing = smoothing
        self.max_weight = max_weight
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, X_train: Any, X_test: Any, *, train_weight: Any = None, test_weight: Any = None
    ) -> Self:
        """Estimate the density ratio.

        Parameters
        ----------
        X_train : array or data frame of shape (n_train, n_features)
            The rows to weigh: NumPy, pandas, Polars, PyArrow or Dask. A 1-D array is one column.
        X_test : array or data frame of shape (n_test, n_features)
            Rows of the population that they should stand for. Frames are matched by column name.
        train_weight, test_weight : array, optional
            Survey weights or counts, matched by position. ``weights_`` then has a weighted mean
            of 1, and a model is trained with ``train_weight * weights_``.

        Returns
        -------
        KLIEP
            This estimator.

        Warns
        -----
        ConvergenceWarning
            If a solve is not certified.
        OverlapWarning
            If the verdict of :meth:`report` is "poor overlap".
        """
        settings = check_settings(vars(self))
        train = open_sample(X_train, "X_train", train_weight)
        test = open_sample(X_test, "X_test", test_weight)
        return self._adopt(*fit(train, test, settings))

    def predict(self, X: Any) -> Any:
        """Return the weight of each row. ``max_weight`` binds the training rows, not new ones."""
        return self._evaluate(X, Ratio.weights, "weight")

    def predict_log(self, X: Any) -> Any:
        """Return the log weight of each row, which is exact where the weight would overflow."""
        return self._evaluate(X, Ratio.log_weights, "log_weight")

    def score(self, X_test: Any) -> float:
        """Return J, the mean log weight of rows from the test population."""
        check_is_fitted(self)
        ratio = self._fitted.ratio
        rows = coded(open_sample(X_test, "X_test"), self._fitted.schema)
        return float(rows.then(ratio.log_weights, ratio.space.n_dimensions).reduce(np.dot, add))

    def report(self) -> Report:
        """Return the verdict on the weights, and the figures behind it."""
        check_is_fitted(self)
        return self._fitted.report

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one ``.npz`` file for :func:`load`, at exactly this path.

        The file holds the centres, which are rows of the test data.
        """
        check_is_fitted(self)
        weights = None if self.weights_ is None or is_dask(self.weights_) else self.weights_
        write_model(path, self.get_params(deep=False), self._fitted, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _evaluate(self, X: Any, function: Callable[[Ratio, Floats], Floats], name: str) -> Any:
        check_is_fitted(self)
        ratio, rows = self._fitted.ratio, coded(open_columns(X, "X"), self._fitted.schema)
        return rows.then(partial(function, ratio), ratio.space.n_dimensions).column(name)

    def _adopt(self, fitted: Fitted, weights: Any) -> Self:
        schema, basis, log_alpha = fitted.schema, fitted.ratio.basis, fitted.ratio.log_alpha
        self._fitted = fitted
        self.weights_ = weights
        self.sigma_ = basis.sigma
        self.scale_ = fitted.scale
        self.centers_ = fitted.centers
        self.log_alpha_ = log_alpha[: len(fitted.centers)] + (
            0 if basis.log_height is None else basis.log_height
        )
        self.alpha_ = finite_exp(self.log_alpha_)
        self.constant_ = float(np.exp(log_alpha[-1])) if basis.constant else 0.0
        self.solution_ = fitted.solution
        self.cv_results_ = fitted.cv_results
        self.n_features_in_ = len(schema.columns)
        self.column_kinds_ = {column.name: column.kind for column in schema.columns}
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self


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
        If the file is truncated, foreign, oversized, or from a newer release.
    """
    return read_model(path, lambda params, *state: KLIEP(**params)._adopt(*state))
