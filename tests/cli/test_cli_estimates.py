"""kliep estimate and kliep monitor give the library's answers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kliep_cvx import estimate_score
from kliep_cvx._cli.main import main

FILES = ["train.csv", "test.csv", "--label", "churned"]
SCORE = [*FILES, "--predicted", "p", "--metric", "accuracy"]


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, made = np.random.default_rng(0), []
    for name, center in [("train", 0), ("test", 0.7)]:
        x = rng.normal(center, 1, 120).round(3)
        churned = np.where(x + rng.logistic(size=120) > 0, "yes", "no")
        table = pd.DataFrame({"x": x, "p": (1 / (1 + np.exp(-x))).round(3), "churned": churned})
        if name == "test":
            table["churned"] = table.churned.where(table.index % 2 == 0)
            table["day"] = ["15/01/2024"] * 117 + ["15/02/2024"] * 3
        table.to_csv(f"{name}.csv", index=False)
        made.append(table)
    return made


def test_estimate_prints_the_librarys_result_as_json(tables, capsys):
    train, test = tables
    assert main(["estimate", *SCORE, "--level", "0.9", "--json"]) == 0
    given = train[["x"]], test[["x"]], train.churned, (train.p, test.p), "accuracy"
    expected = estimate_score(*given, y_test=test.churned, level=0.9)
    assert json.loads(capsys.readouterr().out) == expected.to_dict()
    assert expected.n_labels == 60


def test_a_mean_is_printed_in_the_commands_own_terms(tables, capsys):
    tables[1][["x"]].to_csv("test.csv", index=False)
    assert main(["estimate", *FILES[:2], "--label", "p", "--ignore", "churned"]) == 0
    printed, notes = capsys.readouterr()
    assert printed.startswith("mean in the test population: 0.6")
    assert "y_test is --label in test.csv" in notes


def test_monitor_prints_a_row_for_each_period_and_draws_them(capsys):
    batches = ["--by", "day", "--period", "month", "--plot", "months.svg"]
    assert main(["monitor", *SCORE, *batches, "--json"]) == 0
    first, second = json.loads(capsys.readouterr().out)
    assert (first["batch"], first["verdict"], first["labels"]) == ("2024-01", "usable", 59)
    assert (second["verdict"], second["estimate"]) == ("too few rows", None)
    assert "2024-02" in Path("months.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["estimate", *FILES, "--predicted", "p"], "both --predicted and --metric"),
        (["estimate", *FILES], "y_train is --label in train.csv"),
        (["estimate", *SCORE, "--baseline", "day"], "train.csv has no column 'day'"),
        (["monitor", *SCORE, "--by", "p", "--period", "day"], "--period needs dates in --by"),
    ],
)
def test_mistakes_name_the_flag(arguments, message, capsys):
    assert main(arguments) == 1
    assert message in capsys.readouterr().err


def test_a_column_named_like_an_argument_keeps_its_name(tables, capsys):
    for table, name in zip(tables, ["train.csv", "test.csv"], strict=True):
        ids = [f"{name[:2]}{i}" for i in table.index]
        table[["x", "p"]].assign(y_train=ids).to_csv(name, index=False)
    assert main(["estimate", "train.csv", "test.csv", "--label", "p"]) == 1
    error = capsys.readouterr().err.splitlines()[-1]
    assert "'y_train' has a different text" in error
    assert "--label" not in error
