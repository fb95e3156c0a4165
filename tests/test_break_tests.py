"""Tests for breaks. benchmarks/inference.py measures their size and power on many more trials."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracles import enumerate_splits, segment_cost, series, splits
from scipy import linalg, stats
from scipy.signal import lfilter

import segreg
from segreg.inference import limits
from segreg.inference.break_statistics import drawn_splits

POOLED = {"cov_type": "nonrobust", "cov_kwds": {"pooled": True}}
TEXTBOOK = {"pvalues": "asymptotic", **POOLED}


def timed(y):
    return pd.Series(y, name="y").rename_axis("t")


def arrays(df):
    return sm.add_constant(df.drop(columns="y").to_numpy(), has_constant="add"), df["y"].to_numpy()


def test_plain_statistics_equal_enumeration_with_weights_and_a_dummy():
    df, _ = series(40, 2, size=1.0)
    df["d"], weights = np.arange(40) % 7 * (np.arange(40) > 25), np.linspace(0.5, 3, 40)
    cost = segment_cost(*arrays(df), weights)
    res = segreg.fit(df.assign(w=weights), "y ~ x1 + d", 1, weights="w")
    found = res.break_tests(trimming=0.2, **TEXTBOOK)["statistic"]
    path = np.array([34 * (cost(0, 40) / (cost(0, t) + cost(t, 40)) - 1) for t in range(8, 33)])
    assert found["aveF"] == pytest.approx(path.mean())
    assert found["expF"] == pytest.approx(np.log(np.exp(path / 2).mean()))
    for m in (1, 2, 3):
        loss, breaks = enumerate_splits(cost, 40, m + 1, 8)
        size = sum(np.linalg.matrix_rank(part) for part in np.split(arrays(df)[0], breaks))
        assert found[f"supF({m})"] == pytest.approx((cost(0, 40) / loss - 1) * (40 - size) / m)


@pytest.mark.parametrize(
    "options",
    [{"cov_type": "HC0"}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}],
    ids=["HC0", "HAC"],
)
def test_robust_statistics_equal_the_wald_test_of_statsmodels(options):
    df, formula = series(90, size=0.7)
    (x, y), edges = arrays(df), [0, 25, 60, 90]
    fits = [sm.OLS(y[a:b], x[a:b]).fit(**options) for a, b in pairwise(edges)]
    contrast = np.kron(np.diff(np.eye(3), axis=0), np.eye(3))
    change = contrast @ np.concatenate([each.params for each in fits])
    spread = contrast @ linalg.block_diag(*(each.cov_params() for each in fits)) @ contrast.T
    table = segreg.fit(df, formula, breaks=df.index[[25, 60]]).break_tests(**options)
    wald = change @ np.linalg.solve(spread, change)
    assert table.loc["Chow", "statistic"] == pytest.approx(wald * 81 / 90 / 2)


def test_a_dummy_for_one_row_only_removes_that_row():
    df, formula = series(80, 2, k=2, size=0.5)
    marked = segreg.fit(df.assign(d=np.arange(80) == 7), "y ~ d + x1", breaks=df.index[40])
    dropped = segreg.fit(df.drop(df.index[7]), formula, breaks=df.index[40])
    found, expected = (
        res.break_tests(cov_type="HC0")["statistic"].item() for res in (marked, dropped)
    )
    assert found * 80 == pytest.approx(expected * 79)


def test_a_break_that_the_formula_already_has_cannot_be_tested(nile):
    res = segreg.fit(nile.assign(dam=nile.index >= 1899), "flow ~ dam", breaks=[1899])
    with pytest.raises(segreg.DataError, match="nothing to test"):
        res.break_tests()


def test_the_default_statistic_follows_its_formula():
    y = lfilter([1], [1, -0.4], np.random.default_rng(0).normal(size=400))
    parts = [(each - each.mean()) / np.sqrt(len(each) - 1) for each in np.split(y, [150])]
    own = [(len(s) + 4) * (s[1:] @ s[:-1]) / (s @ s) + 1 for s in parts]
    rho, variance = sum(own) / 400, 0.0
    for s in parts:
        e = np.append(s[0] * np.sqrt(1 - rho**2), s[1:] - rho * s[:-1])
        meat = e @ e + sum(2 * (1 - j / 3) * e[j:] @ e[:-j] for j in (1, 2))
        variance += meat / (1 - rho) ** 2 / len(s)
    expected = (y[:150].mean() - y[150:].mean()) ** 2 / variance * 398 / 400
    table = segreg.fit(timed(y), breaks=[150]).break_tests()
    assert table.loc["Chow", "statistic"] == pytest.approx(expected)


def test_the_bartlett_bandwidth_is_andrews():
    y = lfilter([1], [1, -0.6], np.random.default_rng(1).normal(size=200))
    variance = 0.0
    for part in np.split(y, 2):
        u = part - part.mean()
        rho = u[1:] @ u[:-1] / (u[:-1] @ u[:-1])
        width = 1.1447 * (100 * 4 * rho**2 / (1 - rho**2) ** 2) ** (1 / 3)
        weights = linalg.toeplitz(np.maximum(1 - np.arange(100) / width, 0))
        variance += u @ weights @ u / 99 / 100
    options = {"cov_type": "HAC", "cov_kwds": {"kernel": "bartlett", "prewhite": False}}
    found = segreg.fit(timed(y), breaks=[100]).changes(**options)["std_error"].item()
    assert found == pytest.approx(np.sqrt(variance))


def test_the_plain_chow_test_is_the_f_test():
    df, formula = series(60, k=2, size=0.4)
    cost = segment_cost(*arrays(df))
    f = (cost(0, 60) / (cost(0, 30) + cost(30, 60)) - 1) * 54 / 3
    table = segreg.fit(df, formula, breaks=df.index[30]).break_tests(**TEXTBOOK)
    assert table.index.tolist() == ["Chow"]
    expected = [3 * f, stats.f.sf(f, 3, 54), 3 * stats.f.isf(0.05, 3, 54)]
    assert table.iloc[0, :3].tolist() == pytest.approx(expected)


def test_the_bootstrap_search_equals_enumeration():
    df, _ = series(36, 2)
    df["d"], df.index = np.arange(36) > 20, df.index[np.arange(36) * 2 // 3]
    sample = segreg.fit(df, "y ~ x1 + d", 1)._sample()
    y = np.random.default_rng(0).normal(size=(11, 36))
    for m, found in enumerate(drawn_splits(sample, y, 6, 3), start=1):
        for response, edges in zip(y, found, strict=True):
            cost, allowed = segment_cost(sample.problem.x, response), sample.cuts[1:-1]
            assert tuple(edges) in splits(36, m + 1, 6, allowed)
            best = enumerate_splits(cost, 36, m + 1, 6, allowed)[0]
            assert sum(cost(a, b) for a, b in pairwise(edges)) == pytest.approx(best)


def test_the_shipped_table_is_what_its_script_simulates():
    from benchmarks.limits import best_gains, bridges, simulate

    walks = bridges(np.random.default_rng(0), 1)[0, :2, :31].copy()
    steps = np.diff(walks).astype(float)
    best = max(
        sum(steps[:, a:b].sum(axis=1) @ steps[:, a:b].sum(axis=1) / (b - a) for a, b in pairwise(e))
        for e in splits(30, 3, 5)
    )
    assert best_gains(walks, np.array([5]), np.array([2]))[1, 0, 1] == pytest.approx(best, 1e-4)
    for name, quantiles in simulate(60, 300).items():
        trimming, test = name.split(" ", 1)
        shipped = limits.Limit.of(test, float(trimming), 20).critical(0.5)
        if not test.startswith("WDmax"):  # its weights are tail quantiles, beyond so few draws
            assert quantiles[19, limits.TAILS.index(0.5)] == pytest.approx(shipped, rel=0.08)


@pytest.mark.parametrize("df", [1, 5, 20])
def test_interpolation_and_the_far_tail_recover_a_known_law(df):
    law = limits.Limit(stats.chi2.isf(limits.TAILS, df), copies=3)
    for p, error in [(0.65, 0.01), (0.07, 0.01), (0.003, 0.01), (1e-4, 0.2)]:
        assert law.pvalue(stats.chi2.isf(p, df)) == pytest.approx(1 - (1 - p) ** 3, rel=error)
    assert law.pvalue(law.critical(0.03)) == pytest.approx(0.03)


def test_robust_averages_approach_the_plain_ones_when_errors_are_plain():
    res = segreg.fit(*series(5000, k=2, size=0.08), 1)
    robust, plain = (res.break_tests(**options)["statistic"] for options in ({}, POOLED))
    assert robust[["aveF", "expF"]].tolist() == pytest.approx(plain[["aveF", "expF"]], rel=0.1)


def test_serial_correlation_fools_the_textbook_test_and_not_the_default():
    noise = lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(100, 150)))[:, 50:]
    fits = [segreg.fit(timed(y), k=1) for y in noise]
    default, textbook = (
        np.array([res.break_tests(tests="UDmax", **options)["pvalue"].item() for res in fits])
        for options in ({}, TEXTBOOK)
    )
    assert np.mean(default <= 0.05) <= 0.1 < 0.5 < np.mean(textbook <= 0.05)
    assert stats.kstest(default, "uniform").pvalue > 0.01


def test_the_table_states_its_conventions(nile):
    table = segreg.fit(nile, "flow ~ 1").break_tests(max_breaks=2)
    names = ["supF(1)", "supF(2)", "UDmax", "WDmax", "aveF", "expF", "supF(2|1)"]
    assert table.index.tolist() == names
    assert "trimming 0.15, not divided by q" in str(table)
    assert table["pvalue"].le(0.05).tolist() == [True] * 6 + [False]
    assert (table["statistic"] > table["critical"]).equals(table["pvalue"] <= 0.05)


def test_the_bootstrap_takes_over_where_the_table_does_not_hold():
    df, formula = series(3000, 2, k=1)

    def method(formula=formula, rows=None, along=None, **options):
        res = segreg.fit(df[:rows].assign(t=np.arange(3000)[:rows]), formula, 1, along=along)
        return res.break_tests(max_breaks=1, draws=19, **options)["method"].unique().item()

    assert method() == "asymptotic"
    assert method(rows=200) == method("y ~ t") == method(along="x1") == "bootstrap"
    assert method(trimming=0.3) == method(pvalues="bootstrap") == "bootstrap"


def test_tests_repeat_and_ignore_order_units_and_rows_without_weight():
    df, formula = series(80, size=0.5)
    expected = segreg.fit(df, formula, 1).break_tests()
    extra = df[:9].shift(1, "h").assign(y=99.0, w=0.0)
    moved = pd.concat([df.assign(y=1e6 * df["y"] - 5, x1=df["x1"] + 1e3, w=2.0), extra])
    res = segreg.fit(moved.sample(frac=1, random_state=0), formula, 3, weights="w")
    pd.testing.assert_frame_equal(res.break_tests(), expected)
    other = segreg.fit(df, formula, 1, seed=1).break_tests()
    assert other["statistic"].equals(expected["statistic"])
    assert not other["critical"].equals(expected["critical"])


def test_copies_of_each_row_add_no_evidence():
    df, formula = series(100, 1, size=0.5)
    once, fivefold = (
        segreg.fit(data, formula, 1).break_tests(tests="supF") for data in (df, pd.concat([df] * 5))
    )
    # Only the corrections for degrees of freedom differ, and the bootstrap has them too.
    assert (fivefold["statistic"] < 1.2 * once["statistic"]).all()
    assert fivefold["pvalue"].tolist() == pytest.approx(once["pvalue"].tolist(), abs=0.03)


@pytest.mark.parametrize("options", [{}, TEXTBOOK, {"cov_type": "HAC", "draws": 19}])
def test_exact_fits(options):
    line = segreg.fit(timed(3 + 0.1 * np.arange(50)), "y ~ t").break_tests(**options)
    assert (line["statistic"] == 0).all()
    assert (line["pvalue"] == 1).all()
    step = segreg.fit(timed(np.repeat([0.1, 0.7], [22, 13]))).break_tests(**options)
    assert step.loc["supF(1)", "statistic"] == np.inf
    assert step.loc["supF(1)", "pvalue"] <= 0.05
    assert step.loc["supF(2|1)", "pvalue"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trimming": 15}, "trimming=15"),
        ({"trimming": 0.02}, "trimming=0.04 or more"),
        ({"trimming": 0.3, "pvalues": "asymptotic"}, "pvalues='bootstrap'"),
        ({"tests": ["udmax"]}, "Did you mean 'UDmax'"),
        ({"alpha": 0.2}, "leave WDmax out"),
        ({"cov_type": "HAC", "cov_kwds": {"prewhiten": True}}, "Did you mean 'prewhite'"),
        ({"cov_type": "HAC", "cov_kwds": {"prewhite": "no"}}, "True or False"),
    ],
)
def test_bad_options(nile, options, message):
    with pytest.raises(segreg.SegregError, match=message):
        segreg.fit(nile, "flow ~ 1").break_tests(**options)


def test_other_losses_are_refused_and_left_out_of_the_summary(nile):
    res = segreg.fit(nile, "flow ~ 1", 2, loss="max")
    for method in (res.break_tests, res.break_conf_int, res.changes):
        with pytest.raises(segreg.OptionError, match="only for plain least squares"):
            method()
    assert (res._tables(0.05), res._break_notes()) == ({}, [])


@pytest.mark.parametrize(("n", "k"), [(150, 1), (150, 3), (3000, 8)])
def test_sequential_finds_the_regimes(n, k):
    res = segreg.fit(*series(n, 2, k), "sequential")
    assert (res.k, res.status) == (k, "optimal")
    assert res.selection["pvalue"].le(0.05).tolist() == [True] * (k - 1) + [False]
    assert "chosen by sequential" in " ".join(str(res.summary()).split())


def test_sequential_at_its_limits(nile):
    assert segreg.fit(nile, "flow ~ 1", "sequential").breaks.tolist() == [1899]
    assert segreg.fit(nile, "flow ~ 1", "sequential", min_size=0.5).k == 2
    assert segreg.fit(timed(np.ones(40)), k="sequential").k == 1
    assert segreg.fit(timed(np.repeat([0.1, 0.7], [22, 13])), k="sequential").k == 2
    capped = segreg.fit(*series(200, 1, 4), "sequential", max_k=2)
    assert "stopped at 2, max_k" in str(capped.summary())
    hurried = segreg.fit(nile, "flow ~ 1", "sequential", time_limit=0)
    assert "could not rule out k=2" in str(hurried.summary())
    with pytest.raises(segreg.DataError, match="too few dates"):
        segreg.fit(timed([1.0, 2, 4, 3, 9, 8]), k="sequential")
