"""Dask collections give the in-memory result, without being collected."""

import os
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from kliep_cvx import KLIEP, load
from kliep_cvx._sampling import samples as prepare
from samples import customer_samples, shifted

TRAIN, TEST = shifted(3000, 2500)


def uneven(rows):
    return da.from_array(rows, chunks=((0, 1, 700, 0, len(rows) - 701), 2))


def assert_same_fit(model, expected):
    assert model.solution_.certified
    assert model.solution_.objective == pytest.approx(expected.solution_.objective, abs=2e-6)
    assert np.asarray(model.weights_.compute()) == pytest.approx(
        np.asarray(expected.weights_), rel=2e-3, abs=1e-4
    )
    assert model.report().verdict == expected.report().verdict
    assert model.report().columns[0].ks_before == pytest.approx(
        expected.report().columns[0].ks_before
    )


@pytest.mark.parametrize(
    "settings", [{}, {"sigma": [1, 2]}, {"max_weight": 3}, {"solver": "ECOS"}, {"solver": "OSQP"}]
)
def test_arrays_with_uneven_and_empty_chunks(settings):
    model = KLIEP(**settings).fit(uneven(TRAIN), uneven(TEST))
    assert_same_fit(model, KLIEP(**settings).fit(TRAIN, TEST))


def test_frames_with_every_kind_of_column_and_an_empty_partition():
    train, test = customer_samples()
    lazy = dd.from_pandas(train.assign(row=range(400)), npartitions=4)
    lazy = lazy[(lazy.row < 100) | (lazy.row >= 200)].drop(columns="row")
    train = train.drop(index=range(100, 200))
    model = KLIEP().fit(lazy, dd.from_pandas(test[test.columns[::-1]], npartitions=3))
    assert_same_fit(model, KLIEP().fit(train, test))
    assert lazy.assign(weight=model.weights_).compute().index.equals(train.index)


def test_unknown_chunk_sizes_row_weights_and_one_sample_in_memory():
    lazy, kept = uneven(TRAIN), TRAIN[TRAIN[:, 1] > -2]
    counts = np.random.default_rng(0).integers(0, 4, len(kept))
    model = KLIEP().fit(lazy[lazy[:, 1] > -2], TEST, train_weight=da.from_array(counts, 99))
    assert_same_fit(model, KLIEP().fit(kept, TEST, train_weight=counts))


def test_predict_is_lazy_and_score_is_a_number():
    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    model = KLIEP().fit(TRAIN, TEST)
    with dask.config.set(scheduler=refuse):
        weights = model.predict(uneven(TEST))
    assert weights.compute() == pytest.approx(model.predict(TEST))
    assert model.score(uneven(TEST)) == pytest.approx(model.score(TEST))


def test_lazy_weights_are_not_saved(tmp_path):
    model = KLIEP().fit(uneven(TRAIN), uneven(TEST))
    model.save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert loaded.weights_ is None
    assert loaded.predict(TRAIN) == pytest.approx(model.weights_.compute())


def test_a_bad_value_in_a_late_partition_is_named():
    train = shifted(30_000)[0]
    train[-1, 2] = np.inf
    with pytest.raises(ValueError, match="'x2' of X_train holds an infinity"):
        KLIEP(1.0).fit(da.from_array(train, (7000, 3)), TEST)


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        yield cluster


def test_on_worker_processes_with_more_rows_than_the_search_sees(cluster, monkeypatch):
    monkeypatch.setattr(prepare, "MAX_DRAWN_ROWS", 2000)
    with Client(cluster):
        assert_same_fit(KLIEP().fit(uneven(TRAIN), uneven(TEST)), KLIEP().fit(TRAIN, TEST))


def test_a_worker_lost_during_a_fit(cluster, tmp_path):
    def die_on_second_visit(block, visits):
        if len(block) == 700:
            with Path(visits).open("a") as file:
                file.write(f"{os.getpid()}\n")
            if len(Path(visits).read_text().split()) == 2:
                os._exit(1)
        return block

    visits = tmp_path / "visits"
    fragile = uneven(TEST).rechunk({1: -1})
    fragile = fragile.map_blocks(die_on_second_visit, str(visits), meta=np.empty((0, 0)))
    with Client(cluster):
        assert_same_fit(KLIEP().fit(uneven(TRAIN), fragile), KLIEP().fit(TRAIN, TEST))
    _, lost, *later = visits.read_text().split()
    assert later
    assert lost not in later


def test_files_whose_columns_are_in_different_orders(tmp_path):
    train = pd.DataFrame(TRAIN, columns=list("abc"))
    train[:1000].to_csv(tmp_path / "1.csv", index=False)
    train[1000:][list("cab")].to_csv(tmp_path / "2.csv", index=False)
    model = KLIEP(1.0).fit(dd.read_csv(tmp_path / "*.csv"), TEST)
    assert_same_fit(model, KLIEP(1.0).fit(train, TEST))


def test_row_weights_from_a_column_of_parquet_files(tmp_path):
    train = pd.DataFrame(TRAIN, columns=list("abc")).assign(w=np.exp(TRAIN[:, 1] / 4))
    dd.from_pandas(train, npartitions=5).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    model = KLIEP(1.0).fit(lazy[list("abc")], TEST, train_weight=lazy.w)
    assert_same_fit(model, KLIEP(1.0).fit(train[list("abc")], TEST, train_weight=train.w))
    with pytest.raises(ValueError, match="a value for each of the 3,000 rows"):
        KLIEP(1.0).fit(lazy[list("abc")], TEST, train_weight=lazy.w[lazy.a > 0])


def test_text_in_one_row_of_a_partition_that_the_draw_misses(monkeypatch):
    monkeypatch.setattr(prepare, "MAX_DRAWN_ROWS", 2000)
    train, test = (pd.DataFrame({"x": rows[:, 0], "note": None}) for rows in shifted(30_000))
    train.loc[29_999, "note"] = "late"
    lazy = dd.from_pandas(train, chunksize=29_999)
    assert KLIEP(1.0, 10).fit(lazy, test).column_kinds_["note"] == "text"
