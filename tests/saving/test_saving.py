"""Saved models open whole, and bad files are refused by name."""

import io
import json
import pickle
import subprocess
import sys
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

from kliep_cvx import KLIEP, load
from kliep_cvx._saving import model as saving
from samples import customer_samples, customers, overlap_aside, shifted

TRAIN, TEST = customer_samples()
NEW = customers(50, 2).assign(plan="unheard of")


@pytest.fixture
def path(tmp_path):
    KLIEP().fit(*shifted()).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def refusal(path):
    with pytest.raises(ValueError, match=path.name) as caught:
        load(path)
    return str(caught.value)


def rewrite(path, change):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(path, **arrays)


@overlap_aside
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"solver": "ECOS", "max_weight": 1.5},
        {"sigma": [1.0, 3.0], "n_centers": [10, 0.1], "standardize": True},
        {"sigma": 1e-3},
        {"sigma": 2.0, "standardize": True, "centers": TEST[:9]},
    ],
)
def test_a_loaded_model_is_the_same_model(tmp_path, settings):
    model = KLIEP(**settings).fit(TRAIN, TEST)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    pd.testing.assert_series_equal(loaded.predict_log(NEW), model.predict_log(NEW))
    assert loaded.report().to_dict() == model.report().to_dict()
    assert vars(loaded).keys() == vars(model).keys()
    for name in vars(model).keys() - {"_fitted", "solution_", "centers", "weights_"}:
        np.testing.assert_equal(getattr(loaded, name), getattr(model, name))
    np.testing.assert_equal(vars(loaded.solution_), vars(model.solution_))
    np.testing.assert_equal(loaded.weights_, model.weights_.to_numpy())
    assert clone(loaded).fit(TRAIN, TEST).weights_.to_numpy() == pytest.approx(loaded.weights_)


def test_loading_needs_no_solver(tmp_path):
    def uniform(problem):
        return np.full(problem.shape[1], 1 / problem.shape[1])

    model = KLIEP(solver=uniform, tol=10, cv=KFold(3)).fit(*shifted())
    model.save(tmp_path / "model.npz")
    program = (
        "import sys; sys.modules.update(cvxpy=None, ecos=None, osqp=None);"
        "import kliep_cvx; model = kliep_cvx.load(sys.argv[1]);"
        "print(model.solver, model.cv, model.predict([[1, 2, 3]])[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "model.npz"])
    solver, folds, weight = printed.decode().split()
    assert (solver, folds) == ("uniform", "3")
    assert float(weight) == pytest.approx(model.predict([[1, 2, 3]])[0])


def test_pickle_and_joblib(tmp_path):
    model = KLIEP().fit(TRAIN, TEST)
    joblib.dump(model, tmp_path / "model")
    for copy in pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model"):
        assert copy.predict(NEW).equals(model.predict(NEW))


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_a_truncated_file(path, kept):
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert "truncated" in refusal(path)


def test_foreign_files(path):
    np.savez(path, values=np.arange(3))
    assert "not a kliep_cvx model" in refusal(path)
    path.write_bytes(pickle.dumps(KLIEP()))
    assert "not a kliep_cvx model" in refusal(path)


def test_a_newer_file(path):
    rewrite(path, lambda header, arrays: header.update(version=2))
    assert "Upgrade" in refusal(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda header, arrays: header["model"].pop("report"),
        lambda header, arrays: header["model"]["ratio"]["basis"].update(sigma="nan"),
        lambda header, arrays: arrays.update(weights=np.array([print], dtype=object)),
    ],
)
def test_a_damaged_file(path, change):
    rewrite(path, change)
    assert "damaged" in refusal(path)


def test_an_oversized_file(path, monkeypatch):
    monkeypatch.setattr(saving, "_MAX_BYTES", 1000)
    assert "too large" in refusal(path)


def test_an_array_that_claims_terabytes(path):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("extra.npy", claim.getvalue())
    assert "claims to be larger" in refusal(path)


def test_an_interrupted_save_keeps_the_old_file(path, monkeypatch):
    def interrupt(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", interrupt)
    with pytest.raises(KeyboardInterrupt):
        load(path).save(path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_an_unfitted_model_is_not_saved(tmp_path):
    with pytest.raises(NotFittedError):
        KLIEP().save(tmp_path / "model.npz")
