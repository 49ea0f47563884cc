"""Split observations into folds. A fold is two weightings of the same rows."""

from typing import Any, NamedTuple

import numpy as np

from ._data.observations import Observations
from ._types import Floats


class Split(NamedTuple):
    """Each distinct row's weight in the part that is fitted, and in the part that is scored."""

    fitted: Floats
    held_out: Floats


def split(seen: Observations, cv: Any, role: str, rng: np.random.Generator) -> list[Split]:
    """Deal the draws into ``cv`` shuffled folds, or follow a scikit-learn splitter."""
    if hasattr(cv, "split"):
        return [
            Split(*(_weigh(seen, rows) for rows in halves))
            for halves in cv.split(seen.rows[seen.origin])
        ]
    total = int(seen.draws.sum())
    if total < cv:
        raise ValueError(
            f"{role} has {total} usable row(s) (n_samples={total}), too few for cv={cv} folds. "
            "Lower cv, or give one sigma and one n_centers, which needs no folds."
        )
    left, splits = seen.draws, []
    for fold in range(cv):
        held = rng.multivariate_hypergeometric(left, (total + fold) // cv)
        left = left - held
        per_draw = seen.share / seen.draws
        splits.append(Split((seen.draws - held) * per_draw, held * per_draw))
    return splits


def _weigh(seen: Observations, rows: Any) -> Floats:
    return np.bincount(seen.origin[rows], seen.origin_share[rows], len(seen.rows)).astype(float)
