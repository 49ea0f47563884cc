"""Take a question through the estimators: a finding for each figure, and then its `Estimate`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any
from uuid import uuid4

import numpy as np

from .._report.result import Report
from .._sklearn.weighing import Fit
from .._types import Floats
from . import wording
from .assumptions import UncoveredError, require_out_of_sample, selection_weights
from .calibration import calibrate
from .doubly_robust import Carried, carry
from .drift import Evidence, Observed, typical_drift, with_drift, with_given_drift
from .estimand import Estimand
from .explain import Attribution
from .influence import Grid, Influence, PointEstimate
from .labels import Labelled, from_labels
from .metrics import UndefinedError
from .question import Question
from .results import Basis, Estimate, Estimates, of_figure
from .rows import Rows, Sides, open_sides

_LEAST_ROWS = 5  # independent ones of a subgroup or an arm, on each side
_UNMATCHED, _LARGELY_UNMATCHED = 0.1, 0.5  # of a subgroup's test rows: a caution; no estimate
_STRAY_ROWS = 5  # so many training rows' worth of test rows lie beyond them by chance
_NONE = PointEstimate(math.nan)


@dataclass(frozen=True)
class Finding:
    """One figure, before any allowance for drift."""

    metric: int
    part: tuple[str, str]  # its subgroup and arm
    assumed: PointEstimate = _NONE
    uncorrected: float = math.nan
    evidence: Evidence | None = None
    attribution: Attribution | None = None
    labelled: Labelled | None = None
    cautions: tuple[str, ...] = ()

    @property
    def observed(self) -> list[Observed]:
        """The drift that its labels show, if it has any."""
        if self.labelled is None or math.isnan((change := self.labelled.change).value):
            return []
        return [Observed(change.value, change.population.variance)]


@dataclass(frozen=True)
class Answer:
    """All figures of one call."""

    estimand: Estimand
    findings: list[Finding]
    report: Report
    are_periods: bool  # the training batches
    margins_are_exact: bool
    picked: str  # how the labelled rows were
    warning: str  # about labels that give no figure at all


def answer(question: Question, fit: Fit) -> Answer:
    """Say every doubt in the findings, and warn of none."""
    estimand, sides = question.estimand, open_sides(fit, question.train, question.test)
    subgroups, arms = question.subgroups or [""], question.arms or [""]
    grid = Grid(sides.n_clusters, len(subgroups), question.n_figures)
    is_alone = not (question.subgroups or question.arms)
    found: dict[tuple[int, int, int], Finding] = {}
    labels: dict[tuple[int, int], Labelled | str] = {}
    picked = warning = ""
    for arm, name in enumerate(arms):
        try:
            part = _arm(sides, arm) if question.arms else _unchanged
        except UncoveredError as error:
            found |= {
                (subgroup, arm, metric): Finding(metric, (label, name), cautions=(str(error),))
                for (subgroup, label), metric in product(
                    enumerate(subgroups), range(len(estimand.metrics))
                )
            }
            continue
        carried = (carry if sides.test else calibrate)(sides, estimand, grid, part, arm)
        for (metric, _), reason in carried.linearized.undefined.items() if is_alone else ():
            raise ValueError(f"The training rows give no {estimand.name(metric)}, since {reason}.")
        if "y" in question.test:
            labels, picked = from_labels(sides, estimand, grid, carried)
        doubts = [("", False)] if is_alone else list(_doubts(sides, carried))
        for at, uncorrected in _uncorrected(estimand, part(sides.train.for_metric), carried):
            finding = Finding(at[0], (subgroups[at[1]], name), uncorrected=uncorrected)
            finding = _found(finding, at, sides, estimand, grid, carried, *doubts[at[1]])
            if isinstance(own := labels.get(at), Labelled):
                finding = replace(finding, labelled=own, cautions=())
            elif picked and not math.isnan(finding.assumed.value):
                warning = wording.unusable_labels(estimand.metrics[at[0]].name, own)
                finding = replace(finding, cautions=(warning, *finding.cautions))
            found[at[1], arm, at[0]] = finding
    findings = [found[key] for key in sorted(found)]
    if estimand.n_models and not all(finding.labelled for finding in findings):
        require_out_of_sample(sides, estimand.classes is not None)
    warning = "" if any(finding.labelled for finding in findings) else warning
    exact = fit.margins_size is None
    return Answer(estimand, findings, fit.report, question.are_periods, exact, picked, warning)


def _unchanged(rows: Rows) -> Rows:
    return rows


def _arm(sides: Sides, arm: int) -> Callable[[Rows], Rows]:
    """Return what keeps an arm's rows, weighted to all training rows unless they are like them."""
    rows = sides.train.for_model
    own = rows.arm == arm
    if (
        len(np.unique(rows.cluster[own & (rows.weighted > 0)])) < _LEAST_ROWS
        and rows.counts is None
    ):
        raise UncoveredError(f"It has fewer than {_LEAST_ROWS} independent training rows.")
    if sides.test is None or rows.counts is not None:  # the line carries each arm to the margins
        return partial(_of_arm, arm, None)
    try:
        weights = selection_weights(sides, rows[own], rows[~own], own.mean(), _nothing_further)
    except UncoveredError as error:
        raise UncoveredError(f"Its rows were not picked at random: {error}.") from None
    return partial(_of_arm, arm, weights)


