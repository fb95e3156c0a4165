"""The native methods for tubes, against brute force and the full model."""

import os
from functools import cache
from itertools import combinations, pairwise

import loss_oracles as brute
import numpy as np
import pandas as pd
import pytest
from oracles import series, splits
from scipy import optimize
from test_clusters import lines

import segreg
from segreg.search import tubes

KINDS = ["plain", "duplicates", "collinear", "integers", "exact"]


def small(seed):
    rng, kind = np.random.default_rng(seed), KINDS[seed % 5]
    n, k, d = int(rng.integers(7, 10)), 2 + (seed % 7 == 0), 1 + (seed % 3 == 0)
    table = rng.normal(size=(n, d + 1))
    if kind == "duplicates":
        table[:3] = table[3:6] * [*[1] * d, seed % 2]
    elif kind == "collinear":
        table = np.column_stack([1 - 2 * table[:, 0], table])
    elif kind == "integers":
        table = table.round()
    elif kind == "exact":
        table[:, -1] = (table[:, 0] + 0.3) * rng.choice([1, -2], n)
    df = pd.DataFrame(table).add_prefix("x").rename(columns={f"x{table.shape[1] - 1}": "y"})
    return df.rename_axis("t"), k, np.column_stack([np.ones(n), table[:, :-1]]), table[:, -1]


def widths(x, y):
    """Return the Chebyshev width of any rows: by duality, the most over minimal dependent sets."""
    circuits = {}
    for size in range(2, np.linalg.matrix_rank(x) + 2):
        for rows in combinations(range(len(y)), size):
            left, values, _ = np.linalg.svd(x[list(rows)])
            if (values > 1e-9).sum() == size - 1:
                circuits[sum(1 << i for i in rows)] = (
                    abs(left[:, -1] @ y[list(rows)]) / np.abs(left[:, -1]).sum()
                )
    masks, values = np.array([0, *circuits]), np.array([0.0, *circuits.values()])
    return cache(lambda mask: values[masks & mask == masks].max())


def best_clusters(width, n, k, outliers=0):
    @cache
    def best(mask, left):
        if left == 1:
            return width(mask)
        part, least = mask, np.inf
        while part:
            least, part = (
                min(least, max(width(part), best(mask ^ part, left - 1))),
                (part - 1) & mask,
            )
        return least if mask else 0.0

    return min(
        best(2**n - 1 - sum(1 << i for i in out), k) for out in combinations(range(n), outliers)
    )


@pytest.mark.parametrize("batch", range(10))
def test_clusters_equal_brute_force(batch):
    for seed in range(50 * batch, 50 * batch + 50):
        df, k, x, y = small(seed)
        res = segreg.fit(df, "y ~ .", k, structure="clusters", loss="max")
        assert (res.method, res.status) == ("native", "optimal")
        assert res.objective == pytest.approx(
            best_clusters(widths(x, y), len(y), k), rel=1e-6, abs=1e-12
        )


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEGREG_MILP_CASES", "15"))))
def test_clusters_equal_the_full_model(seed):
    df, k, _, _ = small(seed)
    model = segreg.Model(df, "y ~ .", k, structure="clusters", loss="max")
    assert model.fit().objective == pytest.approx(
        model.fit(method="milp").objective, rel=1e-6, abs=1e-12
    )


@pytest.mark.parametrize("seed", range(20))
def test_outliers_and_segments_equal_brute_force(seed):
    df, _, x, y = small(seed)
    width, n = widths(x, y), len(y)
    res = segreg.fit(df, "y ~ .", 1 + seed % 2, structure="clusters", loss=segreg.Tube(outliers=2))
    assert res.objective == pytest.approx(best_clusters(width, n, res.k, 2), rel=1e-6, abs=1e-12)
    assert res.status == "optimal"
    assert res.outliers.equals(df.index[res.distances > res.objective + 1e-7])
    if 2 * x.shape[1] <= n:
        best = min(
            max(width(2**b - 2**a) for a, b in pairwise(e)) for e in splits(n, 2, x.shape[1])
        )
        res = segreg.fit(df, "y ~ .", 2, loss="max", min_size=x.shape[1])
        assert (res.objective, res.status) == (pytest.approx(best, rel=1e-6, abs=1e-12), "optimal")


@pytest.mark.parametrize("seed", range(30))
def test_segments_under_a_min_size_that_defeats_greed(seed):
    rng = np.random.default_rng(seed)
    t, y = np.sort(rng.integers(0, 30, 26)), rng.standard_t(2, 26).round(seed % 2)
    allowed = 1 + np.flatnonzero(np.diff(t))
    best = min(max(np.ptp(y[a:b]) / 2 for a, b in pairwise(e)) for e in splits(26, 4, 4, allowed))
    res = segreg.fit(pd.Series(y, pd.Index(t, name="t")), k=4, loss="max", min_size=4)
    assert (res.objective, res.status) == (pytest.approx(best, rel=1e-6), "optimal")


