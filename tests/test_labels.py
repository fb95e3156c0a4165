"""Dates, breaks, durations and new rows, in the forms that people hold them."""

import numpy as np
import pandas as pd
import pytest

import segreg

LAGGED = "y ~ x + lag(x)"
MONTHS = pd.date_range("2001", periods=120, freq="MS", name="date")
HOURS = pd.date_range("2020-10-23", periods=120, freq="h", tz="Europe/Paris")


def step(index=MONTHS):
    """A slope of 1, and a level that goes from 0 to 10 halfway."""
    rng, n = np.random.default_rng(0), len(index)
    x = rng.normal(size=n)
    y = x + 10 * (np.arange(n) >= n // 2) + 0.01 * rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": y}, index)


def levels(**arrays):
    return pd.MultiIndex.from_arrays(list(arrays.values()), names=list(arrays))


DAYS, TIMES, WEEKS = (pd.date_range("2020", periods=120, freq=each) for each in ("D", "7h", "W"))
LABELS = [
    *map(MONTHS.strftime, ["%d-%b-%y", "%d%b%Y", "%Y%m", "%m.%Y", "%B %d, %Y"]),
    *map(TIMES.strftime, ["%m/%d/%Y %I:%M %p", "%Y-%m-%d %I:%M:%S%p", "%Y-%m-%d %H:%M:%S UTC"]),
    HOURS.strftime("%a %b %d %H:%M:%S %z %Y"),
    MONTHS.strftime("%Y %b").str.upper(),
    MONTHS.strftime("%Y%m").astype(int).rename("month"),
    DAYS.strftime("%Y%m%d").astype(int).rename("day"),
    DAYS.strftime("%d/%m/%Y"),
    pd.date_range("1700", periods=120, freq="4YS", unit="ns"),
    levels(year=MONTHS.year, month=MONTHS.month_name()),
    levels(year=WEEKS.isocalendar()["year"], week=WEEKS.isocalendar()["week"]),
    pd.MultiIndex.from_arrays([MONTHS.year, MONTHS.month]),
]


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(labels[0]))
def test_labels_are_read_as_consecutive_periods(labels):
    df = step(labels)
    res = segreg.fit(df.sample(frac=1, random_state=0), LAGGED, 2)
    assert (res.nobs, res.breaks.tolist()) == (119, [labels[60]])
    assert segreg.fit(df, LAGGED, breaks=res.breaks).regimes["nobs"].tolist() == [59, 60]
    assert res.predict(df.iloc[[61]]).item() == pytest.approx(df["y"].iloc[61], abs=0.05)


def test_two_digit_years_are_not_sorted_into_the_wrong_century():
    labels = pd.date_range("1950-01-15", periods=120, freq="91D").strftime("%d/%m/%y")
    with pytest.raises(segreg.DataError, match="century"):
        segreg.fit(step(labels), "y ~ x")


@pytest.mark.parametrize(
    ("labels", "label", "row"),
    [
        (HOURS, "2020-10-25 02:00", 50),
        (HOURS.astype(str), "2020-10-24 12:00", 36),
        (DAYS.tz_localize("Asia/Tokyo").astype(str), "2020-02-01", 31),
        (DAYS.tz_localize("Europe/Paris").astype(str), "2020-02-01", 31),
        (DAYS.tz_localize("Europe/Paris").astype(str), "2020-04-10", 100),
        (pd.period_range("2001Q1", periods=120, freq="Q-MAR"), "2010Q1", 36),
        (pd.Index(np.arange(120) / 10, dtype="float32"), 0.7, 7),
        (MONTHS, "20050301", 50),
    ],
)
def test_a_known_break_is_read_as_the_labels_are(labels, label, row):
    assert segreg.fit(step(labels), "y ~ x", breaks=label).regimes["nobs"][0] == row


@pytest.mark.parametrize("size", ["1Y", "1y", "1 year", "12 months", "4Q", "12MS"])
def test_spellings_of_a_year(size):
    assert set(segreg.fit(step(), "y ~ x", 10, min_size=size).regimes["nobs"]) == {12}


@pytest.mark.parametrize("size", ["30D", "30d", "30 days", pd.offsets.Day(30)])
def test_days_pass_on_the_wall_clock(size):
    df = step(DAYS.tz_localize("Europe/Paris"))
    assert set(segreg.fit(df, "y ~ x", 4, min_size=size).regimes["nobs"]) == {30}


def test_a_duration_may_end_in_a_repeated_hour_or_between_ticks():
    res = segreg.fit(step(HOURS), "y ~ x", 2, min_size=pd.DateOffset(days=1))
    assert res.breaks[0] == HOURS[60]
    assert segreg.fit(step(DAYS.as_unit("s")), "y ~ x", 2, min_size="1500ms").breaks[0] == DAYS[60]


@pytest.mark.parametrize("size", ["30", "6m", "-5D", "", "NaT"])
def test_unclear_durations_are_refused(size):
    with pytest.raises(segreg.OptionError, match="not a duration"):
        segreg.fit(step(), "y ~ x", 2, min_size=size)


def test_lags_know_seasons_and_stray_weekends():
    summers = step().loc[MONTHS.month.isin([6, 7, 8])]
    assert set(segreg.fit(summers, LAGGED, 1).labels.index.month) == {7, 8}
    days = pd.bdate_range("2020", periods=120).union(pd.DatetimeIndex(["2020-02-01"]))
    assert segreg.fit(step(days), LAGGED, 1).nobs == 120


