"""Inference and prediction, against statsmodels on the same regimes."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from oracles import series
from scipy.signal import lfilter

import segreg


@pytest.fixture
def df():
    return series()[0].assign(w=np.arange(120) % 3 + 0.5, g=np.tile(list("ab"), 60))


@pytest.mark.parametrize(
    ("cov_type", "cov_kwds"),
    [
        *[(name, None) for name in ("nonrobust", "HC0", "HC1", "HC2", "HC3")],
        ("HAC", {"maxlags": 3}),
        ("HAC", {"maxlags": 2, "use_correction": True, "kernel": "uniform"}),
    ],
)
def test_inference_equals_statsmodels(df, cov_type, cov_kwds):
    res = segreg.fit(df, "y ~ x1 + x2", 3, weights="w", cov_type=cov_type, cov_kwds=cov_kwds)
    part = df[res.labels == 1]
    expected = smf.wls("y ~ x1 + x2", part, weights=part["w"]).fit(
        cov_type=cov_type, cov_kwds=cov_kwds
    )
    names = ["Intercept[1]", "x1[1]", "x2[1]"]
    np.testing.assert_allclose(res.cov_params().loc[names, names], expected.cov_params())
    np.testing.assert_allclose(res.pvalues[names], expected.pvalues)
    np.testing.assert_allclose(res.conf_int(0.1).loc[names], expected.conf_int(0.1))
    for test in ("t_test", "wald_test"):
        found = getattr(res, test)("x1[1] = 1.2, 2 * x2[1] = Intercept[1] + 4")
        options = {"scalar": True} if test == "wald_test" else {}
        wanted = getattr(expected, test)("x1 = 1.2, 2 * x2 = Intercept + 4", **options)
        np.testing.assert_allclose(found.pvalue, wanted.pvalue)
    if cov_type == "nonrobust":
        np.testing.assert_allclose(
            res.get_prediction(part).summary_frame(),
            expected.get_prediction(part, weights=part["w"].to_numpy()).summary_frame(),
        )


def test_a_pooled_fit_equals_ols_on_the_block_design(df):
    res = segreg.fit(df, "y ~ x1", 3, cov_type="nonrobust", cov_kwds={"pooled": True})
    x = sm.add_constant(df["x1"]).to_numpy()
    blocks = np.hstack([x * (res.labels == j).to_numpy()[:, None] for j in range(3)])
    expected = sm.OLS(df["y"], blocks).fit()
    assert res.rsquared == pytest.approx(expected.rsquared)
    assert res.gcod == pytest.approx(expected.rsquared)
    assert res.gcod_regimes == pytest.approx(1 - res.ssr / segreg.fit(df, "y ~ 1", 3).ssr)
    assert res.regimes["loss"].sum() == pytest.approx(expected.ssr)
    change = [0, -1, 0, 1, 0, 0]
    for hypothesis in ("x1[1] = x1[0]", change, (np.array([change]), [0])):
        assert res.t_test(hypothesis).pvalue == pytest.approx(expected.t_test(change).pvalue)


def test_equal_slopes_are_significant_but_their_change_is_not(df):
    df["y"] = 2 * df["x1"] + 5 * (np.arange(120) >= 60) + df["x2"] / 2
    res = segreg.fit(df, "y ~ x1", 2)
    assert (res.pvalues[["x1[0]", "x1[1]"]] < 1e-6).all()
    assert res.t_test("x1[1] = x1[0]").pvalue > 0.05
    assert "not whether it changed" in " ".join(str(res.summary()).split())


def test_hypotheses_take_any_name_and_refuse_unknown_ones(df):
    res = segreg.fit(df, "y ~ x1 * g", 2)
    name = "x1:g[T.b][1]"
    assert res.t_test(f"{name} = 0").pvalue == pytest.approx(res.pvalues[name])
    with pytest.raises(segreg.OptionError, match="cannot be read"):
        res.t_test("x1[2] = 0")


def test_default_intervals_cover_under_serial_correlation():
    noise = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=(150, 170)))[:, 50:]
    truth, covered = np.array([0, 3.5, 0]), []
    for errors in noise:
        y = pd.Series(truth.repeat(40) + errors).rename_axis("t")
        interval = segreg.fit(y, k=3).conf_int()
        covered.append((interval[0] < truth) & (truth < interval[1]))
    assert 0.9 <= np.mean(covered) <= 0.985


def test_rows_are_routed_by_date(df):
    res = segreg.fit(df, "y ~ x1", 3)
    dates = pd.to_datetime(["2030-01-01", "1990-01-01", res.breaks[0], None])
    new = pd.DataFrame({"x1": 2.0}, dates)
    lines = (res.coef @ [1, 2]).to_numpy()
    np.testing.assert_allclose(res.predict(new), [*lines[[2, 0, 1]], np.nan])
    np.testing.assert_allclose(res.predict(new, regime=-1), lines[2])
    np.testing.assert_allclose(res.predict_regimes(new), np.tile(lines, (4, 1)))
    assert res.classify(new.assign(y=[*lines[[1, 0, 1]], np.nan])).tolist() == [1, 0, 1, pd.NA]
    assert res.predict(new.assign(x1=np.nan)).isna().all()
    assert res.predict(new.iloc[:0]).empty
    pd.testing.assert_series_equal(res.predict(), res.fittedvalues)
    with pytest.raises(segreg.DataError, match="only numbered"):
        res.predict(new.reset_index(drop=True))
    with pytest.raises(segreg.OptionError, match="0 to 2"):
        res.predict(new, regime=3)


def test_numbered_rows_are_not_routed_by_accident(df):
    data = df.reset_index(drop=True)
    res = segreg.fit(data, "y ~ x1", 3, structure="segments")
    np.testing.assert_allclose(res.predict(data.iloc[50:60]), res.fittedvalues.iloc[50:60])
    new = pd.DataFrame({"x1": [2.0]})
    assert res.predict(new.set_axis([120])).item() == pytest.approx(res.coef.loc[2] @ [1, 2])
    with pytest.raises(segreg.DataError, match="regime="):
        res.predict(new)
    with pytest.raises(segreg.DataError, match="regime="):
        segreg.fit(data, "y ~ 1", 2, structure="segments").predict(pd.DataFrame(index=range(2)))


def test_forecasts_use_the_training_history(df):
    res = segreg.fit(df, "y ~ lag(y) + diff(x1)", 3)
    future = pd.DataFrame({"x1": [1.0, 3.0]}, df.index[-2:].shift(2))
    b, last = res.coef.loc[2], df.iloc[-1]
    first = b @ [1, last["y"], 1 - last["x1"]]
    np.testing.assert_allclose(res.predict(future), [first, np.nan])
    np.testing.assert_allclose(res.predict(future.assign(y=7.0)), [first, b @ [1, 7, 2]])


@pytest.mark.parametrize("term", ["g", "C(g)", "C(g.str.upper())"])
def test_an_unseen_category_is_an_error(df, term):
    res = segreg.fit(df, f"y ~ {term}", 2)
    np.testing.assert_allclose(res.predict(df.iloc[-1:]), res.fittedvalues.iloc[-1:])
    with pytest.raises(segreg.DataError, match=r"category '[zZ]'"):
        res.predict(df.assign(g="z"))


def test_no_prediction_rests_on_an_unidentified_coefficient(df):
    df["d"] = (np.arange(120) < 20).astype(float)
    res = segreg.fit(df, "y ~ x1 + x2 + d", 3)
    with pytest.warns(segreg.SegregWarning, match="does not identify"):
        assert res.predict(df.iloc[-2:].assign(d=[0, 1])).isna().tolist() == [False, True]


def test_results_are_read_only_and_labelled(df):
    res = segreg.fit(df, "y ~ lag(y) + center(x1)", 2)
    coef, labels = res.coef.copy(), res.labels.copy()
    df["y"] = 0.0
    for frame in (res.coef, res.labels):
        frame.iloc[0] = 9
    with pytest.raises(AttributeError):
        res.k = 5
    assert res.coef.equals(coef)
    assert res.labels.equals(labels)
    dataset = res.to_xarray()
    assert dataset["coef"].sel(regime=1, term="lag(y)") == res.params["lag(y)[1]"]
    assert dataset["labels"].sel(date=res.breaks[0]) == 1
    assert res.tidy().set_index(["regime", "term"])["estimate"].equals(coef.stack())
    assert pickle.loads(pickle.dumps(res)).predict(df).equals(res.predict(df))
