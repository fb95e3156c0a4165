"""Partial structural change, against enumeration and statsmodels."""

import loss_oracles as brute
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracles import enumerate_splits, segment_cost
from scipy.signal import lfilter

import segreg


def design(x, z, labels):
    return np.column_stack([brute.blocks(x, labels, labels.max() + 1), z])


def iterated(x, z, y, k, min_size):
    """Return the loss at which Bai and Perron's alternation of breaks and shared terms stops."""
    n, loss = len(y), np.inf
    breaks = enumerate_splits(segment_cost(np.column_stack([x, z]), y), n, k, min_size)[1]
    while True:
        full = design(x, z, np.searchsorted(breaks, np.arange(n), side="right"))
        coef = np.linalg.lstsq(full, y)[0]
        if (new := np.sum((y - full @ coef) ** 2)) > loss - 1e-12:
            return loss
        loss, breaks = new, enumerate_splits(segment_cost(x, y - coef[-1] * z), n, k, min_size)[1]


def test_equals_enumeration_also_where_iteration_stops_short():
    short = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        n, k, q = rng.integers(14, 20), 2 + seed % 2, 1 + seed % 3 // 2
        df = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "y"]).rename_axis("t")
        df["z"] = df["z"].cumsum() if seed % 5 else (df.index > n // 2) * 1.0
        x, z, y = (
            np.column_stack([np.ones(n), df["x"]])[:, :q],
            df["z"].to_numpy(),
            df["y"].to_numpy(),
        )
        best = min(brute.convex_fit(design(x, z, each), y, power=2) for each in brute.runs(n, k, 4))
        res = segreg.fit(df, "y ~ z" + " + x" * (q - 1), k, shared=["z"], min_size=4)
        assert (res.objective, res.status) == (pytest.approx(best, rel=1e-7), "optimal")
        short += seed < 30 and iterated(x, z, y, k, 4) > best * 1.001
    assert short > 0


def stepped(rng, rho=0.0):
    x, z = rng.normal(size=(2, 120))
    errors = lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=170))[50:]
    y = np.repeat([0, 3, 0], 40) + x + 2 * z + errors
    return pd.DataFrame({"x": x, "z": z, "y": y}).rename_axis("t")


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
@pytest.mark.parametrize("shared", ["z", "Intercept"])
def test_inference_equals_one_regression_in_statsmodels(cov_type, shared):
    df = stepped(np.random.default_rng(0)) + 5
    res = segreg.fit(df, "y ~ x + z", 3, shared=shared, cov_type=cov_type)
    columns = df.assign(Intercept=1.0)[["Intercept", "x", "z"]]
    full = design(columns.drop(columns=shared).to_numpy(), columns[shared], res.labels.to_numpy())
    expected = sm.OLS(df["y"].to_numpy(), full).fit(cov_type=cov_type)
    np.testing.assert_allclose(res.params, expected.params)
    np.testing.assert_allclose(res.cov_params(), expected.cov_params(), atol=1e-12)
    np.testing.assert_allclose(res.conf_int(), expected.conf_int())
    assert f"The same in all regimes: {shared}" in str(res.summary())


def test_default_intervals_cover_under_serial_correlation():
    rng, truth, covered = np.random.default_rng(1), np.array([0, 1, 3, 1, 0, 1, 2]), []
    for _ in range(100):
        interval = segreg.fit(stepped(rng, 0.5), "y ~ x + z", 3, shared="z").conf_int()
        covered.append((interval[0] < truth) & (truth < interval[1]))
    assert 0.9 <= np.mean(covered) <= 0.985
    assert np.mean(covered, axis=0)[-1] >= 0.9


def test_what_needs_plain_least_squares_is_refused():
    df = stepped(np.random.default_rng(0))
    with pytest.raises(segreg.OptionError, match="break_tests"):
        segreg.fit(df, "y ~ x + z", 3, shared="z").break_tests()
    with pytest.raises(segreg.OptionError, match="k cannot be chosen"):
        segreg.fit(df, "y ~ x + z", "sequential", shared="z")
