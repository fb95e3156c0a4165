"""The search for least-squares segments, against slow exact answers."""

import numpy as np
import pandas as pd
import pytest
from oracles import enumerate_splits, moment_table, positions, programme, segment_cost, series

import segreg
from segreg.search import refinement


def dated(**columns):
    return pd.DataFrame(columns).rename_axis("t")


@pytest.mark.parametrize("kind", ["plain", "ties", "collinear", "weights", "repeats", "origin"])
@pytest.mark.parametrize("seed", range(25))
def test_equals_brute_force(kind, seed):
    rng = np.random.default_rng(seed)
    n, k, min_size = rng.integers(16, 23), int(rng.integers(2, 5)), int(rng.integers(3, 5))
    a, b, y, w, t = *rng.normal(size=(3, n)), np.ones(n), np.arange(n)
    if kind == "ties":
        a, b, y = rng.integers(0, 2, size=(3, n)).astype(float)
    elif kind == "collinear":
        a, b = np.where(t < n // 2, 0.3, a), np.where(t > n // 3, 0.1 - 0.7 * a, b)
    elif kind == "weights":
        w = 10 ** rng.uniform(-3, 3, n)
    elif kind == "repeats":
        k, t = min(k, 3), np.sort(np.append(np.arange(12), rng.integers(0, 12, n - 12)))
    df = dated(a=a, b=b, y=y, w=w).set_index(pd.Index(t, name="t"))
    x = np.column_stack([a, b] if kind == "origin" else [np.ones(n), a, b])
    allowed = 1 + np.flatnonzero(np.diff(t))
    loss, breaks = enumerate_splits(segment_cost(x, y, w), n, k, min_size, allowed)

    formula = "y ~ a + b" + " - 1" * (kind == "origin")
    res = segreg.fit(df, formula, k, min_size=min_size, weights="w")
    assert res.status == "optimal"
    assert res.objective == pytest.approx(loss, rel=1e-9, abs=1e-12)
    assert res.objective == pytest.approx(w @ (y - res.fittedvalues) ** 2, rel=1e-9, abs=1e-12)
    assert kind == "ties" or positions(res) == breaks


@pytest.mark.parametrize("seed", range(6))
def test_low_noise_epoch_trend_equals_a_qr_programme(seed):
    rng = np.random.default_rng(seed)
    n, min_size = 150, 4
    t = np.cumsum(rng.integers(1, 4, n)) + 86_400 * 30 * (np.arange(n) // 50)
    y = 0.01 * t + 1e-5 * (rng.normal(size=n) + 4 * (np.arange(n) // 7 % 2))
    table = np.full((n + 1, n + 1), np.inf)
    for a in range(n):
        for b in range(a + min_size, n + 1):
            local = np.column_stack([np.ones(b - a), t[a:b] - t[a], y[a:b] - y[a]])
            table[a, b] = np.linalg.qr(local, mode="r")[2, 2] ** 2
    loss, breaks = programme(table, 12)
    res = segreg.fit(dated(epoch=1.7e9 + t, y=y), "y ~ epoch", 12, min_size=min_size)
    assert (positions(res), res.status) == (breaks, "optimal")
    assert res.objective == pytest.approx(loss, rel=1e-6)


def awkward(seed, n):
    """Weak, short and heavy-tailed regimes, on which bounds are easily wrong."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.normal(size=n)])
    regime = np.searchsorted(np.sort(rng.integers(0, n, 3)), np.arange(n))
    coef = rng.normal(size=(4, 2)) * [0, 0.3, 1, 3][seed % 4]
    y = (x * coef[regime]).sum(axis=1) + rng.standard_t([3, 30][seed % 2], n)
    y[rng.integers(n - 9) :][:9] += 4 * (seed % 3 == 0)
    return x, y


@pytest.mark.parametrize("seed", range(12))
def test_refinement_equals_the_unpruned_programme(seed, monkeypatch):
    monkeypatch.setattr(refinement, "_FEWEST_CELLS", 6)
    monkeypatch.setattr(refinement, "_ROUNDS_PER_EXACT", 0.02)
    n, min_size = 700, [4, 9, 40][seed % 3]
    x, y = awkward(seed, n)
    table, df = moment_table(x, y, min_size), dated(x=x[:, 1], y=y)
    best = {k: programme(table, k) for k in range(1, 8)}
    for k in (2, 3, 4, 7):
        res = segreg.fit(df, "y ~ x", k, min_size=min_size)
        assert (positions(res), res.status) == (best[k][1], "optimal")
    res = segreg.fit(df, "y ~ x", "bic", min_size=min_size, max_k=7)
    assert res.k == min(best, key=lambda k: n * np.log(best[k][0]) + 3 * k * np.log(n))
    assert positions(res) == best[res.k][1]
    assert (res.selection["bound"] <= [best[k][0] * (1 + 1e-9) for k in best]).all()


@pytest.mark.parametrize("seed", range(4))
def test_long_series_equal_the_unpruned_programme(seed):
    x, y = awkward(seed, 3500)
    table = moment_table(x[:, :1], y, 30)
    for k in (3, 6):
        for threads in (1, 3):
            res = segreg.fit(dated(y=y), "y ~ 1", k, threads=threads)
            assert (positions(res), res.status) == (programme(table, k)[1], "optimal")


def test_a_clean_step_is_on_no_grid():
    y = np.where(np.arange(35) < 22, 0.0, 5.0) + np.sin(np.arange(35)) / 10
    assert segreg.fit(dated(y=y), "y ~ 1", 2).breaks.tolist() == [22]


def test_a_short_regime_in_a_long_series():
    y = np.random.default_rng(0).normal(size=200_000)
    y[123_456:123_496] += 8
    res = segreg.fit(dated(y=y), "y ~ 1")
    assert (res.breaks.tolist(), res.status) == ([123_456, 123_496], "optimal")


def test_a_dummy_that_is_constant_in_a_regime():
    df, _ = series(60, q=2, k=2)
    df["d"] = np.where(np.arange(60) < 40, 1, np.arange(60) % 2)
    res = segreg.fit(df, "y ~ x1 + d", 2)
    x = np.column_stack([np.ones(60), df["x1"], df["d"]])
    loss, breaks = enumerate_splits(segment_cost(x, df["y"].to_numpy()), 60, 2, 9)
    assert positions(res) == breaks
    assert ((df["y"] - res.fittedvalues) ** 2).sum() == pytest.approx(loss)
    assert res.params.index[res.params.isna()].tolist() == ["d[0]"]
    assert res.bse.index[res.bse.isna()].tolist() == ["d[0]"]
    assert "Not identified" in str(res.summary())


@pytest.mark.parametrize("k", [3, "auto"])
@pytest.mark.parametrize("scale", [1e-8, 1, 1e8, -1e60])
@pytest.mark.parametrize(("start", "step"), [(1.7e9, 1), (1_700_000_000 * 10**9, 10**9), (0, 1e-9)])
def test_units_change_nothing(k, scale, start, step):
    df, _ = series(90, q=1)
    t = np.arange(90)
    plain = segreg.fit(df.assign(t=t), "y ~ t", k)
    res = segreg.fit(df.assign(t=start + step * t, y=df["y"] * scale), "y ~ t", k)
    assert res.labels.equals(plain.labels)
    assert res.status == "optimal"
    np.testing.assert_allclose(res.coef["t"] * step / scale, plain.coef["t"], rtol=1e-6)
    np.testing.assert_allclose(res.pvalues["t[0]"], plain.pvalues["t[0]"], rtol=1e-5)


def test_ties_are_not_decided_by_rounding():
    y = np.tile([0.0, 0, 1, 1], 10)
    found = {
        tuple(segreg.fit(dated(y=y * scale + shift), "y ~ 1", 3, min_size=2).breaks)
        for scale, shift in [(1, 0), (0.1, 0), (-7.3, 0.2), (1e9, 3), (1 / 3, 1)]
    }
    assert len(found) == 1


def test_known_breaks(nile):
    res = segreg.fit(nile, "flow ~ 1", breaks=[1950, 1899])
    assert (res.breaks.tolist(), res.status) == ([1899, 1950], "optimal")
    means = [nile.loc[a:b, "flow"].mean() for a, b in [(1871, 1898), (1899, 1949), (1950, 1970)]]
    np.testing.assert_allclose(res.coef["Intercept"], means)
    assert segreg.fit(nile.drop(1899), "flow ~ 1", breaks=1899).breaks.tolist() == [1900]
    assert segreg.fit(nile, "flow ~ 1", breaks=[]).k == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"breaks": [1871]}, "not inside the data"),
        ({"breaks": [1990]}, "1871 to 1970"),
        ({"breaks": [1899, 1899]}, "leaves 0 rows"),
        ({"breaks": [1899], "k": 3}, "make 2 regimes"),
        ({"breaks": [1875], "min_size": 10}, "leaves 4 rows"),
        ({"breaks": ["spring"]}, "not a date or number"),
    ],
)
def test_bad_known_breaks(nile, arguments, message):
    with pytest.raises(segreg.SegregError, match=message):
        segreg.fit(nile, "flow ~ 1", **arguments)


def test_min_size_that_just_fits(nile):
    assert positions(segreg.fit(nile, "flow ~ 1", 4, min_size=25)) == [25, 50, 75]
    with pytest.raises(segreg.OptionError, match=r"need 100 rows, but there are 99\. Use k<=3"):
        segreg.fit(nile.iloc[1:], "flow ~ 1", 4, min_size=25)
    df, formula = series(20_000, k=3)
    assert positions(segreg.fit(df, formula, 4, min_size=0.25)) == [5000, 10_000, 15_000]


@pytest.mark.parametrize("duration", ["40D", pd.Timedelta(days=40), np.timedelta64(40, "D")])
def test_min_size_as_a_duration(duration):
    df, formula = series(120, k=5)
    assert positions(segreg.fit(df, formula, 3, min_size=duration)) == [40, 80]


@pytest.mark.parametrize("duration", ["2Y", "8Q", "24M", pd.DateOffset(years=2)])
@pytest.mark.parametrize("periods", [False, True])
def test_min_size_in_calendar_months(duration, periods):
    df, formula = series(72, k=5, freq="MS")
    res = segreg.fit(df.to_period() if periods else df, formula, 3, min_size=duration)
    assert positions(res) == [24, 48]
