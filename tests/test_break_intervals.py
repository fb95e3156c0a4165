"""Intervals for break dates, changes of coefficients, and what the summary shows of them."""

import numpy as np
import pandas as pd
import pytest
from oracles import series
from scipy import stats
from statsmodels.stats.stattools import durbin_watson

import segreg
from segreg.inference.break_dates import tail


def timed(y):
    return pd.Series(y, name="y").rename_axis("t")


def words(res):
    return " ".join(str(res.summary()).split())


def test_the_limit_law_matches_simulated_walks():
    rng, step = np.random.default_rng(0), 0.05
    sides = [
        np.cumsum(rng.normal(-step / 2, np.sqrt(step * variance), (3000, 1500)), axis=1)
        for variance in (1.0, 2.0)
    ]
    wins = sides[0].max(axis=1) > sides[1].max(axis=1)
    for side, won, variance, ratio in [(sides[0], wins, 1, 0.5), (sides[1], ~wins, 2, 2)]:
        for x in (1, 4, 11):
            share = np.mean(won & (side.argmax(axis=1) * step > x * variance))
            assert tail(x, ratio) == pytest.approx(share, abs=0.02)


def test_intervals_cover_and_reach_towards_the_quiet_regime():
    rng, later = np.random.default_rng(1), np.arange(200) >= 100
    fits = [
        segreg.fit(timed(2 * later + rng.normal(size=200) * (1 + later)), k=2) for _ in range(150)
    ]
    table = pd.concat([res.break_conf_int() for res in fits])
    assert ((table["lower"] <= 100) & (table["upper"] >= 100)).mean() >= 0.9
    assert table["rows_before"].mean() > 2 * table["rows_after"].mean()
    assert table["rows_before"].median() < 20


def test_an_interval_over_its_neighbour_or_the_end_is_clipped_and_marked(nile):
    res = segreg.fit(nile, "flow ~ 1", 3)
    table = res.break_conf_int()
    assert table["clipped"].tolist() == [False, True]
    assert table.loc[1954, ["lower", "upper"]].tolist() == [1900, 1970]
    assert table.loc[1954, "rows_before"] > 1954 - 1899
    assert "1954 1900 1970 clipped" in words(res)


def test_a_noiseless_step_is_dated_exactly():
    res = segreg.fit(timed(np.repeat([0.1, 0.7], [22, 13])))
    assert res.break_conf_int().loc[22].tolist() == [22, 22, False, 0, 0]
    assert res.changes()["change"].item() == pytest.approx(0.6)
    assert res.changes()["std_error"].isna().all()
    assert "Diagnostics" not in words(res)


def test_a_break_that_changes_nothing_is_not_located():
    res = segreg.fit(timed(np.ones(30)), k=2)
    assert res.break_conf_int().iloc[0].tolist() == [1, 29, True, np.inf, np.inf]
    assert "not located" in words(res)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=120, tz="Europe/Paris"),
        pd.period_range("1990Q1", periods=120, freq="Q"),
        pd.MultiIndex.from_product([range(1990, 2020), range(1, 5)], names=["year", "quarter"]),
        pd.date_range("2020", periods=40).repeat(3),
    ],
    ids=["zoned", "periods", "levels", "repeated"],
)
def test_intervals_are_in_the_labels_of_the_breaks(index):
    df, formula = series(k=2, size=1.0)
    res = segreg.fit(df.set_axis(index), formula, 2)
    table, (date,) = res.break_conf_int(), res.breaks
    assert table.index.equals(res.breaks)
    assert table["lower"].dtype == table["upper"].dtype == res.breaks.to_flat_index().dtype
    assert table["lower"].item() < date < table["upper"].item()
    numbered = segreg.fit(df.set_axis(pd.Index(index.factorize()[0], name="t")), formula, 2)
    expected = index.unique()[numbered.break_conf_int()[["lower", "upper"]].to_numpy()[0]]
    assert [table["lower"].item(), table["upper"].item()] == expected.tolist()
    assert res.changes().index.tolist() == [(date, term) for term in res.coef]
    assert "Breaks, with 95% intervals" in words(res)


def test_a_threshold_is_located_by_the_rows_next_to_it():
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, 400)
    df = pd.DataFrame({"x": x, "y": 4 * np.abs(x) + rng.normal(size=400)})
    res = segreg.fit(df, "y ~ x", 2, along="x")
    local, average = (res.break_conf_int(moments=each).iloc[0] for each in ("local", "regime"))
    assert local["lower"] < 0 < local["upper"]  # the lines cross there, so rows say little
    assert local["upper"] - local["lower"] > 5 * (average["upper"] - average["lower"])


