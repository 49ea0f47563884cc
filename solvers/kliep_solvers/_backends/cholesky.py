"""A Cholesky factor of a matrix that is positive definite only up to rounding."""

from scipy.linalg.lapack import dpotrf

from .._rows import Floats

# Of the diagonal: above the rounding in a sum of a million squares, and far below any tolerance.
RIDGE = 1e-11


def ridge_cholesky(matrix: Floats) -> Floats:
    """Return an upper Cholesky factor, growing the diagonal by `RIDGE` or as much as needed."""
    ridge = RIDGE
    while True:
        padded = matrix.copy()
        padded.ravel()[:: len(matrix) + 1] *= 1 + ridge
        factor, failed = dpotrf(padded.T, overwrite_a=True)
        if not failed or ridge > 1:
            return factor
        ridge *= 100
