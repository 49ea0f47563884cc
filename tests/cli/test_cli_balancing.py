"""--balance, --margins and --slack give the library's weights."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kliep_cvx import LogLinearKLIEP
from kliep_cvx._cli.main import main
from surveys import MARGINS, TEST, TRAIN

TABLE = "Column;Level;Value\nAge;;47,2\nregion;east;20\nregion;north;30\nregion;south;50\n"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extra = {"id": [f"p{i}" for i in TRAIN.index], "own": TRAIN.index % 3 + 1}
    TRAIN.assign(**extra, code=[f"0{i % 2}" for i in TRAIN.index]).to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)
    Path("margins.json").write_text(json.dumps(MARGINS))
    Path("margins.csv").write_text(TABLE)


def run(command):
    assert main([*command.split(), "-o", "out.csv"]) == 0
    return pd.read_csv("out.csv")


def test_balance_needs_no_ignoring_and_flags_may_stand_between_the_files(capsys):
    written = run("weights train.csv --balance Age test.csv --balance region --slack 0.05")
    expected = LogLinearKLIEP(["age", "region"], slack=0.05).fit(TRAIN, TEST).weights_
    assert np.allclose(written.weight, expected)
    assert "\nincome" in capsys.readouterr().err


@pytest.mark.parametrize("file", ["margins.json", "margins.csv"])
def test_margins_with_row_weights_are_saved_and_applied(file):
    flags = "--row-weight own --keep id --save model.npz --report report.json"
    written = run(f"weights train.csv --margins {file} {flags}")
    expected = LogLinearKLIEP().fit(TRAIN, margins=MARGINS, train_weight=TRAIN.index % 3 + 1)
    assert np.allclose(written.weight, expected.weights_)
    assert np.allclose(run("apply model.npz train.csv").weight, written.weight)
    assert json.loads(Path("report.json").read_text())["margins"][0]["target"] == 47.2


def test_codes_with_shares_are_levels_and_balance_picks_among_margins():
    Path("codes.json").write_text('{"age": 99, "code": {"00": 1, "01": 3}}')
    written = run("weights train.csv --margins codes.json --balance code")
    assert np.allclose(written.weight[:2], [0.5, 1.5])


def test_compare_takes_margins(capsys):
    assert main(["compare", "train.csv", "--margins", "margins.json", "--solver", "OSQP"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split()[3] == "yes"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.json", '{"age": 99}', "smallest slack"),
        ("m.json", '{"agee": 40}', "no column 'agee'"),
        ("m.json", '{"age": 40, "age": 41}', "given twice"),
        ("m.json", "[1]", "one object"),
        ("m.csv", "a,b\n1,2\n", "needs the columns"),
        ("m.csv", "column,level,value\nage,,40\nage,old,1\n", "one mean, or"),
    ],
)
def test_bad_margins_are_explained(capsys, name, content, message):
    Path(name).write_text(content)
    assert main(["weights", "train.csv", "--margins", name]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "test.csv --margins margins.json",
        "test.csv --slack 1",
        "test.csv --balance age --sigma 1",
    ],
)
def test_flags_that_do_not_go_together_are_refused(flags):
    with pytest.raises(SystemExit, match="2"):
        main(["weights", "train.csv", *flags.split()])
