"""Read the labels of rows that belong together, and measure how alike such rows are."""

from typing import Any

import numpy as np

from .._tables.frames import columns_of
from .._tables.stream import RowStream, open_rows
from .._types import Floats, Indices
from .ranks import Ranked, number_by_content

Groups = tuple[RowStream | None, RowStream | None]  # the labels of the two samples


def open_groups(groups: Any, rows: RowStream) -> RowStream | None:
    """Wrap one label for each of ``rows``, in memory or on Dask."""
    if groups is None:
        return None
    name = f"{rows.role.removeprefix('X_')}_groups"
    wanted = f"{name} must have one label for each of the {rows.n_rows} rows of {rows.role}"
    if np.isscalar(groups):
        raise ValueError(f"{wanted}. Pass the column itself, not {groups!r}.")
    labels = open_rows(groups, name)
    if (labels.n_rows, labels.n_columns) != (rows.n_rows, 1):
        raise ValueError(f"{wanted}, got shape {(labels.n_rows, labels.n_columns)}.")
    return labels


def read_groups(labels: RowStream, rows: Indices, numbers: dict[Any, int]) -> Indices:
    """Return a number for the label of each of ``rows``, adding new labels to ``numbers``."""
    cells = [cell for table, _ in labels.take(rows) for cell in columns_of(table)[0].to_list()]
    distinct = dict.fromkeys(cells)
    if None in distinct:
        raise ValueError(
            f"{labels.role} has missing labels. Give each such row a label of its own."
        )
    if len(distinct) == 1 < len(cells):
        raise ValueError(
            f"{labels.role} puts every row in one group, which leaves nothing to measure chance "
            "by. Give the customers or sites that were sampled, or leave it out."
        )
    return np.array([numbers.setdefault(cell, len(numbers)) for cell in cells])


def design_effects(
    columns: list[Ranked], sides: list[slice], share: Floats, counts: Indices, group: Indices
) -> Floats:
    """Return the factor by which groups raise each sample's part in the variance of a difference.

    It is that of the most clustered column. A group in both samples cancels, as far as it stays
    alike. Rows of both samples are stacked; ``group`` is negative in a sample without groups.
    """
    grouped = [side for side in sides if group[side][0] >= 0]
    n_groups = group.max() + 1
    heaps = [np.sum(np.bincount(group[side], share[side]) ** 2) for side in grouped]
    independent = share**2 / counts
    effects: list[Any] = []
    for scores in (scores for column in columns for scores in _scores(column, sides, share)):
        centered = [scores[side] - share[side] @ scores[side] for side in grouped]
        sums = [
            np.bincount(group[side], share[side] * values, n_groups)
            for side, values in zip(grouped, centered, strict=True)
        ]
        shared = sums[0] @ sums[1] if len(sums) == 2 else 0
        alone = [independent[side] @ c**2 for side, c in zip(grouped, centered, strict=True)]
        varies = [np.ptp(scores[side]) > 0 for side in grouped]
        effects.append(
            [
                (total @ total - shared) / variance if varied else 1
                for total, variance, varied in zip(sums, alone, varies, strict=True)
            ]
        )
    result = np.ones(2)
    for side, heap, largest in zip(
        grouped, heaps, np.max(np.array(effects or [[1, 1]]), 0), strict=False
    ):
        # The largest of many estimates is too large by about this much, even if groups are random.
        noise = 2 * np.sqrt(heap * np.log(len(effects) + 1))
        effect = largest / max(1 - heap, np.finfo(float).eps) - noise
        result[sides.index(side)] = max(1, min(effect, heap / independent[side].sum()))
    return result


def _scores(column: Ranked, sides: list[slice], share: Floats) -> list[Floats]:
    """Return numbers that are alike in a group if the column's values, or their spread, are."""
    if len(column.values) == 1:
        return []
    if column.is_text:
        order = number_by_content(column.position, np.arange(len(share)))
        return [order.astype(float)]
    # Ranks within each sample, so that a shift does not make a shared group differ from itself.
    ranks = np.empty(len(share))
    for side in sides:
        totals = column.totals(share[side], side)
        ranks[side] = (np.cumsum(totals) - totals / 2)[column.position[side]]
    return [ranks, np.abs(ranks - 0.5).round(9)]  # rounded, or two equal halves would vary
