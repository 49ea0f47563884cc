"""Large samples are solved on every row, and what cannot fit is refused before it is tried."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kliep_cvx import KLIEP
from samples import shifted


@pytest.mark.parametrize("solver", ["auto", "ECOS"])
def test_the_certificate_of_a_streamed_fit_holds_on_every_row(solver):
    train, test = shifted(40_000, 40_000)
    model = KLIEP(1.5, solver=solver).fit(train, test)
    at_train, at_test = (
        np.exp(-cdist(rows, model.centers_, "sqeuclidean") / (2 * 1.5**2)) for rows in (train, test)
    )
    fitted = at_test @ model.alpha_
    gap = np.log(np.max((1 / fitted) @ at_test / len(test) / at_train.mean(axis=0)))
    assert gap <= 1e-6
    assert model.solution_.objective == pytest.approx(np.log(fitted).mean())
    assert model.weights_ == pytest.approx(at_train @ model.alpha_)
    assert model.weights_.mean() == pytest.approx(1)


def test_the_cap_holds_on_rows_that_the_search_never_saw():
    train, test = shifted(100_000, 2000)
    model = KLIEP(max_weight=3).fit(train, test)
    assert model.solution_.certified
    assert model.predict(train).max() == pytest.approx(3)


UNDER_A_MEMORY_CAP = """
import resource, numpy as np, pytest
from kliep_cvx import KLIEP

train, test = np.random.default_rng(0).normal([[[0]], [[0.5]]], 1, (2, 1_000_000, 2))
KLIEP(solver="ECOS").fit(train[:500], test[:500])  # loads every library
pages = int(open("/proc/self/statm").read().split()[0])
limit = pages * resource.getpagesize() + 500 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

pytest.raises(MemoryError, np.ones, (len(test), 100))
pytest.raises(ValueError, KLIEP(n_centers=0.5).fit, train, test).match("5,000 centres")
pytest.raises(ValueError, KLIEP(1.0, 200, solver="OSQP").fit, train, test).match("newton")
model = KLIEP(solver="ECOS").fit(train, test)
assert model.solution_.certified and len(model.predict(test)) == len(test)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is measured through /proc")
def test_a_million_rows_fit_or_are_refused_under_a_memory_cap():
    run = subprocess.run([sys.executable, "-c", UNDER_A_MEMORY_CAP], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
