"""Open a saved file as a plain tree, change it, and write it back."""

import json
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from kliep_cvx import load

SAVED = Path(__file__).parents[1] / "saved"


def read(path):
    """Return the header, with each array in the place that refers to it."""
    with np.load(path) as file:
        arrays = dict(file)
    tree = json.loads(
        arrays["header"].tobytes(),
        object_hook=lambda part: arrays[part["array"]] if list(part) == ["array"] else part,
    )
    return {"weights": arrays.get("weights")} | tree


def write(path, tree):
    arrays, numbers = {}, count()

    def refer(array):
        arrays[name := "weights" if array is tree["weights"] else f"a{next(numbers)}"] = array
        return {"array": name}

    header = np.frombuffer(json.dumps(tree, default=refer).encode(), np.uint8)
    np.savez(path, header=header, **arrays)
    return path


@cache
def released(name, version):
    """Return the tree of a version 1 file, as it is or saved again in the newest version."""
    path = SAVED / "version-1" / f"{name}.npz"
    with TemporaryDirectory() as folder:
        if version > 1:
            load(path).save(path := Path(folder) / "resaved.npz")
        return read(path)


def places(tree, place=()):
    """Yield the keys that lead to each value, and the value."""
    yield place, tree
    if isinstance(tree, dict | list):
        for key, member in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from places(member, (*place, key))


def changed(tree, place, value):
    if not place:
        return value
    copy = tree.copy()
    copy[place[0]] = changed(tree[place[0]], place[1:], value)
    return copy


def refusal(path):
    with pytest.raises(ValueError, match=path.name) as caught:
        load(path)
    return str(caught.value)