def test_slopes_2_and_2_are_significant_and_their_change_is_not():
    rng = np.random.default_rng(3)
    x = rng.normal(size=200)
    y = 2 * x + 4 * (np.arange(200) >= 90) + rng.normal(size=200)
    res = segreg.fit(pd.DataFrame({"x": x, "y": y}).rename_axis("t"), "y ~ x", 2)
    table = res.changes().loc[90]
    assert (res.pvalues[["x[0]", "x[1]"]] < 1e-6).all()
    assert table.loc["x", "pvalue"] > 0.05 > table.loc["Intercept", "pvalue"]
    test = res.t_test("x[1] - x[0]")
    expected = np.hstack([test.effect, test.sd[0], test.pvalue, test.conf_int()[0]])
    columns = ["change", "std_error", "pvalue", "lower", "upper"]
    assert table.loc["x", columns].tolist() == pytest.approx(expected)
    assert "not whether it changed: changes() tests that" in words(res)


@pytest.mark.parametrize("cov_type", [None, "prewhitened", "HC0", "HAC"])
def test_a_coefficient_that_a_regime_lacks_has_no_change(cov_type):
    df, _ = series(q=2, k=2)
    df["d"] = (np.arange(120) > 80) & (np.arange(120) % 2 == 0)
    res = segreg.fit(df, "y ~ d + x1", 2)
    table = res.changes(cov_type=cov_type).droplevel("break")
    assert table[["change", "std_error"]].isna().sum(axis=1).tolist() == [0, 2, 0]
    interval = res.break_conf_int(cov_type=cov_type).iloc[0]
    assert df.index[55] < interval["lower"] <= df.index[60] <= interval["upper"] < df.index[65]


@pytest.mark.parametrize("cov_type", [None, "prewhitened", "HAC"])
def test_a_regime_of_one_date_has_no_robust_error(cov_type):
    df, formula = series(q=1, k=2)
    res = segreg.fit(df.set_axis(df.index[np.minimum(np.arange(120), 60)]), formula, 2)
    assert res.changes(cov_type=cov_type)["std_error"].isna().all()
    assert res.break_conf_int(cov_type=cov_type)["rows_before"].item() == np.inf


def test_one_regime_and_known_breaks(nile):
    whole, known = segreg.fit(nile, "flow ~ 1", 1), segreg.fit(nile, "flow ~ 1", breaks=[1899])
    assert whole.break_conf_int().empty
    assert whole.changes().empty
    assert "UDmax" in words(whole)
    assert "Chow" in words(known)
    assert "intervals" not in words(known) + words(whole)
    with pytest.raises(segreg.OptionError, match="were given"):
        known.break_conf_int()


def test_the_summary_shows_the_test_and_the_diagnostics(nile):
    res = segreg.fit(nile, "flow ~ 1")
    rows = {line.split()[0]: line.split()[1:] for line in str(res.summary()).splitlines()}
    test = res.break_tests().loc["UDmax"]
    assert list(map(float, rows["UDmax"][:3])) == pytest.approx(test.tolist()[:3], rel=1e-4)
    e, spreads = res.resid, res.resid.groupby(res.labels).std()
    expected = [durbin_watson(e), (e * e.shift()).sum() / res.ssr, stats.skew(e)]
    expected += [stats.kurtosis(e, fisher=False), spreads.max() / spreads.min()]
    assert list(map(float, rows["residuals"])) == pytest.approx(expected, rel=1e-3)


def test_the_summary_says_why_it_has_no_test():
    assert "No test of no break: trimming=0.15 leaves" in words(segreg.fit(*series(20), 1))
    assert "slow at this size" in words(segreg.fit(*series(2000, 60, 1), 1))


def test_a_million_rows():
    df, formula = series(10**6, 2, 2, size=0.1, freq="min")
    res = segreg.fit(df, formula, 2)
    interval = res.break_conf_int().iloc[0]
    margin = 11.03 / (res.changes()["change"] ** 2).sum()  # Bai's, for unit variances
    assert interval[["rows_before", "rows_after"]].tolist() == pytest.approx([margin] * 2, rel=0.1)
    assert "asymptotic" in words(res)
