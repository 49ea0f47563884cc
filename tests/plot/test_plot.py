"""The plots show the model's own figures, and draw without a warning on awkward fits."""

import copy
import importlib
import sys
from dataclasses import replace
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from sklearn.exceptions import NotFittedError

from kliep_cvx import KLIEP, OverlapWarning, load, plot
from kliep_cvx.solvers import compare

PRICE = r"$\nonsense{$ price"  # an error if it is read as mathtext


@pytest.fixture(autouse=True)
def close_figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def table(seed, shift, n=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "day": np.datetime64("2020-01-01") + rng.integers(0, 700, n).astype("timedelta64[D]"),
            PRICE: rng.normal(shift, 1, n),
            "shop": [f"{PRICE} {k}" for k in rng.integers(0, 20, n)],
            "sparse": np.where(np.arange(n) % 5, np.nan, rng.normal(0, 1, n)),
            "empty": np.nan,
        }
    )


def normals(n_columns=2):
    rng = np.random.default_rng(0)
    return rng.normal(0, 1, (200, n_columns)), rng.normal(0.3, 1, (200, n_columns))


@pytest.fixture(scope="module")
def model():
    return KLIEP().fit(table(0, 0), table(1, 1))


def drawn(ax):
    ax.figure.draw_without_rendering()
    return ax


def legend(ax):
    return [text.get_text().strip() for text in ax.get_legend().get_texts()]


def row_names(ax):
    return [label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()]


def test_weights_are_the_histogram_of_the_fitted_weights(model):
    shares, edges, _ = drawn(plot.weights(model)).patches[0].get_data()
    np.testing.assert_allclose(shares, np.histogram(model.weights_, edges)[0] / 300)
    assert shares.sum() == pytest.approx(np.mean(model.weights_ >= 0.01))


def test_balance_puts_each_distance_beside_its_name(model):
    ax = drawn(plot.balance(model))
    columns = model.report().to_dict()["columns"]
    assert row_names(ax)[0] == PRICE
    for line in ax.lines:
        expected = [columns[name][f"ks_{line.get_label()}"] for name in row_names(ax)]
        assert list(line.get_xdata()) == expected
    assert list(ax.containers[0].datavalues) == [columns[n]["ks_noise"] for n in row_names(ax)]
    assert sorted(legend(ax)) == ["after", "before", "chance alone"]


def test_legends_cover_neither_data_nor_title(model):
    for ax in map(
        drawn, [plot.balance(model), plot.column(model, "sparse"), plot.column(model, 2)]
    ):
        box = ax.get_legend().get_window_extent()
        assert ax.bbox.y1 - 1 <= box.y0 < box.y1 <= ax.title.get_window_extent().y0


def test_the_overview_shows_contributions_unless_widths_were_listed(model):
    ax = drawn(plot.overview(model)[1, 1])
    assert row_names(ax)[0] == PRICE
    assert ax.containers[0].datavalues.sum() == pytest.approx(1)
    assert "cross validation" in plot.overview(KLIEP([1, 2]).fit(*normals()))[1, 1].get_title()


@pytest.mark.parametrize("name", ["many-levels", "no-shift"])
def test_a_released_model_plots_and_prints(name):
    released = load(Path(__file__).parents[1] / "saved" / "version-1" / f"{name}.npz")
    assert "cross validation" in drawn(plot.overview(released)[1, 1]).get_title()
    assert "saved without" in plot.contributions(released).texts[0].get_text()
    assert "nan" not in str(released.report())
    for index in range(released.n_features_in_):
        names = row_names(plot.column(released, index))
        assert not ("(other)" in names and any("more)" in label for label in names))


def test_balance_of_many_long_names_shows_the_worst_and_says_so():
    names = [f"{'long ' * 30}{index}" for index in range(50)]
    train, test = (pd.DataFrame(rows, columns=names) for rows in normals(50))
    ax = drawn(plot.balance(KLIEP(20.0, 10).fit(train, test - 0.3)))
    assert "20 of 50" in ax.get_title()
    assert len(set(row_names(ax))) == 20
    assert ax.get_position().width > 0.5


def test_column_shows_the_three_distributions(model):
    ax = drawn(plot.column(model, PRICE))
    train, test = table(0, 0)[PRICE], table(1, 1)[PRICE]
    samples = [(train, None), (train, model.weights_), (test, None)]
    for patch, (values, weights) in zip(ax.patches, samples, strict=True):
        shares, edges, _ = patch.get_data()
        counts = np.histogram(values.clip(edges[0], edges[-1]), edges, weights=weights)[0]
        np.testing.assert_allclose(shares, counts / 300, atol=1e-9)
    assert legend(ax) == ["training", "weighted training", "test"]


def test_rare_levels_share_a_bar(model):
    ax = drawn(plot.column(model, "shop"))
    assert row_names(ax)[-1] == "(9 more)"
    assert [bars.datavalues.sum() for bars in ax.containers] == pytest.approx([1, 1, 1])


