"""Recurring regimes: every method against brute force, the two extremes, and the results."""

from functools import cache
from itertools import groupby, product

import linopy
import loss_oracles as brute
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from test_contract import ANY, CONVEX, LOSSES, NEAREST, N

import segreg
from segreg import Recurring
from segreg.problem.spells import Spells
from segreg.problem.structures import Segments


def spells(n, k, max_breaks, min_size, labelled=False):
    for labels in brute.partitions(n, k, labelled=labelled):
        sizes = [len(list(run)) for _, run in groupby(labels)]
        if len(sizes) <= max_breaks + 1 and min(sizes) >= min_size:
            yield labels


def noise(seed, n):
    values = np.random.default_rng(seed).normal(size=(n, 2))
    df = pd.DataFrame(values, columns=["x", "y"]).rename_axis("t")
    return df, np.column_stack([np.ones(n), df["x"]]), df["y"].to_numpy()


def switching(n=400, size=2.0, seed=0):
    rng = np.random.default_rng(seed)
    regime, x = np.arange(n) * 8 // n % 2, rng.normal(size=n)
    y = 1 + x - size * regime * (1 - x / 2) + rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": y}, pd.date_range("2020", periods=n, name="day")), regime


@cache
def case(name):
    df, x, y = noise([LOSSES.index(name), 5], N)
    constant, every = name in ANY or name == "median", list(spells(N, 2, 2, 2))
    x = x[:, : 2 - constant]
    if name in CONVEX:
        loss, optimum = CONVEX[name][0], brute.best_convex(x, y, every, **CONVEX[name][1])
    elif name in NEAREST:
        loss, kept, inner = NEAREST[name]
        optimum = brute.best_of_nearest(x, y, every, kept, **inner)
    else:
        loss, optimum = ANY[name][0], brute.best_of_two_constants(y, ANY[name][1], every)
    keywords = {"structure": Recurring(2), "loss": loss, "min_size": 2}
    return (df, "y ~ 1" if constant else "y ~ x", 2), keywords, optimum


@pytest.mark.parametrize("name", ["squares", "quantile", "trimmed absolute", "range"])
def test_the_full_model(name):
    arguments, keywords, optimum = case(name)
    res = segreg.fit(*arguments, **keywords, method="milp")
    assert res.objective == pytest.approx(optimum, rel=1e-6, abs=1e-9)
    assert res.status.startswith("optimal")


@pytest.mark.parametrize(
    ("name", "method"), [*product(LOSSES, ["native"]), *product(["squares", "max"], ["heuristic"])]
)
def test_methods_without_a_solver(name, method):
    arguments, keywords, optimum = case(name)
    res = segreg.fit(*arguments, **keywords, method=method)
    assert res.bound <= optimum * (1 + 1e-6) + 1e-9 <= res.objective * (1 + 2e-6) + 2e-9
    assert name in ANY or res.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize(("k", "max_breaks", "min_size"), [(2, 2, 1), (2, 4, 2), (3, 3, 2)])
def test_the_formulation_alone_finds_the_optimum(k, max_breaks, min_size, monkeypatch):
    monkeypatch.setattr("segreg.search.local.LocalSearch.run", lambda self, *_: self.best)
    df, x, y = noise(max_breaks, 9)
    optimum = brute.best_convex(x[:, :1], y, spells(9, k, max_breaks, min_size))
    keywords = {"structure": Recurring(max_breaks), "min_size": min_size, "loss": "absolute"}
    res = segreg.fit(df, "y ~ 1", k, **keywords, method="milp")
    assert res.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize(
    ("n", "k", "max_breaks", "min_size"),
    [(12, 2, 3, 2), (12, 2, 5, 1), (11, 2, 9, 3), (9, 3, 4, 1)],
)
def test_the_tree_alone_finds_the_optimum(n, k, max_breaks, min_size, monkeypatch):
    monkeypatch.setattr("segreg.search.local.LocalSearch.run", lambda self, *_: self.best)
    monkeypatch.setattr("segreg.solve.recurring._relax", lambda *_: 0.0)
    every = list(spells(n, k, max_breaks, min_size))
    for seed in range(4):
        df, x, y = noise(seed, n)
        df["w"] = weights = 1 + seed * np.arange(n) % 3
        keywords = {"structure": Recurring(max_breaks), "min_size": min_size, "weights": "w"}
        res = segreg.fit(df, "y ~ x", k, **keywords)
        optimum = brute.best_convex(x, y, every, power=2, weights=weights)
        assert (res.objective, res.status) == (pytest.approx(optimum), "optimal")
        assert res.labels.unique().tolist() == list(range(k))


