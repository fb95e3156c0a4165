"""Segments under trimmed and median losses: proofs and bounds against brute force."""

import json
from functools import cache
from itertools import combinations, pairwise, product

import numpy as np
import pandas as pd
import pytest
from oracles import splits

import segreg


def series(n, seed, *, ties=False):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    y = x + rng.normal(size=n) + 4 * (np.arange(n) >= n // 2) + 20 * (rng.random(n) < 0.1)
    return pd.DataFrame({"x": x.round() if ties else x, "y": y}).rename_axis("t")


def squares(x, y):
    design = np.column_stack([np.ones(len(x)), x])
    return float(np.square(y - design @ np.linalg.lstsq(design, y)[0]).sum())


def width(x, y):
    """Return the narrowest tube's half-width: its slope is that of some two rows."""
    i, j = np.nonzero(x[:, None] < x)
    residuals = y - np.append((y[j] - y[i]) / (x[j] - x[i]), 0)[:, None] * x
    return float(np.ptp(residuals, axis=1).min() / 2)


def brute_force(df, k, min_size, dropped, cost, join):
    x, y = df["x"].to_numpy(), df["y"].to_numpy()

    @cache
    def least(a, b, drops):
        subsets = map(list, combinations(range(a, b), b - a - drops)) if drops < b - a else []
        return min((cost(x[rows], y[rows]) for rows in subsets), default=0.0)

    shares = [each for each in product(range(dropped + 1), repeat=k) if sum(each) == dropped]
    return min(
        join(least(a, b, drops) for (a, b), drops in zip(pairwise(edges), each, strict=True))
        for edges in splits(len(df), k, min_size)
        for each in shares
    )


def switch_off(monkeypatch, *steps):
    for step in steps:
        monkeypatch.setattr(f"segreg.search.ordered._Search.{step}", lambda *_: None)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(("k", "n"), [(1, 11), (2, 13), (3, 16)])
def test_proofs_need_no_good_start(k, n, ties, monkeypatch):
    switch_off(monkeypatch, "start", "shake")
    df = series(n, k, ties=ties)
    for loss, cost, join in [
        (segreg.Trimmed(n - 3), squares, sum),
        (segreg.Tube(outliers=3), width, max),
    ]:
        res = segreg.fit(df, "y ~ x", k, loss=loss, min_size=4)
        assert (res.status, res.method) == ("optimal", "native")
        assert res.objective == pytest.approx(brute_force(df, k, 4, 3, cost, join), rel=1e-6)


@pytest.mark.parametrize("loss", [segreg.Trimmed(0.9), "median"])
@pytest.mark.parametrize("seed", range(3))
def test_the_bound_from_blocks_is_below_the_proven_optimum(loss, seed, monkeypatch):
    df = series(48, seed)
    proven = segreg.fit(df, "y ~ x", 2, loss=loss)
    switch_off(monkeypatch, "prove", "shake")
    rough = segreg.fit(df, "y ~ x", 2, loss=loss)
    assert (proven.status, rough.status) == ("optimal", "feasible")
    assert 0 < rough.bound <= proven.objective <= rough.objective * (1 + 1e-6)


def test_rows_of_one_date_stay_together():
    df = series(24, 0).set_axis(pd.Index(np.arange(24) // 5, name="t"))
    for loss in segreg.Trimmed(21), "median":
        res = segreg.fit(df, "y ~ x", 2, loss=loss)
        known = [segreg.fit(df, "y ~ x", breaks=[at], loss=loss).objective for at in (1, 2, 3, 4)]
        assert (res.status, res.objective) == ("optimal", pytest.approx(min(known), rel=1e-6))


@pytest.mark.parametrize(
    "loss", [segreg.Trimmed(0.7), segreg.Trimmed(0.9, 1), "median", segreg.OWA(range(160, 0, -1))]
)
def test_rows_that_cost_nothing_do_not_move_a_break(loss, monkeypatch):
    """The rows around the step are too noisy to count, but are nearest to their own regimes."""
    switch_off(monkeypatch, "shake")
    y = np.random.default_rng(0).normal(size=160) + 20 * (np.arange(160) >= 70)
    y[66:74] += np.tile([5, -5], 4)
    res = segreg.fit(pd.Series(y).rename_axis("t"), k=2, loss=loss)
    assert list(res.breaks) == [70]
    assert 0 < res.bound <= res.objective


def test_rows_with_leverage_do_not_mislead_the_trimmed_fit():
    df = series(200, 1)
    df.iloc[5:200:14] = [15.0, -30.0]
    res = segreg.fit(df, "y ~ x", 2, loss=segreg.Trimmed(0.75))
    assert res.coef["x"].tolist() == pytest.approx([1, 1], abs=0.4)
    assert abs(res.breaks[0] - 100) <= 2


@pytest.mark.parametrize("loss", [segreg.Trimmed(0.9), "median"])
def test_no_time_still_gives_a_checked_fit(loss):
    res = segreg.fit(series(300, 0), "y ~ x", 3, loss=loss, time_limit=0)
    assert (res.status, res.k) == ("feasible", 3)


@pytest.mark.reference
@pytest.mark.parametrize("name", ["stackloss", "starscyg"])
def test_one_regime_is_no_worse_than_robustbase(name, shared):
    case = json.loads((shared / "reference" / f"trimmed_{name}.json").read_text())
    df = pd.read_csv(shared / case["data_file"])
    for fit in case["fits"]:
        trimmed = fit["criterion"] == "lts"
        loss = segreg.Trimmed(fit["h"]) if trimmed else segreg.Tube(outliers=len(df) - fit["h"])
        res = segreg.fit(df, case["formula"], 1, loss=loss)
        stored = fit["sum_h_smallest_sq" if trimmed else "hth_abs_residual"]
        assert res.objective <= stored * (1 + 1e-9)
        assert res.status == "optimal" or not fit["proven_optimal"]
