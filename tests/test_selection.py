"""The choice of k. benchmarks/defaults.py measures the rates on many more trials."""

import numpy as np
import pandas as pd
import pytest
from oracles import series
from scipy.signal import lfilter

import segreg

RULES = ["auto", "bic", "lwz"]


def timed(y):
    return pd.Series(y, name="y").rename_axis("t")


@pytest.mark.parametrize("rule", RULES)
def test_the_nile_has_one_break(nile, rule):
    res = segreg.fit(nile, "flow ~ 1", rule)
    assert res.breaks.tolist() == [1899]
    assert res.selection[rule].idxmin() == res.selection["chosen"].idxmax() == 2
    assert res.selection.index.tolist() == [1, 2, 3, 4, 5, 6]


def test_lwz_follows_its_formula(nile):
    table = segreg.fit(nile, "flow ~ 1", "lwz").selection
    size = 2 * table.index.to_numpy() - 1
    expected = np.log(table["objective"] / (100 - size)) + size / 100 * 0.299 * np.log(100) ** 2.1
    np.testing.assert_allclose(table["lwz"] / 100, expected)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("n", [50, 30_000])
@pytest.mark.parametrize(("level", "slope"), [(0, 0), (0.1, 0), (1e9, 0.1), (-3, 1 / 3)])
def test_an_exact_line_has_no_break(rule, n, level, slope):
    res = segreg.fit(timed(level + slope * np.arange(n)), "y ~ t", rule)
    assert (res.k, res.status) == (1, "optimal")
    assert "the fit is exact" in str(res.summary())


@pytest.mark.parametrize("rule", RULES)
def test_a_noiseless_step(rule):
    res = segreg.fit(timed(np.repeat([0.1, 0.7], [22, 13])), k=rule)
    assert res.breaks.tolist() == [22]
    assert np.isfinite(res.selection[[rule, "bic"]]).all(axis=None)
    assert res.bse.isna().all()
    assert "No standard errors: the fit is exact" in str(res.summary())


def test_serial_correlation_is_not_mistaken_for_breaks():
    noise = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(40, 600)))[:, 100:]
    assert np.mean([segreg.fit(timed(y)).k == 1 for y in noise]) >= 0.9
    assert np.mean([segreg.fit(timed(y), k="bic").k == 1 for y in noise]) < 0.2


def test_a_volatile_stretch_is_not_mistaken_for_breaks():
    noise = np.random.default_rng(1).normal(size=(40, 500)) * np.repeat([1, 4, 1], [200, 100, 200])
    assert np.mean([segreg.fit(timed(y)).k == 1 for y in noise]) >= 0.9


def test_shocks_common_to_a_date_are_not_mistaken_for_breaks():
    rng, dates = np.random.default_rng(2), np.repeat(np.arange(100), 20)
    panels = [rng.normal(size=100)[dates] + rng.normal(size=2000) for _ in range(20)]
    index = pd.Index(dates, name="t")
    assert np.mean([segreg.fit(pd.Series(y, index)).k == 1 for y in panels]) >= 0.9
    assert segreg.fit(pd.Series(panels[0] + 4 * (dates >= 60), index)).breaks.tolist() == [60]


def test_the_summary_names_the_limit_that_the_choice_met():
    df, formula = series(200, k=5)
    assert "stopped at 3, max_k" in str(segreg.fit(df, formula, "bic", max_k=3).summary())
    text = " ".join(str(segreg.fit(df, formula, "bic", min_size=40).summary()).split())
    assert "stopped at 5, the most that min_size allows" in text
    assert "At min_size: regime 0, 1, 2, 3, 4" in text
    assert "min_size: 40 rows" in text
