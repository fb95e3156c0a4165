"""Local search for clusters, and groups, against enumeration and known optima."""

import json
from itertools import combinations, product

import loss_oracles as brute
import numpy as np
import pandas as pd
import pytest

import segreg


def search(df, k, formula="y ~ x", **arguments):
    return segreg.fit(df, formula, k, structure="clusters", method="heuristic", **arguments)


def table(shared, name):
    df = pd.read_csv(shared / "data" / "clusterwise" / f"{name}.csv")
    return df, f"{df.columns[-1]} ~ ."


def entities(count, rows, seed=0):
    """Return groups on three lines that no single row tells apart, and each group's line."""
    rng = np.random.default_rng(seed)
    truth, g = rng.permutation(np.arange(count) % 3), rng.permutation(np.repeat(range(count), rows))
    x = rng.normal(size=len(g))
    y = 2.0 * truth[g] + np.array([1, -1, 0])[truth[g]] * x + rng.normal(size=len(g))
    return pd.DataFrame({"x": x, "y": y, "g": g}), truth


@pytest.mark.reference
@pytest.mark.parametrize(
    ("name", "k", "loss", "optimum"),
    [
        ("co2data", 3, "squares", 22.224449),
        ("eilon50", 3, "squares", 34.527170),
        ("eilon50", 4, "squares", 16.351830),
        ("tonedata", 2, "squares", 0.902889),
        ("co2data", 2, "absolute", 38.723869),
        ("eilon50", 2, "absolute", 56.607434),
    ],
)
def test_known_optima(shared, name, k, loss, optimum):
    df, formula = table(shared, name)
    assert search(df, k, formula, loss=loss).objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.reference
@pytest.mark.parametrize("name", ["co2data", "npreg", "tonedata"])
def test_never_worse_than_flexmix(shared, name):
    stored = json.loads((shared / "reference" / f"mixture_{name}.json").read_text())
    res = search(table(shared, name)[0], stored["k"], stored["formula"])
    assert res.objective <= min(stored["ss_labels_refit"], stored["ss_nearest"]) * (1 + 1e-12)


@pytest.mark.reference
@pytest.mark.parametrize(("distance", "dual"), [("l1", np.inf), ("l2", 2)])
def test_norms_on_eilon50(shared, distance, dual):
    """Under absolute loss, each best line passes through two rows."""
    df = table(shared, "eilon50")[0]
    points = df.to_numpy()
    one, two = points[np.array(list(combinations(range(50), 2))).T]
    normals = (two - one)[:, ::-1] * [1, -1]
    far = np.abs(normals @ points.T - (normals * one).sum(axis=1, keepdims=True))
    far /= np.linalg.norm(normals, dual, axis=1, keepdims=True)
    optimum = min(np.minimum(each, far).sum(axis=1).min() for each in far)
    assert search(df, 2, loss="absolute", distance=distance).objective == pytest.approx(optimum)


@pytest.mark.parametrize(
    ("loss", "oracle", "k", "min_size"),
    [
        ("squares", {"power": 2}, 3, 1),
        ("squares", {"power": 2}, 3, 7),
        ("absolute", {}, 2, 11),
        (segreg.Quantile(0.2), {"tau": 0.2}, 2, 1),
        ("max", {"ranks": np.eye(23)[-1]}, 2, 10),
        (segreg.KCentrum(5), {"ranks": 1.0 * (np.arange(23) >= 18)}, 2, 1),
    ],
)
def test_unequal_groups_equal_enumeration(loss, oracle, k, min_size):
    g = np.repeat(range(6), [1, 2, 3, 4, 6, 7])
    df = pd.DataFrame(np.random.default_rng(min_size).normal(size=(23, 2)), columns=["x", "y"])
    every = [np.array((0, *rest))[g] for rest in product(range(k), repeat=5)]
    every = [each for each in every if np.bincount(each, minlength=k).min() >= min_size]
    x = np.column_stack([np.ones(23), df["x"]])
    optimum = brute.best_convex(x, df["y"].to_numpy(), every, **oracle)
    res = search(df.assign(g=g), k, loss=loss, group="g", min_size=min_size)
    assert res.objective == pytest.approx(optimum, rel=1e-6)


def test_weights_and_min_size_equal_enumeration():
    rng = np.random.default_rng(3)
    df = pd.DataFrame({"x": rng.normal(size=9), "y": rng.normal(size=9) ** 3, "w": np.arange(9.0)})

    def loss(rows):
        x, y = np.vander(df.x[rows], 2), df.y[rows]
        root = np.sqrt(df.w[rows].to_numpy())
        return np.sum(root**2 * (y - x @ np.linalg.lstsq(x * root[:, None], y * root)[0]) ** 2)

    splits = (np.isin(range(9), rows) for rows in combinations(range(9), 4))
    optimum = min(loss(rows) + loss(~rows) for rows in splits)
    assert search(df, 2, weights="w", min_size=4).objective == pytest.approx(optimum)


def test_groups_that_only_one_split_can_hold():
    df = entities(12, 1)[0].assign(g=np.repeat(range(5), [3, 3, 2, 2, 2]))
    labels = search(df, 2, group="g", min_size=6).group_labels
    assert labels[0] == labels[1] != labels[2] == labels[3] == labels[4]
    with pytest.raises(segreg.InfeasibleError, match="no way to share 5 groups of 2 to 3 rows"):
        search(df, 3, group="g", min_size=4)
    with pytest.raises(segreg.InfeasibleError, match="at least 6 groups, but there are 5"):
        search(df, 6, group="g")


