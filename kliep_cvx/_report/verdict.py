"""Gather the report's figures and decide on a verdict. The thresholds are in docs/report.md."""

import numpy as np

from .._data.prepare import Samples
from .._data.stream import RowStream
from .._features.shift import Shift
from .._models.interface import Certificate
from .._types import Floats
from .balance import column_balance
from .result import ColumnBalance, Histogram, Report
from .tally import WEIGHT_EDGES, choose_bins, tally

_POOR_IN_A_COLUMN = 0.25
_POOR_ON_AXIS = 0.45
_POOR_EFFECTIVE_SHARE = 0.05
_POOR_EFFECTIVE_ROWS = 20
_NAMED_CAUSES = 5


def diagnose(samples: Samples, shift: Shift, weights: RowStream, solution: Certificate) -> Report:
    """Pass once over both samples. A model with a kernel width adds that to the result."""
    train, test = samples.train, samples.test
    bins = choose_bins(samples.schema, train, test)
    before, target = tally(train, bins, weights), tally(test, bins, None)
    # The largest ratio that training rows can be trusted to make up for.
    reach = max(20, train.size / 50)
    moments = np.concatenate([before.moments, target.moments]).swapaxes(0, 1)
    columns = tuple(
        column_balance(column, edges, np.vstack(counts), sums, reach)
        for column, edges, sums, *counts in zip(
            samples.schema.columns, bins, moments, before.counts, target.counts, strict=True
        )
    )
    on_axis = _unmatched_on_axis(shift, train.draw.share * reach, test.draw.share)
    in_a_column = max(column.unmatched_share for column in columns)
    unmatched = max(on_axis, in_a_column)
    noise = 5 / min(train.size, test.size)  # rows of one sample fall outside the other by chance
    effective_share = float(before.squares[0] ** 2 / before.squares[1])
    effective_size = effective_share * train.size

    column_limit = min(0.9, _POOR_IN_A_COLUMN + 2 * noise)
    novel = max(column.novel_share for column in samples.schema.columns)
    shifted = bool(shift.map.terms) or novel > column_limit
    uncovered = shifted and (
        in_a_column > column_limit or on_axis > min(0.9, _POOR_ON_AXIS + 2 * noise)
    )
    piled_up = effective_share < _POOR_EFFECTIVE_SHARE and effective_size < _POOR_EFFECTIVE_ROWS
    poor = uncovered or (shifted and piled_up)
    causes = _own_causes(columns, min(0.9, max(0.02 + noise, unmatched / 4))) if shifted else ()
    if poor and not causes:
        causes = _joint_causes(samples, shift)
    verdict = "poor overlap" if poor else "usable" if shifted else "no shift"
    return Report(
        verdict=verdict,
        advice=_advice(verdict, uncovered, unmatched, causes, effective_size, effective_share),
        n_train=train.rows.n_rows,
        n_test=test.rows.n_rows,
        effective_sample_size=effective_size,
        effective_share=effective_share,
        largest_weight=float(before.largest[0]),
        largest_weight_share=float(before.largest[1]),
        kl_divergence=max(0.0, float(test.draw.share @ shift.held_out_test)),
        gap=solution.gap,
        certified=solution.certified,
        sigma=np.nan,
        sigma_at_edge=False,
        unmatched_share=unmatched,
        unmatched_columns=causes,
        columns=columns,
        _weights=Histogram(WEIGHT_EDGES, (), before.weight_counts[None]),
    )


def _unmatched_on_axis(shift: Shift, train_reach: Floats, test_share: Floats) -> float:
    """Return the largest excess of test rows over what training rows reach, in an upper tail."""
    if not shift.map.terms:
        return 0.0
    positions = np.concatenate([shift.held_out_train, shift.held_out_test])
    order = np.argsort(-positions)
    excess = np.cumsum(np.append(-train_reach, test_share)[order])[:-1]
    return min(float(excess[np.diff(positions[order]) < 0].max(initial=0)), 1.0)


def _own_causes(columns: tuple[ColumnBalance, ...], threshold: float) -> tuple[str, ...]:
    ranked = sorted(columns, key=lambda column: -column.unmatched_share)
    return tuple(column.name for column in ranked if column.unmatched_share >= threshold)


def _joint_causes(samples: Samples, shift: Shift) -> tuple[str, ...]:
    """Name the columns that weigh most on the axis, when none separates the samples alone."""
    influence = shift.influence
    leading = np.argsort(-influence, kind="stable")[: np.sum(influence >= influence.max() / 2)]
    return tuple(samples.schema.names[index] for index in leading)


def _advice(
    verdict: str,
    uncovered: bool,
    unmatched: float,
    causes: tuple[str, ...],
    rows: float,
    share: float,
) -> str:
    if verdict == "no shift":
        return "The samples could not be told apart. Train without weights: they add only noise."
    worth = f"The weighted rows are worth about {rows:,.0f} unweighted ones ({share:.0%})."
    if verdict == "usable":
        return (
            f"The samples differ, and the training rows cover most of the test rows. {worth} "
            "Weights help most when the model cannot fit everywhere at once."
        )
    named = ", ".join(map(repr, causes[:_NAMED_CAUSES])) + " and more" * (
        len(causes) > _NAMED_CAUSES
    )
    if not uncovered:
        return (
            f"{worth} That is too few to train on. Set max_weight, use a wider kernel or "
            f"sigma='auto', or leave out what differs most: {named}."
        )
    return (
        f"{unmatched:.0%} of the test rows resemble no training row, because of {named}. Do not "
        "rely on the weights: leave such columns out if they are ids, dates or artefacts of "
        "collection, or else gather training rows like the test rows."
    )
