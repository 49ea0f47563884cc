"""Being here, this file also lets the subfolders import solver_problems."""

import pytest

from kliep_solvers import _registry


@pytest.fixture(autouse=True)
def _forget_registrations(monkeypatch):
    monkeypatch.setattr(_registry, "_registered", {})
