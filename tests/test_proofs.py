"""The trees on rows and on planes: each alone and with no start, and then as users meet them."""

from functools import cache

import loss_oracles as brute
import norm_oracles
import numpy as np
import pandas as pd
import pytest
import test_contract as contract

import segreg
from segreg.search.budget import Budget
from segreg.search.plane_tree import PlaneTree
from segreg.search.row_tree import RowTree

TREES = {"rows": RowTree, "planes": PlaneTree}
ADDITIVE = {name: contract.CONVEX[name] for name in ("squares", "absolute", "quantile")}


def fit(df, formula, k, **keywords):
    return segreg.fit(df, formula, k, structure="clusters", **keywords)


@pytest.fixture
def alone(monkeypatch):
    """Return a ``fit`` that has one tree only, and no local search to hide a wrong bound."""

    def run(tree, *arguments, **keywords):
        with monkeypatch.context() as patch:
            patch.setattr("segreg.search.local.LocalSearch.run", lambda self, *_: self.best)
            other = TREES["planes" if tree == "rows" else "rows"]
            patch.setattr(other, "can_prove", lambda *_: False)
            res = fit(*arguments, method="native", **keywords)
        assert res.status == "optimal"
        return res

    return run


def noise(n, d=1, seed=0):
    rng = np.random.default_rng([n, d, seed])
    df = pd.DataFrame(rng.normal(size=(n, d + 1)), columns=[*"abcd"[:d], "y"])
    return df.assign(w=rng.integers(0, 4, n), g=rng.permutation(np.arange(n) % 5))


def arrays(df):
    return np.column_stack([np.ones(len(df)), df["a"]]), df["y"].to_numpy()


@pytest.mark.parametrize(
    ("tree", "name"),
    [("rows", name) for name in (*ADDITIVE, "trimmed", "trimmed absolute")]
    + [("planes", name) for name in (*contract.CONVEX, "trimmed", "trimmed absolute", "falling")],
)
def test_a_tree_finds_and_proves_the_optimum(alone, tree, name):
    arguments, keywords, optimum = contract.case(name, "clusters")
    res = alone(tree, *arguments, loss=keywords["loss"])
    assert res.objective == pytest.approx(optimum, rel=2e-6)


@cache
def weighted_groups(name, min_size):
    df = noise(17)
    every = [each[df["g"]] for each in brute.partitions(5, 2)]
    allowed = [labels for labels in every if np.bincount(labels).min() >= min_size]
    weights = df["w"].to_numpy(float)
    return df, brute.best_convex(*arrays(df), allowed, weights=weights, **ADDITIVE[name][1])


@pytest.mark.parametrize(("tree", "min_size"), [("rows", 1), ("planes", 1), ("rows", 8)])
@pytest.mark.parametrize("name", ADDITIVE)
def test_weights_and_groups(alone, tree, name, min_size):
    df, optimum = weighted_groups(name, min_size)
    keywords = {"loss": ADDITIVE[name][0], "weights": "w", "group": "g", "min_size": min_size}
    assert alone(tree, df, "y ~ a", 2, **keywords).objective == pytest.approx(optimum, rel=2e-6)


def test_a_min_size_that_binds(alone):
    df = noise(9).eval("y = y + 30 * (index == 4)")
    optimum = brute.best_convex(*arrays(df), brute.partitions(9, 2, 4), power=2)
    assert alone("rows", df, "y ~ a", 2, min_size=4).objective == pytest.approx(optimum)
    assert fit(df, "y ~ a", 2).objective < 0.9 * optimum


def test_rows_left_out_count_towards_min_size(alone):
    df = noise(8, seed=1).eval("y = y + 30 * (index == 4)")
    optimum = brute.best_of_nearest(*arrays(df), brute.partitions(8, 2, 4), 7, power=2)
    res = alone("rows", df, "y ~ a", 2, min_size=4, loss=segreg.Trimmed(7))
    assert res.objective == pytest.approx(optimum)


