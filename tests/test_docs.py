"""Every Python block in the README and the manual runs, and the manual builds."""

import subprocess
import sys
from importlib import import_module

import pytest
from matplotlib import pyplot

from docs.draw_figures import BLOCK, DOCS, ILLUSTRATED, drawn_figures, run
from kliep_solvers import _registry

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]


@pytest.fixture(autouse=True)
def _leave_no_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_registry, "_registered", {})
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_blocks_of_a_page_run(page):
    text = page.read_text(encoding="utf-8")
    assert len(BLOCK.findall(text)) == text.count("```python")
    run(page)
    if page in ILLUSTRATED:
        for figure in drawn_figures(page).values():
            figure.draw_without_rendering()


def test_blocks_share_names_and_fail_at_their_own_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\n\n- Then:\n  ```python\n  1 / x\n  ```\n")
    with pytest.raises(ZeroDivisionError) as failure:
        run(page)
    assert failure.traceback[-1].lineno + 1 == 7


@pytest.mark.parametrize("module", ["", ".compat", ".plot", ".solvers"])
def test_the_api_table_has_every_public_name(module):
    text = (DOCS / "api.md").read_text(encoding="utf-8")
    names = import_module(f"kliep_cvx{module}").__all__
    assert [name for name in names if f"| `{name}` |" not in text] == []


def test_the_manual_builds_without_a_warning(tmp_path):
    command = [sys.executable, "-m", "sphinx", "-q", "-W", "--keep-going", DOCS, tmp_path]
    build = subprocess.run(command, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    assert "<strong>weights_</strong>" in (tmp_path / "api.html").read_text(encoding="utf-8")
