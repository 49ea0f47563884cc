"""The log-linear estimator."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from kliep_solvers import Solver

from .._ratio.log_linear.fit import fit_log_linear, validate
from .._ratio.log_linear.program import Balancing, Settings, balancing, check_settings
from .._report.verdict import POOR_KEPT_SHARE
from .._sampling.clusters import Groups, open_groups
from .._sampling.samples import open_samples, warn_if_reordered
from .._sampling.seeds import RandomState
from .._saving.records import Saved
from .._tables.chosen import detached
from .._tables.stream import RowStream, open_rows
from .._warnings import OverlapWarning
from .kliep import KLIEP
from .pending import Kept, PendingResult
from .weighter import Weighter


class LogLinearKLIEP(Weighter):
    """Weigh training rows so that chosen means equal those of a test sample, or published ones.

    The log of the ratio is linear in the chosen columns. Of all weights that meet the targets,
    these are the nearest to equal ones, or to the base. The method is also known as entropy
    balancing, and on categories as raking.

    Parameters
    ----------
    columns : list of str or int, optional
        The names or positions of the columns to balance: a number's mean, each level's share, and
        the share missing. By default, those in ``margins``, or else all.
    slack : float, dict or list of float, default 0
        How far a mean may stay from its target, in training standard deviations: one number, a
        dict with one for each column that gets any, or a list for likelihood cross validation.
    base : KLIEP, optional
        The ratio to start from, so that the rest of the shift is corrected too. An unfitted one
        is fitted to both samples. A fitted or frozen one is used as it is.
    max_weight : float, optional
        A cap of at least 1 on the weights, as a constraint of the program.
    solver : str, Solver or callable, default "auto"
        A name from ``available_solvers("log-linear")``, or a solver. "auto" is "newton".
    solver_options : dict, optional
        Options for the solver, such as ``max_iter``.
    tol : float, default 1e-6
        The violation, in standard deviations, and the duality gap up to which an answer is
        certified.
    cv : int or scikit-learn splitter, default 5
        The folds that choose among a list of slacks.
    random_state : int, NumPy generator or None, default 0
        Seeds the folds and the report. With one slack, the weights do not depend on it.

    Attributes
    ----------
    weights_ : array of shape (n_train,)
        The training weights, with mean 1. A Series for pandas input, and lazy for Dask input.
    coef_ : dict
        What one unit of a column adds to the log weight, under its name, and what a level or a
        missing value adds, under ``(name, level)``. Only differences between levels matter.
    slack_ : float or dict
        The slack that was used.
    base_ : KLIEP or None
        The fitted base.
    solution_ : Solution
        The final solve, with its ``objective``, ``violation`` and whether it is ``certified``.
    cv_results_ : dict of arrays
        A row for each slack, ready for a DataFrame. The score is minus infinity if the targets
        were impossible in a fold, and NaN for a lone candidate.
    n_features_in_ : int
        The number of columns that ``predict`` needs.
    feature_names_in_ : ndarray of str
        Their names, if ``X_train`` had any. Other columns of a data frame are ignored.
    column_kinds_ : dict
        For each column that is used, whether it was read as "number", "date" or "text".
    """

    __metadata_request__fit: ClassVar = {"margins": UNUSED}

    def __init__(
        self,
        columns: Sequence[str | int] | None = None,
        *,
        slack: float | Mapping[Any, float] | Sequence[float] = 0.0,
        base: Any = None,
        max_weight: float | None = None,
        solver: str | Solver | Callable[..., Any] = "auto",
        solver_options: dict[str, Any] | None = None,
        tol: float = 1e-6,
        cv: Any = 5,
        random_state: RandomState = 0,
    ) -> None:
        self.columns = columns
        self.slack = slack
        self.base = base
        self.max_weight = max_weight
        self.solver = solver
        self.solver_options = solver_options
        self.tol = tol
        self.cv = cv
        self.random_state = random_state

    def fit(
        self,
        X_train: Any,
        X_test: Any = None,
        *,
        margins: Any = None,
        train_weight: Any = None,
        test_weight: Any = None,
        train_groups: Any = None,
        test_groups: Any = None,
    ) -> Self:
        """Find the weights that meet the targets.

        Parameters
        ----------
        X_train : array or data frame of shape (n_train, n_features)
            The rows to weigh: NumPy, pandas, Polars, PyArrow or Dask.
        X_test : array or data frame, optional
            Rows of the population that they should stand for.
        margins : dict, optional
            That population's figures, in place of its rows: for each column a mean, or a dict
            with every level's share, percentage or count. The key None is for missing values.
        train_weight, test_weight, train_groups, test_groups : array, optional
            As for :meth:`KLIEP.fit`.

        Returns
        -------
        LogLinearKLIEP
            This estimator.

        Raises
        ------
        ValueError
            If no weights can meet the targets. It names the columns and a slack that would do.

        Warns
        -----
        ConvergenceWarning
            If a solve is not certified.
        OverlapWarning
            If the weights pile up on too few rows. :meth:`report` checks the overlap in full.
        """
        settings = check_settings(vars(self))
        design = train_weight, test_weight, train_groups, test_groups
        if X_test is None:
            train, test, groups = _open_alone(X_train, *design)
        else:
            train, test, groups = open_samples(X_train, X_test, *design)
        stated = state(self.base, train, test, margins, design, settings)
        program = stated.program
        solved = fit_log_linear(program, validate(program, train, test, groups, settings), settings)
        model, weights = solved.model, solved.weights
        streams = [train] if test is None else [train, test]
        # A cluster may be gone by the time of a report, and labels of groups need checking now.
        now = any(rows.lazy for rows in streams) or groups != (None, None)
        kept = [Kept(rows) if now else Kept.of(rows) for rows in streams]
        own = weights if now or train_weight is None else detached(weights)
        result = PendingResult(program.schema, model, kept, own, groups, settings.seeds)
        if (now or _may_be_piled_up(weights)) and result.report.verdict == "poor overlap":
            warnings.warn(f"Poor overlap. {result.report.advice}", OverlapWarning, stacklevel=2)
        self._conclude(program.rows, solved, result)
        self.base_ = stated.base
        return self

    @property
    def coef_(self) -> dict[Any, float]:
        check_is_fitted(self)
        result: Any = self._result
        ratio, columns = result.model.ratio, result.schema.parts[0].columns
        names = [columns[index].name for index in ratio.features.column]
        values = (ratio.coefficients / ratio.features.unit).tolist()
        levels = ratio.features.levels(columns)
        return {
            name if level is None else (name, level): value
            for name, level, value in zip(names, levels, values, strict=True)
        }

    def _saved(self) -> Saved:
        saved = super()._saved()
        saved.params["base"] = _is_fitted(self.base)
        if isinstance(self.slack_, dict):
            saved.params["slack"] = self.slack_  # by name, since JSON has no other keys
        base = None if self.base_ is None else self.base_._saved()._replace(weights=None)
        return saved._replace(base=base)

    def _adopt(self, result: Any, weights: Any) -> Self:
        super()._adopt(result, weights)
        self.slack_, self.cv_results_ = result.model.slack, result.model.cv_results
        if not result.schema.named:
            self.n_features_in_ = len(result.schema.inputs)
        return self


class Stated(NamedTuple):
    """The program, and the base that it starts from."""

    program: Balancing
    base: KLIEP | None


def state(
    base: Any,
    train: RowStream,
    test: RowStream | None,
    margins: Any,
    design: tuple[Any, ...],
    settings: Settings,
) -> Stated:
    """Fit the base if need be, and learn the features and their targets."""
    if test is None and margins is None:
        raise ValueError("Pass X_test, or the population's figures as margins.")
    if test is not None and margins is not None:
        raise ValueError("Pass X_test or margins, not both: each of them sets the targets.")
    if base is None:
        return Stated(balancing(train, test, margins, None, settings), None)
    inner = base.estimator if isinstance(base, FrozenEstimator) else base
    if not isinstance(inner, KLIEP):
        raise ValueError(f"base must be None or a KLIEP, plain or frozen, got {base!r}.")
    if _is_fitted(inner):
        inner = copy(inner)  # so that refitting the user's object leaves ours alone
    elif test is None:
        raise ValueError("base learns from test rows, so with margins it must be fitted already.")
    else:
        balancing(train, test, None, None, settings)  # a misspelt name should not cost a long fit
        names = "train_weight", "test_weight", "train_groups", "test_groups"
        inner = clone(inner).fit(train.source, test.source, **dict(zip(names, design, strict=True)))
    start = inner._result.schema, inner._result.model.ratio
    return Stated(balancing(train, test, margins, start, settings), inner)


def _open_alone(
    X_train: Any, weight: Any, test_weight: Any, groups: Any, test_groups: Any
) -> tuple[RowStream, RowStream | None, Groups]:
    if test_weight is not None or test_groups is not None:
        raise ValueError("test_weight and test_groups describe X_test; margins have no rows.")
    train = open_rows(X_train, "X_train", weight)
    warn_if_reordered(weight, "train_weight", X_train, "X_train")
    warn_if_reordered(groups, "train_groups", X_train, "X_train")
    return train, None, (open_groups(groups, train), None)


def _is_fitted(base: Any) -> bool:
    return hasattr(base, "solution_")  # a FrozenEstimator forwards attributes


def _may_be_piled_up(weights: RowStream) -> bool:
    """Tell whether the effective size fell so far, as rows or as counts, that a verdict is due."""
    values, own = weights.parts[0]
    part = values if own is None else values * (own := own / weights.total_weight)
    plain = len(values) if own is None else own.dot(own)
    as_counts = 1 if own is None else 1 / part.dot(values)
    return bool(min(plain / part.dot(part), as_counts) < POOR_KEPT_SHARE)