@pytest.mark.parametrize("seed", range(3))
def test_a_tree_shared_between_jobs_equals_the_solver(seed, monkeypatch):
    monkeypatch.setattr(tubes, "_FIRST_ROUND", 2e3)
    monkeypatch.setattr(tubes, "_LONGEST_ROUND", 5e3)
    monkeypatch.setattr(tubes, "_TRIAL", 2e4)
    monkeypatch.setattr(tubes._Walker, "run", lambda *_: None)
    df, formula = series(22, q=2, size=0, seed=seed)
    fits = [segreg.fit(df, formula, 3, structure="clusters", loss="max", threads=t) for t in (1, 2)]
    solver = segreg.fit(df, formula, 3, structure="clusters", loss="max", method="milp")
    assert (fits[0].objective, fits[0].status) == (
        pytest.approx(solver.objective, rel=1e-6),
        "optimal",
    )
    assert fits[0].coef.equals(fits[1].coef)


def test_each_tube_is_as_narrow_as_its_rows_allow():
    df, truth = lines((60, 60), [(0, 1), (5, -1)], noise=0.5)
    df.loc[truth == 1, "y"] = 5 - df["x"] + 0.1 * np.sin(np.arange(120))
    res = segreg.fit(df, "y ~ x", 2, structure="clusters", loss="max")
    ranges = res.coef_ranges()
    for j in (0, 1):
        x, y = np.column_stack([np.ones(60), df["x"][truth == j]]), df["y"][truth == j].to_numpy()
        assert res.regimes["loss"][j] == pytest.approx(brute.convex_fit(x, y, ranks=np.eye(60)[-1]))
        edge = res.support.index[res.support == j]
        np.testing.assert_allclose(res.distances[edge], [res.regimes["loss"][j]] * 3)
        rows, limits = np.vstack([x, -x]), np.append(y, -y) + res.objective + 1e-12
        ends = [
            [
                sign * optimize.linprog(sign * c, rows, limits, bounds=(None, None)).fun
                for sign in (1, -1)
            ]
            for c in np.eye(2)
        ]
        np.testing.assert_allclose(ranges.loc[j], ends, atol=1e-6)
    assert "still in the widest tube" in str(res.summary())
    assert "P>" not in str(res.summary())


@pytest.mark.parametrize("structure", ["clusters", "segments"])
def test_the_fewest_regimes_within_epsilon(structure):
    df, truth = lines((50, 50, 50), [(0, 1), (3, -1), (6, 2)])
    df = df.iloc[np.argsort(truth, kind="stable")].reset_index(drop=True)

    def fit(epsilon, **arguments):
        return segreg.fit(df, "y ~ x", structure=structure, loss=segreg.Tube(epsilon), **arguments)

    two = segreg.fit(df, "y ~ x", 2, structure=structure, loss="max").objective
    assert [fit(each).k for each in (0.1, 0.999 * two, two, 10)] == [3, 3, 2, 1]
    assert fit(0.1).history["k"].tolist() == [1, 2, 3]
    assert "No fewer regimes" in str(fit(0.1).summary())
    for arguments in ({"max_k": 2}, {"k": 2}):
        with pytest.raises(segreg.InfeasibleError, match="infeasible"):
            fit(0.1, **arguments)


def test_standardize_changes_the_objective_and_not_the_coefficients():
    df = lines((30, 30), [(0, 1), (3, -1)])[0] * [5, 100]
    raw, scored, by_hand = (
        segreg.fit(data, "y ~ x", 2, structure="clusters", loss="max", standardize=flag)
        for data, flag in ((df, False), (df, True), ((df - df.mean()) / df.std(ddof=0), False))
    )
    np.testing.assert_allclose(scored.coef, raw.coef)
    np.testing.assert_allclose(scored.distances, by_hand.distances, atol=1e-9)
    assert (scored.objective, scored.ssr) == pytest.approx((by_hand.objective, raw.ssr))


@pytest.mark.reference
@pytest.mark.parametrize(("name", "k", "best"), [("iris", 3, 0.22233), ("ceosalaries", 6, 0.46484)])
def test_published_tables_are_proven(shared, name, k, best):
    df = pd.read_csv(shared / f"data/clusterwise/{name}.csv")
    res = segreg.fit(
        df, f"{df.columns[-1]} ~ .", k, structure="clusters", loss="max", standardize=True
    )
    assert (res.objective, res.status) == (pytest.approx(best, abs=1e-5), "optimal")


def test_a_baseline_with_many_outliers_keeps_out_of_the_tree(monkeypatch):
    """The tree's memory grows with the outliers, of which a median has half the rows."""
    monkeypatch.delattr("segreg.search.tubes.narrowest_tubes")
    y = pd.Series(np.arange(1000.0))
    res = segreg.fit(y, k=2, structure="clusters", loss="median")
    assert (res.objective, res.gcod_regimes) == pytest.approx((124.5, 0), abs=0.01)
