"""The report's sentences on the verdict, and on how the rows were counted."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._sampling.samples import Samples
from .overlap import Overlap, WeightFigures
from .render import listed

_EQUAL = 1.001  # no weight above this, and the weights change nothing

NO_SHIFT = "The samples could not be told apart. Train without weights: they add only noise."
WIDER_KERNEL = "Set max_weight, use a wider kernel or sigma='auto'"
_ASSUMPTION = (
    "Weighting assumes that the outcome depends on the columns in the same way in both "
    "populations, which cannot be checked without labelled test rows."
)


def usable(weights: WeightFigures) -> str:
    if weights.largest < _EQUAL:
        return (
            "The samples differ, but every weight is 1: the fit found no correction that would "
            f"help more than its noise would harm. {_ASSUMPTION}"
        )
    return (
        "The samples differ, and the training rows cover most of the test rows. "
        f"{worth(weights)} {_ASSUMPTION}"
    )


def poor(overlap: Overlap, causes: Sequence[str], weights: WeightFigures, remedy: str) -> str:
    if not overlap.is_poor:
        return too_few(weights, remedy, causes)
    return (
        f"{overlap.unmatched:.0%} of the test rows resemble no training row, because of "
        f"{listed(causes)}. Do not rely on the weights: leave such columns out if they are ids, "
        "dates or artefacts of collection, or else gather training rows like the test rows."
    )


def too_few(weights: WeightFigures, remedy: str, causes: Sequence[str]) -> str:
    return (
        f"{worth(weights)} That is too few to train on. {remedy}, or leave out what differs most: "
        f"{listed(causes)}."
    )


def design(samples: Samples) -> Iterator[str]:
    """Say so for each sample whose rows were not counted as independent draws."""
    for name, sample in zip(("training", "test"), samples.sides, strict=False):
        subsample, rows = sample.subsample, f"{sample.rows.n_rows:,} {name} rows"
        size = f"are worth about {sample.size:,.0f} independent ones."
        if subsample.reading == "counts":
            yield (
                f"The {rows} were read as a table of counts, of {sample.rows.total_weight:,.0f} "
                "observations. If the weights are survey weights, divide them by their mean."
            )
        if subsample.reading == "copies":
            yield f"Exact copies of a row count as one draw, so the {rows} {size}"
        if subsample.group is not None:
            groups = f"{subsample.n_clusters:,} groups"
            if sample.drawn_share < 1:
                groups = f"at least {groups}"
            other = samples.train.subsample.group if name == "test" else None
            if other is not None and (shared := len(np.intersect1d(subsample.group, other))):
                groups += f", {shared:,} of them shared with the training rows,"
            yield f"The {rows} come in {groups} and {size}"
    if samples.inferred:
        yield (
            "These groups were inferred from rows that recur. If you know which rows share a "
            "person or a site, pass train_groups and test_groups."
        )
    if samples.unread:
        yield (
            f"{listed(samples.unread)} could not be compared, as ids, columns of two kinds, or "
            "labels of the two tables."
        )


def worth(weights: WeightFigures) -> str:
    return (
        f"The weighted rows are worth about {weights.effective_size:,.0f} unweighted ones "
        f"({weights.effective_share:.0%})."
    )
