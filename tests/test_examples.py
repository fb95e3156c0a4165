"""Each example of an edited model, against enumeration at a small size."""

import runpy
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import loss_oracles as brute
import numpy as np
import pytest
from scipy import optimize


def example(name):
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / f"examples/{name}.py")))


def arrays(df):
    """Return x with an intercept, and y, which is the last column."""
    return np.column_stack([np.ones(len(df)), df.iloc[:, :-1]]), df.iloc[:, -1].to_numpy()


def test_signs_and_order():
    script = example("signs_and_order")
    df = script.data(13)
    rows = np.array([[0, 1, 0, 0, 0, 0], [0, -1, 0, 1, 0, 0], [0, 0, 0, -1, 0, 1]])
    best = brute.best_convex(*arrays(df), brute.runs(13, 3, 3), power=2, limits=(rows, np.zeros(3)))
    res = script.fit(df)
    assert (res.objective, res.status) == (pytest.approx(best, rel=1e-6), "optimal")
    assert (rows @ res.params <= 1e-12).all()
    assert "a constraint binds" in str(res.summary())
    assert res.bse.isna().all()


def test_linked_rows():
    script = example("linked_rows")
    df = script.data(9)
    allowed = [each for each in brute.partitions(9, 2) if each[0] == each[1] and each[2] != each[4]]
    best = brute.best_convex(*arrays(df), allowed, ranks=np.eye(9)[-1])
    res = script.fit(df)
    assert (res.objective, res.method) == (pytest.approx(best, rel=1e-6), "row_generation")
    assert res.labels.iloc[0] == res.labels.iloc[1]
    assert res.labels.iloc[2] != res.labels.iloc[4]


def test_break_window():
    script = example("break_window")
    df = script.data().loc[1893:1925]
    allowed = [each for each in brute.runs(33, 2, 3) if 1905 <= 1893 + each.argmax() <= 1920]
    res = script.fit(df[::-1])
    assert res.objective == pytest.approx(brute.best_convex(*arrays(df), allowed), rel=1e-6)
    assert 1905 <= res.breaks[0] <= 1920


def test_sparse_regimes():
    script = example("sparse_regimes")
    df = script.data(14)
    x, y = arrays(df)

    def best(rows):
        return min(
            brute.convex_fit(x[rows][:, [0, *pair]], y[rows])
            for pair in combinations(range(1, 5), 2)
        )

    res, used = script.fit(df)
    optimum = min(best(labels == 0) + best(labels == 1) for labels in brute.runs(14, 2, 6))
    assert res.objective == pytest.approx(optimum, rel=1e-6)
    assert (res.coef.iloc[:, 1:].abs() > 1e-9).to_numpy().tolist() == (
        used > 0.5
    ).to_numpy().tolist()


def test_plan_capacity():
    script = example("plan_capacity")
    df = script.data(8)
    (x, y), hot = arrays(df), np.kron(np.eye(2), [[1, 33], [1, 36]])

    def cost(labels):  # the variables are two lines, the width and the capacity
        lines = brute.blocks(x, labels, 2)
        tail = [[-1, 0]] * 16 + [[1, -1]] * 4
        rows = np.hstack([np.vstack([lines, -lines, hot]), tail])
        limits, bounds = [*y, *-y, 0, 0, 0, 0], [(None, None)] * 5 + [(0, None)]
        return optimize.linprog([0, 0, 0, 0, 1, script.PRICE], rows, limits, bounds=bounds).fun

    res, capacity = script.plan(df)
    assert res.objective + script.PRICE * capacity == pytest.approx(
        min(map(cost, brute.partitions(8, 2))), rel=1e-5
    )
    assert res.status == "optimal_within_bounds"
    assert "other terms" in str(res.summary())
