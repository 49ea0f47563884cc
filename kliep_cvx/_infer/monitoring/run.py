"""The public function for many batches."""

from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.sparse import csr_array, issparse
from sklearn.base import clone

from ..._progress import Progress
from ..._sampling.design import Design, Tables, open_tables
from ..._sklearn.kliep import KLIEP
from ..._sklearn.weighing import weigh
from ..._sklearn.weighter import Weighter, unwrap
from ..._tables.frames import as_container
from ..._tables.stream import is_dask
from ..._types import Indices
from ..answer import answer
from ..functions import checked
from ..question import Question, ask_mean, ask_score
from ..study import open_study
from .batches import cut, split_off
from .summary import FAILED, TOO_FEW, Batch, summarize
from .table import Monitoring

_LEAST_ROWS = 10  # with fewer, "no shift" would say nothing
_LEAST_GROUPS = 5  # one for each fold


def monitor(
    X_train: Any,
    X_test: Any,
    by: Any,
    *,
    period: str | None = None,
    y_train: Any = None,
    predicted: Any = None,
    metric: Any = None,
    baseline: Any = None,
    y_test: Any = None,
    weighter: Any = None,
    level: float = 0.95,
    train_weight: Any = None,
    test_weight: Any = None,
    train_groups: Any = None,
    test_groups: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Monitoring:
    """Compare each batch of test rows with the training rows, and estimate a figure in each.

    Parameters
    ----------
    X_train, X_test : array or data frame
        As for :meth:`KLIEP.fit`. ``X_test`` holds all the batches.
    by : str or array of shape (n_test,)
        Each test row's batch or date, or the name of such a column, which is then not compared.
    period : {"day", "week", "month", "quarter", "year"}, optional
        How to cut dates. By default, the shortest that gives at most 36 batches.
    y_train : array, optional
        Asks for an estimate in each batch: of the mean, or with ``predicted``, of ``metric``.
    predicted, metric, baseline, y_test, level
        As for :func:`estimate_score`, for all rows of ``X_test``.
    weighter : KLIEP or LogLinearKLIEP, optional
        A copy with its settings is fitted to each batch; by default ``KLIEP()``.
    train_weight, test_weight, train_groups, test_groups : array, optional
        As for :meth:`KLIEP.fit`.
    n_jobs : int, optional
        How many processes work on the batches; -1 is one for each core.
    verbose : bool, default False
        Whether to show a progress bar on standard error.

    Returns
    -------
    Monitoring
        A row for each batch. Doubts about a batch are in its ``note``, and raise no warning.
    """
    level, weighter = checked(level), clone(KLIEP() if weighter is None else unwrap(weighter))
    X_train, X_test, by = split_off(_in_memory(X_train), _in_memory(X_test), _in_memory(by))
    design = Design(*map(_in_memory, (train_weight, test_weight, train_groups, test_groups)))
    tables = open_tables(X_train, X_test, design)
    train, test = tables.sides
    if (predicted is None) != (metric is None) or (baseline is not None and predicted is None):
        raise ValueError("A score needs both predicted and metric, and a baseline needs a score.")
    if y_train is None and (predicted is not None or y_test is not None):
        raise ValueError("An estimate needs y_train, the outcome of each training row.")
    question = None
    if predicted is not None:
        question = ask_score(train, test, y_train, y_test, metric, predicted, baseline)
    elif y_train is not None:
        question = ask_mean(train, test, y_train, y_test)
    batches, weight = dict(cut(X_test, by, period)), test.parts[0][1]
    group = None if test.groups is None else test.groups.collect()[0]

    def job(rows: Indices) -> Any:
        used = rows if weight is None else rows[weight[rows] > 0]
        if len(used) < _LEAST_ROWS:
            return delayed(Batch)(verdict=TOO_FEW, note=f"A batch needs {_LEAST_ROWS} rows.")
        if group is not None and len(np.unique(group[used])) < _LEAST_GROUPS:
            return delayed(Batch)(verdict=TOO_FEW, note=f"A batch needs {_LEAST_GROUPS} groups.")
        asked = None if question is None else question.of_test_rows(rows)
        return delayed(_compare)(tables.only(None, rows), weighter, asked, level)

    results = []
    with Progress(verbose, len(batches), "batches") as progress:
        for result in Parallel(n_jobs, return_as="generator")(map(job, batches.values())):
            results.append(result)
            progress.step()
    failures = [result.note for result in results if result.verdict == FAILED]
    if failures and not any(result.report for result in results):
        raise ValueError(failures[0])
    return summarize({name: len(rows) for name, rows in batches.items()}, results, question)


def _compare(tables: Tables, weighter: Weighter, question: Question | None, level: float) -> Batch:
    """Compare one batch. What stops it, such as impossible targets, should not stop the rest."""
    try:
        if question is None:
            return Batch(weigh(weighter, tables).report)
        estimate = answer(open_study(tables, weighter), question, level)
        return Batch(estimate.report, estimate)
    except ValueError as error:
        return Batch(verdict=FAILED, note=str(error))


def _in_memory(data: Any) -> Any:
    if issparse(data):
        return csr_array(data)
    return data.compute() if is_dask(data) else as_container(data)
