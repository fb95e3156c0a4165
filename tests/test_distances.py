"""Norm distances: the geometry of results, units, refusals and edits."""

from itertools import combinations

import linopy
import numpy as np
import pandas as pd
import pytest
from norm_oracles import HEXAGON, best_line

import segreg

NORMS = [("l1", 1), ("l2", 2), ("linf", np.inf), (segreg.LpNorm(3), 3)]


def cloud(n=40, d=2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, d)) * np.arange(1, d + 1) + 5
    df = pd.DataFrame(x, columns=list("abcdefghij"[:d]), index=rng.permutation(n))
    return df.assign(y=x @ rng.uniform(-2, 2, d) + rng.normal(size=n))


@pytest.mark.parametrize("standardize", [False, True])
def test_l2_squares_is_orthogonal_regression(standardize):
    df = cloud(d=3) * [1, 30, 0.1, 2]
    res = segreg.fit(df, "y ~ .", 1, distance="l2", standardize=standardize)
    units = df.std(ddof=0) if standardize else 1
    _, values, vectors = np.linalg.svd((df - df.mean()) / units)
    normal = np.asarray(vectors[-1] / units)
    assert (res.objective, res.status) == (pytest.approx(values[-1] ** 2), "optimal")
    np.testing.assert_allclose(res.params[1:], -normal[:-1] / normal[-1])
    np.testing.assert_allclose(res.resid, df["y"] - res.predict(df), atol=1e-9)
    assert res.gcod == pytest.approx(1 - values[-1] ** 2 / ((df / units)["y"].var(ddof=0) * 40))


@pytest.mark.parametrize(("distance", "p"), NORMS)
@pytest.mark.parametrize("k", [1, 2])
def test_projections_are_the_nearest_points_of_the_planes(distance, p, k):
    df = cloud(30)
    res = segreg.fit(df, "y ~ .", k, structure="clusters", distance=distance, method="heuristic")
    planes, moved = res.hyperplanes.loc[res.labels].to_numpy(), res.project()
    assert list(res.hyperplanes) == ["Intercept", "a", "b", "y"]
    np.testing.assert_allclose(planes[:, 0] + (planes[:, 1:] * moved).sum(axis=1), 0, atol=1e-9)
    np.testing.assert_allclose(np.linalg.norm(df - moved, p, axis=1), res.distances, atol=1e-9)
    dual = 1 / (1 - 1 / p) if p > 1 else np.inf
    np.testing.assert_allclose(np.linalg.norm(planes[:, 1:], dual, axis=1), 1)
    assert res.objective == pytest.approx((res.distances**2).sum())
    pd.testing.assert_frame_equal(res.project(df), moved)
    pd.testing.assert_series_equal(res.classify(df), res.labels)
    nudged = (res.project(df.assign(b=df["b"] + 1e-6)) - moved)["y"] / 1e-6
    np.testing.assert_allclose(nudged, res.marginal_effects.loc[res.labels, "b"], atol=1e-6)


def test_at_vertical_distance_only_the_response_moves():
    df = cloud().sort_index().rename_axis("t")
    res = segreg.fit(df, "y ~ a + b", 2)
    pd.testing.assert_frame_equal(res.project(), df.assign(y=res.fittedvalues), check_names=False)
    pd.testing.assert_frame_equal(res.marginal_effects, res.coef[["a", "b"]])
    np.testing.assert_allclose(res.hyperplanes, (-res.coef).assign(y=1))


@pytest.mark.parametrize("distance", ["l1", "l2", "linf"])
@pytest.mark.parametrize("loss", ["squares", "absolute"])
def test_a_plane_may_be_parallel_to_the_response(distance, loss):
    steps = np.arange(1.0, 9)
    df = pd.DataFrame({"x": [*steps, *np.full(8, 20.0)], "y": [*2 * steps, *steps**2]})
    res = segreg.fit(df, "y ~ x", 2, structure="clusters", distance=distance, loss=loss)
    assert (res.objective, res.status) == (pytest.approx(0, abs=1e-9), "optimal")
    np.testing.assert_allclose(res.coef, [[0, 2], [np.nan, np.nan]], atol=1e-9)
    np.testing.assert_allclose(res.hyperplanes.loc[1].abs(), [20, 1, 0])
    assert res.resid.isna().tolist() == [False] * 8 + [True] * 8
    assert res.classify(pd.DataFrame({"x": [19.0], "y": [0.0]})).tolist() == [1]
    assert "Parallel to the response's axis" in str(res.summary())


def test_gcod_raises_the_norm_factor_to_the_power():
    df = cloud(d=1)
    res = segreg.fit(df, "y ~ a", 1, distance=segreg.BlockNorm(HEXAGON))
    flat = ((df["y"] - df["y"].mean()) ** 2).sum() / 2**2
    assert res.gcod == res.gcod_regimes == pytest.approx(1 - res.objective / flat)


