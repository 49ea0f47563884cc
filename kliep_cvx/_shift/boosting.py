"""Grow boosted trees on a fold of the pool with scikit-learn, and keep them as plain arrays."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import ThreadpoolController

from .._learn.trees import LEAVES, Cells, TreeTerm
from .._learn.variables import Lookup
from .._types import Floats, Indices, sum_by
from .measures import Tabulated
from .stacked import StackedSamples

BINS = 63  # as accurate as 255 on public tables, in two thirds of the time
_MAX_COLUMNS = 48  # bounds the time; the smooth terms see the others
_FEW_ROWS = 10  # a level with fewer gets no place of its own in the order
_SETTINGS = {
    "learning_rate": 0.4,  # 4 times the usual, for speed: the mean of the folds hides the noise
    "max_iter": 80,  # bounds the time; more trees mostly learn rows by heart
    "n_iter_no_change": 5,
    "max_features": 0.5,  # the folds' trees then differ more, so their mean gains more
    "l2_regularization": 30.0,  # small leaves move slowly, so few rows are learnt by heart
}
_ROWS_PER_LEAF = 5


class Binned(NamedTuple):
    """A column as the trees see it."""

    source: Cells | Lookup
    bins: Floats  # of each row; NaN for missing
    edges: Floats  # between the bins, on the source's scale


def bin_columns(tables: list[Tabulated], is_test: Floats, weight: Floats) -> list[Binned]:
    """Bin the columns that differ most. Rows of weight 0 have no say, so they can be held out."""
    residual = weight * (is_test - weight @ is_test / weight.sum())
    if len(tables) > _MAX_COLUMNS:
        signal = [_best_split(table, residual, weight) for table in tables]
        tables = [tables[index] for index in np.sort(np.argsort(signal)[-_MAX_COLUMNS:])]
    return [_binned(table, residual, weight) for table in tables]


def quantile_bins(shares: Floats) -> Indices:
    """Return a bin for each of some sorted values."""
    if len(shares) <= BINS:
        return np.arange(len(shares))
    middle = (np.cumsum(shares) - shares / 2) / shares.sum()
    return np.minimum(middle * BINS, BINS - 1).astype(np.intp)


def _binned(table: Tabulated, residual: Floats, weight: Floats) -> Binned:
    source, values, rank = _ordered(table, residual, weight)
    last = np.flatnonzero(np.diff(quantile_bins(sum_by(rank, table.shares[:-1]))))
    bins = np.append(np.searchsorted(last, rank), np.nan)[table.position]
    return Binned(source, bins, values[last] / 2 + values[last + 1] / 2)


def _ordered(
    table: Tabulated, residual: Floats, weight: Floats
) -> tuple[Cells | Lookup, Floats, Indices]:
    """Return a source, its sorted values, and the rank of each of the column's values in them."""
    if not table.is_text or len(table.values) <= 2:
        return Cells(table.column), table.values, np.arange(len(table.values))
    excess, rows = (table.totals(values)[:-1] for values in (residual, weight))
    shift = np.where(rows < _FEW_ROWS, 0, excess / (rows + _FEW_ROWS))
    values, rank = np.unique(shift, return_inverse=True)
    return Lookup(table.column, table.values, shift), values, rank


def _best_split(table: Tabulated, residual: Floats, weight: Floats) -> float:
    rank = _ordered(table, residual, weight)[2]
    rank = np.append(rank, len(rank))
    excess, rows = (np.cumsum(sum_by(rank, table.totals(v))) for v in (residual, weight))
    return float(np.max(excess**2 / (rows * (1 - rows / rows[-1]) + _FEW_ROWS)))


@dataclass(frozen=True)
class Booster:
    """The trees of one fold."""

    inputs: list[Binned]
    trees: list[Any]  # scikit-learn's arrays of nodes
    baseline: float


def boost(
    pool: StackedSamples, tables: list[Tabulated], fitted: Floats, held: Floats, seed: int
) -> Booster:
    """Fit on one weighting of the rows, until the loss under the other stops falling."""
    inputs = bin_columns(tables, pool.is_test, fitted)
    X, y = np.column_stack([column.bins for column in inputs]), pool.is_test
    fit, score = np.flatnonzero(fitted), np.flatnonzero(held)
    X[:, np.isnan(X[fit]).all(axis=0)] = 0  # scikit-learn cannot bin a column with no value
    model = HistGradientBoostingClassifier(
        max_leaf_nodes=LEAVES,
        min_samples_leaf=int(np.ceil(_ROWS_PER_LEAF / pool.counts[fit].mean())),
        max_bins=BINS,
        early_stopping=True,
        random_state=seed,
        **_SETTINGS,
    )
    validation = {"X_val": X[score], "y_val": y[score], "sample_weight_val": held[score]}
    with one_thread():
        model.fit(X[fit], y[fit], fitted[fit], **validation)
    trees = [tree.nodes for (tree,) in model._predictors]
    return Booster(inputs, trees, float(model._baseline_prediction[0, 0]))


def as_term(boosters: list[Booster]) -> TreeTerm:
    """Return the mean of the boosters, without their baselines."""
    trees = [(booster.inputs, nodes) for booster in boosters for nodes in booster.trees]
    sources = {boosters[0].inputs[0].source: 0}
    splits, leaves = np.zeros((4, len(trees), LEAVES - 1)), np.zeros((len(trees), LEAVES))
    for tree, (inputs, nodes) in enumerate(trees):
        is_leaf = nodes["is_leaf"].astype(bool)
        leaves[tree, : is_leaf.sum()] = nodes["value"][is_leaf] / len(boosters)
        # Nodes are stored depth first, so a left branch runs from its parent to the right child.
        next_leaf = (2 ** (np.cumsum(is_leaf) - is_leaf)).tolist()
        rules = nodes[["feature_idx", "num_threshold", "missing_go_to_left", "right"]].tolist()
        for split, node in enumerate(np.flatnonzero(~is_leaf).tolist()):
            feature, cut, missing_left, right = rules[node]
            source, _, edges = inputs[feature]
            splits[:, tree, split] = (
                sources.setdefault(source, len(sources)),
                edges[int(cut)] if cut < len(edges) else np.inf,
                not missing_left,
                next_leaf[right] - next_leaf[node],
            )
    return TreeTerm(
        tuple(sources),
        splits[0].astype(np.intp),
        splits[1],
        splits[2].astype(bool),
        splits[3].astype(np.uint16),
        leaves,
    )


def one_thread() -> Any:
    """Return a context for boosting: nodes this small are done before a second thread starts."""
    return _threads().limit(limits=1, user_api="openmp")


@cache
def _threads() -> ThreadpoolController:
    return ThreadpoolController()