@pytest.mark.parametrize("name", norm_oracles.VERTICES)
def test_polyhedral_norms(alone, name):
    df = noise(7, seed=2)
    distance = segreg.BlockNorm(norm_oracles.HEXAGON) if name == "block" else name
    optimum = norm_oracles.best_two_lines(df[["a", "y"]].to_numpy(), name, 7, power=2)
    for tree in TREES:
        res = alone(tree, df, "y ~ a", 2, distance=distance)
        assert res.objective == pytest.approx(optimum, rel=2e-6)


@pytest.mark.parametrize("name", ["max", "kcentrum"])
def test_ordered_losses_in_a_norm(alone, name):
    df, ranks = noise(6, seed=3), contract.CONVEX[name][1]["ranks"][1:]
    optimum = norm_oracles.best_two_lines(df[["a", "y"]].to_numpy(), "l1", 6, ranks=ranks)
    res = alone("planes", df, "y ~ a", 2, distance="l1", loss=contract.CONVEX[name][0])
    assert res.objective == pytest.approx(optimum, rel=2e-6)


def test_orthogonal_squares_are_proven_and_not_only_bracketed(alone):
    df = noise(9)
    points = df[["a", "y"]].to_numpy()

    def cost(part):
        return np.linalg.eigvalsh((part - part.mean(axis=0)).T @ (part - part.mean(axis=0)))[0]

    optimum = min(cost(points[z == 0]) + cost(points[z == 1]) for z in brute.partitions(9, 2))
    res = alone("planes", df, "y ~ a", 2, distance="l2")
    assert res.objective == pytest.approx(optimum, rel=2e-6)


def test_the_median_of_one_line_in_a_round_norm(alone):
    df = noise(9, seed=4)
    found = norm_oracles.best_line(df[["a", "y"]].to_numpy(), "l3", np.eye(9)[4])
    res = alone("planes", df, "y ~ a", 1, distance=segreg.LpNorm(3), loss="median")
    assert res.objective <= found * (1 + 1e-6)


AWKWARD = {
    "noise": lambda df: df,
    "whole numbers": lambda df: (1.5 * df).round(),
    "duplicates": lambda df: df.iloc[np.arange(len(df)) % 13],
    "mistyped": lambda df: df.eval("a = a * (1 + 99 * (index == 3))"),
    "precise": lambda df: df.eval("y = 1e-6 * y + a * (2 * (g > 1) - 1)"),
}


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("loss", ["squares", "absolute", segreg.Trimmed(21)], ids=str)
def test_the_trees_agree_beyond_brute_force(alone, kind, loss):
    df = AWKWARD[kind](noise(24)).reset_index(drop=True)
    rows, planes = (alone(tree, df, "y ~ a", 2, loss=loss).objective for tree in TREES)
    assert rows == pytest.approx(planes, rel=2e-6)


@pytest.mark.parametrize("loss", ["squares", "absolute"])
def test_a_dummy_and_a_redundant_column(loss):
    df = noise(8).eval("b = 1.0 * (g > 2)\nc = 2 * a - b")
    x = np.column_stack([np.ones(8), df[["a", "b"]]])
    optimum = brute.best_convex(x, df["y"].to_numpy(), brute.partitions(8, 2), **ADDITIVE[loss][1])
    res = fit(df, "y ~ a + b + c", 2, loss=loss)
    assert (res.status, res.method) == ("optimal", "native")
    assert res.objective == pytest.approx(optimum, rel=1e-6)


def test_more_clusters_than_exact_lines():
    res = fit(noise(30).eval("y = a * (g > 1)"), "y ~ a", 4)
    assert (res.status, res.labels.nunique()) == ("optimal", 4)
    assert res.objective < 1e-20


