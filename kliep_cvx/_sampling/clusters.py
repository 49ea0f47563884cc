"""Measure how much less the rows of a cluster say than as many independent ones."""

from typing import Any

import numpy as np

from .._types import Floats, Indices
from .ranks import Ranked, number_by_content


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
    result = np.ones(len(sides))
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
