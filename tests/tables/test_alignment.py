"""Whatever has a value for each row lines up with its table, or is refused."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from kliep_cvx import KLIEP, LogLinearKLIEP
from kliep_cvx._sampling.design import Design, open_tables
from kliep_cvx._tables.alignment import line_up
from kliep_cvx._tables.frames import columns_of
from kliep_cvx._tables.stream import side_by_side

N = 400
FRAME = pd.DataFrame({"key": np.random.default_rng(0).permutation(N), "x": np.arange(N) / N})
FRAME["y"] = 2 * FRAME.x


def first_columns(chunks):
    return np.column_stack([*(columns_of(table)[0].numbers() for table in chunks[:2]), chunks[2]])


def pairs(X, y, **options):
    rows, values = line_up(X, "X", {"y": y}, **options)
    return side_by_side(rows, values["y"], rows.row_numbers()).then(first_columns, 3).collect()[0]


def merged():
    other = dd.from_pandas(pd.DataFrame({"key": np.arange(N), "z": 1.0}), 3)
    return dd.from_pandas(FRAME, 3).merge(other, on="key")


@pytest.mark.parametrize("name", ["train_weight", "train_groups", "test_weight", "test_groups"])
@pytest.mark.parametrize("weighter", [KLIEP(2.0), LogLinearKLIEP()])
def test_the_same_labels_in_another_order_are_refused(weighter, name):
    X = FRAME[["x"]].sort_values("x", ascending=False)
    with pytest.raises(ValueError, match=rf"{name}\.loc\[X_t\w+\.index\].*{name}\.to_numpy\(\)"):
        weighter.fit(X, X, **{name: FRAME.key + 1})


@pytest.mark.parametrize(
    "labels", [np.arange(N), np.arange(N) // 2, pd.array(np.arange(N)), FRAME.key.astype(str)]
)
def test_labels_of_any_kind_are_compared(labels):
    frame = FRAME.set_axis(pd.Index(labels))
    assert np.allclose(*(pairs(frame[["x"]], frame.y / 2).T[:2]))
    with pytest.raises(ValueError, match="another order"):
        line_up(frame[["x"]], "X", {"y": frame.y[::-1]})


def test_other_labels_say_nothing_against_the_positions():
    later = FRAME[N // 2 :]
    x, y, _ = pairs(later[["x"]], later.y.reset_index(drop=True)).T
    assert np.allclose(y, 2 * x)


@pytest.mark.parametrize(
    "y",
    [
        FRAME.y,
        FRAME.y.tolist(),
        dd.from_pandas(FRAME.y, 7),
        da.from_array(FRAME.y.to_numpy(), 90),
    ],
    ids=["pandas", "list", "other partitions", "array"],
)
def test_values_follow_the_blocks_of_a_dask_table(y):
    x, y, number = pairs(dd.from_pandas(FRAME[["x"]], 3), y).T
    assert np.allclose(y, 2 * x)
    assert number.tolist() == list(range(N))


@pytest.mark.parametrize("collect", [False, True])
def test_columns_of_one_merged_frame_are_computed_together(collect):
    frame = merged()
    x, y, _ = pairs(frame[["x", "z"]], frame.y, collect=collect).T
    assert np.allclose(y, 2 * x)


def test_weights_from_a_merged_frame_stay_with_their_rows():
    frame = merged()
    model = LogLinearKLIEP().fit(frame[["x"]], margins={"x": 0.6}, train_weight=frame.y + 0.1)
    done = frame.assign(weight=model.weights_).compute()
    assert np.average(done.x, weights=done.weight * (done.y + 0.1)) == pytest.approx(0.6)


def test_what_cannot_follow_a_shuffle_is_refused():
    frame = merged()
    for X, y in [(frame[["x"]], FRAME.y.to_numpy()), (FRAME[["x"]], frame.y)]:
        with pytest.raises(ValueError, match=r"Dask merge.*persist\(\)"):
            line_up(X, "X", {"y": y})


def test_a_sorted_dask_table_is_refused_with_an_unsorted_column():
    frame = dd.from_pandas(FRAME, 3)
    with pytest.raises(ValueError, match="y has the index of X in another order"):
        line_up(frame.sort_values("key")[["x"]], "X", {"y": frame.y})


@pytest.mark.parametrize(
    "container", [pd.DataFrame, pl.from_pandas, pa.table, np.asarray, sparse.csr_array]
)
def test_some_rows_keep_their_values_their_design_and_their_container(container):
    X, rows = container(FRAME[["x"]]), np.arange(5, N, 7)
    tables = open_tables(X, X, Design(FRAME.key, None, FRAME.key // 2), {"y": FRAME.y}).only(rows)
    train = tables.train
    found, weight = (
        side_by_side(train, tables.values["y"], train.groups).then(first_columns, 3).collect()
    )
    kept = FRAME.iloc[rows]
    assert np.allclose([*found.T, weight], [kept.x, kept.y, kept.key // 2, kept.key])
    assert (type(train.source), train.source.shape) == (type(X), (len(rows), 1))