@pytest.mark.parametrize("loss", ["absolute", segreg.KCentrum(15)], ids=str)
def test_bounds_stay_below_the_optimum_on_the_way(loss):
    df = noise(36)
    statement = segreg.Model(df, "y ~ a", 2, structure="clusters", loss=loss)._statement
    problem, unit = statement.problem, statement.design.outer_loss(1, 1)
    optimum = fit(df, "y ~ a", 2, loss=loss).objective / unit
    rows = RowTree(problem, problem.structure, 2, Budget(np.inf))
    planes, bounds = PlaneTree(problem, problem.structure, 2, Budget(np.inf)), []
    for _ in range(3):
        for tree in (rows, planes):
            tree.run(2e5, optimum)
            bounds.append(tree.bound)
    planes.retreat(0.5)
    planes.run(1e8, optimum)
    assert 0 < max(bounds) < optimum
    assert 0 < planes.bound < optimum
    assert 0 < rows.bound_in_parts(1e8) < optimum


def test_a_hopeless_proof_keeps_the_start_and_has_a_bound(monkeypatch):
    monkeypatch.setattr("segreg.search.proofs._TRIAL", 1e7)
    monkeypatch.setattr("segreg.search.proofs._BOUNDING", 3e7)
    monkeypatch.setattr("segreg.search.proofs._SEARCHES", ((0, 1e7, 2), (1e9, 5e7, 5)))
    one, two = (fit(noise(150, 4), "y ~ a + b + c + d", 2, threads=t) for t in (1, 2))
    assert (one.status, one.method) == ("feasible", "native")
    assert 0 < one.bound < one.objective
    assert (one.objective, one.bound) == (two.objective, two.bound)


def test_a_time_limit_of_zero_and_a_gap():
    df = noise(80)
    exact = fit(df, "y ~ a", 2)
    for res in (fit(df, "y ~ a", 2, time_limit=0), rough := fit(df, "y ~ a", 2, gap=0.2)):
        assert res.bound <= exact.objective <= res.objective * (1 + 1e-9)
    assert exact.status == "optimal"
    assert rough.gap <= 0.2 + 1e-8


def test_large_tables_go_to_local_search():
    assert fit(noise(400, 3), "y ~ a + b + c", 2, time_limit=0.01).method == "heuristic"


@pytest.mark.reference
@pytest.mark.parametrize(
    ("name", "k", "keywords", "optimum"),
    [
        ("co2data", 2, {}, 79.190450),
        ("co2data", 3, {}, 22.224449),
        ("eilon50", 2, {}, 95.624214),
        ("eilon50", 3, {}, 34.527170),
        ("eilon50", 4, {}, 16.351830),
        ("tonedata", 2, {}, 0.902889),
        ("npreg", 2, {}, 4962.269),
        ("co2data", 2, {"loss": "absolute"}, 38.723869),
        ("eilon50", 2, {"loss": "absolute"}, 56.607434),
    ],
)
def test_known_optima_are_proven_by_default(shared, name, k, keywords, optimum):
    df = pd.read_csv(shared / f"data/clusterwise/{name}.csv")
    res = fit(df, f"{df.columns[1]} ~ {df.columns[0]}", k, **keywords)
    assert (res.status, res.method) == ("optimal", "native")
    assert res.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.reference
@pytest.mark.parametrize("distance", ["vertical", "l1"])
@pytest.mark.parametrize("loss", ["absolute", segreg.KCentrum(25), segreg.Centdian(0.9), "max"])
def test_two_lines_through_eilon50_are_proven(shared, alone, loss, distance):
    df = pd.read_csv(shared / "data/clusterwise/eilon50.csv")
    res = fit(df, "y ~ x", 2, loss=loss, distance=distance)
    assert (res.status, res.method) == ("optimal", "native")
    unaided = alone("planes", df, "y ~ x", 2, loss=loss, distance=distance)
    assert res.objective == pytest.approx(unaided.objective, rel=2e-6)


def test_a_bound_above_a_known_fit_proves_nothing(monkeypatch):
    monkeypatch.setattr(RowTree, "bound", 1e9)
    res = fit(noise(9), "y ~ a", 2, method="native")
    assert (res.status, res.bound) == ("feasible", 0)
