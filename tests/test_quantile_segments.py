"""Segments under the absolute and quantile losses, against plain dynamic programming."""

import json
from functools import cache

import loss_oracles as brute
import numpy as np
import pandas as pd
import pytest

import segreg
from segreg.search import quantile_costs
from segreg.search.linear import quantile_fit

KINDS = ["clear", "none", "outliers", "counts", "weights", "dates", "dummy"]


def series(kind, n, q, seed=0):
    """Return a frame, its formula and the arguments of ``fit`` that go with it."""
    rng = np.random.default_rng([seed, n, q, KINDS.index(kind)])
    x = rng.normal(size=(n, q - 1))
    if kind == "dummy" and q > 1:
        x[:, 0] = np.arange(n) > n // 2
    y = x.sum(axis=1) + rng.normal(size=n) + 3 * (np.arange(n) * 3 // n == 1) * (kind != "none")
    if kind == "outliers":
        y += (rng.random(n) < 0.08) * rng.choice([-1e6, 50, 1e3], n)
    if kind == "counts":
        x, y = x.round(), y.round()
    weights = rng.integers(0, 4, n) if kind == "weights" else np.ones(n)
    t = np.sort(rng.integers(0, n // 2, n)) if kind == "dates" else np.arange(n)
    names = [f"x{i}" for i in range(1, q)]
    df = pd.DataFrame(x, pd.Index(t, name="t"), names).assign(y=y, w=weights)
    return df, "y ~ " + (" + ".join(names) or "1"), {"weights": "w"} if kind == "weights" else {}


def least_costs(df, most, min_size, tau):
    """Return the least loss for 1 to ``most`` regimes, trying every plane through q rows."""
    x = np.column_stack([np.ones(len(df)), df.filter(like="x")])
    y, n = df["y"].to_numpy(), len(df)
    planes = y[:, None]
    if x.shape[1] == 2:
        i, j = np.nonzero(x[:, 1, None] < x[:, 1])
        slopes = np.append((y[j] - y[i]) / (x[j, 1] - x[i, 1]), 0 * y)
        i = np.append(i, np.arange(n))
        planes = np.column_stack([y[i] - slopes * x[i, 1], slopes])
    r = y[:, None] - x @ planes.T
    terms = df["w"].to_numpy()[:, None] * r * (tau - (r < 0))
    table = np.full((n + 1, n + 1), np.inf)
    for a in np.flatnonzero(~df.index.duplicated()):
        table[a, a + min_size :] = terms[a:].cumsum(axis=0)[min_size - 1 :].min(axis=1)
    best = [table[0]]
    for _ in range(most - 1):
        best.append((best[-1][:, None] + table).min(axis=0))
    return [each[-1] for each in best]


@pytest.mark.parametrize(("n", "q"), [(260, 1), (70, 2)])
@pytest.mark.parametrize("kind", KINDS)
def test_refinement_finds_the_optimum(kind, n, q, monkeypatch):
    monkeypatch.setattr("segreg.search.refinement._ROUNDS_PER_EXACT", 0)  # rounds to the end
    df, formula, arguments = series(kind, n, q)
    for tau, min_size in (0.5, 6), (0.85, 3):
        for k, optimum in enumerate(least_costs(df, 5, min_size, tau), start=1):
            loss = segreg.Quantile(tau)
            res = segreg.fit(df, formula, k, loss=loss, min_size=min_size, **arguments)
            assert (res.status, res.method) == ("optimal", "native")
            assert res.objective == pytest.approx(optimum, rel=1e-10)


def test_runs_that_the_kernel_breaks_off_go_on_where_they_were(monkeypatch):
    real = quantile_costs.grow
    monkeypatch.setattr(quantile_costs, "grow", lambda *arguments: real(*arguments[:-1], 9000.0))
    df, formula, _ = series("clear", 70, 2)
    res = segreg.fit(df, formula, 3, loss=segreg.Quantile(0.5), min_size=6)
    assert res.status == "optimal"
    assert res.objective == pytest.approx(least_costs(df, 3, 6, 0.5)[-1], rel=1e-10)


def test_three_coefficients_against_linear_programming():
    df, formula, _ = series("clear", 17, 3)
    x = np.column_stack([np.ones(17), df[["x1", "x2"]]])
    optimum = brute.best_convex(x, df["y"].to_numpy(), brute.runs(17, 3, 4))
    res = segreg.fit(df, formula, 3, loss="absolute", min_size=4)
    assert res.objective == pytest.approx(optimum, rel=1e-8)


@pytest.mark.parametrize("kind", ["clear", "outliers", "counts", "dummy"])
def test_long_runs_cost_what_a_fresh_fit_does(kind):
    """Only a long run leaves most of its rows out of the simplex method's band."""
    df, formula, _ = series(kind, 400, 3)
    x, y = np.column_stack([np.ones(400), df[["x1", "x2"]]]), df["y"].to_numpy()

    def cost(rows):
        return quantile_fit(x[rows], y[rows], np.ones(400)[rows], 0.3, None).value

    optimum = min(cost(slice(at)) + cost(slice(at, None)) for at in range(100, 301))
    res = segreg.fit(df, formula, 2, loss=segreg.Quantile(0.3), min_size=100)
    assert (res.status, res.objective) == ("optimal", pytest.approx(optimum, rel=1e-10))


@pytest.mark.parametrize("kind", ["clear", "none", "outliers", "counts"])
def test_both_searches_take_the_same_of_equal_splits(kind, monkeypatch):

    monkeypatch.setattr("segreg.search.quantile_costs.MOST_CELLS", 150)
    df = series(kind, 700, 1)[0]
    levels = segreg.fit(df, "y ~ 1", 4, loss="absolute")
    monkeypatch.setattr(
        "segreg.search.levels.LevelRefinement", segreg.search.levels.QuantileRefinement
    )
    positions = segreg.fit(df, "y ~ 1", 4, loss="absolute")
    assert list(levels.breaks) == list(positions.breaks)
    assert levels.status == positions.status == "optimal"


@cache
def long_fit(q, threads=1, scale=1.0):
    df, formula, _ = series("clear", 4000, q)
    return segreg.fit(df * scale + 5 * scale, formula, 3, loss="absolute", threads=threads)


@pytest.mark.parametrize("q", [1, 3])
def test_threads_and_units_change_nothing(q):
    for other in long_fit(q, threads=3), long_fit(q, scale=1e-8):
        assert list(other.breaks) == list(long_fit(q).breaks)
        assert other.status == "optimal"


@pytest.mark.parametrize("q", [1, 3])
def test_a_search_cut_short_keeps_a_valid_bound(q):
    df, formula, _ = series("clear", 4000, q)
    optimum = long_fit(q).objective
    for limits in {"time_limit": 0}, {"gap": 0.05}:
        res = segreg.fit(df, formula, 3, loss="absolute", **limits)
        assert res.bound <= optimum * (1 + 1e-9) <= res.objective * (1 + 2e-9)
    assert res.gap <= 0.05


@pytest.mark.reference
@pytest.mark.parametrize("name", ["nile", "stackloss", "ukdriverdeaths"])
def test_one_regime_matches_quantreg(name, shared):
    case = json.loads((shared / "reference" / f"quantile_{name}.json").read_text())
    df = pd.read_csv(shared / case["data_file"]).iloc[case["rows"][0] - 1 : case["rows"][1]]
    for fit in case["fits"]:
        res = segreg.fit(df, case["formula"], 1, loss=segreg.Quantile(fit["tau"]))
        assert res.objective == pytest.approx(fit["objective"], rel=1e-9)
        if not fit["maybe_nonunique"]:
            assert res.params.tolist() == pytest.approx(fit["coef"], rel=1e-7)
