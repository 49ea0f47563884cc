"""Gather the report's figures and decide on a verdict. The thresholds are in docs/report.md."""

from dataclasses import replace

import numpy as np

from .._ratio.interface import Certificate
from .._sampling.samples import Samples
from .._shift.search import Shift
from .._shift.two_sample_test import ALPHA
from .._tables.stream import RowStream
from .._types import Floats
from . import wording
from .balance import column_balance, column_sizes, tallies
from .cautions import no_shift_cautions, shift_cautions
from .overlap import (
    WEIGHT_EDGES,
    WeightFigures,
    joint_causes,
    measure_overlap,
    reach,
    weight_figures,
    weighted_subsample,
)
from .result import ColumnBalance, Histogram, Report

# Both must hold: a small sample is not the weights' fault, and 5% of a large one is plenty.
POOR_KEPT_SHARE = 0.05
_POOR_EFFECTIVE_ROWS = 20
_LARGE_UNMATCHED = 0.25


def diagnose(
    samples: Samples,
    shift: Shift,
    weights: RowStream,
    solution: Certificate,
    remedy: str = wording.WIDER_KERNEL,
) -> Report:
    """Judge the training weights. A model with a kernel width adds that to the result."""
    train, test = samples.train, samples.test
    p = shift.p_value
    figures, weighted = weight_figures(train, weights), weighted_subsample(train, weights)
    sizes = column_sizes(samples)
    columns = _balances(samples, shift, weights, weighted, sizes)
    overlap = measure_overlap(samples, shift, columns)
    unmatched, causes = overlap.unmatched, overlap.causes
    if p >= ALPHA:
        verdict, advice = "no shift", wording.NO_SHIFT
        cautions = no_shift_cautions(samples, columns, unmatched > _LARGE_UNMATCHED)
        # Chance explains whichever test rows lie apart.
        unmatched, causes = 0.0, ()
        columns = tuple(replace(c, unmatched_share=0.0, contribution=0.0) for c in columns)
    else:
        verdict, advice = "usable", wording.usable(figures)
        cautions = shift_cautions(samples, shift, columns, sizes, figures, weighted)
        if overlap.is_poor or piled_up(samples, figures):
            causes = causes or joint_causes(columns)
            verdict, advice = "poor overlap", wording.poor(overlap, causes, figures, remedy)
    return Report(
        verdict=verdict,
        advice=advice,
        n_train=train.rows.n_rows,
        n_test=test.rows.n_rows,
        effective_sample_size=figures.effective_size,
        effective_share=figures.effective_share,
        largest_weight=figures.largest,
        largest_weight_share=figures.largest_part,
        kl_divergence=max(0.0, float(test.subsample.share @ shift.held_out_test)),
        gap=solution.gap,
        certified=solution.certified,
        sigma=np.nan,
        sigma_at_edge=False,
        unmatched_share=unmatched,
        unmatched_columns=causes,
        columns=columns,
        _weights=Histogram(WEIGHT_EDGES, (), figures.histogram[None]),
        p_value=p,
        cautions=tuple(cautions),
        design=tuple(wording.design(samples)),
        binding=binding(solution),
    )


def binding(solution: Certificate) -> dict[str, float]:
    return {name: price for name, price in solution.multipliers.items() if price}


def piled_up(samples: Samples, figures: WeightFigures) -> bool:
    """Tell whether too few rows carry the weight."""
    return bool(
        figures.kept_share < min(POOR_KEPT_SHARE, _POOR_EFFECTIVE_ROWS / samples.train.size)
    )


def _balances(
    samples: Samples, shift: Shift, weights: RowStream, weighted: Floats, sizes: Floats
) -> tuple[ColumnBalance, ...]:
    # The squares add up: for independent columns, each is twice its part of the KL divergence.
    squares = shift.influence**2
    contributions = (squares / (squares.sum() or 1)).tolist()
    counted = tallies(samples, weights, weighted)
    return tuple(
        column_balance(column, tally, size, reach(samples), contribution)
        for column, tally, size, contribution in zip(
            samples.schema.columns, counted, sizes, contributions, strict=True
        )
    )