@pytest.mark.parametrize(("distance", "p"), NORMS[1::2])
def test_one_plane_in_space_is_proven(distance, p):
    df = cloud(25, seed=3)
    res = segreg.fit(df, "y ~ .", 1, distance=distance, loss="absolute")

    def loss(normal):
        heights = df.to_numpy() @ normal / np.linalg.norm(normal, p / (p - 1))
        return np.abs(heights - np.median(heights)).sum()

    # Some best plane passes through three rows, since the loss is linear between those planes.
    trios = df.to_numpy()[list(combinations(range(len(df)), 3))]
    found = min(map(loss, np.cross(trios[:, 1] - trios[:, 0], trios[:, 2] - trios[:, 0])))
    assert res.status == "optimal"
    assert res.objective == pytest.approx(found, rel=1e-6)


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_norms_are_in_the_users_units_unless_standardized(factor):
    df = cloud(12, d=1)
    other = df.assign(a=(df["a"] - 5) * factor)
    plain, scaled = (
        segreg.fit(each, "y ~ a", 1, distance="l2", loss="absolute", standardize=True)
        for each in (df, other)
    )
    scores = ((df - df.mean()) / df.std(ddof=0)).to_numpy()
    assert plain.objective == pytest.approx(best_line(scores, "l2", np.ones(12)), rel=1e-5)
    assert scaled.objective == pytest.approx(plain.objective, rel=1e-6)
    formula = "a ~ y" if factor < 1 else "y ~ a"  # moves along the other axis are far dearer
    limit = segreg.fit(other, formula, 1, loss="absolute").objective
    raw = segreg.fit(other, "y ~ a", 1, distance="l2", loss="absolute")
    assert (raw.objective, raw.status) == (pytest.approx(limit, rel=1e-5), "optimal")


def test_constraints_on_hyperplanes_are_honoured(solver):
    df = pd.DataFrame({"a": [0.0, 1, 2, 3, 4], "y": [0.0, 3, 5, 9, 13]})
    model = segreg.Model(df, "y ~ a", 1, distance="l1", loss="absolute")
    planes, free = model.hyperplanes, model.fit(solver=solver)
    np.testing.assert_allclose(planes.solution, free.hyperplanes, atol=1e-7)
    model.add_constraints(planes.sel(term="a", drop=True) + planes.sel(term="y", drop=True) >= 0)
    res = model.fit(solver=solver)  # the slope is at most 1
    lines = [(df["y"] - s * df["a"], max(abs(s), 1)) for s in np.linspace(-50, 1, 52)]
    best = min((r - r.median()).abs().sum() / size for r, size in lines)
    assert res.objective == pytest.approx(min(best, 6.0))  # 6 is the loss of an upright line
    assert res.objective > free.objective
    assert res.status.startswith("optimal")
    str(res.summary())
    with pytest.raises(segreg.OptionError, match="hyperplanes instead"):
        model.coef  # noqa: B018


def test_a_block_takes_a_norm():
    df, m = cloud(7, d=1), linopy.Model()
    problem = {"structure": "clusters", "loss": "absolute", "distance": "linf"}
    block = segreg.add_regression(m, df, "y ~ a", 2, **problem)
    m.add_objective(block.loss)
    m.solve("highs", output_flag=False)
    expected = segreg.fit(df, "y ~ a", 2, **problem).objective
    assert block.results().objective == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ a", {"structure": "segments"}, "needs structure='clusters'"),
        ("y ~ a - 1", {}, "needs an intercept"),
        ("y ~ a + kind", {}, "categorical term 'kind'"),
        ("y ~ a + flag", {}, "flag has 2 distinct values"),
        ("y ~ a", {"loss": segreg.Quantile(0.3)}, "no sign"),
        ("y ~ a", {"shared": "a"}, "shared and coef_bounds"),
        ("y ~ a", {"k": "auto"}, "k cannot be chosen"),
        ("y ~ I(a * 1e12)", {}, "standardize=True"),
        ("y ~ a + b", {"distance": segreg.BlockNorm(HEXAGON)}, "needs 3"),
        ("y ~ a", {"distance": "L2"}, "Did you mean 'l2'"),
    ],
)
def test_refusals(formula, arguments, message):
    df = cloud().assign(kind=list("pqrs") * 10, flag=[0.0, 1] * 20)
    with pytest.raises(segreg.SegregError, match=message):
        segreg.fit(df, formula, **{"k": 2, "structure": "clusters", "distance": "l2", **arguments})


@pytest.mark.parametrize("vertices", [[], [1, 2], [(1, 1), (2, 2)], [(1, 0), (0,)], [("a", 1)]])
def test_a_block_norm_needs_a_full_ball(vertices):
    with pytest.raises(segreg.OptionError, match="vertices of a BlockNorm"):
        segreg.BlockNorm(vertices)


def test_collinear_regressors_are_refused_since_their_plane_would_fit_exactly():
    df = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["celsius", "y"])
    df["fahrenheit"] = 32 + 1.8 * df["celsius"]
    with pytest.raises(segreg.DataError, match="fahrenheit is a linear function"):
        segreg.fit(df, "y ~ celsius + fahrenheit", 1, distance="l2")
