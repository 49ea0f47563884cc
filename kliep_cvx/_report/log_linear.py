"""Judge log-linear weights: against the test rows if there are any, and else by their targets."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._ratio.log_linear.ratio import GAP, LogLinearModel
from .._sampling.margins import MISSING, Margins
from .._sampling.samples import Samples
from .._shift.search import find_shift
from .._tables.schema import Column
from .._tables.stream import RowStream
from . import wording
from .balance import column_balance, tallies
from .cautions import weight_cautions
from .overlap import NEGLIGIBLE, WEIGHT_EDGES, weight_figures, weighted_subsample
from .render import listed
from .result import MOST_LEVELS, ColumnBalance, Histogram, Margin, MarginsReport, Report
from .verdict import binding, diagnose, piled_up

_REMEDY = "The targets lie at the edge of the training rows: allow some slack"
_UNKNOWN = (
    "Without test rows, nothing shows whether the population also differs in other columns, in "
    "spread or in how the columns go together."
)
_NO_SHIFT = (
    "The samples could not be told apart. The weights make the chosen means agree all the same; "
    "for training a model they add only noise."
)


def diagnose_log_linear(
    samples: Samples, weights: RowStream, model: LogLinearModel, balanced: tuple[Column, ...]
) -> Report:
    """Judge the training weights against the samples' target."""
    judge = _against_targets if isinstance(samples.target, Margins) else _against_rows
    return judge(samples, weights, model, _margins_of(model, balanced))


def _margins_of(model: LogLinearModel, columns: tuple[Column, ...]) -> list[Margin]:
    """Describe each feature in the data's own units, column by column."""
    features = model.ratio.features
    unit, gaps = features.unit, features.code == GAP
    moved = model.left * np.where(np.isfinite(unit), unit, 0)
    missing = np.zeros((3, len(columns)))
    missing[:, features.column[gaps]] = np.array(
        [model.before, features.target + moved, features.target]
    )[:, gaps]
    observed = np.maximum(1 - missing[:, features.column] * ~gaps, np.finfo(float).eps)
    deviation = unit / observed[::2].min(axis=0)
    means = np.array([model.before, features.target + moved / observed[1], features.target])
    figures = np.vstack([means, (features.target - means[:2]) / deviation]).T.tolist()
    levels = features.levels(columns)
    return [
        Margin(columns[features.column[index]].name, levels[index], *figures[index])
        for index in np.argsort(features.column, kind="stable")
    ]


def _against_rows(
    samples: Samples, weights: RowStream, model: LogLinearModel, margins: list[Margin]
) -> Report:
    """Give the usual report, in the words that suit this model."""
    report = diagnose(samples, find_shift(samples, quick=True), weights, model.solution, _REMEDY)
    cautions, advice = [*_level_cautions(margins), *report.cautions], report.advice
    if report.verdict == "no shift":
        advice, figures = _NO_SHIFT, weight_figures(samples.train, weights)
        if piled_up(samples, figures):
            cautions.append(wording.too_few(figures, _REMEDY, _furthest(margins)))
    columns = report.columns
    if np.any([*model.slack.values()] if isinstance(model.slack, dict) else model.slack):
        columns = tuple(_in_units_of_slack(column, margins) for column in columns)
    return replace(report, advice=advice, cautions=tuple(cautions), columns=columns)


def _against_targets(
    samples: Samples,
    weights: RowStream,
    model: LogLinearModel,
    margins: list[Margin],
) -> MarginsReport:
    """Say what can be known without test rows."""
    figures = weight_figures(samples.train, weights)
    solution, poor = model.solution, piled_up(samples, figures)
    met = "meet the targets" if solution.certified else "do NOT quite meet the targets"
    within = " within the slack" if solution.certified and np.abs(model.left).max() > 1e-5 else ""
    usable = f"The weights {met}{within}. {wording.worth(figures)} {_UNKNOWN}"
    return MarginsReport(
        verdict="poor overlap" if poor else "usable",
        advice=wording.too_few(figures, _REMEDY, _furthest(margins)) if poor else usable,
        n_train=weights.n_rows,
        n_test=0,
        effective_sample_size=figures.effective_size,
        effective_share=figures.effective_share,
        largest_weight=figures.largest,
        largest_weight_share=figures.largest_part,
        kl_divergence=math.nan,
        gap=solution.gap,
        certified=solution.certified,
        sigma=math.nan,
        sigma_at_edge=False,
        unmatched_share=math.nan,
        unmatched_columns=_furthest(margins) if poor else (),
        columns=tuple(_balances(samples, weights, margins)),
        _weights=Histogram(WEIGHT_EDGES, (), figures.histogram[None]),
        cautions=(*_level_cautions(margins), *weight_cautions(samples, figures)),
        design=tuple(wording.design(samples)),
        binding=binding(solution),
        margins=tuple(margins),
    )


def _balances(
    samples: Samples, weights: RowStream, margins: list[Margin]
) -> Iterator[ColumnBalance]:
    counted = tallies(samples, weights, weighted_subsample(samples.train, weights))
    for column, tally in zip(samples.schema.columns, counted, strict=True):
        own = [margin for margin in margins if margin.column == column.name]
        gap = next((margin for margin in own if margin.level == MISSING), None)
        histogram = column_balance(column, tally, np.ones(2), 1, math.nan)._histogram
        histogram = replace(histogram, shares=histogram.shares * [[1], [1], [math.nan]])
        kind, distances = column.kind, [math.nan] * 2
        if all(margin.level is not None for margin in own):
            # Levels' shares are the whole distribution, so here the distance is known.
            shares = np.array([(m.training, max(m.weighted, 0), m.target) for m in own]).T
            if gap is not None:
                shares[:, :-1] *= np.maximum(1 - shares[:, -1:], 0)
            histogram = Histogram(np.empty(0), tuple(str(m.level) for m in own), shares)
            kind, histogram = "text", histogram.commonest(MOST_LEVELS)
            distances = (np.abs(shares[:2] - shares[2]).sum(axis=1) / 2).tolist()
        missing = 0.0 if gap is None else gap.training
        balance = ColumnBalance(
            column.name,
            kind,
            smd_before=0,
            smd_after=0,
            ks_before=distances[0],
            ks_after=distances[1],
            missing_train=missing,
            missing_test=math.nan,
            unmatched_share=math.nan,
            _histogram=histogram,
        )
        yield _in_units_of_slack(balance, margins)


def _in_units_of_slack(column: ColumnBalance, margins: list[Margin]) -> ColumnBalance:
    if not (own := [margin for margin in margins if margin.column == column.name]):
        return column
    before = max((margin.smd_before for margin in own), key=abs)
    return replace(column, smd_before=before, smd_after=max((m.smd_after for m in own), key=abs))


def _furthest(margins: list[Margin]) -> tuple[str, ...]:
    ranked = sorted(margins, key=lambda margin: -abs(margin.smd_before))
    far = (m.column for m in ranked if abs(m.smd_before) >= abs(ranked[0].smd_before) / 2)
    return tuple(dict.fromkeys(far))


def _level_cautions(margins: list[Margin]) -> Iterator[str]:
    levels = [margin for margin in margins if margin.level is not None]
    if lacking := [m.label for m in levels if m.target > 0 and not m.training]:
        yield f"No training row has {listed(lacking)}, so nothing stands for that share."
    if dropped := [
        m.label for m in levels if not m.target and m.weighted < NEGLIGIBLE * m.training
    ]:
        yield f"The target share of {listed(dropped)} is 0, which drops those rows."
