"""Clusters as users meet them."""

import loss_oracles as brute
import numpy as np
import pandas as pd
import pytest

import segreg


def lines(sizes, coef, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x, coef = rng.uniform(0, 1, len(truth)), np.array(coef, float)[truth]
    return pd.DataFrame(
        {"x": x, "y": coef[:, 0] + coef[:, 1] * x + rng.uniform(-noise, noise, len(x))}
    ), truth


def clusters(df, k, **arguments):
    return segreg.fit(df, "y ~ x", k, structure="clusters", **arguments)


@pytest.mark.parametrize("loss", ["squares", "absolute", "max", segreg.KCentrum(0.5)])
@pytest.mark.parametrize("sizes", [(40, 40, 40), (1000, 10)])
def test_parallel_lines_are_recovered_in_order(loss, sizes):
    df, truth = lines(sizes, [(0, 2), (3, 2), (6, 2)])
    res = clusters(df, len(sizes), loss=loss, method="auto" if loss == "max" else "heuristic")
    assert (res.labels == truth).all()
    assert res.labels.index.equals(df.index)


@pytest.mark.parametrize(
    ("coef", "scale"),
    [
        ([(0, 1), (1, 1)], 1),
        ([(0, 1), (-5e5, 1e6)], 1),
        ([(0, 1), (1, -1)], 1e-7),
        ([(0, 1), (1, -1)], 1e7),
    ],
)
def test_no_false_optimum(coef, scale, solver):
    df, _ = lines((4, 4), coef, noise=0.3, seed=1)
    x = np.column_stack([np.ones(8), df["x"]])
    optimum = scale * brute.best_convex(
        x, df["y"].to_numpy(), brute.partitions(8, 2), ranks=np.eye(8)[-1]
    )
    for method in ("milp", "row_generation"):
        res = clusters(df * [1, scale], 2, loss="max", method=method, solver=solver)
        assert res.bound <= optimum * (1 + 1e-6)
        assert res.objective == pytest.approx(optimum, rel=1e-6)


def test_row_generation_needs_few_rows_and_keeps_its_history():
    df, _ = lines((10_000, 10_000), [(0, 3), (2, -1)])
    res = clusters(df, 2, loss="max", method="row_generation")
    assert res.status == "optimal_within_bounds"
    assert res.objective <= 0.1
    assert res.history["rows"].max() < 100
    assert res.history["bound"].is_monotonic_increasing
    assert res.history.iloc[-1]["bound"] == pytest.approx(res.objective, rel=1e-6)


@pytest.mark.parametrize("method", ["auto", "milp", "row_generation"])
def test_min_size_of_clusters(method):
    df, _ = lines((7, 1), [(0, 1), (9, 0)])
    x = np.column_stack([np.ones(8), df["x"]])
    optimum = brute.best_convex(
        x, df["y"].to_numpy(), brute.partitions(8, 2, 4), ranks=np.eye(8)[-1]
    )
    res = clusters(df, 2, loss="max", min_size=4, method=method)
    assert (res.objective, res.regimes["nobs"].tolist()) == (pytest.approx(optimum), [4, 4])
    assert res.status.startswith("optimal")


@pytest.mark.parametrize("loss", ["squares", "max", "median"])
def test_duplicate_rows_still_give_k_regimes(loss):
    df = pd.DataFrame({"x": [0.0, 1] * 10, "y": [1.0, 2] * 10})
    res = clusters(df, 3, loss=loss)
    assert (res.labels.nunique(), res.status) == (3, "optimal")
    assert res.objective == pytest.approx(0, abs=1e-12)


def test_too_many_rows_by_regimes_are_refused():
    with pytest.raises(segreg.OptionError, match="20,000 rows by 5,000 regimes"):
        clusters(lines([20_000], [(0, 1)])[0], 5000)


def test_prediction_weighs_clusters_by_their_share():
    df, truth = lines((60, 20), [(0, 1), (4, -1)])
    res = clusters(df, 2, loss="absolute")
    new = pd.DataFrame({"x": [0.0, 1], "y": [3.9, 1.2]}, ["p", "q"])
    each = res.predict_regimes(new)
    np.testing.assert_allclose(each, [[0, 4], [1, 3]], atol=0.15)
    np.testing.assert_allclose(res.predict(new), each @ [0.75, 0.25])
    np.testing.assert_allclose(res.predict(new, regime=1), each[1])
    assert res.classify(new).to_dict() == {"p": 1, "q": 0}
    assert (res.classify() == truth).all()


def test_the_summary_gives_no_false_confidence():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["x", "y"])
    res = clusters(noise, 3, method="heuristic")
    text = " ".join(str(res.summary()).split())
    assert res.gcod > 0.75
    assert 0 <= res.gcod_regimes < 0.1
    assert "R-squared" not in text
    assert f"Loss at k=1: {clusters(noise, 1).ssr:.2f}" in text


def test_a_mistyped_value_is_flagged_and_trimming_leaves_it_out():
    df, truth = lines((40, 40), [(1, 1), (4, -1)])
    df.loc[5, "y"] *= 100
    text = " ".join(str(clusters(df, 2, method="heuristic").summary()).split())
    assert "is tiny" in text
    assert "Trimmed" in text
    assert (clusters(df, 2, loss=segreg.Trimmed(79)).labels == truth).drop(5).all()


def test_groups_refuse_a_loss_that_holds_rows_to_their_nearest_cluster():
    df = pd.DataFrame({"y": np.arange(12.0) ** 2, "g": np.arange(12) % 4})
    with pytest.raises(segreg.OptionError, match="group cannot go with clusters"):
        segreg.fit(df, "y ~ 1", 2, structure="clusters", loss="range", group="g")
