"""Robust fits beside responses that dwarf the rest."""

import numpy as np
import pandas as pd
import pytest

import segreg


def steps(n=150, value=0.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    y = np.array([0.0, 6, -3])[np.arange(n) * 3 // n] + x + rng.normal(size=n)
    frame = pd.DataFrame({"x": x, "y": y}, pd.RangeIndex(n, name="t"))
    frame.loc[20, "y"] = value
    return frame


@pytest.mark.parametrize("value", [1e13, -9.97e36])
@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x"])
@pytest.mark.parametrize(
    "options",
    [
        {"loss": "absolute"},
        {"loss": segreg.Quantile(0.3), "k": 3},
        {"loss": "absolute", "k": 3, "structure": segreg.Recurring(2)},
    ],
)
def test_the_size_of_an_outlier_changes_no_fit(value, formula, options):
    res = segreg.fit(steps(value=value), formula, **options)
    mild = segreg.fit(steps(value=np.sign(value) * 100), formula, **options)
    assert res.breaks.tolist() == mild.breaks.tolist() == [50, 100]
    assert res.status == "optimal"
    others = res.resid.index != 20
    tau = getattr(options["loss"], "tau", 0.5)
    losses = [(fit.resid * (tau - (fit.resid < 0)))[others].sum() for fit in (res, mild)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)
    assert abs(res.fittedvalues[20]) < 5
    assert res.objective == pytest.approx(res.regimes["loss"].sum())
    assert res.objective > abs(value) / 4


def test_standard_errors_and_bic_survive_a_fill_value():
    res, mild = (segreg.fit(steps(value=v), "y ~ x", 3, loss="absolute") for v in (1e20, 100))
    np.testing.assert_allclose(res.bse, mild.bse, rtol=1e-6)
    res = segreg.fit(steps(value=1e20), "y ~ x", "bic", loss="absolute")
    mild = segreg.fit(steps(value=100), "y ~ x", res.k, loss="absolute")
    np.testing.assert_allclose(res.coef, mild.coef, rtol=1e-6)


def test_a_trimmed_fit_ignores_a_fill_value():
    res = segreg.fit(steps(45, value=1e20), "y ~ 1", 3, loss=segreg.Trimmed(44))
    assert res.breaks.tolist() == [15, 30]
    assert res.bound <= res.objective < 150


def test_huge_levels_are_not_taken_for_outliers():
    frame = steps()
    frame["y"] += np.repeat([0, 0, 0, 1e9, 3e9], 30)
    res = segreg.fit(frame, "y ~ 1", 3, loss="absolute")
    assert res.breaks.tolist() == [90, 120]
    assert res.coef["Intercept"].iloc[2] == pytest.approx(3e9, rel=1e-6)


def test_one_gross_value_leaves_a_long_series_provable():
    res = segreg.fit(steps(9000, value=1e13), "y ~ x", 3, loss="absolute")
    assert (res.breaks.tolist(), res.status) == ([3000, 6000], "optimal")


def test_recurring_bic_is_that_of_segments_under_a_quantile_loss():
    segments, spells = (
        segreg.fit(steps(value=100), "y ~ x", 3, loss="absolute", structure=structure)
        for structure in ("segments", segreg.Recurring(2))
    )
    assert spells.bic == pytest.approx(segments.bic)