def test_missing_values_are_shown(model):
    assert legend(drawn(plot.column(model, "sparse")))[0] == "training (80.0% missing)"
    assert row_names(drawn(plot.column(model, -1))) == ["(missing)"]


def test_dates_are_on_a_calendar_that_reaches_the_last_day():
    train, test = (table(seed, 0)[["day"]] for seed in (0, 1))
    train.loc[:30] = test.loc[:30] = np.datetime64("9999-12-31")
    ax = drawn(plot.column(KLIEP().fit(train, test), np.int64(0)))
    assert [dates.num2date(limit).year for limit in ax.get_xlim()] == [1970, 9999]


@pytest.mark.parametrize("name", ["prize", 5, -6, 1.0, None])
def test_an_unknown_column_is_refused_with_the_known_ones(model, name):
    with pytest.raises(ValueError, match=r"No column .* 'shop'"):
        plot.column(model, name)
    assert not pyplot.get_fignums()


def test_lcv_has_a_sorted_line_for_each_number_of_centres():
    fitted = KLIEP([2.0, 1.0, 4.0], [5, 20]).fit(*normals())
    ax = drawn(plot.lcv(fitted))
    results = pd.DataFrame(fitted.cv_results_).sort_values("sigma").groupby("n_centers")
    for bars, (count, rows) in zip(ax.containers, results, strict=True):
        assert bars.get_label() == f"{count} centres"
        np.testing.assert_array_equal(bars[0].get_xydata(), rows[["sigma", "mean_score"]])


def test_hopeless_candidates_do_not_flatten_the_curve(model):
    broken = copy.copy(model)
    broken.cv_results_ = {
        "sigma": np.array([0.1, 0.2, 0.5, 1, 2]),
        "n_centers": np.full(5, 10),
        "penalty": np.zeros(5),
        "mean_score": np.array([np.nan, -np.inf, -1e250, 0.4, 0.3]),
        "std_score": np.array([np.nan, 1e150, 1e150, 0.1, 0.1]),
    }
    ax = drawn(plot.lcv(broken))
    (marks,) = (line for line in ax.lines if line.get_label() == "far lower, or failed")
    assert list(marks.get_xdata()) == [0.1, 0.2, 0.5]
    assert 0 < ax.get_ylim()[0] < ax.get_ylim()[1] < 1


def test_comparison_shows_exact_uncertified_and_failed_solvers():
    def _broken(problem):
        raise RuntimeError

    result = compare(*normals(), 1.0, n_centers=5, solvers=["newton", _broken])
    good, failed = result.rows
    rough = replace(good, solver=PRICE, gap=0.5, certified=False)
    ax = drawn(plot.comparison(replace(result, rows=(replace(good, gap=0.0), rough, failed))))
    assert [list(line.get_ydata()) for line in ax.lines] == [[1e-16], [0.5], []]
    assert ax.lines[1].get_fillstyle() == "none"
    assert legend(ax)[2] == "_broken (failed)"
    assert legend(drawn(plot.comparison(replace(result, rows=(failed,))))) == ["_broken (failed)"]


def test_overview_of_a_loaded_model(model, tmp_path):
    model.save(tmp_path / "model.npz")
    axes = plot.overview(load(tmp_path / "model.npz"))
    assert axes.shape == (2, 2)
    assert drawn(axes[1, 0]).get_title().endswith("price")
    assert axes[0, 0].figure.get_suptitle() == "Verdict: usable"


def test_overview_without_a_shift_in_given_axes():
    rows = da.from_array(normals()[0], chunks=100)
    figure, given = pyplot.subplots(1, 4)
    axes = plot.overview(KLIEP().fit(rows, rows), list(given))
    assert list(axes) == list(given)
    assert pyplot.get_fignums() == [figure.number]
    assert "200 rows (100%)" in drawn(axes[0]).get_title()
    assert "No shift was learned" in axes[3].texts[0].get_text()


def test_weights_of_zero_are_shown_but_do_not_squash_the_rest():
    train, test = normals()
    with pytest.warns(OverlapWarning):
        fitted = KLIEP(0.1).fit(train, test + 10)
    ax = drawn(plot.weights(fitted))
    assert ax.texts[0].get_text() == f"{np.mean(fitted.weights_ < 0.01):.0%} below 0.01"
    assert ax.patches[0].get_data().values.max() > 0.8 * ax.get_ylim()[1]


def test_overview_refuses_the_wrong_number_of_axes(model):
    with pytest.raises(ValueError, match="4 axes"):
        plot.overview(model, pyplot.gca())


@pytest.mark.parametrize("draw", [plot.weights, plot.balance, plot.lcv, plot.overview])
def test_an_unfitted_model_is_refused(draw):
    with pytest.raises(NotFittedError):
        draw(KLIEP())


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "kliep_cvx.plot")
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        importlib.import_module("kliep_cvx.plot")
