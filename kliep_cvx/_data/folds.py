"""Split observations into folds. A fold is two weightings of the same rows."""

from typing import Any, NamedTuple

import numpy as np

from .._types import Floats
from .design import Draw


class Split(NamedTuple):
    """Each distinct row's weight in the part that is fitted, and in the part that is scored."""

    fitted: Floats
    held_out: Floats


def split(draw: Draw, cv: Any, role: str, rng: np.random.Generator) -> list[Split]:
    """Deal the draws into ``cv`` shuffled folds, or follow a scikit-learn splitter."""
    if hasattr(cv, "split"):
        return [
            Split(*(_weigh(draw, rows) for rows in halves))
            for halves in cv.split(draw.rows[draw.origin])
        ]
    total = int(draw.counts.sum())
    if total < cv:
        raise ValueError(
            f"{role} has {total} usable row(s) (n_samples={total}), too few for cv={cv} folds. "
            "Lower cv, or give one sigma and one n_centers, which needs no folds."
        )
    left, splits = draw.counts, []
    for fold in range(cv):
        held = rng.multivariate_hypergeometric(left, (total + fold) // cv)
        left = left - held
        per_draw = draw.share / draw.counts
        splits.append(Split((draw.counts - held) * per_draw, held * per_draw))
    return splits


def _weigh(draw: Draw, rows: Any) -> Floats:
    return np.bincount(draw.origin[rows], draw.origin_share[rows], len(draw.rows)).astype(float)
