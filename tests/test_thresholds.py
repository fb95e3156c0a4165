"""Threshold regression: when it applies, and Hansen's intervals and test by plain least squares."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import segreg


def data(n=120, size=1.0, seed=0):
    x, z, noise = np.random.default_rng(seed).normal(size=(3, n))
    y = x + size * (1 + x) * (z >= 0.2) + noise
    return pd.DataFrame({"x": x, "z": z, "y": y}, pd.date_range("2020", periods=n, freq="MS"))


def ssr(df):
    return sm.OLS(df["y"].to_numpy(), sm.add_constant(df["x"].to_numpy())).fit().ssr


def test_what_grows_with_time_is_no_threshold():
    df = data().assign(year=lambda df: df.index.year, count=np.arange(120) ** 2)
    plain = df.reset_index(drop=True)
    waves = plain[["x", "y"]].assign(wave=np.arange(120) // 4, week=np.arange(120) % 30)
    dated = [(df, None), (df, "year"), (df, "count"), (plain, "year")]
    for frame, along in [*dated, (waves, "wave"), (waves, "week")]:
        res = segreg.fit(frame, "y ~ x", 2, along=along)
        assert not res.is_threshold
        assert res.break_conf_int().equals(res.break_conf_int(method="bai"))
    for frame, along in [(df, "z"), (df, "x"), (plain, "z"), (plain.sort_values("x"), "x")]:
        assert segreg.fit(frame, "y ~ x", 2, along=along).is_threshold


@pytest.mark.parametrize("decimals", [1, 9])
def test_the_plain_interval_is_the_hull_of_the_likelihood_ratio_set(decimals):
    df = data(size=0.7).round({"z": decimals})
    res = segreg.fit(df, "y ~ x", 2, along="z")
    values = np.unique(df["z"])
    losses = {v: ssr(df[df["z"] < v]) + ssr(df[df["z"] >= v]) for v in values[4:-4]}
    kept = [v for v, loss in losses.items() if 120 * (loss / res.ssr - 1) <= 7.3523]
    assert len(kept) > 1
    found = res.break_conf_int(cov_type="nonrobust").iloc[0]
    assert found[["lower", "upper"]].tolist() == [values[values < kept[0]].max(), kept[-1]]
    assert (res.labels == (df["z"] >= res.breaks[0])).all()


def test_a_noiseless_threshold_lies_between_two_values_and_none_is_not_located():
    df = data().assign(y=lambda df: df["x"] + (df["z"] >= 0.2))
    found = segreg.fit(df, "y ~ x", along="z").break_conf_int().iloc[0]
    assert found.iloc[:3].tolist() == [df.z[df.z < 0.2].max(), df.z[df.z >= 0.2].min(), False]
    for flat in (df.assign(y=df["x"]), data(size=0)):
        assert segreg.fit(flat, "y ~ x", 2, along="z").break_conf_int()["clipped"].all()


def test_the_default_interval_allows_for_rows_that_share_a_shock():
    def width(df, **keywords):
        table = segreg.fit(df, "y ~ x", 2, along="z").break_conf_int(**keywords)
        return (table["upper"] - table["lower"]).item()

    frames = [data(size=0.6, seed=seed) for seed in range(9)]
    widths = [
        [width(df), width(pd.concat([df] * 5)), width(pd.concat([df] * 5), cov_type="HC0")]
        for df in frames
    ]
    once, copied, naive = np.mean(widths, axis=0)
    assert copied == pytest.approx(once, rel=0.3)
    assert naive < once / 2


def test_sup_lm_is_the_largest_robust_score_statistic():
    df = data()
    x, statistics = sm.add_constant(df["x"].to_numpy()), []
    errors = sm.OLS(df["y"].to_numpy(), x).fit().resid
    for value in np.sort(df["z"])[18:103]:
        extra = x * (df["z"].to_numpy() < value)[:, None]
        scores = (extra - x @ np.linalg.lstsq(x, extra)[0]) * errors[:, None]
        statistics.append(scores.sum(0) @ np.linalg.solve(scores.T @ scores, scores.sum(0)))
    row = segreg.fit(df, "y ~ x", 1, along="z").break_tests(tests="supLM").loc["supLM"]
    assert row["statistic"] == pytest.approx(max(statistics))
    assert (row["pvalue"], row["method"]) == (0.005, "bootstrap")
    none = segreg.fit(data(size=0), "y ~ x", 1, along="z").break_tests(tests="supLM")
    assert none["pvalue"].item() > 0.05


def test_a_lagged_column_routes_predictions_and_shuffling_changes_nothing():
    y = np.zeros(300)
    for t, shock in enumerate(np.random.default_rng(1).normal(size=299)):
        y[t + 1] = (1 + 0.5 * y[t] if y[t] < 0 else -1 - 0.3 * y[t]) + shock
    df = pd.DataFrame({"y": y}, pd.period_range("2000", periods=300, freq="M"))
    df["past"] = df["y"].shift()
    res, shuffled = (
        segreg.fit(each, "y ~ lag(y)", along="past")
        for each in (df[:280], df[:280].sample(frac=1, random_state=0))
    )
    assert (res.k, res.nobs) == (2, 279)
    assert abs(res.breaks[0]) < 0.1
    assert str(res.summary()) == str(shuffled.summary())
    undated = segreg.fit(df[:280].reset_index(drop=True), "y ~ lag(y)", along="past")
    np.testing.assert_allclose(undated.bse, res.bse)
    coef = res.coef.to_numpy()[(df["past"][280:] >= res.breaks[0]).astype(int)]
    np.testing.assert_allclose(res.predict(df[280:]), coef[:, 0] + coef[:, 1] * df["past"][280:])
    for words in ("Threshold Regression", "likelihood-ratio", "Test of no threshold"):
        assert words in str(res.summary())


def test_a_given_threshold_routes_rows_between_the_data():
    res = segreg.fit(data(), "y ~ x", along="z", breaks=[0.2])
    new = pd.DataFrame({"x": 0.0, "z": [0.2 - 1e-9, 0.2]})
    np.testing.assert_allclose(res.predict(new), res.coef["Intercept"])


def test_hac_follows_time():
    df = data()
    res = segreg.fit(df, "y ~ x", 2, along="z", cov_type="HAC", cov_kwds={"maxlags": 3})
    x = sm.add_constant(df["x"].to_numpy())
    blocks = np.hstack([x * (res.labels.to_numpy() == j)[:, None] for j in range(2)])
    expected = sm.OLS(df["y"].to_numpy(), blocks).fit(cov_type="HAC", cov_kwds={"maxlags": 3})
    np.testing.assert_allclose(res.bse, expected.bse)
