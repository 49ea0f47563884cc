"""A saved LogLinearKLIEP is the same model, and a damaged one is refused."""

import numpy as np
import pytest
from saved_files import changed, places, read, refusal, write

from kliep_cvx import KLIEP, LogLinearKLIEP, load
from surveys import MARGINS, TEST, TRAIN

GAPPY = TRAIN.mask(np.random.default_rng(0).random(TRAIN.shape) < 0.05)
ARRAYS = [table[["age", "income"]].to_numpy() for table in (TRAIN, TEST)]


@pytest.mark.parametrize(
    ("settings", "train", "target"),
    [
        ({"slack": [0, 0.1], "max_weight": 3}, GAPPY, {"margins": MARGINS}),
        ({"columns": [1], "slack": {1: 0.1}}, ARRAYS[0], {"X_test": ARRAYS[1]}),
        ({"columns": ["region"], "base": KLIEP(10.0, 10)}, TRAIN, {"X_test": TEST}),
        ({}, TRAIN.assign(a=1, b=TRAIN.age > 40), {"margins": {"a": 1, "b": {True: 2, False: 1}}}),
    ],
)
def test_a_loaded_model_predicts_reports_and_refits_alike(tmp_path, settings, train, target):
    model = LogLinearKLIEP(**settings).fit(train, **target)
    model.save(tmp_path / "first.npz")
    load(tmp_path / "first.npz").save(tmp_path / "second.npz")
    loaded = load(tmp_path / "second.npz")
    assert np.array_equal(loaded.predict(train), model.predict(train))
    assert np.array_equal(loaded.weights_, model.weights_)
    assert loaded.report().to_dict() == model.report().to_dict()
    assert (loaded.slack_, loaded.coef_) == (model.slack_, model.coef_)
    assert np.allclose(loaded.fit(train, **target).weights_, model.weights_)


def test_any_change_to_the_predictors_numbers_or_lists_is_refused(tmp_path):
    LogLinearKLIEP(max_weight=2.5).fit(GAPPY, margins=MARGINS).save(path := tmp_path / "model.npz")
    tree, tried = read(path), 0
    for place, value in places(tree["predictor"], ("predictor",)):
        damages = []
        if isinstance(value, np.ndarray):
            damages = [value[:-1], value[::-1], -value]
        elif isinstance(value, float):
            damages = [value / 2 or 0.5, "nan"]
        elif isinstance(value, list) and value:
            damages = [value[1:]]
        for damage in damages:
            assert "damaged" in refusal(write(path, changed(tree, place, damage))), place
            tried += 1
    assert tried > 20
