"""Formulas, dtypes, missing values and the errors that bad input gives."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracles import series

import segreg


@pytest.fixture
def df():
    data = series()[0]
    return data.assign(g=np.tile(list("abc"), 40), count=np.arange(120) % 7 + 1)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x1 * g",
        "y ~ 0 + g + x1",
        "y ~ x1 + I(x1**2) + np.log(count)",
        "np.exp(y / 9) ~ C(count) + center(x2)",
        "y ~ C(g, Treatment('b')) + x1:x2",
    ],
)
def test_each_regime_equals_statsmodels(df, formula):
    res = segreg.fit(df, formula, 2, cov_type="nonrobust")
    for j, (start, end) in res.regimes[["start", "end"]].iterrows():
        expected = smf.ols(formula, df.loc[start:end]).fit()
        np.testing.assert_allclose(res.fittedvalues[start:end], expected.fittedvalues)
        if "center" not in formula:
            np.testing.assert_allclose(np.sort(res.coef.loc[j]), np.sort(expected.params))
            found = res.pvalues[res.pvalues.index.str.endswith(f"[{j}]")]
            np.testing.assert_allclose(np.sort(found), np.sort(expected.pvalues))


@pytest.mark.parametrize(
    ("dtype", "missing"),
    [
        (float, np.nan),
        ("float32", np.nan),
        (object, None),
        (object, pd.NA),
        ("Float64", pd.NA),
        ("Int64", pd.NA),
        ("double[pyarrow]", None),
        ("int32[pyarrow]", None),
    ],
)
def test_a_missing_value_drops_one_row(nile, dtype, missing):
    nile = nile.astype(dtype)
    nile.loc[1873, "flow"] = missing
    before = nile.copy()
    res = segreg.fit(nile, "flow ~ 1")
    assert (res.breaks.tolist(), res.nobs) == ([1899], 99)
    assert "Rows dropped: 1 (missing" in " ".join(str(res.summary()).split())
    pd.testing.assert_frame_equal(nile, before)


@pytest.mark.parametrize(
    "convert",
    [
        lambda df: df.convert_dtypes(),
        lambda df: df.convert_dtypes(dtype_backend="pyarrow"),
        lambda df: df.astype(object),
        lambda df: df.assign(count=df["count"].astype("uint8"), x1=df["x1"].map(Decimal)),
        lambda df: df.assign(g=pd.Categorical(df["g"], ["a", "unused", "b", "c"])),
    ],
)
def test_dtypes_change_nothing(df, convert):
    formula = "y ~ x1 + g + I(count**3) + diff(count) + flag"
    df = df.assign(flag=df["x2"] > 0)
    pd.testing.assert_frame_equal(
        segreg.fit(convert(df), formula, 2).coef, segreg.fit(df, formula, 2).coef
    )


def test_centring_skips_missing_values(df):
    res = segreg.fit(df, "y ~ center(lag(y)) + scale(diff(x1))", 1)
    assert res.nobs == 119
    assert res.coef.loc[0, "Intercept"] == pytest.approx(df["y"].iloc[1:].mean())


@pytest.mark.parametrize("term", ["date", "when", "text", "trend"])
def test_dates_as_regressors_are_elapsed_days(term):
    days = np.cumsum(np.random.default_rng(0).integers(1, 9, 50))
    index = pd.DatetimeIndex(pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), name="date")
    df = pd.DataFrame({"y": 2.0 * days, "when": index, "text": index.astype(str)}, index)
    res = segreg.fit(df, f"y ~ {term}")
    np.testing.assert_allclose(res.coef, [[2 * days[0], 2]])
    assert f"{term} is in days since {index[0].date()}" in str(res.summary())
    later = df.iloc[-1:].shift(10, "D").assign(when=lambda d: d.index, text=lambda d: d.index)
    assert res.predict(later).item() == pytest.approx(2 * (days[-1] + 10))


def test_calendar_dummies(df):
    res = segreg.fit(df, "y ~ trend + C(date.dt.day_of_week)", 1)
    expected = smf.ols("y ~ t + C(day)", df.assign(t=range(120), day=df.index.day_of_week)).fit()
    np.testing.assert_allclose(res.fittedvalues, expected.fittedvalues)


def test_awkward_names_and_the_dot(df):
    expected = segreg.fit(df, "y ~ x1 + np.abs(x2)", 2).coef
    named = df.rename(columns={"x1": "gdp.real", "x2": "price index", "y": 0})
    res = segreg.fit(named, "`0` ~ gdp.real + np.abs(`price index`)", 2)
    np.testing.assert_allclose(res.coef, expected)
    dotted = segreg.fit(df[["y", "x1", "count"]], "y ~ .", 2, weights="count")
    assert dotted.coef.columns.tolist() == ["Intercept", "x1"]


def with_cell(df, column, value):
    data = df.astype({column: object if isinstance(value, str) else float})
    data.iloc[3, data.columns.get_loc(column)] = value
    return data


@pytest.mark.parametrize(
    ("change", "formula", "message"),
    [
        (lambda d: with_cell(d, "y", np.inf), "y ~ x1", "'y' is inf at row 2001-01-04"),
        (lambda d: with_cell(d, "x1", -np.inf), "y ~ x1", "'x1' is -inf at row 2001-01-04"),
        (lambda d: with_cell(d, "count", 0), "y ~ log(count)", r"log\(count\) is -inf at row 2001"),
        (lambda d: with_cell(d, "count", -1), "y ~ log(count)", "undefined at row 2001-01-04"),
        (lambda d: with_cell(d, "x1", "1,5"), "y ~ x1", "'x1'.* '1,5' at row 2001-01-04"),
        (lambda d: with_cell(d, "y", "n/a"), "y ~ x1", "'y'.* 'n/a'"),
        (lambda d: with_cell(d, "count", " 3.2"), "y ~ count", "'count'.* ' 3.2'"),
        (lambda d: d.astype({"x1": str}), "y ~ x1", "'x1' should hold numbers"),
        (lambda d: d.assign(x1=np.nan), "y ~ x1", "'x1' has no values"),
        (lambda d: d.assign(x1=1j), "y ~ x1", "complex"),
        (lambda d: pd.concat([d, d["x1"]], axis=1), "y ~ x1", "2 columns are called 'x1'"),
        (lambda d: d, "y ~ conut", "'conut'.*Did you mean 'count'"),
        (lambda d: d, "y ~ np.log(X1)", "Did you mean 'x1'"),
        (lambda d: d, "y ~ price index", "backticks"),
        (lambda d: d, "y ~ logg(x1)", "logg"),
        (lambda d: d, "x1 + x2", "needs a response"),
        (lambda d: d, None, "must be text"),
        (lambda d: d, "y + x1 ~ x2", "1 column, but has 2"),
        (lambda d: d, "g ~ x2", "must be numeric"),
        (lambda d: d.iloc[:0], "y ~ x1", "0 rows"),
        (lambda d: d.iloc[:1], "y ~ lag(y)", "None of the 1 rows"),
        (lambda d: d.iloc[:2], "y ~ x1 + x2", "3 coefficients needs at least 4 rows.* 2 rows"),
        (lambda d: d.to_numpy(), "y ~ x1", "not ndarray"),
        (lambda d: d.assign(z=d["x1"]), "y ~ C(x1):C(z)", "14400 categories"),
    ],
)
def test_bad_data_names_the_cause(df, change, formula, message):
    with pytest.raises(segreg.SegregError, match=message):
        segreg.fit(change(df), formula)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k=0"),
        ({"k": 2.5}, "whole number"),
        ({"k": "BIC"}, "Did you mean 'bic'"),
        ({"k": 10**9}, "Use k<=6"),
        ({"max_k": 0}, "max_k=0"),
        ({"min_size": 2}, "fewer rows than their 3 coefficients"),
        ({"min_size": 1.5}, "min_size=1.5"),
        ({"min_size": "soon"}, "not a duration"),
        ({"min_size": "30D", "along": "x1"}, "not one of dates"),
        ({"loss": "square"}, "Did you mean 'squares'"),
        ({"structure": "segment"}, "Did you mean 'segments'"),
        ({"method": "natve"}, "Did you mean 'native'"),
        ({"along": "g"}, "has no order"),
        ({"along": "dates"}, "Did you mean 'date'"),
        ({"weights": "x1"}, "cannot be negative"),
        ({"weights": np.ones(120)}, "name of a column"),
        ({"cov_type": "HAC"}, "maxlags"),
        ({"cov_type": "HC1", "cov_kwds": {"maxlags": 1}}, "no keyword 'maxlags'"),
        ({"time_limit": -1}, "time_limit=-1"),
        ({"gap": 5}, "gap=5"),
        ({"threads": 0}, "threads=0"),
    ],
)
def test_bad_arguments_name_the_remedy(df, arguments, message):
    with pytest.raises(segreg.SegregError, match=message):
        segreg.fit(df, "y ~ x1 + x2", **arguments)
