"""Agreement with R's strucchange and sandwich on public series."""

import json

import numpy as np
import pandas as pd
import pytest
from oracles import positions

import segreg

pytestmark = pytest.mark.reference
CASES = [
    "durab",
    "germanm1",
    "nile",
    "phillips_inflation",
    "phillips_wages",
    "realint",
    "ukdriverdeaths",
]


@pytest.fixture(params=CASES)
def case(request, shared):
    stored = json.loads((shared / f"reference/breakpoints_{request.param}.json").read_text())
    return stored, pd.read_csv(shared / stored["data_file"], index_col=stored["index_column"])


def test_every_stored_case_is_listed(shared):
    files = sorted((shared / "reference").glob("breakpoints_*.json"))
    assert [file.stem.removeprefix("breakpoints_") for file in files] == CASES


def test_breaks_losses_and_coefficients(case):
    stored, df = case
    for expected in stored["fits"]:
        k = expected["n_breaks"] + 1
        res = segreg.fit(df, stored["formula"], k, min_size=stored["min_size"])
        assert res.status == "optimal"
        assert positions(res) == expected["breaks"]
        assert res.regimes["end"].astype(str).tolist()[:-1] == expected["break_labels"]
        assert res.ssr == pytest.approx(expected["rss_refit"], rel=1e-8)
        assert res.bic == pytest.approx(expected["bic"], rel=1e-7)
        np.testing.assert_allclose(res.coef[stored["coef_names"]], expected["coef"], rtol=1e-8)


@pytest.mark.parametrize("key", ["se_ols", "se_ols_pooled", "se_hac"])
def test_standard_errors(case, key):
    stored, df = case
    cov_type, cov_kwds = {
        "se_ols": ("nonrobust", None),
        "se_ols_pooled": ("nonrobust", {"pooled": True}),
        "se_hac": ("HAC", {"maxlags": stored["hac"]["lag"]}),
    }[key]
    for expected in stored["fits"]:
        k = expected["n_breaks"] + 1
        model = segreg.Model(df, stored["formula"], k, min_size=stored["min_size"])
        bse = model.fit(cov_type=cov_type, cov_kwds=cov_kwds).bse
        found = [[bse[f"{term}[{j}]"] for term in stored["coef_names"]] for j in range(k)]
        np.testing.assert_allclose(found, expected[key], rtol=1e-8)


def test_bic_choice(case):
    stored, df = case
    limits = {"min_size": stored["min_size"], "max_k": stored["max_breaks"] + 1}
    res = segreg.fit(df, stored["formula"], "bic", **limits)
    assert res.k == stored["bic_n_breaks"] + 1
    np.testing.assert_allclose(res.selection["bic"], [f["bic"] for f in stored["fits"]], rtol=1e-7)


@pytest.mark.parametrize("rule", ["auto", "lwz"])
def test_real_interest_rate(shared, rule):
    rate = pd.read_csv(shared / "data/series/realint.csv", index_col="period")["rate"]
    assert segreg.fit(rate, k=rule).breaks.tolist() == ["1972Q4", "1980Q4"]