@pytest.mark.parametrize("loss", ["squares", "absolute"])
def test_planted_groups_are_found_through_a_sample(loss):
    df, truth = entities(200, 25)
    assert search(df, 3, group="g", loss=loss).group_labels.tolist() == truth.tolist()


def test_a_wild_row_does_not_move_its_group_under_trimming():
    df, truth = entities(6, 20)
    df.loc[(truth[df.g] == 0).argmax(), "y"] = 1e3
    res = search(df, 3, group="g", loss=segreg.Trimmed(119))
    assert res.group_labels.tolist() == truth.tolist()


def test_groups_route_predictions_and_are_classified_whole():
    df, truth = entities(12, 30)
    df = df.assign(town=np.array(list("ab"))[df.g % 2], shop=df.g // 2)
    res = search(df, 3, group=["shop", "town"])
    assert res.group_labels[2, "b"] == truth[5]
    assert res.regimes["groups"].tolist() == [4, 4, 4]
    assert "Regime 0 holds" in str(res.summary())
    pd.testing.assert_series_equal(res.predict(df), res.fittedvalues)
    new = pd.DataFrame({"x": 1.0, "shop": [2, 9, 2], "town": ["b", "b", None]})
    each = res.predict_regimes(new).iloc[0]
    np.testing.assert_allclose(res.predict(new), [each[truth[5]], each.mean(), each.mean()])
    np.testing.assert_allclose(res.predict(new[["x"]]), each.mean())
    assert (res.classify() == truth[df.g]).all()
    assert (res.classify(df.assign(shop=df.shop + 100)) == truth[df.g]).all()
    assert (res.classify(df[["x", "y"]]) != truth[df.g]).any()


@pytest.mark.parametrize("loss", ["squares", "absolute"])
def test_threads_do_not_change_the_answer(loss):
    df = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=[*"abcy"])
    one, three = (search(df, 2, "y ~ .", loss=loss, threads=count) for count in (1, 3))
    assert one.coef.equals(three.coef)


def test_collinear_and_empty_columns_do_no_harm():
    df = entities(60, 1)[0]
    padded = search(df.assign(twice=2 * df.x, none=0.0), 3, "y ~ x + twice + none")
    assert padded.objective == pytest.approx(search(df, 3).objective)


@pytest.mark.parametrize(
    ("loss", "oracle", "arguments"),
    [
        ("squares", {"power": 2}, {}),
        ("squares", {"power": 2}, {"min_size": 3}),
        ("squares", {"power": 2}, {"group": "g"}),
        ("absolute", {}, {}),
        (segreg.Quantile(0.3), {"tau": 0.3}, {"min_size": 2}),
    ],
)
def test_gcod_regimes_rests_on_the_best_constants(loss, oracle, arguments):
    df = pd.DataFrame(np.random.default_rng(1).normal(size=(10, 2)) ** 3, columns=["x", "y"])
    df["g"], y = np.arange(10) // 2, df["y"].to_numpy()
    ranks = np.argsort(np.argsort(y))
    every = [np.digitize(ranks, cuts) for cuts in combinations(range(1, 10), 2)]
    if "group" in arguments:
        every = [np.array(each)[df.g] for each in product(range(3), repeat=5)]
    least = arguments.get("min_size", 1)
    every = [each for each in every if np.bincount(each, minlength=3).min() >= least]
    flat = brute.best_convex(np.ones((10, 1)), y, every, **oracle)
    res = search(df, 3, loss=loss, **arguments)
    assert res.objective / (1 - res.gcod_regimes) == pytest.approx(flat, rel=1e-6)


def two_lines(n=40):
    rng = np.random.default_rng(0)
    x, g = rng.uniform(0, 10, n), np.arange(n) % 10
    return pd.DataFrame({"x": x, "g": g, "y": x + 20 * (g % 2) + rng.normal(size=n)})


@pytest.mark.parametrize("group", [None, "g"])
@pytest.mark.parametrize("method", ["native", "heuristic"])
def test_rows_of_no_weight_take_their_nearest_cluster_and_have_no_share(method, group):
    df = two_lines().eval("w = 1.0 * (g > 2)")
    keywords = {"structure": "clusters", "method": method, "group": group}
    res = segreg.fit(df, "y ~ x", 2, weights="w", **keywords)
    assert res.labels.tolist() == (df["g"] % 2).tolist()
    without = segreg.fit(df[df["w"] > 0], "y ~ x", 2, **keywords)
    np.testing.assert_allclose(res.predict(df[["x"]]), without.predict(df[["x"]]))


def test_a_cluster_has_no_share_in_rows_that_it_cannot_predict():
    df = two_lines()
    typo = pd.DataFrame({"x": [3.0], "g": [99], "y": [1e4]}, index=[99])
    res = search(pd.concat([df, typo]), 3, group="g")
    assert res.regimes["nobs"].tolist() == [20, 20, 1]
    np.testing.assert_allclose(res.predict(df[["x"]]), search(df, 2).predict(df[["x"]]))
    with pytest.warns(segreg.SegregWarning, match="predictions are NaN"):
        assert res.predict(typo.assign(x=4.0)).isna().all()
