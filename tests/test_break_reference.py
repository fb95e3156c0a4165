"""Break tests and intervals against R's mbreaks and strucchange, and the published tables."""

import json

import numpy as np
import pandas as pd
import pytest
from oracles import positions
from test_reference import CASES

import segreg
from segreg.inference import limits

pytestmark = pytest.mark.reference
POOLED = {"cov_type": "nonrobust", "cov_kwds": {"pooled": True}}
INTERVALS = {
    "het_reg_het_err": {"moments": "regime", "cov_type": "nonrobust"},
    "het_reg_only": {"moments": "regime", **POOLED},
    "homogeneous": {"moments": "pooled", **POOLED},
}


def load(shared, name):
    stored = json.loads((shared / f"reference/{name}.json").read_text())
    return stored, pd.read_csv(shared / stored["data_file"], index_col=0)


def published(shared):
    return pd.read_csv(shared / "reference/bai_perron_critical_values.csv")


def ends(res, **options):
    table = res.break_conf_int(**options)
    rows = np.array(positions(res))
    return np.column_stack([rows - table["rows_before"], rows + table["rows_after"]]).tolist()


@pytest.mark.parametrize("name", ["nile", "realint", "ukdriverdeaths"])
def test_bai_perron_statistics(shared, name):
    stored, df = load(shared, f"bai_perron_{name}")
    res, trimming = segreg.fit(df, stored["formula"], 1), stored["trimming"]
    values = published(shared).query(
        f"test == 'supF' and trimming == {trimming} and q == {len(res.params)} and k <= 5"
    )
    for run in stored["runs"]:
        flags = run["options"]
        covariance = POOLED
        if flags["robust"]:
            covariance = {"cov_type": "HAC", "cov_kwds": {"prewhite": bool(flags["prewhit"])}}
        elif flags["hetvar"]:
            covariance = {"cov_type": "nonrobust", "cov_kwds": {"convention": "mbreaks"}}
        found = res.break_tests(trimming=trimming, pvalues="asymptotic", **covariance)["statistic"]
        sups = found[[f"supF({m})" for m in range(1, 6)]].to_numpy()
        assert sups == pytest.approx(run["supF"], abs=1e-6)
        assert found["UDmax"] == pytest.approx(run["UDmax"], abs=1e-6)
        following = found[[f"supF({m + 1}|{m})" for m in range(1, 5)]].to_numpy()
        assert following == pytest.approx(run["supF_next"][1:], abs=1e-6)
        for level, expected in run["WDmax"].items():
            critical = values.query(f"level == {level}")["critical_value"].to_numpy()
            assert limits.weighted_max(sups, critical) == pytest.approx(expected, abs=1e-6)
        assert found["WDmax"] == pytest.approx(run["WDmax"]["0.05"], rel=0.03)


@pytest.mark.parametrize("name", CASES)
def test_one_break_statistics_and_pvalues(shared, name):
    stored, df = load(shared, f"breakpoints_{name}")
    expected = stored["f_tests"]
    table = segreg.fit(df, stored["formula"], 1).break_tests(
        trimming=expected["from"] / len(df), max_breaks=1, pvalues="asymptotic", **POOLED
    )
    for ours, theirs in [("supF(1)", "supF"), ("aveF", "aveF"), ("expF", "expF")]:
        statistic, pvalue = table.loc[ours, ["statistic", "pvalue"]]
        assert statistic == pytest.approx(expected[theirs]["statistic"], abs=1e-6)
        assert pvalue == pytest.approx(expected[theirs]["p_value"], abs=0.01)


@pytest.mark.parametrize("name", CASES)
def test_intervals(shared, name):
    stored, df = load(shared, f"breakpoints_{name}")
    hac = {"moments": "regime", "cov_type": "HAC", "cov_kwds": {"maxlags": stored["hac"]["lag"]}}
    for fit in stored["fits"][1:]:
        res = segreg.fit(df, stored["formula"], fit["n_breaks"] + 1, min_size=stored["min_size"])
        for key, options in (INTERVALS | {"hac": hac}).items():
            for ours, theirs in zip(ends(res, **options), fit["confint"][key], strict=True):
                assert theirs in (ours, [None, None]), (fit["n_breaks"], key, ours)


def test_quadratic_spectral_errors_and_intervals(shared):
    stored, df = load(shared, "realint_qs_hac")
    res = segreg.fit(df, stored["formula"], 4, min_size=stored["min_size"])
    options = {"cov_type": "HAC", "cov_kwds": {"convention": "sandwich"}}
    assert ends(res, **options) == stored["confint"]
    table = res.changes(**options)
    assert table["change"].to_numpy() == pytest.approx(np.diff(stored["coef"]), abs=1e-6)
    errors = np.hypot(stored["se"][1:], stored["se"][:-1])
    assert table["std_error"].to_numpy() == pytest.approx(errors, abs=1e-6)


def test_critical_values(shared):
    from benchmarks.critical_values import compare

    table = compare(published(shared)).query("level >= 0.05")
    assert len(table) == 1740
    assert (table["error"].abs() <= 0.03).mean() >= 0.95


def test_the_example_replicates_the_real_interest_rate_study(shared):
    from examples.real_interest_rate import study

    stored, df = load(shared, "bai_perron_realint")
    paper, (res, tests) = stored["published"], study(df["rate"])
    found = tests["statistic"].round(2)
    assert found[["UDmax", "WDmax"]].tolist() == [paper["UDmax"], paper["WDmax"]]
    for m in (1, 2, 3):
        assert found[f"supF({m + 1}|{m})"] == paper[f"supF_{m + 1}_given_{m}"]
    assert res.regimes["end"].astype(str).tolist()[:-1] == paper["break_labels"]
    assert res.params.round(2).tolist() == paper["coef"]
    for rule in ("bic", "lwz"):
        assert segreg.fit(df["rate"], k=rule).k == paper["n_breaks"][rule] + 1
