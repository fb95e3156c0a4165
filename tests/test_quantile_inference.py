"""Standard errors and the choice of k under the absolute and quantile losses."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import signal, stats

import segreg


def series(n, seed, step=0.0, rho=0.0, wild=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    noise = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n))
    y = x + noise + step * (np.arange(n) * 3 // n == 1) + wild * (rng.random(n) < 0.05)
    return pd.DataFrame({"x": x, "y": y}).rename_axis("t")


@pytest.mark.parametrize("tau", [0.5, 0.8])
def test_errors_agree_with_theory_and_with_statsmodels(tau):
    df = series(6000, 0)
    res = segreg.fit(df, "y ~ x", 1, loss=segreg.Quantile(tau))
    peer = smf.quantreg("y ~ x", df).fit(q=tau)
    theory = np.sqrt(tau * (1 - tau) / 6000) / stats.norm.pdf(stats.norm.ppf(tau))
    assert res.params.tolist() == pytest.approx(peer.params.tolist(), abs=1e-3)
    assert res.bse.tolist() == pytest.approx(peer.bse.tolist(), rel=0.12)
    assert res.bse.tolist() == pytest.approx([theory] * 2, rel=0.12)


def test_errors_allow_for_serial_correlation():
    res = segreg.fit(series(20_000, 1, rho=0.8), "y ~ x", 1, loss="absolute")
    signs = 1 + 4 / np.pi * np.arcsin(0.8 ** np.arange(1, 200)).sum()
    assert res.bse.iloc[0] == pytest.approx(np.sqrt(np.pi / 2 * signs / 20_000), rel=0.12)


def test_errors_allow_for_weights():
    df = series(6000, 2).assign(w=np.tile([1.0, 5.0], 3000))
    res = segreg.fit(df, "y ~ x", 1, loss="absolute", weights="w")
    assert res.bse.tolist() == pytest.approx([np.sqrt(np.pi / 2 * 13 / 9 / 6000)] * 2, rel=0.12)


def test_the_size_of_outliers_and_the_units_change_nothing():
    first = segreg.fit(series(240, 3, 4, wild=1e2), "y ~ x", loss="absolute")
    second = segreg.fit(series(240, 3, 4, wild=1e7) * 1e-6, "y ~ x", loss="absolute")
    assert first.k == 3
    assert list(first.breaks) == list(second.breaks)
    assert first.tvalues.tolist() == pytest.approx(second.tvalues.tolist(), rel=1e-5)


@pytest.mark.parametrize(
    ("df", "arguments", "reason"),
    [
        (series(60, 0), {"loss": segreg.Quantile(0.95)}, "needs 102 rows"),
        (series(200, 0).round(), {}, "exactly on the fit"),
        (series(60, 0).eval("y = 2 * x"), {}, "exact"),
        (series(60, 0), {"coef_bounds": {"x": (0, 0.5)}}, "constraints"),
        (series(60, 0).assign(g=np.arange(60) % 4), {"group": "g"}, "with groups"),
        (series(30, 0), {"k": 2, "structure": "clusters", "time_limit": 0}, "clusters overlap"),
    ],
)
def test_no_errors_where_none_are_valid(df, arguments, reason):
    res = segreg.fit(df, "y ~ x", **{"k": 1, "loss": "absolute", **arguments})
    assert res.bse.isna().all()
    assert reason in " ".join(str(res.summary()).split())


def test_changes_and_predictions_use_the_errors():
    res = segreg.fit(series(300, 4, 3), "y ~ x", 3, loss="absolute")
    change = res.changes().iloc[0]
    assert change["std_error"] == pytest.approx(np.hypot(*res.bse.iloc[[0, 2]]))
    frame = res.get_prediction().summary_frame()
    assert frame["mean_ci_lower"].notna().all()
    assert frame["obs_ci_lower"].isna().all()  # a quantile says nothing about a row's spread


@pytest.mark.parametrize(("step", "rho", "k"), [(0, 0, 1), (0, 0.9, 1), (3, 0, 3), (3, 0.5, 3)])
def test_auto_resists_outliers_and_serial_correlation(step, rho, k):
    frames = [series(400, seed, step, rho, 1e4).eval("y = y - x") for seed in range(10)]
    chosen = [segreg.fit(df, "y ~ 1", loss="absolute", max_k=5).k for df in frames]
    assert chosen.count(k) >= 9


@pytest.mark.parametrize("rule", ["auto", "bic", "lwz"])
def test_rounding_makes_no_breaks(rule):
    df = series(90, 0).eval("y = 0.1 + 0.3 * x")
    assert segreg.fit(df, "y ~ x", rule, loss="absolute").k == 1
    df.loc[40:, "y"] += 1
    assert list(segreg.fit(df, "y ~ x", rule, loss="absolute").breaks) == [40]


def test_bic_is_that_of_the_asymmetric_laplace_likelihood(nile):
    res = segreg.fit(nile, "flow ~ 1", "bic", loss=segreg.Quantile(0.3))
    scale = res.objective / 100 / np.sqrt(0.21)
    likelihood = stats.laplace_asymmetric.logpdf(res.resid, np.sqrt(3 / 7), scale=scale).sum()
    assert res.bic == pytest.approx(-2 * likelihood + 2 * res.k * np.log(100))
    assert res.selection["bic"].idxmin() == res.k
    assert res.selection.loc[res.k, "bic"] == pytest.approx(res.bic)


def test_the_nile_and_the_rules_that_do_not_apply(nile):
    res = segreg.fit(nile, "flow ~ 1", loss="absolute")
    assert (list(res.breaks), res.selection["auto"].idxmin()) == ([1899], 2)
    half = segreg.fit(nile, "flow ~ 1", loss=segreg.Quantile(0.5))
    criteria = ["auto", "bic"]
    pd.testing.assert_frame_equal(half.selection[criteria], res.selection[criteria])
    assert segreg.fit(nile, "flow ~ 1", loss="absolute", time_limit=0).k == 1
    with pytest.raises(segreg.OptionError, match="k='bic'"):
        segreg.fit(nile, "flow ~ 1", "sequential", loss="absolute")
    with pytest.raises(segreg.OptionError, match="cannot be chosen"):
        segreg.fit(nile, "flow ~ 1", loss=segreg.Trimmed(0.9))


def test_regimes_too_short_for_an_extreme_quantile_are_not_chosen():
    res = segreg.fit(series(300, 0, wild=30), "y ~ x", loss=segreg.Quantile(0.99), max_k=5)
    assert res.k == 1
    assert np.isinf(res.selection.loc[5, "auto"])
