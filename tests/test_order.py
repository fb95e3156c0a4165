"""Row order, the spellings of dates, and lags."""

import numpy as np
import pandas as pd
import pytest
from oracles import positions, series

import segreg

LAGGED = "y ~ x1 + lag(y) + diff(x2)"
SPELLINGS = {
    "timestamps": lambda d: d,
    "seconds": lambda d: d.as_unit("s"),
    "zoned": lambda d: d.tz_localize("Europe/Paris"),
    "periods": lambda d: d.to_period("Q"),
    "date objects": lambda d: pd.Index(d.date),
    "arrow dates": lambda d: pd.Index(d.date, dtype="date32[pyarrow]"),
    "durations": lambda d: d - d[0],
    "categorical": lambda d: pd.CategoricalIndex(d),
    "iso": lambda d: d.strftime("%Y-%m-%d"),
    "offsets": lambda d: d.tz_localize("Europe/Paris").astype(str),
    "slashes": lambda d: d.strftime("%Y/%m/%d"),
    "months": lambda d: d.strftime("%Y-%m"),
    "stata months": lambda d: pd.Index([f"{each.year}m{each.month}" for each in d]),
    "month names": lambda d: d.strftime("%b %Y"),
    "long": lambda d: d.strftime("%d %B %Y"),
    "day first": lambda d: (d + pd.Timedelta(days=14)).strftime("%d.%m.%Y"),
    "month first": lambda d: (d + pd.Timedelta(days=14)).strftime("%m/%d/%Y %H:%M"),
    "quarters": lambda d: d.to_period("Q").astype(str),
    "quarter first": lambda d: pd.Index([f"Q{each.quarter} {each.year}" for each in d]),
    "fractional years": lambda d: pd.Index(d.year + (d.quarter - 1) / 4, name="time"),
    "numbers as text": lambda d: pd.Index((4 * d.year + d.quarter - 8000).astype(str), name="n"),
    "year and quarter": lambda d: pd.MultiIndex.from_arrays(
        [d.year, d.quarter], names=["year", "quarter"]
    ),
    "one entity": lambda d: pd.MultiIndex.from_product([["FR"], d], names=["country", "date"]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_any_spelling_in_any_order_gives_the_same_fit(spelling):
    df, _ = series(freq="QS")
    df = df.drop(df.index[50])
    expected = segreg.fit(df, LAGGED, 3)
    assert expected.nobs == 117
    spelt = df.set_axis(SPELLINGS[spelling](df.index))
    for data in (spelt, spelt[::-1], spelt.sample(frac=1, random_state=0)):
        res = segreg.fit(data, LAGGED, 3)
        np.testing.assert_allclose(res.params, expected.params)
        np.testing.assert_allclose(res.bse, expected.bse)
        assert res.breaks.tolist() == spelt.index[df.index.get_indexer(expected.breaks)].tolist()
        assert res.labels.index.equals(data.index[data.index.isin(res.labels.index)])
        np.testing.assert_allclose(res.predict(data).dropna(), res.fittedvalues)
    start, end = res.regimes.loc[2, ["start", "end"]]
    assert len(spelt.loc[start:end]) == res.regimes.loc[2, "nobs"]
    assert segreg.fit(data, LAGGED, breaks=res.breaks).labels.equals(res.labels)
    assert max(map(len, str(res.summary()).splitlines())) <= 80


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([f"0{1 + i % 9}/0{1 + i // 9}/2020" for i in range(30)], "day or the month"),
        ([*(f"2020-01-{i + 1:02}" for i in range(29)), "Total"], "'Total' is not one"),
        ([*map(str, range(1990, 2019)), "n/a"], "also 'n/a'"),
    ],
)
def test_unclear_labels_are_refused(labels, message):
    with pytest.raises(segreg.DataError, match=message):
        segreg.fit(pd.Series(np.arange(30.0), labels))


@pytest.mark.parametrize("index", [np.arange(120)[::-1], [f"row {i}" for i in range(120)]])
def test_row_numbers_and_names_stay_as_given_with_a_warning(index):
    df, formula = series()
    data = df.reset_index().set_axis(index)
    with pytest.warns(segreg.RowOrderWarning, match="along='date'.*structure=") as caught:
        res = segreg.fit(data, formula, 3)
    assert caught[0].filename == __file__
    assert res.breaks.tolist() == [index[i] for i in positions(segreg.fit(df, formula, 3))]
    assert "rows as given" in repr(res)
    assert "rows as given" in str(res.summary())
    assert segreg.fit(data, formula, 3, structure="segments").labels.equals(res.labels)


def test_along_columns():
    df, _ = series(freq="QS")
    expected = segreg.fit(df, LAGGED, 3)
    data = df.assign(year=df.index.year, quarter=df.index.quarter, n=np.arange(120))
    data = data.reset_index().sample(frac=1, random_state=1)
    for along in ("date", ["year", "quarter"], "n"):
        res = segreg.fit(data, LAGGED, 3, along=along)
        np.testing.assert_allclose(res.params, expected.params)
        np.testing.assert_allclose(res.predict(data).dropna(), res.fittedvalues)