@pytest.mark.parametrize("size", [0, 0.3, 2])
def test_discarding_cells_of_a_long_series_keeps_the_optimum(size, monkeypatch):
    monkeypatch.setattr("segreg.search.local.LocalSearch.run", lambda self, *_: self.best)
    n, df = 1200, noise(4, 1200)[0]
    df["y"] += size * (df.index // 400) ** 2  # the segments' best breaks are not the spells'
    y = (df["y"] - df["y"].mean()).to_numpy()
    sums, (start, end) = np.append(0, y.cumsum()), np.triu_indices(n + 1, 30)
    allowed = (start >= 30) & ((end <= n - 30) | (end == n))
    rows, inside = (end - start)[allowed], (sums[end] - sums[start])[allowed]
    optimum = y @ y - (inside**2 * n / rows / (n - rows)).max()
    res = segreg.fit(df, "y ~ 1", 2, structure=Recurring(2))
    assert (res.objective, res.status) == (pytest.approx(optimum, rel=1e-9), "optimal")


@pytest.mark.parametrize("seed", range(3))
def test_shared_terms_and_bounds_on_one_regime_are_proven(seed):
    df, x, y = noise(seed, 9)
    keywords = {"structure": Recurring(3), "min_size": 2}
    every = list(spells(9, 2, 3, 2, labelled=True))

    def best(columns):
        return min(brute.convex_fit(np.column_stack(columns(z)), y, power=2) for z in every)

    res = segreg.fit(df, "y ~ x", 2, **keywords, shared="x")
    assert (res.objective, res.status) == (pytest.approx(best(lambda z: [x, z])), "optimal")
    res = segreg.fit(df, "y ~ x", 2, **keywords, coef_bounds={"x[0]": (0, 0)})
    optimum = best(lambda z: [1 - z, z[:, None] * x])
    assert (res.objective, res.status) == (pytest.approx(optimum), "optimal")


def test_the_cheapest_spells_and_what_is_allowed():
    rng, cuts = np.random.default_rng(0), np.array([0, 1, 3, 4, 5, 7, 8, 9, 10])
    segments = Segments(cuts, np.searchsorted(cuts, cuts + 2))
    for most in (2, 3, 4):
        structure, allowed = Spells(segments, most), list(spells(10, 2, most - 1, 2, True))
        allowed = [z for z in allowed if z[1] == z[2] and z[5] == z[6]]
        assert len(allowed) == sum(
            structure.allows(np.array(z), 2) for z in product(range(2), repeat=10)
        )
        for costs in rng.random((20, 10, 2)):
            labels = structure.cheapest(costs)
            least = min(costs[np.arange(10), z].sum() for z in allowed)
            assert structure.allows(labels, 2)
            if least <= costs.sum(axis=0).min():  # else a regime had to be forced in
                assert costs[np.arange(10), labels].sum() == pytest.approx(least)


def test_very_many_spells_are_limited_by_a_price():
    cuts, costs = np.arange(20_001), np.random.default_rng(0).random((20_000, 2))
    structure = Spells(Segments.at(cuts), 500)
    labels = structure.cheapest(costs)
    assert structure.allows(labels, 2)
    assert np.count_nonzero(np.diff(labels)) > 490


@pytest.mark.parametrize("loss", ["squares", "max"])
def test_the_extremes_are_segments_and_clusters(loss):
    df, method = noise(1, 40)[0], "native" if loss == "max" else "auto"
    res, segments = (
        segreg.fit(df, "y ~ x", 3, structure=s, loss=loss) for s in (Recurring(2), None)
    )
    assert (res.objective, res.status) == (pytest.approx(segments.objective), "optimal")
    assert loss == "max" or res.labels.equals(segments.labels)
    res, clusters = (
        segreg.fit(df[:12], "y ~ x", 2, structure=s, loss=loss, min_size=1, method=method)
        for s in (Recurring(11), "clusters")
    )
    assert (res.objective, res.status) == (pytest.approx(clusters.objective), "optimal")


def test_eight_spells_of_5000_rows_are_found_and_proven():
    df, regime = switching(5000, 1.2)
    res = segreg.fit(df, "y ~ x", 2, structure=Recurring(7))
    assert (res.labels == regime).mean() > 0.99
    assert res.status == "optimal"
    assert segreg.fit(df, "y ~ x", 8).objective < res.objective


def test_spare_breaks_are_left_unused_and_the_bound_is_that_of_segments():
    df, _ = switching(800)
    res = segreg.fit(df, "y ~ x", 2, structure=Recurring(12))
    assert len(res.breaks) == 7
    assert (res.bound, res.status) == (pytest.approx(segreg.fit(df, "y ~ x", 13).ssr), "feasible")


def test_results_list_spells_and_route_by_date():
    df, _ = switching()
    res = segreg.fit(df.sample(frac=1, random_state=0), "y ~ x", 2, structure=Recurring(7))
    table = res.regimes
    assert table["regime"].tolist() == [0, 1] * 4
    assert res.breaks.tolist() == table["start"][1:].tolist()
    for regime, start, end, nobs, loss in table.itertuples(index=False):
        assert res.labels[df.loc[start:end].index].tolist() == [regime] * nobs
        assert loss == pytest.approx((res.resid[df.loc[start:end].index] ** 2).sum())
    np.testing.assert_allclose(res.predict(df), res.fittedvalues[df.index])
    future = pd.DataFrame({"x": 0.0}, pd.to_datetime(["2019-01-01", "2030-01-01", None]))
    np.testing.assert_allclose(res.predict(future), [*res.coef["Intercept"], np.nan])
    assert res.to_xarray()["nobs"].values.tolist() == np.bincount(res.labels).tolist()
    text = str(res.summary())
    assert "7 of at most 7" in text
    assert max(map(len, text.splitlines())) <= 80


def test_standard_errors_only_for_spells_that_stand_out():
    df, _ = switching()
    res = segreg.fit(df, "y ~ x", 2, structure=Recurring(7), cov_type="HC1")
    ols = sm.OLS.from_formula("y ~ x", df[res.labels == 1]).fit(cov_type="HC1")
    np.testing.assert_allclose(res.bse.iloc[2:], ols.bse)
    res = segreg.fit(switching(size=0)[0], "y ~ x", 2, structure=Recurring(3))
    assert res.bse.isna().all()
    assert "differ too little" in " ".join(str(res.summary()).split())


def test_rows_of_one_date_stay_together_in_every_method():
    df = noise(3, 12)[0].set_axis(pd.Index(np.arange(12) // 2, name="t"))
    every = [np.repeat(z, 2) for z in spells(6, 2, 3, 1)]
    optimum = brute.best_convex(np.ones((12, 1)), df["y"].to_numpy(), every, ranks=np.eye(12)[-1])
    for method in ("native", "milp", "row_generation"):
        res = segreg.fit(df, "y ~ 1", 2, structure=Recurring(3), loss="max", method=method)
        assert res.objective == pytest.approx(optimum)
        assert res.regimes["loss"].max() == pytest.approx(optimum)


def test_a_panel_shares_its_spells_and_counts_dates():
    df = pd.concat([switching(80, seed=seed)[0].assign(firm=seed) for seed in range(6)])
    keywords = {"structure": Recurring(7), "group": "firm", "min_size": 10}
    res = segreg.fit(df, "y ~ x", 2, **keywords)
    assert res.breaks.equals(df.index[10:80:10])
    assert res.bse.notna().all()
    with pytest.raises(segreg.OptionError, match="least-squares segments"):
        segreg.fit(df, "y ~ x + C(firm)", 2, **keywords)


def test_edits_and_blocks(semantics):
    df, x, y = noise(2, 8)
    keywords = {"structure": Recurring(3), "min_size": 2, "loss": "absolute"}
    every = list(spells(8, 2, 3, 2, labelled=True))
    model = segreg.Model(df, "y ~ 1", 2, **keywords)
    model.add_constraints(model.assign.sel(t=[0, 7], regime=1) == 1)
    optimum = brute.best_convex(x[:, :1], y, [z for z in every if z[0] == z[7] == 1])
    res = model.fit()
    assert (res.objective, res.labels[0]) == (pytest.approx(optimum), 1)
    m = linopy.Model()
    block = segreg.add_regression(m, df, "y ~ 1", 2, **keywords)
    m.add_objective(block.loss)
    m.solve(solver_name="highs", output_flag=False)
    assert block.results().objective == pytest.approx(brute.best_convex(x[:, :1], y, every))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"k": "auto"}, "cannot be chosen for recurring"),
        ({"k": 5}, r"Use Recurring\(4\)"),
        ({"breaks": ["2020-03-01"]}, "its own breaks"),
        ({"distance": "l1"}, "needs structure='clusters'"),
        ({"min_size": 300}, "smaller min_size"),
        ({"structure": "recurring"}, r"Recurring\(5\)"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(segreg.OptionError, match=message):
        segreg.fit(switching()[0], "y ~ x", **{"k": 2, "structure": Recurring(3), **keywords})
