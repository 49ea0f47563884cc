"""Data frames as people bring them."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from kliep_cvx import KLIEP
from samples import count_distinct, customer_samples, customers, overlap_aside, shifted

TRAIN, TEST = customer_samples()
both_modes = pytest.mark.parametrize("settings", [{}, {"sigma": 2.0, "standardize": True}])


def test_a_shift_in_a_text_column_is_found_and_corrected():
    model = KLIEP().fit(TRAIN, TEST)
    urban = np.average(TRAIN.area == "urban", weights=model.weights_)
    assert urban == pytest.approx((TEST.area == "urban").mean(), abs=0.03)
    assert list(model.feature_names_in_[np.isfinite(model.scale_)]) == ["area"]
    assert model.n_features_in_ == model.centers_.shape[1] == 6
    assert list(model.column_kinds_.values()) == ["number"] * 3 + ["text"] * 2 + ["date"]


@both_modes
@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda table: pa.Table.from_pandas(table),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.astype(object),
        lambda table: table.assign(joined=table.joined.dt.tz_localize("UTC")),
        pd.DataFrame.to_numpy,
    ],
)
def test_every_container_gives_the_same_weights(convert, settings):
    expected = KLIEP(**settings).fit(TRAIN, TEST).weights_
    model = KLIEP(**settings).fit(convert(TRAIN), convert(TEST))
    assert np.asarray(model.weights_) == pytest.approx(expected.to_numpy())
    assert model.predict(TRAIN).to_numpy() == pytest.approx(expected.to_numpy())


def test_pandas_in_gives_a_series_with_its_index():
    train = TRAIN.set_axis([f"row {k // 2}" for k in range(len(TRAIN))])
    before = train.copy()
    model = KLIEP().fit(train, TEST)
    assert model.weights_.index.equals(train.index)
    pd.testing.assert_series_equal(model.predict(train[5:12]), model.weights_[5:12])
    pd.testing.assert_frame_equal(train, before)


@both_modes
@pytest.mark.parametrize("names", [list("abc"), [2, 0, 1]])
def test_columns_are_matched_by_name(names, settings):
    train, test = (pd.DataFrame(rows, columns=names) for rows in shifted())
    model = KLIEP(**settings).fit(train, test)
    assert KLIEP(**settings).fit(train, test[names[::-1]]).weights_.equals(model.weights_)
    assert model.predict(train[names[::-1]]).equals(model.weights_)


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (TEST.drop(columns="plan"), "lacks 'plan'"),
        (TEST.assign(label=1), "extra 'label'"),
        (TEST.assign(income="high"), "'income' is of kind text"),
        (TEST.assign(income=[1, dt.date(2024, 1, 31)] * 150), "'income' holds mixed values"),
        (TEST.assign(income=[[1]] * 300), "'income' holds lists"),
        (TEST.rename(columns={"plan": "area"}), "Two columns are named 'area'"),
        (pl.from_pandas(TEST).lazy(), "lazy frame"),
    ],
)
def test_a_column_at_fault_is_named(test, message):
    with pytest.raises(ValueError, match=message):
        KLIEP().fit(TRAIN, test)
    with pytest.raises(ValueError, match=message):
        KLIEP().fit(TRAIN, TEST).predict(test)


def test_an_id_is_refused_by_name():
    train, test = (table.assign(code=[f"c{k}" for k in table.index]) for table in (TRAIN, TEST))
    with pytest.raises(ValueError, match="'code' has a different text on nearly every row"):
        KLIEP().fit(train, test)


@pytest.mark.parametrize("sigma", ["auto", 1.0])
def test_being_missing_is_information(sigma):
    train, test = shifted(shift=0)
    train[:30, 1] = test[:120, 1] = np.nan
    weights = KLIEP(sigma).fit(train, test).weights_
    assert weights[:30].mean() > 1.5 * weights[30:].mean()


def test_a_category_that_the_test_sample_lacks_gets_little_weight():
    weights = KLIEP().fit(TRAIN, TEST[TEST.area != "rural"]).weights_
    assert weights[TRAIN.area == "rural"].mean() < 0.1


@both_modes
def test_all_new_categories_share_one_finite_weight(settings):
    model = KLIEP(**settings).fit(TRAIN, TEST)
    moon, mars = (model.predict(TRAIN[:4].assign(area=name)) for name in ("moon", "mars"))
    assert moon.equals(mars)
    assert 0.1 < moon.mean() < 10


@both_modes
def test_a_first_missing_value_at_predict(settings):
    model = KLIEP(**settings).fit(TRAIN.dropna(), TEST.dropna())
    assert model.predict(pd.DataFrame([dict.fromkeys(TRAIN)])).between(1e-3, 10).all()


@overlap_aside
def test_rare_levels_share_a_dimension_at_a_given_sigma():
    rng = np.random.default_rng(0)
    train, test = (pd.DataFrame({"shop": rng.integers(0, 300, 3000).astype(str)}) for _ in "ab")
    assert KLIEP().fit(train, test).report().verdict == "no shift"
    shops = pd.concat([train, test]).shop.value_counts().index
    weights = KLIEP(1.0).fit(train, test).predict(pd.DataFrame({"shop": [*shops, "new"]}))
    assert count_distinct(weights[150:]) == 1 < count_distinct(weights[:150])


@overlap_aside
def test_dates_of_any_type_are_days():
    days = [dt.date(1970, 1, 1) + dt.timedelta(days=k) for k in range(10)]
    for column in (days, pd.to_datetime(days), pl.Series(days).cast(pl.Datetime("ms"))):
        model = KLIEP(3.0).fit(column, column)
        assert sorted(model.centers_[:, 0]) == list(range(10))


def test_given_centres_are_rows_of_a_table():
    model = KLIEP(2.0, centers=customers(7, 5).iloc[:, ::-1], standardize=True).fit(TRAIN, TEST)
    assert model.centers_[:, 0] == pytest.approx(customers(7, 5).income.to_numpy(), nan_ok=True)


def test_a_refit_on_an_array_forgets_the_names():
    assert not hasattr(KLIEP().fit(TRAIN, TEST).fit(*shifted()), "feature_names_in_")


def test_a_third_value_in_a_column_of_two_takes_neither_side():
    def table(share):
        return pd.DataFrame({"sex": np.where(np.arange(1000) < 1000 * share, "f", "m")})

    rows = pd.DataFrame({"sex": ["f", "m", "x", None]})
    high, low, new, missing = KLIEP().fit(table(0.2), table(0.8)).predict(rows)
    assert 1.5 * low < new == missing < high / 1.5


def test_periods_and_huge_integers():
    months = pd.DataFrame({"month": pd.period_range("2020-01", periods=50, freq="M")})
    assert KLIEP().fit(months, months).column_kinds_ == {"month": "date"}
    huge = pl.DataFrame({"count": pl.Series(range(50), dtype=pl.Int128)})
    assert KLIEP().fit(huge, huge).column_kinds_ == {"count": "number"}
