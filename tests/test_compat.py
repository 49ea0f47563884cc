"""The stand-in for pykliep."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from kliep_cvx import ConvergenceWarning
from kliep_cvx.compat import DensityRatioEstimator
from samples import overlap_aside, shifted, two_gaussians


@overlap_aside
def test_defaults_on_the_classic_example():
    train, test = two_gaussians()
    model = DensityRatioEstimator().fit(train, test)
    assert model._sigma in (0.25, 0.5)
    (fraction, sigma), score = model._j_scores[0]
    assert (sigma, score, fraction * len(test)) == (model._sigma, model._j, model._num_parameters)
    scores = [score for _, score in model._j_scores]
    assert (len(scores), scores) == (12, sorted(scores, reverse=True))
    assert model.predict(train).mean() == pytest.approx(1)


def test_scalars_and_another_sigma():
    train, test = shifted()
    model = DensityRatioEstimator(num_params=0.1, sigmas=1).fit(train, test)
    assert model._j_scores == [((0.1, 1), model.score(test))]
    assert model.score(test) == pytest.approx(np.log(model.predict(test)).mean())
    assert model.predict(train, sigma=1) == pytest.approx(model.predict(train))
    assert (model.predict(train, sigma=2) > model.predict(train)).all()


def test_the_original_iteration_takes_its_step_and_its_start():
    train, test = shifted()

    def score(alpha_0=None, **settings):
        model = DensityRatioEstimator(20, 0.1, sigmas=1, solver="original", **settings)
        with pytest.warns(ConvergenceWarning):
            return model.fit(train, test, alpha_0).score(test)

    assert score(epsilon=1e-3) > score()
    assert score(np.full((20, 1), 1 / 20)) == pytest.approx(score())
    assert score(np.arange(1, 21)) != pytest.approx(score())


def test_mistakes_are_named():
    with pytest.raises(NotFittedError):
        DensityRatioEstimator().predict([1.0])
    with pytest.raises(ValueError, match="num_params"):
        DensityRatioEstimator(num_params=20).fit(*shifted())