def test_a_missing_date_drops_its_row(nile):
    dates = pd.to_datetime(nile.index.astype(str)).where(nile.index != 1873)
    res = segreg.fit(nile.set_axis(dates), "flow ~ 1")
    assert (res.nobs, res.breaks.tolist()) == (99, [pd.Timestamp("1899")])
    assert "1 (missing" in str(res.summary())


def test_repeated_dates_stay_together_and_lose_no_row():
    index = pd.date_range("2020", periods=20).repeat(3)
    df = pd.DataFrame({"x": np.cos(np.arange(60)), "y": np.arange(60) > 31}, index).astype(float)
    df.iloc[4, 0] = np.nan
    res = segreg.fit(df, "y ~ x - 1", 2)
    assert res.nobs == 59
    assert res.labels.groupby(level=0).nunique().eq(1).all()
    shuffled = segreg.fit(df.sample(frac=1, random_state=0), "y ~ x - 1", 2)
    assert shuffled.params.equals(res.params)
    with pytest.raises(segreg.DataError, match="several rows"):
        segreg.fit(df, "y ~ lag(y)", 2)
    with pytest.raises(segreg.DataError, match="one row per date"):
        segreg.fit(df, "y ~ x", 2, cov_type="HAC", cov_kwds={"maxlags": 1})


def test_lags_never_cross_entities():
    parts = {name: series(seed=seed)[0] for seed, name in enumerate("ab")}
    panel = pd.concat(parts, names=["firm"])
    by_hand = panel.assign(past=panel.groupby("firm")["y"].shift())
    res = segreg.fit(panel.sample(frac=1, random_state=0), "y ~ x1 + lag(y)", 3)
    expected = segreg.fit(by_hand, "y ~ x1 + past", 3, along="date")
    assert res.nobs == 238
    np.testing.assert_allclose(res.coef, expected.coef)
    np.testing.assert_allclose(res.predict(panel.iloc[-130:]).dropna().iloc[-5:],
                               expected.fittedvalues.iloc[-5:])  # fmt: skip


@pytest.mark.parametrize("dated", [True, False])
def test_lags_follow_time_and_not_a_threshold(dated):
    df, _ = series()
    df = df if dated else df.reset_index(drop=True)
    by_hand = df.assign(past=df["y"].shift()).dropna().sort_values("x1")
    data = df.sample(frac=1, random_state=0) if dated else df
    res = segreg.fit(data, "y ~ x1 + lag(y)", 2, along="x1")
    expected = segreg.fit(by_hand, "y ~ x1 + past", 2, structure="segments", along="x1")
    np.testing.assert_allclose(res.coef, expected.coef)
    assert res.breaks.tolist() == [by_hand["x1"].iloc[positions(res)[0]]]


def test_lags_without_an_order_of_time_are_refused():
    df = series()[0].reset_index(drop=True)
    with pytest.raises(segreg.DataError, match="order the rows have in time"):
        segreg.fit(df, "y ~ lag(y)", 2, along="x1")


@pytest.mark.parametrize("freq", ["B", "ME", "YS", "W", "15min"])
def test_a_lag_across_a_missing_period_is_missing(freq):
    df, _ = series(freq=freq)
    assert segreg.fit(df, "y ~ lag(y, k=2)", 1).nobs == 118
    res = segreg.fit(df.drop(df.index[30]), "y ~ lag(y)", 1)
    assert df.index.difference(res.labels.index).equals(df.index[[0, 30, 31]])


def test_irregular_times_lag_by_one_observation():
    df, _ = series()
    df.index = df.index[0] + pd.to_timedelta(np.exp(df["x1"].to_numpy()).cumsum(), "h")
    expected = segreg.fit(df.assign(past=df["y"].shift()), "y ~ past", 1)
    np.testing.assert_allclose(segreg.fit(df, "y ~ lag(y)", 1).coef, expected.coef)


def test_an_unclear_multiindex_is_refused():
    index = pd.MultiIndex.from_product([range(5), range(20)], names=["store", "visit"])
    y = pd.Series(np.sin(np.arange(100)), index)
    with pytest.raises(segreg.DataError, match="along="):
        segreg.fit(y)
    assert segreg.fit(y, k=2, along="visit").breaks.name == "visit"


@pytest.mark.parametrize("formula", ["y ~ date", "y ~ lag(y) + trend"])
def test_rows_that_only_pad_a_series_do_not_move_the_origin_of_time(formula):
    dates = pd.date_range("2020", periods=30, name="date")
    df = pd.DataFrame({"y": np.random.default_rng(0).normal(size=25)}, dates[5:])
    padded, plain = (segreg.fit(each, formula, 2) for each in (df.reindex(dates), df))
    pd.testing.assert_frame_equal(padded.coef, plain.coef)


def test_a_level_that_numbers_the_dates_is_no_entity():
    index = pd.MultiIndex.from_product([range(3), range(20)], names=["cell", "step"])
    when = np.tile(pd.date_range("2020", periods=20), 3)
    df = pd.DataFrame({"y": np.random.default_rng(0).normal(size=60), "when": when}, index)
    res = segreg.fit(df, "y ~ lag(y)", 2, along="when")
    dated = segreg.fit(df.droplevel("step").set_index("when", append=True), "y ~ lag(y)", 2)
    pd.testing.assert_frame_equal(res.coef, dated.coef)
    np.testing.assert_allclose(res.predict(df).dropna(), res.fittedvalues)