def _nothing_further(rows: Rows) -> dict[str, Any]:
    return {}


def _of_arm(arm: int, weights: Callable[[Rows], Floats] | None, rows: Rows) -> Rows:
    rows = rows[rows.arm == arm]
    if weights is None or rows.coded is None:  # without columns, they only start the estimate off
        return rows
    return replace(rows, weight=rows.weight * weights(rows))


def _uncorrected(
    estimand: Estimand, rows: Rows, carried: Carried
) -> Iterator[tuple[tuple[int, int], float]]:
    """Yield every figure without importance weights. Further rows enter by their influences."""
    values = np.full(carried.plain_means.shape, np.nan)
    for subgroup, at in rows.by_subgroup():
        if not (own := rows[at]).share.any():
            continue
        own = own.with_shares(own.share)
        beyond = carried.plain_means[:, subgroup] - own.share @ carried.linearized.pseudo_outcomes(
            own
        )
        for metric, rest in enumerate(beyond):
            try:
                value = estimand.value(metric, own)
            except UndefinedError:
                continue
            values[metric, subgroup] = value + rest if abs(rest) > 1e-12 * abs(value) else value
    yield from (((at[0], at[1]), float(value)) for at, value in np.ndenumerate(values))


def _doubts(sides: Sides, carried: Carried) -> Iterator[tuple[str, bool]]:
    """Yield for each subgroup a caution or none, and whether that leaves it without an estimate."""
    train = carried.rows
    places = [dict(rows.by_subgroup()) for rows in (train, (sides.test or sides.train).for_model)]
    numbers = np.flatnonzero(~np.array(sides.is_text))
    for subgroup, sizes in enumerate(carried.sizes.T):
        if not sizes[0]:
            yield "No training row is of this subgroup, so nothing stands for it.", True
        elif sizes.min() < _LEAST_ROWS - 1e-9:
            side = "training" if sizes[0] < sizes[1] else "test"
            yield f"It has fewer than {_LEAST_ROWS} independent {side} rows.", True
        elif sides.test is None or not all(subgroup in own for own in places):
            yield "", False
        else:
            known = train.coded[places[0][subgroup]][:, numbers]
            later = sides.test.for_model.coded[places[1][subgroup]][:, numbers]
            outside = (later < np.fmin.reduce(known)) | (later > np.fmax.reduce(known))
            share = outside.mean(axis=0).max(initial=0)
            excess = share - _STRAY_ROWS / min(len(known), len(later))
            text = wording.unmatched_rows(share, " of this subgroup") if excess > _UNMATCHED else ""
            if excess > _LARGELY_UNMATCHED:
                text = f"{share:.0%} of its test rows resemble none of its training rows."
            yield text, bool(excess > _LARGELY_UNMATCHED)


def _found(
    finding: Finding,
    at: tuple[int, int],
    sides: Sides,
    estimand: Estimand,
    grid: Grid,
    carried: Carried,
    doubt: str,
    is_fatal: bool,
) -> Finding:
    if is_fatal or at not in carried.estimates:
        reason = carried.linearized.undefined.get(at, "they have no weight")
        text = f"Its training rows give no {estimand.name(at[0])}, since {reason}."
        return replace(finding, cautions=(doubt if is_fatal else text,))
    assumed = carried.estimates[at]
    attribution = Attribution(
        sides.column_names,
        sides.is_text,
        grid,
        carried.rows,
        sides.test and sides.test.for_model,
        sides.fit.features,
        carried.pseudo_outcomes[:, at[0]],
        at[1],
        finding.uncorrected,
        assumed,
        assumed,
    )
    return replace(
        finding,
        assumed=assumed,
        evidence=carried.evidence[at],
        attribution=attribution,
        cautions=(doubt,) if doubt else (),
    )