@pytest.mark.parametrize(
    "dates", [MONTHS.astype(str), MONTHS.to_period(), pd.RangeIndex(1900, 2020, name="year")]
)
def test_a_threshold_finds_time_in_a_column(dates):
    df = step(dates).reset_index().sample(frac=1, random_state=0, ignore_index=True)
    expected = segreg.fit(step(), "y ~ x + lag(y)", 2, along="x")
    np.testing.assert_allclose(segreg.fit(df, "y ~ x + lag(y)", 2, along="x").coef, expected.coef)


def test_lags_follow_neither_an_id_nor_a_threshold():
    expected = segreg.fit(step(), "y ~ lag(y)", 1).coef
    ids = pd.Index(np.random.default_rng(0).permutation(120), name="id")
    df = step(ids).assign(year=range(1900, 2020))
    np.testing.assert_allclose(segreg.fit(df, "y ~ lag(y)", 1, along="year").coef, expected)
    df = step().rename(columns={"x": "T"})
    np.testing.assert_allclose(segreg.fit(df, "y ~ lag(y)", 1, along="T").coef, expected)
    with pytest.raises(segreg.DataError, match="order the rows have in time"):
        segreg.fit(step().sort_values("x", ignore_index=True), "y ~ x + lag(y)", 2, along="x")


@pytest.mark.parametrize(
    ("term", "rows"),
    [("I(x > 0)", 118), ("I(lag(x) > 0)", 118), ("lag(x > 0)", 118), ("lag(diff(x), 2)", 115)],
)
def test_a_row_is_dropped_for_just_the_values_it_reads(term, rows):
    df = step()
    df.iloc[30, 0] = np.nan
    res = segreg.fit(df, f"y ~ lag(y) + {term}", 1)
    assert res.nobs == rows
    pd.testing.assert_series_equal(res.predict(df).dropna(), res.fittedvalues, check_freq=False)


@pytest.mark.parametrize(
    "term",
    ["lag(g)", "date.dt.month_name()", "C(Q('g'))", "x.cumsum()", "code + lag(y)", "lag(x, 0)"],
)
def test_some_fitted_rows_predict_their_fitted_values(term):
    df = step().assign(g=list("abc") * 40, code=pd.Categorical([1, 2, 3, 4] * 30, range(9)))
    res = segreg.fit(df, f"y ~ {term}", 2)
    np.testing.assert_allclose(res.predict(df.iloc[-2:]), res.fittedvalues.iloc[-2:])


def test_formulas_that_would_mix_rows_are_refused():
    with pytest.raises(segreg.FormulaError, match="center"):
        segreg.fit(step(), "y ~ I(x - x.mean())", 2).predict(step().iloc[-2:])
    with pytest.raises(segreg.DataError, match="Write lag"):
        segreg.fit(pd.concat({"a": step(), "b": step()}), "y ~ y.shift(1)", 2)


def test_new_rows_are_placed_by_name():
    df = step(pd.RangeIndex(1900, 2020, name="year"))
    new = pd.DataFrame({"x": 0.0, "year": 2020, "firm": "a"}, pd.Index([1], name="id"))
    panel = pd.concat({"a": df, "b": df}, names=["firm"])
    for data in (df, panel, panel.loc[["a"]]):
        assert segreg.fit(data, LAGGED, 2).predict(new).item() == pytest.approx(10, abs=0.05)
    future = pd.DataFrame({"x": 0.0}, pd.DatetimeIndex(["2011"]))
    res = segreg.fit(step().reset_index(), "y ~ x + date", 2, along="date")
    assert res.predict(future).item() == pytest.approx(10, abs=0.05)


def test_new_rows_that_count_from_zero_are_refused():
    new = pd.DataFrame({"x": [0.0, 1.0]})
    with pytest.raises(segreg.DataError, match="only numbered"):
        segreg.fit(step(pd.RangeIndex(120, name="t")), "y ~ x", 2).predict(new)
    with pytest.raises(segreg.DataError, match="after the old"):
        segreg.fit(step(pd.RangeIndex(120)), "y ~ x + lag(y)", 2, along="x").predict(new)


def test_durations_count_from_zero():
    df = step().assign(wait=pd.to_timedelta([1, 3] * 60, "D"))
    assert segreg.fit(df, "wait ~ 1", 1).params.item() == pytest.approx(2)


def test_a_quoted_name_is_not_its_lookalike():
    df = step().assign(**{"a b": step()["x"], "a_b": np.arange(120) % 3})
    expected = segreg.fit(df, "y ~ I(x + a_b)", 2).coef
    np.testing.assert_allclose(segreg.fit(df, "y ~ I(`a b` + a_b)", 2).coef, expected)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        (1, np.arange(120), "passes for the intercept"),
        ("Intercept", 1.0, "intercept of its own"),
        ("z", [f"{i / 10} kg" for i in range(120)], "'0.0 kg'"),
        ("z", [[1]] * 120, "single values"),
        ("z", 17 * 10**17 + np.arange(120), "Subtract"),
    ],
)
def test_columns_that_would_be_misread_are_refused(name, values, message):
    df = step()
    df[name] = values
    with pytest.raises(segreg.SegregError, match=message):
        segreg.fit(df, "y ~ .", 1)


def test_the_summary_shows_labels_as_they_were_written():
    df = step(pd.Index(np.arange(120) / 10 + 0.1, dtype="float32"))
    assert "Regime 1: 6.1 to 12" in str(segreg.fit(df, "y ~ x", 2).summary())
    df = step(pd.Index([None, *["a"] * 119]))
    assert " to a" in str(segreg.fit(df, "y ~ x", 2, structure="segments").summary())
