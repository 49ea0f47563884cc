"""Ridge regressions, one without each fold, whose penalty the folds choose."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..._types import Floats, Indices

# In rows: a penalty of p halves the slope of a feature that is unrelated to the others at p rows.
_PENALTIES = (1.0, 10.0, 100.0, 1e3, 1e4, 1e7)
_HINT_PENALTY = 0.01  # of the others', since hints are few and likely to matter
_MOST_HINT_PENALTY = 30.0


class Ridge(NamedTuple):
    """A line for each fold, and what is needed to tell how each row sways them."""

    slopes: Floats  # features x folds
    intercepts: Floats
    center: Floats
    gram: Floats  # of the centred features of all rows, with the penalty


def fit_ridge(X: Floats, y: Floats, weight: Floats, fold: Indices, n_hints: int) -> Ridge:
    """``weight`` has mean 1. The first ``n_hints`` features are penalised less."""
    center = weight @ X / len(X)
    rooted = np.column_stack([X - center, np.ones(len(X)), y]) * np.sqrt(weight)[:, None]
    held = np.array([part.T @ part for part in (rooted[fold == k] for k in range(fold.max() + 1))])
    total = held.sum(axis=0)
    variance = np.diag(total)[:-2] / len(X)
    # A floor, so that a rare level or a lone outlier is not taken as seriously as a whole column.
    variance = np.maximum(variance, 1e-4)

    def attempt(penalty: float) -> tuple[float, Floats, Floats]:
        diagonal = np.append(penalty * variance, 1e-9)
        diagonal[:n_hints] = variance[:n_hints] * min(
            _HINT_PENALTY * penalty + 1, _MOST_HINT_PENALTY
        )
        lines, loss = [], 0.0
        for own in held:
            fitted = total - own
            factor = cho_factor(fitted[:-1, :-1] + np.diag(diagonal), check_finite=False)
            lines.append(cho_solve(factor, fitted[:-1, -1], check_finite=False))
            error = np.append(lines[-1], -1)
            loss += error @ own @ error
        return loss, np.array(lines).T, diagonal[:-1]

    _, lines, diagonal = min(map(attempt, _PENALTIES), key=lambda tried: tried[0])
    gram = total[:-2, :-2] + np.diag(diagonal)
    return Ridge(lines[:-1], lines[-1] - center @ lines[:-1], center, gram)
