"""The same table gives the same weights by every road, at fit and at predict."""

import datetime as dt
from contextlib import chdir
from tempfile import TemporaryDirectory
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kliep_cvx import KLIEP, load
from kliep_cvx._cli.main import main
from kliep_cvx._sampling import samples as prepare
from samples import overlap_aside

DRAW = 12  # rows that the search sees, so that most tables here are larger
WORDS = ["north", "Zürich", "a, b", 'say "hi"', "two\nlines", "x;y"]
SMALL = st.integers(0, 4)
COLUMNS = {  # the values, and the type that pandas holds them in
    "float64": (st.floats(-5, 5).map(lambda value: round(value, 9)), "float64"),
    "float32": (SMALL.map(lambda count: count / 10), "float32"),
    "integer": (SMALL, "Int16"),
    "bool": (st.booleans(), "boolean"),
    "text": (st.sampled_from(WORDS), object),
    "category": (st.sampled_from(WORDS), "category"),
    "code": (SMALL.map(lambda count: 10 * count), "category"),
    "date": (st.dates(dt.date(2024, 1, 1), dt.date(2024, 1, 6)), "datetime64[s]"),
    "moment": (st.datetimes(dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 6)), "datetime64[ns]"),
}
IN_MEMORY = {
    "objects": lambda table: table.astype({name: object for name in table if name != "code"}),
    "pandas on PyArrow": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "PyArrow": lambda table: pa.concat_tables([pa.table(table)[:3], pa.table(table)[3:]]),
    "Polars": lambda table: pl.from_pandas(with_codes_as_text(table)),
    "Dask": lambda table: dd.from_pandas(table, npartitions=2),
}
WRITERS = {
    "pandas.csv.gz": lambda table, path: table.to_csv(path, index=False),
    "arrow.csv": lambda table, path: pyarrow.csv.write_csv(pa.table(table), path),
    "pandas.parquet": lambda table, path: table.to_parquet(path),
}


def with_codes_as_text(table):
    """Polars has no categories of numbers."""
    return (
        table.assign(code=table.code.astype(float).astype("string")) if "code" in table else table
    )


def frame(cells):
    columns = {name: pd.Series(values, dtype=COLUMNS[name][1]) for name, values in cells.items()}
    table = pd.DataFrame(columns)
    return table.assign(row=np.arange(len(table)) / 16)  # a CSV has no place for an empty row


@st.composite
def samples(draw):
    names = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, unique=True))
    cells = {name: COLUMNS[name][0] for name in names}
    cells |= {name: st.none() | cells[name] for name in names if draw(st.booleans())}
    sizes = draw(st.integers(6, 3 * DRAW)), draw(st.integers(6, 3 * DRAW))
    return [
        frame({name: draw(st.lists(cells[name], min_size=n, max_size=n)) for name in names})
        for n in sizes
    ]


def command(*arguments):
    assert main([*arguments, "-o", "weights.parquet"]) == 0
    return pq.read_table("weights.parquet")["weight"].to_numpy()


def skewed(*counts):
    words, steps = np.repeat([*WORDS[:2], None], counts), np.repeat([0.1, 0.3, None], counts)
    return frame({"text": words, "float32": steps, "code": np.repeat([10, 20, None], counts)})


@overlap_aside
@settings(max_examples=3)
@given(samples(), st.sampled_from(["auto", 2.0]))
@example([skewed(28, 4, 1), skewed(2, 30, 0)], "auto")
def test_every_road_gives_the_same_weights(tables, sigma):
    train, test = tables
    small_draw = patch.multiple(prepare, MAX_DRAWN_ROWS=DRAW, _MIN_DRAWN_ROWS=DRAW)
    with small_draw, TemporaryDirectory() as folder, chdir(folder):
        model = KLIEP(sigma, 5).fit(train, test)
        model.save("model.npz")
        weights = pytest.approx(model.weights_.to_numpy(), rel=1e-3, abs=1e-6)
        predicted = pytest.approx(model.predict(test).to_numpy(), rel=1e-3, abs=1e-6)
        for road, convert in IN_MEMORY.items():
            fitted = KLIEP(sigma, 5).fit(convert(train), convert(test))
            assert fitted.column_kinds_ == model.column_kinds_, road
            assert np.asarray(fitted.weights_) == weights, road
            assert np.asarray(model.predict(convert(test))) == predicted, road
        # Neither CSV nor Parquet can say that numbers are categories.
        flags = [f"--sigma={sigma}", "--n-centers=5", *["--text=code"] * ("code" in train)]
        for road, write in WRITERS.items():
            write(train, f"train-{road}")
            write(test, f"test-{road}")
            files = f"train-{road}", f"test-{road}"
            assert command("weights", *files, *flags, "--save=file.npz") == weights, road
            assert command("apply", "model.npz", files[1]) == predicted, road
            assert load("file.npz").predict(test).to_numpy() == predicted, road
