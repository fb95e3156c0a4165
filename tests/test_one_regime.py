"""One regime is a plain regression: the same as statsmodels', quantreg's and robustbase's."""

import json

import loss_oracles as brute
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.datasets import stackloss

import segreg

FORMULA = "STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC"


@pytest.fixture
def plant():
    return stackloss.load_pandas().data.rename_axis("day")


def stored(shared, name):
    case = json.loads((shared / f"reference/{name}.json").read_text())
    return case, pd.read_csv(shared / case["data_file"]).rename_axis("row")


@pytest.mark.parametrize("structure", ["segments", "clusters"])
def test_squares_are_ols(plant, structure):
    res, ols = segreg.fit(plant, FORMULA, 1, structure=structure), smf.ols(FORMULA, plant).fit()
    assert res.coef.iloc[0].to_numpy() == pytest.approx(ols.params.to_numpy(), rel=1e-10)
    assert (res.objective, res.status) == (pytest.approx(ols.ssr), "optimal")


@pytest.mark.parametrize("structure", [None, "clusters"])
def test_least_trimmed_squares_are_proven(plant, structure):
    res = segreg.fit(plant, FORMULA, 1, structure=structure, loss=segreg.Trimmed(13))
    assert (res.objective, res.status) == (pytest.approx(2.932391, abs=1e-6), "optimal")


def test_a_k_centrum_of_many_rows_rests_on_its_farthest():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.standard_t(4, (20_000, 4)), columns=[*"abcy"])
    res = segreg.fit(df, "y ~ a + b + c", 1, structure="clusters", loss=segreg.KCentrum(20))
    far = df.loc[res.resid.abs().nlargest(40).index]
    x, ranks = np.column_stack([np.ones(40), far[[*"abc"]]]), 1.0 * (np.arange(40) >= 20)
    assert res.objective == pytest.approx(brute.convex_fit(x, far["y"].to_numpy(), ranks))
    assert res.status == "optimal"


@pytest.mark.reference
@pytest.mark.parametrize("name", ["nile", "stackloss", "ukdriverdeaths"])
def test_quantiles_are_quantregs(shared, name):
    case, df = stored(shared, f"quantile_{name}")
    df = df[case["rows"][0] - 1 : case["rows"][1]]
    for theirs in case["fits"]:
        res = segreg.fit(df, case["formula"], 1, loss=segreg.Quantile(theirs["tau"]))
        assert (res.objective, res.status) == (pytest.approx(theirs["objective"], 1e-9), "optimal")
        if not theirs["maybe_nonunique"]:
            assert res.coef.iloc[0].tolist() == pytest.approx(theirs["coef"], rel=1e-7)


@pytest.mark.reference
@pytest.mark.parametrize("name", ["stackloss", "starscyg"])
def test_trimmed_fits_are_never_worse_than_those_of_r(shared, name):
    case, df = stored(shared, f"trimmed_{name}")
    for theirs in case["fits"]:
        loss, value = segreg.Trimmed(theirs["h"]), theirs["sum_h_smallest_sq"]
        if theirs["criterion"] != "lts":
            loss, value = segreg.Tube(outliers=len(df) - theirs["h"]), theirs["hth_abs_residual"]
        res = segreg.fit(df, case["formula"], 1, loss=loss)
        assert res.objective <= value * (1 + 1e-9)
        assert res.status == "optimal"
