"""Take a question and a study through the estimators, to an Estimate."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._report.result import Report
from .._sampling.design import Tables
from . import wording
from .estimators import Figure, Labelled, doubly_robust, with_labels
from .margins import calibrated
from .metrics.interface import UndefinedError
from .noise import Noise
from .outcome_model.fit import expect
from .outcome_model.hints import hints
from .question import Question
from .result import Estimate
from .study import Study


def answer(study: Study, question: Question, level: float) -> Estimate:
    """Say every doubt in the result, and warn of none."""
    train = study.train
    try:
        uncorrected = question.value_on_train(train.share, train.unit)
        linear = question.on_train(study.weighted, train.unit)
    except UndefinedError as error:
        message = f"The training rows give no {question.metric.name}, since {error}."
        raise ValueError(message) from error
    clues = hints(question.models, len(train.share) + len(study.test.share))
    expected = expect(study, clues, linear.influence)
    assumed, labelled, cautions = doubly_robust(study, linear, expected), None, []
    if question.y_test is not None:
        try:
            labelled = with_labels(study, question, linear, expected, assumed)
        except UndefinedError as error:
            cautions.append(wording.unusable_labels(question, str(error)))
    return _estimate(question, assumed, labelled, uncorrected, study.report, level, cautions)


def answer_from_margins(
    tables: Tables, question: Question, weighter: Any, level: float
) -> Estimate:
    figure, uncorrected, report = calibrated(tables, question, weighter)
    return _estimate(question, figure, None, uncorrected, report, level, [])


def _estimate(
    question: Question,
    assumed: Figure,
    labelled: Labelled | None,
    uncorrected: float,
    report: Report,
    level: float,
    cautions: list[str],
) -> Estimate:
    bounds, n_labels = question.bounds, 0 if labelled is None else len(question.labelled)
    if labelled is None:
        figure = assumed
        assumption = wording.assumed(question) if report.n_test else wording.OF_MARGINS
        cautions += filter(
            None, [wording.unmatched(report), *report.cautions * (not report.n_test)]
        )
    else:
        options = labelled.alone, labelled.helped
        figure = min(options, key=lambda f: np.ptp(_interval(f, f.noise, level, bounds)))
        assumption = wording.checked(question, n_labels, labelled.p_value)
    constant = not figure.noise.variance and math.isfinite(figure.support)
    cautions += wording.doubts(figure.noise.among(figure.support).freedom, constant, bool(n_labels))
    low, high = _interval(figure, figure.noise, level, bounds)
    complete = n_labels == report.n_test > 0
    own = (figure.value,) * 2 if complete else _interval(figure, figure.rows_noise, level, bounds)
    value = _best(figure, bounds)
    reliable = bool(n_labels) or report.verdict != "poor overlap"
    return Estimate(
        name=question.metric.name + " less the baseline's" * (len(question.models) == 2),
        value=value,
        standard_error=math.sqrt(figure.noise.variance),
        low=min(low, value),  # at a low level, the interval can be narrower than the nudge
        high=max(high, value),
        rows_low=own[0],
        rows_high=own[1],
        level=level,
        uncorrected=uncorrected,
        n_labels=n_labels,
        without_labels=_best(assumed, bounds),
        assumption_p_value=math.nan if labelled is None else labelled.p_value,
        assumption=assumption,
        conclusion=wording.conclusion(question, low, high, reliable),
        cautions=tuple(cautions),
        report=report,
        _note=question.note,
    )


def _best(figure: Figure, bounds: tuple[float, float]) -> float:
    return float(np.clip(figure.value + figure.nudge, *bounds))


def _interval(
    figure: Figure, noise: Noise, level: float, bounds: tuple[float, float]
) -> tuple[float, float]:
    below, above = noise.among(figure.support).margins(level)
    if not noise.variance and math.isfinite(bounds[0] - bounds[1]):
        # No exception was seen, but so many could have been missed: Wilson's interval for none.
        squared = ndtri((1 + level) / 2) ** 2
        below = above = squared / (figure.support + squared)
    value = np.clip(figure.value, *bounds)
    low, high = np.clip([value - below, value + above], *bounds).tolist()
    return low, high
