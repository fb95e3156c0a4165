"""Standard errors, intervals, tests and the choice of k for continuous fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from kink_oracles import fit_at
from scipy import signal, stats

import segreg


def fit(df, k, **options):
    return segreg.fit(df, "y ~ x + z", k, structure="continuous", along="x", **options)


def series(seed, change, n=100, rho=0.0):
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, n)
    errors, z = signal.lfilter([1], [1, -rho], rng.normal(size=n)), rng.normal(size=n)
    columns = {"x": x, "z": z, "y": x + change * (x - 0.45).clip(0) + z + errors}
    return pd.DataFrame(columns, pd.date_range("2020-01-01", periods=n))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
@pytest.mark.parametrize("flat", [False, True])
def test_standard_errors_are_those_of_the_jacobian(cov_type, flat):
    df = series(0, 20)
    res = fit(df, 2, cov_type=cov_type, coef_bounds={"x[0]": (0, 0)} if flat else None)
    knot, change = res.breaks[0], res.changes().iloc[0]
    columns = {"1": 1.0, "x": df.x, "change": (df.x - knot).clip(0), "z": df.z}
    jacobian = pd.DataFrame({**columns, "knot": -change["change"] * res.labels})
    errors = sm.OLS(res.resid, jacobian.drop(columns=["x"] * flat)).fit(cov_type=cov_type).bse
    assert res.bse[["Intercept[0]", "z"]].tolist() == pytest.approx(errors[["1", "z"]].tolist())
    assert res.bse["x[0]"] == pytest.approx(errors.get("x", np.nan), nan_ok=True)
    assert change["std_error"] == pytest.approx(errors["change"])
    assert res.break_conf_int()["std_error"].iloc[0] == pytest.approx(errors["knot"])
    assert float(res.t_test("x[1] = 0").sd.item()) == pytest.approx(res.bse["x[1]"])


def test_an_interval_ends_where_the_f_test_begins_to_reject():
    df = series(1, 10)
    res = fit(df, 2, cov_type="nonrobust")
    for end in res.break_conf_int(0.1).iloc[0][["lower", "upper"]]:
        loss = fit_at(df.x.values, df.y.values, [end], df.z.values)[0]
        assert (loss / res.ssr - 1) * 95 == pytest.approx(stats.f.ppf(0.9, 1, 95), rel=1e-3)


def test_default_intervals_cover_under_serial_correlation():
    tables = [fit(series(seed, 20, rho=0.5), 2).break_conf_int() for seed in range(60)]
    ends = pd.concat(tables)
    assert ((ends["lower"] <= 0.45) & (ends["upper"] >= 0.45)).mean() >= 0.88
    assert (ends["upper"] - ends["lower"]).median() < 0.3


def test_a_knot_that_is_not_there_is_not_located():
    assert fit(series(0, 0), 2).break_conf_int()["clipped"].all()


def test_a_binding_bound_leaves_no_intervals():
    res = fit(series(0, 20), 2, coef_bounds={"x[1]": (None, 5)})
    assert res.bse.isna().all()
    assert "a constraint binds" in str(res.summary())
    with pytest.raises(segreg.OptionError, match="a constraint binds"):
        res.break_conf_int()


def test_the_test_keeps_its_size_and_finds_a_kink():
    def rejected(change, trials):
        fits = (fit(series(seed, change, rho=0.6), 1) for seed in range(trials))
        return np.mean([res.break_tests(draws=99)["pvalue"].iloc[0] <= 0.05 for res in fits])

    assert rejected(0, 60) <= 0.12
    assert rejected(30, 10) >= 0.9


def test_the_default_choice_is_not_fooled_by_serial_correlation():
    assert sum(fit(series(seed, 0, rho=0.8), "auto", max_k=3).k == 1 for seed in range(10)) >= 8
    assert [fit(series(seed, 20), "auto", max_k=3).k for seed in range(4)] == [2] * 4


def test_bic_counts_a_slope_and_a_knot_per_regime():
    res = fit(series(0, 20), "bic", max_k=3)
    table = res.selection
    likelihood = 100 * (np.log(2 * np.pi * table["objective"] / 100) + 1)
    expected = likelihood + (2 * table.index + 2) * np.log(100)  # and z, and the variance
    assert table["bic"].tolist() == pytest.approx(expected.tolist())
    assert (res.k, res.bic) == (2, pytest.approx(expected[2]))
