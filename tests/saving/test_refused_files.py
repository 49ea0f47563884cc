"""Bad files of either version are refused, by name and with the cause."""

import io
import pickle
import zipfile

import numpy as np
import pytest
from saved_files import changed, places, read, refusal, released, write

from kliep_cvx import KLIEP, load
from kliep_cvx._saving import archive
from kliep_cvx._saving.model import VERSION

both_versions = pytest.mark.parametrize("version", [1, VERSION])


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "model.npz", released("no-shift", VERSION))


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_a_truncated_file(path, kept):
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert "truncated" in refusal(path)


def test_foreign_files(path):
    np.savez(path, values=np.arange(3))
    assert "not a kliep_cvx model" in refusal(path)
    path.write_bytes(pickle.dumps(KLIEP()))
    assert "not a kliep_cvx model" in refusal(path)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("version",), VERSION + 1),
        (("estimator",), "of the future"),
        (("predictor", "ratio", "features", "tag"), "of the future"),
        (("predictor", "ratio", "features", "of the future"), 1.0),
    ],
)
def test_a_newer_file(path, place, value):
    tree = read(path)
    parent = dict(places(tree))[place[:-1]]
    assert "Upgrade" in refusal(write(path, changed(tree, place[:-1], parent | {place[-1]: value})))


def test_an_oversized_file(path, monkeypatch):
    monkeypatch.setattr(archive, "_MAX_BYTES", 1000)
    assert "too large" in refusal(path)


def test_an_array_that_claims_terabytes(path):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    with zipfile.ZipFile(path, "a") as file:
        file.writestr("extra.npy", claim.getvalue())
    assert "claims to be larger" in refusal(path)


def test_a_pickled_array(path):
    write(path, read(path) | {"weights": np.array([print], dtype=object)})
    assert "allow_pickle=False" in refusal(path)


@both_versions
@pytest.mark.parametrize("name", ["steps", "columns-given-centers"])
def test_no_array_or_list_can_lose_an_entry(tmp_path, name, version):
    tree, path = released(name, version), tmp_path / "model.npz"
    assert load(write(path, tree)).report().n_train == len(tree["weights"])
    for place, value in places(tree):
        if isinstance(value, np.ndarray) and value.size:
            shorter = [np.delete(value, 0, axis) for axis in range(value.ndim)]
        elif isinstance(value, list) and value and place[-1] != "unmatched_columns":
            shorter = [value[1:]]
        else:
            continue
        for rest in shorter:
            assert "damaged" in refusal(write(path, changed(tree, place, rest))), place


# The file, the last keys of a place in version 1 and since, and what happens to its value.
DAMAGE = [
    ("linear", "basis.sigma", "ratio.sigma", lambda sigma: -1),
    ("linear", "basis.sigma", "ratio.sigma", lambda sigma: "nan"),
    ("linear", "basis.sigma", "ratio.sigma", lambda sigma: 2 * sigma),
    ("linear", "constant", "constant", lambda constant: False),
    ("linear", "ratio.log_alpha", "ratio.log_alpha", lambda values: values + 1),
    ("linear", "ratio.log_alpha", "ratio.log_alpha", lambda values: values * np.nan),
    ("linear", "basis.centers", "ratio.centers", lambda centers: centers[::-1]),
    ("columns-given-centers", "model.centers", "center_rows", lambda rows: rows + 9),
    ("linear", "2.levels", "2.levels", lambda levels: levels[1:]),
    ("linear", "2.levels", "2.levels", lambda levels: levels[:-1]),
    ("linear", "2.levels", "2.levels", lambda levels: levels[:1] + levels[:-1]),
    ("linear", "schema.columns.0.kind", "schema.columns.0.kind", lambda kind: "colour"),
    ("linear", "schema.columns.0.name", "schema.columns.0.name", lambda name: "area"),
    ("linear", "variables.0.column", "variables.0.column", lambda column: -5),
    ("linear", "variables.0.column", "variables.0.column", lambda column: 5),
    ("linear", "variables.1.share", "variables.1.share", lambda share: 1.5),
    ("linear", "variables.3.value", "variables.3.value", lambda code: 7.0),
    ("linear", "0.variables", "monomials", lambda indices: np.subtract(indices, 1).tolist()),
    ("linear", "coefficients.0", "coefficients", lambda values: -values),
    ("linear", "intercept", "intercept", lambda intercept: "inf"),
    ("linear", "verdict", "verdict", lambda verdict: "fine"),
    ("linear", "report.certified", "report.certified", lambda certified: False),
    ("linear", "effective_share", "effective_share", lambda share: 1.5),
    ("linear", "0.ks_after", "0.ks_after", lambda distance: -0.1),
    ("linear", "n_test", "n_test", lambda count: "many"),
    ("linear", "unmatched_columns", "unmatched_columns", lambda names: ["nowhere"]),
    ("linear", "solution.x", "solution.x", lambda x: x / 2),
    ("linear", "weights", "weights", lambda weights: -weights),
    ("linear", "report", "report", lambda report: None),
    ("curve", "knots", "knots", lambda knots: knots[::-1]),
    ("blobs", "0.width", "width", lambda width: -width),
    ("blobs", "0.anchors", "anchors", lambda anchors: anchors[:, 1:]),
    ("columns-given-centers", "space.scale", "features.scale", lambda scale: -scale),
    ("columns-given-centers", "fill", "fill", np.nan_to_num),
    ("columns-log-height", "log_height", "log_height", lambda heights: heights[1:]),
]


@both_versions
@pytest.mark.parametrize(("name", "in_version_1", "since", "damage"), DAMAGE)
def test_a_value_out_of_range(tmp_path, version, name, in_version_1, since, damage):
    tree = released(name, version)
    keys = (in_version_1 if version == 1 else since).split(".")
    place, value = next(
        (place, value)
        for place, value in places(tree)
        if list(map(str, place[-len(keys) :])) == keys
    )
    worse = np.asarray(damage(value)) if isinstance(value, np.ndarray) else damage(value)
    assert "damaged" in refusal(write(tmp_path / "model.npz", changed(tree, place, worse)))


def test_the_message_names_the_part(path):
    write(path, changed(read(path), ("predictor", "ratio", "sigma"), -1))
    assert "predictor.ratio.sigma must be positive" in refusal(path)
