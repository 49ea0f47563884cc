"""The time of a whole fit at a given width, and the gap reached, beside the peers."""

import warnings
from functools import partial

import cvxpy as cp
import densratio
import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from kliep_cvx import KLIEP
from markdown_table import print_table
from peers import HAS_ADAPT, fit_adapt, fit_skada
from timing import race

SIGMAS = (0.25, 0.5, 1.0)
rng = np.random.RandomState(128)
TRAIN, TEST = rng.normal(0, 0.5, (1000, 2)), rng.normal(1, 0.5, (1500, 2))


def kernel(rows, centers, sigma):
    return np.exp(cdist(rows, centers, "sqeuclidean") / (-2 * sigma**2))


def gap(sigma, centers, alpha):
    """Return the duality gap of anyone's answer, on its own centres."""
    at_test, mass = kernel(TEST, centers, sigma), kernel(TRAIN, centers, sigma).mean(axis=0)
    alpha = np.maximum(np.ravel(alpha), 0)
    return np.log(np.max((mass @ alpha / (at_test @ alpha)) @ at_test / mass / len(TEST)))


def ours(solver, sigma):
    model = KLIEP(sigma, centers=TEST[:100], solver=solver).fit(TRAIN, TEST)
    return model.centers_, model.alpha_


def plain_cvxpy(sigma):
    centers, alpha = TEST[:100], cp.Variable(100, nonneg=True)
    likelihood = cp.sum(cp.log(kernel(TEST, centers, sigma) @ alpha)) / len(TEST)
    mean_weight = kernel(TRAIN, centers, sigma).mean(axis=0) @ alpha
    try:
        cp.Problem(cp.Maximize(likelihood), [mean_weight == 1]).solve("ECOS")
    except cp.SolverError:
        return None
    return None if alpha.value is None else (centers, alpha.value)


def with_densratio(sigma):
    result = densratio.KLIEP(TEST, TRAIN, sigma, verbose=False)
    return result.kernel_info.centers, result.theta


def with_skada(sigma):
    model = fit_skada(TRAIN, TEST, 0.5 / sigma**2)[0]
    return model.centers_, model.alpha_


def with_adapt(sigma):
    model = fit_adapt(TRAIN, TEST, 0.5 / sigma**2)[0]
    return model.centers_, model.alphas_


FITS = {
    **{f"kliep_cvx, {solver}": partial(ours, solver) for solver in ("newton", "OSQP", "ECOS")},
    "plain cvxpy, ECOS": plain_cvxpy,
    **({"ADAPT, Frank-Wolfe": with_adapt} if HAS_ADAPT else {}),
    "densratio": with_densratio,
    "skada": with_skada,
}


def row(name, seconds):
    answers = {sigma: FITS[name](sigma) for sigma in SIGMAS}
    gaps = [
        f"{gap(sigma, *answer):.0e}" if answer else "fails" for sigma, answer in answers.items()
    ]
    ratio = seconds[name] / seconds["kliep_cvx, newton"]
    return [name, f"{1000 * seconds[name] / len(SIGMAS):,.1f}", f"{ratio:.1f}×", *gaps]


def at_every_width(fit):
    return [fit(sigma) for sigma in SIGMAS]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    calls = {name: partial(at_every_width, fit) for name, fit in FITS.items()}
    race(calls, 1)  # loads the libraries
    with threadpool_limits(1):
        seconds = race(calls, 5)
    header = ["fit", "ms a fit", "against newton", *(f"gap at σ = {sigma}" for sigma in SIGMAS)]
    print_table(header, (row(name, seconds) for name in FITS))
