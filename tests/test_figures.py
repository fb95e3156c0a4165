"""What the figures draw."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from oracles import series
from statsmodels.datasets import grunfeld

import segreg

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


def drawn(ax, style):
    """Return the points of the lines with this line style; "None" is for markers."""
    return [line.get_xydata() for line in ax.lines if line.get_linestyle() == style]


def test_segments_show_rows_fits_breaks_and_intervals(nile):
    res, ax = segreg.fit(nile, "flow ~ 1"), pyplot.subplots()[1]
    assert res.plot(ax) is ax
    np.testing.assert_allclose(np.vstack(drawn(ax, "None")), nile.reset_index())
    assert [line[0, 1] for line in drawn(ax, "-")] == pytest.approx(res.params.tolist())
    assert [line[0, 0] for line in drawn(ax, "--")] == [1899]
    (band,), interval = ax.patches, res.break_conf_int().iloc[0]
    assert [band.get_x(), band.get_x() + band.get_width()] == interval[:2].tolist()


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("1950Q1", periods=100, freq="Q"),
        pd.date_range("2020-03-01", periods=100, tz="Europe/Paris"),
        pd.date_range("2020-03-01", periods=100).astype(str),
    ],
)
def test_dates_give_a_date_axis(nile, index):
    res = segreg.fit(nile.set_axis(index), "flow ~ 1", 2)
    first = pd.Period(str(res.breaks[0])[:10]).start_time
    assert drawn(res.plot(), "--")[0][0, 0] == dates.date2num(first)
    for ax in (res.plot_residuals(), res.plot_f_path()):
        assert isinstance(ax.xaxis.get_major_formatter(), dates.ConciseDateFormatter)


def test_durations_and_categories_name_their_ticks(nile):
    def ticks(ax):
        return {each.get_text(): each.get_position()[0] for each in ax.get_xticklabels()}

    timed = nile.set_axis(pd.to_timedelta(range(100), unit="s").rename("run"))
    ax = segreg.fit(timed, "flow ~ 1", 2).plot()
    assert ax.get_xlabel() == "run (seconds)"
    assert drawn(ax, "--")[0][0, 0] == pytest.approx(ticks(ax)["30"] * 28 / 30)
    ranked = nile.assign(era=pd.cut(nile.index, [0, 1880, 1898, 1930, 2000], labels=list("dcba")))
    res = segreg.fit(ranked, "flow ~ 1", 2, along="era")
    ax = res.plot()
    assert drawn(ax, "--")[0][0, 0] == ticks(ax)["b"] == ticks(res.plot_f_path())["b"]


def test_the_lines_of_a_continuous_fit_meet_between_the_rows():
    df = pd.DataFrame({"x": np.arange(12.0)}).assign(y=lambda d: abs(d.x - 5.4))
    ax = segreg.fit(df, "y ~ x", 2, structure="continuous", along="x").plot()
    ends = [line[[0, -1]] for line in drawn(ax, "-")]
    np.testing.assert_allclose(ends, [[(0, 5.4), (5.4, 0)], [(5.4, 0), (11, 5.6)]], atol=1e-9)


def test_tubes_hold_their_rows_and_ring_the_support():
    df = pd.DataFrame(np.random.default_rng(3).normal(size=(40, 3)), columns=["a", "b", "y"])
    res = segreg.fit(df, "y ~ a + b", 2, structure="clusters", loss="max")
    ax = res.plot(x="b")
    *rows, rings = drawn(ax, "None")
    assert sorted(rings[:, 0]) == pytest.approx(sorted(df.loc[res.support.index, "b"]))
    for j, (points, line) in enumerate(zip(rows, drawn(ax, "-"), strict=True)):
        misses = points[:, 1] - np.interp(points[:, 0], *line.T)
        np.testing.assert_allclose(misses, res.resid[res.labels == j], atol=1e-9)
    assert len(ax.collections) == 2
    assert drawn(res.plot_history(), "-")[1][-1, 1] == pytest.approx(res.bound)


def test_coefficients_selection_and_the_f_path(nile):
    res = segreg.fit(nile, "flow ~ 1", "bic")
    (ax,) = res.plot_coefficients()
    ends = [each.get_segments()[0][:, 1] for each in ax.collections]
    np.testing.assert_allclose(ends, res.conf_int())
    np.testing.assert_allclose(drawn(res.plot_selection(), "-")[0][:, 1], res.selection["bic"])
    path = drawn(res.plot_f_path(), "-")[0]
    flow = nile["flow"].to_numpy()
    split = flow[:28].var() * 28 + flow[28:].var() * 72
    assert path[path[:, 1].argmax()] == pytest.approx([1899, (flow.var() * 100 / split - 1) * 98])
    with pytest.raises(segreg.OptionError, match="1 terms need as many axes"):
        res.plot_coefficients(pyplot.subplots(2)[1])


def test_names_stay_text():
    name = r"a_b & <c> $\frac 50%$"
    df = series(q=2)[0].set_axis([name, "$y^$"], axis=1)
    res = segreg.fit(df, f"`$y^$` ~ `{name}`", 2)
    for ax in (res.plot(x=name), *res.plot_coefficients()):
        ax.figure.savefig(io.BytesIO(), format="png")  # as mathematics, the names would raise
    assert ax.get_title() == name


def test_many_rows_are_thinned_but_keep_their_outliers():
    y = pd.Series(np.random.default_rng(0).normal(size=200_000)).rename_axis("t")
    y[77_777] = 60
    points = np.vstack(drawn(segreg.fit(y, k=1).plot(), "None"))
    assert len(points) < 30_000
    assert points[points[:, 1].argmax()] == pytest.approx([77_777, 60])


def test_entity_effects_are_taken_out_of_a_plot_against_a_term():
    df = grunfeld.load_pandas().data
    res = segreg.fit(df, "invest ~ value * firm", 1, along="year", group="firm")
    x, y = res.plot(x="value").lines[-1].get_data()
    line = res.coef.loc[0, "Intercept"] + res.coef.loc[0, "value"] * x
    np.testing.assert_allclose(y, line, atol=0.005 * np.ptp(line))  # close points share one x
