"""Tubes under norms, against the widths of all subsets of the rows."""

from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import spatial

import segreg

N = 10
DUAL_POWERS = {1: np.inf, 1.5: 3, 2: 2, 4: 4 / 3, np.inf: 1}


def narrowest(points, k, outliers, p):
    """A set is narrowest across a facet of the hull of its differences."""
    spread = points.std(axis=0)

    @cache
    def width(rows):
        own = points[list(rows)] / spread
        if len(own) == 0 or np.linalg.matrix_rank(own - own[0], 1e-9) < own.shape[1]:
            return 0.0
        planes = spatial.ConvexHull((own[:, None] - own).reshape(-1, own.shape[1])).equations
        lengths = np.linalg.norm(planes[:, :-1] / spread, DUAL_POWERS[p], axis=1)
        return (-planes[:, -1] / lengths).min() / 2

    return min(
        max(
            width(tuple(i for i, own in zip(kept, labels, strict=True) if own == j))
            for j in range(k)
        )
        for kept in combinations(range(len(points)), len(points) - outliers)
        for labels in product([0], *[range(k)] * (len(kept) - 1))
    )


def case(seed):
    rng = np.random.default_rng(seed)
    size, k, outliers = rng.integers(2, 4), 1 + (seed % 4 > 0), rng.integers(3)
    points = rng.normal(size=(N, size))
    if seed % 3 == 0:  # ties, and planes that are parallel to an axis
        points = rng.permuted(np.tile(np.arange(N) // 2, (size, 1)), axis=1).T + 0.0
    points *= 10.0 ** rng.integers(-2, 3, size) if seed % 2 else 1
    return points, k, outliers, list(DUAL_POWERS)[seed % 5]


@pytest.mark.parametrize("seed", range(30))
def test_tubes_equal_brute_force(seed):
    points, k, outliers, p = case(seed)
    df = pd.DataFrame(points).add_prefix("x")
    measures = {"loss": segreg.Tube(outliers=outliers), "distance": segreg.LpNorm(p)}
    res = segreg.fit(df, "x0 ~ .", k, structure="clusters", **measures)
    assert (res.status, res.method) == ("optimal", "native")
    assert res.objective == pytest.approx(narrowest(points, k, outliers, p), rel=2e-6, abs=1e-10)


@pytest.mark.parametrize("distance", ["l1", "l2"])
def test_rows_inside_the_tubes_change_nothing(distance):
    points = np.random.default_rng(5).normal(size=(N, 2))
    options = {"formula": "x1 ~ x0", "k": 2, "structure": "clusters", "loss": "max"}
    few = segreg.fit(pd.DataFrame(points).add_prefix("x"), **options, distance=distance)
    own = points[few.labels == few.labels.mode()[0]]
    inside = np.random.default_rng(6).dirichlet(np.ones(len(own)), 20_000) @ own
    df = pd.DataFrame(np.vstack([inside, points])).add_prefix("x")
    many = segreg.fit(df, **options, distance=distance)
    assert many.status == "optimal"
    assert many.objective == pytest.approx(narrowest(points, 2, 0, int(distance[1])), rel=2e-6)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_columns_in_very_different_units_are_proven(unit):
    points = np.random.default_rng(8).normal(size=(600, 3)) * [1, unit, 1]
    df, options = pd.DataFrame(points).add_prefix("x"), {"structure": "clusters", "loss": "max"}
    res = segreg.fit(df, "x0 ~ .", 2, distance="l1", **options)
    assert res.status == "optimal"
    along = [segreg.fit(df, f"{name} ~ .", 2, **options).objective for name in df]
    assert res.objective <= min(along) * (1 + 1e-6)  # each axis is one of the norm's views


@pytest.mark.parametrize("distance", ["vertical", "l2"])
def test_tubes_near_the_rounding_level_are_proven(distance):
    x, errors = np.random.default_rng(9).normal(size=(2, 40))
    df = pd.DataFrame({"x": x, "y": np.where(np.arange(40) % 2, x, 1 - x) + 1e-8 * errors})
    res = segreg.fit(df, "y ~ x", 2, structure="clusters", loss="max", distance=distance)
    assert res.status == "optimal"
    assert res.objective < 1e-8 * np.abs(errors).max()


def test_the_bound_of_a_coarse_polytope_holds():
    points = np.random.default_rng(7).normal(size=(N, 3))
    df, measures = pd.DataFrame(points).add_prefix("x"), {"loss": "max", "distance": "l2"}
    res = segreg.fit(df, "x0 ~ .", 2, structure="clusters", gap=0.4, **measures)
    assert 0 < res.bound <= narrowest(points, 2, 0, 2) <= res.objective * (1 + 1e-9)
    assert res.status == "feasible"
