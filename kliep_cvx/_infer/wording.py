"""An estimate's sentences."""

from collections.abc import Iterator

from .._report.result import Report
from .._report.wording import listed
from .._shift.two_sample_test import ALPHA
from .question import Question

_NOTABLE_UNMATCHED = 0.05
_STRAY_ROWS = 10  # so many rows of one sample can fall outside the other by chance
_FEW_UNITS = 20  # below this, t quantiles no longer make up for skewed outcomes

_SAME_OUTCOME = "the outcome depends on the columns in the same way in both populations"
_OUT_OF_SAMPLE = "the predictions on the training rows are out of sample"
OF_MARGINS = (
    "Assumes that the margins are exact, and that the training rows differ from the population "
    "in nothing else that bears on the outcome. Nothing in these data can check that."
)


def assumed(question: Question) -> str:
    also = f", and that {_OUT_OF_SAMPLE}" * bool(question.models)
    return (
        f"Assumes that {_SAME_OUTCOME}{also}. If the outcome has changed, the interval can be far "
        "off, and only labels can show it: pass y_test for a random few test rows."
    )


def checked(question: Question, n_labels: int, p_value: float) -> str:
    p = f"p = {p_value:.2g}" if p_value >= 1e-4 else "p < 0.0001"
    if p_value < ALPHA:
        other = ", or the training predictions are not out of sample" * bool(question.models)
        found = (
            f"contradict the estimate without labels ({p}): the outcome depends on the columns "
            f"differently in the test population{other}."
        )
    else:
        found = (
            f"do not contradict the estimate without labels ({p}), though a small change in how "
            "the outcome depends on the columns could hide in their noise."
        )
    return (
        f"The {n_labels:,} labelled test rows {found} The interval holds either way. It assumes "
        "only that the labelled rows were picked at random."
    )


def of_batches(question: Question, labelled: list[bool]) -> str:
    if not any(labelled):
        return assumed(question)
    rest = " Where it is untested, the interval rests on it." * (not all(labelled))
    return (
        f"The assumption is that {_SAME_OUTCOME}. Labels test it, and if they were picked at "
        f"random, their interval holds without it.{rest}"
    )


def unusable_labels(question: Question, reason: str) -> str:
    count = len(question.labelled)
    found = f"The {count:,} labelled test row(s) give no {question.metric.name}, since {reason}"
    return (
        f"{found if count else 'No test row has a label'}, so the estimate rests on the "
        "assumption. Label more rows."
    )


def unmatched(report: Report) -> str:
    """Return what the estimate cannot speak for, or nothing if that is little."""
    causes = f", because of {listed(report.unmatched_columns)}" * bool(report.unmatched_columns)
    apart = (
        f"The estimate cannot speak for {report.unmatched_share:.0%} of the test rows, which "
        f"resemble no training row{causes}. For them it extrapolates, and the interval does not "
        "allow for that."
    )
    if report.verdict != "poor overlap":
        stray = _STRAY_ROWS / max(min(report.n_train, report.n_test), 1)
        return apart * (report.unmatched_share >= _NOTABLE_UNMATCHED + stray)
    if report.unmatched_share >= _NOTABLE_UNMATCHED:
        return f"Poor overlap. {apart} Label a random few test rows, and pass them as y_test."
    return f"Poor overlap. {report.advice}"


def doubts(freedom: float, constant: bool, labelled: bool) -> Iterator[str]:
    rows = "labelled" if labelled else "training"
    if constant:
        yield f"The {rows} rows all give the same result, so they show nothing of the noise."
    elif freedom + 1 < _FEW_UNITS:
        yield (
            f"The noise was measured on only about {freedom + 1:.0f} independent rows or groups, "
            "so the interval is rough."
        )


def conclusion(question: Question, low: float, high: float, reliable: bool) -> str:
    if len(question.models) < 2:
        return ""
    name, higher = question.metric.name, question.metric.higher_is_better
    if not reliable:
        return "The models cannot be compared: the samples overlap too little."
    if low <= 0 <= high:
        return f"No clear difference: the data do not show that either model has the better {name}."
    if higher is None:
        return f"The model's {name} is {'higher' if low > 0 else 'lower'} than the baseline's."
    return (
        f"The model is {'better' if (low > 0) == higher else 'worse'} than the baseline in {name}."
    )