def figures(
    found: Answer, drift: float | None, earlier: Sequence[Observed] = ()
) -> list[tuple[PointEstimate, str | None]]:
    """Allow for drift, by the best evidence unless it is given. Return each figure's source too.

    ``earlier`` is what the labels of earlier batches showed of a lone figure.
    """
    typical = typical_drift(found.report, found.estimand.n_models > 0, any(found.findings[0].part))
    others: dict[int, list[Observed]] = {}
    for finding in found.findings:
        others.setdefault(finding.metric, []).extend(finding.observed)
    allowed: list[tuple[PointEstimate, str | None]] = []
    for finding in found.findings:
        figure = finding.labelled.estimate if finding.labelled else finding.assumed
        if drift and finding.evidence:
            allowed.append((with_given_drift(figure, finding.evidence, drift), "given"))
        elif finding.labelled or drift is not None:
            allowed.append((figure, "labels" if finding.labelled else "given"))
        elif not found.report.n_test or finding.evidence is None:
            allowed.append((figure, None))
        else:
            in_order = bool(earlier) or (found.are_periods and not others[finding.metric])
            labelled = [*earlier, *others[finding.metric]]
            allowed.append(with_drift(figure, finding.evidence, typical, labelled, in_order))
    own, sources = zip(*allowed, strict=True)
    return list(zip(_consistent(found.estimand, own), sources, strict=True))


def _consistent(estimand: Estimand, every: Sequence[PointEstimate]) -> list[PointEstimate]:
    """Make the shares of each subgroup's classes sum to 1, and their errors to 0."""
    if not estimand.are_shares:
        return list(every)
    count, found = len(estimand.metrics), []
    for shares in (every[start : start + count] for start in range(0, len(every), count)):
        total = sum(share.best for share in shares) or math.nan
        excess = sum((share.population for share in shares), Influence())
        for share in shares:
            best = share.best / total
            error = replace(share.population - excess * best, freedom=share.population.freedom)
            moved = best - share.value - share.carried
            found.append(replace(share, population=error, shrinkage=moved))
    return found


def present(
    found: Answer, level: float, drift: float | None, earlier: Sequence[Observed] = ()
) -> Estimate | Estimates:
    estimand, call, estimates = found.estimand, uuid4().int, {}
    assumed = _consistent(estimand, [finding.assumed for finding in found.findings])
    for finding, alone, (figure, source) in zip(
        found.findings, assumed, figures(found, drift, earlier), strict=True
    ):
        own = _estimate(found, replace(finding, assumed=alone), figure, source, level, call)
        estimates[", ".join(filter(None, own._basis.place))] = (
            replace(own, drift=drift) if drift else own
        )
    if list(estimates) == [""] and not estimand.keys:
        return estimates[""]
    what = "Shares" if estimand.are_shares else "Estimates" if estimand.keys else estimand.name(0)
    what += " less the baseline's" if estimand.keys and estimand.n_models == 2 else ""
    return Estimates(estimates, f"{what} in the test population")


def _estimate(
    found: Answer,
    finding: Finding,
    figure: PointEstimate,
    source: str | None,
    level: float,
    call: int,
) -> Estimate:
    estimand, report, labelled = found.estimand, found.report, finding.labelled
    cautions, numbers = list(finding.cautions), of_figure(figure, level)
    p_value = labelled.change.p_value() if labelled and finding.observed else math.nan
    assumption = conclusion = ""
    if labelled:
        is_alone = len(found.findings) == 1 and not math.isnan(p_value)
        assumption = wording.of_labels(p_value if is_alone else None, found.picked)
    elif not math.isnan(figure.value):
        cautions += filter(None, [wording.unmatched(report)])
        assumption = wording.assumed(source, figure)
        if not report.n_test:
            cautions += report.cautions
            assumption = wording.of_margins(found.margins_are_exact, bool(figure.drift.parts))
    if not math.isnan(figure.value):
        cautions += wording.doubts(figure, bool(labelled))
    if estimand.n_models == 2 and not math.isnan(figure.value):
        reliable = bool(labelled) or report.verdict != "poor overlap"
        metric = estimand.metrics[finding.metric]
        conclusion = wording.conclusion(metric, numbers["low"], numbers["high"], reliable)
    explain = finding.attribution and replace(
        finding.attribution, assumed=finding.assumed, final=figure
    )
    part = ", ".join(filter(None, finding.part))
    key = estimand.keys[finding.metric] if estimand.keys else ""
    return Estimate(
        name=f"{estimand.name(finding.metric)} of {part!r}"
        if part
        else estimand.name(finding.metric),
        level=level,
        drift_source=source,
        uncorrected=finding.uncorrected,
        n_labels=labelled.n_labels if labelled else 0,
        without_labels=finding.assumed.best,
        assumption_p_value=p_value,
        assumption=assumption,
        conclusion=conclusion,
        cautions=tuple(cautions),
        report=report,
        _basis=Basis(call, figure, explain, estimand.note(finding.metric), (*finding.part, key)),
        **numbers,
    )
