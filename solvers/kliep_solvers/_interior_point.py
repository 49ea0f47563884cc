"""A small dense quadratic program with inequality constraints.

A cap gives many nearly identical constraints. They defeat active-set methods, but an
interior-point method does not have to choose among them.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from ._rows import Floats

_MAX_STEPS = 60
_ACCURACY = 1e-13


def interior_point(
    hessian: Floats, linear: Floats, rows: Floats, bounds: Floats
) -> tuple[Floats, Floats]:
    """Minimise ``x @ hessian @ x / 2 - linear @ x`` for ``x >= 0`` and ``rows @ x <= bounds``.

    Uses Mehrotra's predictor and corrector. Returns ``x`` and the multipliers of ``rows``.
    """
    n = len(linear)
    # Primal variables are x, then the rows' slacks; the duals pair up with them.
    primal, dual = np.ones((2, n + len(rows)))
    x, slack, x_dual, multipliers = primal[:n], primal[n:], dual[:n], dual[n:]
    best, best_error = (x.copy(), multipliers.copy()), np.inf

    def direction(target: Floats) -> tuple[Floats, Floats]:
        """Newton step that clears the residuals and moves ``primal * dual`` by ``target``."""
        shift = target / primal
        right = shift[:n] - dual_residual - (shift[n:] + ratio[n:] * row_residual) @ rows
        dx = dpotrs(factor, right)[0]
        d_primal = np.concatenate([dx, -row_residual - rows @ dx])
        return d_primal, shift - ratio * d_primal

    def longest(d_primal: Floats, d_dual: Floats) -> float:
        return 1 / max(1.0, -(d_primal / primal).min(), -(d_dual / dual).min())

    for _ in range(_MAX_STEPS):
        dual_residual = hessian @ x - linear + multipliers @ rows - x_dual
        row_residual = rows @ x + slack - bounds
        product = primal * dual
        total = product.sum()
        error = max(total, np.abs(dual_residual).max(), np.abs(row_residual).max())
        if error < best_error:
            unused = x < np.minimum(x_dual, 1e-10)
            best, best_error = (np.where(unused, 0, x), multipliers.copy()), error
        if error < _ACCURACY or not total > 1e-3 * best_error:  # done, or rounding has won
            break
        ratio = dual / primal
        scaled = rows * np.sqrt(ratio[n:, None])
        factor = ridge_cholesky(hessian + scaled.T @ scaled + np.diag(ratio[:n]), 1e-15)
        d_primal, d_dual = direction(-product)
        length = longest(d_primal, d_dual)
        progress = (primal + length * d_primal) @ (dual + length * d_dual) / total
        centre = max(progress**3, 1e-3) * total / len(primal)
        d_primal, d_dual = direction(centre - product - length * d_primal * d_dual)
        length = 0.995 * longest(d_primal, d_dual)
        primal += length * d_primal
        dual += length * d_dual
    return best


def ridge_cholesky(matrix: Floats, ridge: float) -> Floats:
    """Return an upper Cholesky factor, growing the diagonal by ``ridge`` or as much as needed."""
    while True:
        padded = matrix.copy()
        padded.ravel()[:: len(matrix) + 1] *= 1 + ridge
        factor, failed = dpotrf(padded.T, overwrite_a=True)
        if not failed or ridge > 1:
            return factor
        ridge *= 100
