"""Panels, against enumeration and statsmodels on explicit dummies."""

import runpy
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import segreg

# Formula, shared, and each column's scope: per (entity, regime), entity, regime, or one in all.
MODELS = {
    "pooled": ("y ~ x + z", None, {"one": "r", "x": "r", "z": "r"}),
    "pooled, shared": ("y ~ x + z", "z", {"one": "r", "x": "r", "z": "-"}),
    "effects": ("y ~ x + z + C(firm)", None, {"one": "er", "x": "r", "z": "r"}),
    "fixed effects": ("y ~ x + z + C(firm)", "C(firm)", {"one": "e r", "x": "r", "z": "r"}),
    "fixed level": ("y ~ x + firm", ["firm", "Intercept"], {"one": "e", "x": "r"}),
    "no intercept": ("y ~ 0 + x + firm", "C(firm)", {"one": "e", "x": "r"}),
    "slopes": ("y ~ C(firm) * x", None, {"one": "er", "x": "er"}),
    "slopes only": ("y ~ z + C(firm):x", None, {"one": "r", "x": "er", "z": "r"}),
    "shared slope": ("y ~ x + z + C(firm)", "z", {"one": "er", "x": "r", "z": "-"}),
    "fixed slopes": (
        "y ~ z + firm + x:firm",
        ["firm", "firm:x"],
        {"one": "e r", "x": "e", "z": "r"},
    ),
    "lines move alike": ("y ~ firm * x", ["firm", "firm:x"], {"one": "e r", "x": "e r"}),
    "mixed": ("y ~ C(firm) * x", "C(firm)", {"one": "e r", "x": "er"}),
}
PANEL = {"along": "year", "group": "firm"}


def panel(seed, firms=6, years=14, keep=1.0, step=1.0):
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(firms * years), years)
    level = rng.normal(size=firms)[firm]
    x, z = 3 + level + rng.normal(size=len(firm)), rng.normal(size=len(firm)) - 2
    y = 4 * level + x * (1 + step * (year >= years // 2)) + z + rng.normal(size=len(firm))
    df = pd.DataFrame({"firm": [f"f{i:03}" for i in firm], "year": 2000 + year, "x": x, "z": z})
    df = df.assign(y=y, w=rng.uniform(0.2, 3, len(y)))
    return df.sample(frac=keep, random_state=seed).reset_index(drop=True)


def dummies(df, breaks, scopes, along="year"):
    firm, regime = (
        pd.factorize(df["firm"], sort=True)[0],
        np.searchsorted(breaks, df[along], "right"),
    )
    cells = {"e": firm, "r": regime, "er": firm * 20 + regime, "-": 0 * firm}
    blocks = [
        pd.get_dummies(cells[scope], prefix=f"{name} {scope}").mul(
            df.assign(one=1.0)[name].array, axis=0
        )
        for name, listed in scopes.items()
        for scope in listed.split()
    ]
    return pd.concat(blocks, axis=1).astype(float)


def loss(df, breaks, scopes, weighted=False, along="year"):
    roots = np.sqrt(df["w"].to_numpy()) if weighted else np.ones(len(df))
    x, y = (
        dummies(df, breaks, scopes, along).to_numpy() * roots[:, None],
        df["y"].to_numpy() * roots,
    )
    return np.square(y - x @ np.linalg.lstsq(x, y, rcond=1e-10)[0]).sum()


def splits(df, k, size, along="year"):
    dates = np.unique(df[along])
    every = combinations(range(1, len(dates)), k - 1)
    return [dates[list(s)] for s in every if np.diff([0, *s, len(dates)]).min() >= size]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("seed", "k", "keep", "step"), [(0, 3, 1.0, 0.0), (1, 2, 0.6, 1), (2, 4, 0.8, 0.3)]
)
def test_breaks_equal_enumeration(name, seed, k, keep, step):
    (formula, shared, scopes), df = MODELS[name], panel(seed, keep=keep, step=step)
    weights = "w" if seed else None
    res = segreg.fit(df, formula, k, shared=shared, weights=weights, min_size=3, **PANEL)
    best = min(loss(df, each, scopes, bool(weights)) for each in splits(df, k, 3))
    assert (res.objective, res.status) == (pytest.approx(best, rel=1e-9), "optimal")
    assert loss(df, res.breaks, scopes, bool(weights)) == pytest.approx(best, rel=1e-9)
    assert res.predict(df).to_numpy() == pytest.approx(res.fittedvalues.to_numpy())


def test_fixed_effects_with_a_threshold_equal_enumeration():
    df, scopes = panel(3, years=8, keep=0.9), MODELS["fixed effects"][2]
    res = segreg.fit(df, "y ~ x + z + firm", 2, shared="firm", along="z", group="firm", min_size=9)
    best = min(loss(df, each, scopes, along="z") for each in splits(df, 2, 9, "z"))
    assert (res.objective, res.status) == (pytest.approx(best), "optimal")


@pytest.mark.parametrize("name", ["effects", "fixed effects"])
def test_long_panels_equal_enumeration(name):
    (formula, shared, scopes), df = MODELS[name], panel(4, firms=5, years=75, keep=0.8, step=0)
    res = segreg.fit(df, formula, 2, shared=shared, min_size=2, **PANEL)
    best = min(loss(df, each, scopes) for each in splits(df, 2, 2))
    assert (res.objective, res.status) == (pytest.approx(best), "optimal")


@pytest.mark.parametrize("name", ["pooled", "pooled, shared", "effects", "fixed effects"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_grunfeld_equals_statsmodels(name, weights):
    formula, shared, scopes = MODELS[name]
    df = sm.datasets.grunfeld.load_pandas().data.assign(w=lambda d: 1 / d["value"])
    df = df.rename(columns={"invest": "y", "value": "x", "capital": "z"})
    res = segreg.fit(df, formula, 3, shared=shared, weights=weights, cov_type="cluster", **PANEL)
    x = dummies(df, res.breaks, scopes).drop(columns=["one r_0"] * (name == "fixed effects"))
    model = sm.WLS(df["y"], x, df["w"] if weights else 1.0)
    ols = model.fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(df["firm"])[0]})
    names = {f"{term} r_{j}": f"{term}[{j}]" for term in "xz" for j in range(3)} | {"z -_0": "z"}
    names |= {f"one r_{j}": f"Intercept[{j}]" for j in range(3) if "pooled" in name}
    theirs = [each for each in names if each in x]
    ours = [names[each] for each in theirs]
    assert res.params[ours].to_numpy() == pytest.approx(ols.params[theirs].to_numpy(), rel=1e-7)
    expected = ols.cov_params().loc[theirs, theirs].to_numpy()
    assert res.cov_params().loc[ours, ours].to_numpy() == pytest.approx(expected, rel=1e-6)
    change = res.changes().xs("x", level="term").iloc[0]
    test = ols.t_test((x.columns == "x r_1") * 1.0 - (x.columns == "x r_0"))
    assert [change["change"], change["std_error"]] == pytest.approx([test.effect[0], test.sd[0, 0]])
    assert res.rsquared == pytest.approx(ols.rsquared)


def test_other_covariances_equal_statsmodels():
    df = panel(5)
    plain = segreg.fit(df, "y ~ x + z + firm", 2, cov_type="nonrobust", **PANEL)
    both = segreg.fit(df, "y ~ x + z + firm", 2, cov_kwds={"maxlags": 2}, **PANEL)
    x = dummies(df, plain.breaks, MODELS["effects"][2])
    model, ours, theirs = sm.OLS(df["y"], x), ["x[0]", "z[1]"], ["x r_0", "z r_1"]
    assert plain.bse[ours].tolist() == pytest.approx(model.fit().bse[theirs].tolist())
    mean = model.fit().t_test(x.columns.str.fullmatch(r"one er_\d*[13579]") / 6)
    assert plain.bse["Intercept[1]"] == pytest.approx(mean.sd[0, 0])
    by_date = {"maxlags": 2, "time": df["year"].to_numpy() - 2000}
    kinds = {"cluster": {"groups": pd.factorize(df["firm"])[0]}, "hac-groupsum": by_date}
    total = sum(model.fit(cov_type=kind, cov_kwds=kinds[kind]).bse ** 2 for kind in kinds)
    assert (both.bse[ours] ** 2).tolist() == pytest.approx(total[theirs].tolist())


def test_the_default_allows_for_common_shocks():
    df = panel(20, firms=30)
    shocks = np.random.default_rng(0).normal(size=14)[df["year"] - 2000]
    for size in (0, 1):
        model = segreg.Model(df.assign(y=df["y"] + size * shocks), "y ~ x + z + firm", 2, **PANEL)
        plain, dated = model.fit(cov_type="cluster"), model.fit(cov_kwds={"maxlags": 3})
        assert ("move together" in str(plain.summary())) == bool(size)
        assert model.fit().bse.equals((dated if size else plain).bse)


def test_panels_past_the_tables_size_get_an_honest_fit(monkeypatch):
    df, options = panel(21, firms=3, years=400), {"shared": "firm", **PANEL}
    exact = [segreg.fit(df, "y ~ x + z + firm", k, **options) for k in (2, 3)]
    monkeypatch.setattr("segreg.search.effects.MOST_POSITIONS", 300)
    two, three = (segreg.fit(df, "y ~ x + z + firm", k, **options) for k in (2, 3))
    assert [each.status for each in (*exact, two, three)] == ["optimal"] * 3 + ["feasible"]
    assert three.bound <= exact[1].objective <= three.objective * (1 + 1e-12)
    assert three.objective < two.objective


def test_entity_slopes_are_each_entitys_own_and_coef_is_their_mean():
    df = panel(6)
    res = segreg.fit(df, "y ~ C(firm) * x", breaks=[2007], **PANEL)
    parts = df.groupby(["firm", df["year"] >= 2007])
    own = np.array([np.polyfit(part["x"], part["y"], 1)[::-1] for _, part in parts])
    assert res.entity_coef.to_numpy() == pytest.approx(own)
    by_regime = res.entity_coef.groupby("regime")
    assert res.coef.to_numpy() == pytest.approx(by_regime.mean().to_numpy())
    assert res.bse.to_numpy() == pytest.approx(by_regime.sem().to_numpy().ravel())


@pytest.mark.parametrize("time", ["year", "visit"])
@pytest.mark.parametrize("shared", [None, "firm"])
def test_long_frames_and_multiindexes_give_one_fit(time, shared):
    df = panel(7, keep=0.9).rename(columns={"year": time})
    df["firm"] = df["firm"].str[1:].astype(int)
    formula, options = "y ~ lag(y) + diff(x) + C(firm)", {"group": "firm", "shared": shared}
    long = segreg.fit(df, formula, along=time, **options)
    for frame in (
        df.set_index(["firm", time]),
        df.set_index([time, "firm"]).sort_index(),
        df.set_index(time),
    ):
        res = segreg.fit(frame, formula, **options)
        assert res.breaks.equals(long.breaks)
        pd.testing.assert_frame_equal(res.tidy(), long.tidy(), check_exact=True)
        pd.testing.assert_frame_equal(res.entity_coef, long.entity_coef, check_exact=True)
    past = df.assign(**{time: df[time] + 1})[["firm", time, "x", "y"]]
    by_hand = df.merge(past, on=["firm", time], suffixes=("", "0"))
    same = segreg.fit(by_hand, "y ~ y0 + I(x - x0) + C(firm)", long.k, along=time, **options)
    assert same.params.to_numpy() == pytest.approx(long.params.to_numpy())


def test_lags_of_one_series_cross_groups_that_only_cut_it_up():
    df = panel(8, firms=1, years=40).set_index("year").assign(odd=lambda d: d.index % 2)
    assert segreg.fit(df, "y ~ lag(y)", 1, structure="clusters", group="odd").nobs == 39


def test_predictions_use_the_entity_and_its_past():
    df = panel(9)
    res = segreg.fit(df, "y ~ x + lag(y) + C(firm)", 2, shared="C(firm)", **PANEL)
    last = df[df["year"] == 2013].set_index("firm")["y"]
    new = pd.DataFrame({"firm": ["f003", "f001", None], "year": 2014, "x": [1.0, 2.0, 3.0]})
    coef = res.entity_coef.xs(1, level="regime")
    expected = [coef.loc[firm] @ [1, x, last[firm]] for firm, x in [("f003", 1), ("f001", 2)]]
    assert res.predict(new).tolist() == pytest.approx([*expected, np.nan], nan_ok=True)
    with pytest.raises(segreg.DataError, match=r"'other'.*never saw"):
        res.predict(new.head(1).assign(firm="other"))
    nearest = res.predict_regimes(df).sub(df["y"], axis=0).abs().dropna().idxmin(axis=1)
    assert res.classify().tolist() == res.classify(df).dropna().tolist() == nearest.tolist()


def test_what_the_rows_cannot_tell_is_nan():
    df = panel(10).assign(size=lambda d: d.groupby("firm")["z"].transform("mean"))
    df = df[(df["firm"] != "f002") | (df["year"] < 2005)]
    res = segreg.fit(df, "y ~ size + x + C(firm)", breaks=[2007], **PANEL)
    assert res.coef["size"].isna().all()
    assert res.bse[["x[0]", "x[1]"]].notna().all()
    assert res.entity_coef["Intercept"].isna().pipe(lambda s: s[s].index.tolist()) == [("f002", 1)]
    with pytest.warns(segreg.SegregWarning, match="does not identify"):
        assert res.predict(df[df["firm"] == "f002"].assign(year=2010)).isna().all()
    lone = df.assign(treated=df["x"] * (df["firm"] == "f000"))
    res = segreg.fit(lone, "y ~ treated + C(firm)", 1, **PANEL)
    assert np.isnan(res.bse["treated[0]"])
    assert "one entity decides" in str(res.summary())


def test_thousands_of_entities_are_absorbed():
    df = panel(11, firms=3000, years=10)
    res = segreg.fit(df, "y ~ x + z + C(firm)", shared="C(firm)", **PANEL)
    assert (res.breaks.tolist(), res.status) == ([2005], "optimal")
    assert res.coef["x"].tolist() == pytest.approx([1, 2], abs=0.03)


@pytest.mark.parametrize("name", ["pooled", "effects", "fixed effects", "mixed"])
def test_rescaling_changes_nothing(name):
    (formula, shared, _), df = MODELS[name], panel(12, keep=0.9)
    moved = df.assign(x=df["x"] * 1e-6, z=df["z"] + 1e7, y=df["y"] * 1e8 + 1e12)
    fits = [segreg.fit(each, formula, shared=shared, **PANEL) for each in (df, moved)]
    assert fits[0].labels.equals(fits[1].labels)
    assert fits[0].pvalues["x[0]"] == pytest.approx(fits[1].pvalues["x[0]"], rel=1e-5)


@pytest.mark.parametrize("name", ["pooled", "effects", "fixed effects"])
def test_auto_ignores_persistent_shocks_and_finds_a_break(name):
    (formula, shared, _), rng, found = MODELS[name], np.random.default_rng(0), []
    for seed, step in product(range(4), [0, 1.5]):
        df = panel(seed, firms=30, years=30, step=step)
        shocks = rng.normal(size=(31, 30))
        for t in range(1, 30):
            shocks[:, t] += 0.7 * shocks[:, t - 1]
        firm, year = df["firm"].str[1:].astype(int), df["year"] - 2000
        df["y"] += shocks[firm, year] + shocks[30, year]
        found.append(segreg.fit(df, formula, shared=shared, max_k=4, **PANEL).k == 1 + (step > 0))
    assert sum(found) >= 7  # of 8; docs/benchmarks/panels.md has the rates


def test_noiseless_panels_have_only_their_true_breaks():
    df = panel(13).assign(y=lambda d: d["x"] + d["firm"].str[1:].astype(int))
    for shared in (None, "firm"):
        assert segreg.fit(df, "y ~ x + firm", shared=shared, **PANEL).k == 1
        step = df.assign(y=df["y"] + (df["year"] >= 2004))
        res = segreg.fit(step, "y ~ x + firm", shared=shared, **PANEL)
        assert (res.breaks.tolist(), res.status) == ([2004], "optimal")


def test_bic_counts_the_entities_coefficients():
    df = panel(14)
    res = segreg.fit(df, "y ~ x + z + firm", "bic", **PANEL)
    ols = sm.OLS(df["y"], dummies(df, res.breaks, MODELS["effects"][2])).fit()
    assert res.bic == pytest.approx(ols.bic + res.k * np.log(len(df)))
    assert res.bic == pytest.approx(res.selection["bic"].min())


def test_min_size_counts_dates():
    df = panel(15, keep=0.7)
    for min_size in (7, 0.5):
        res = segreg.fit(df, "y ~ x", 2, min_size=min_size, **PANEL)
        assert res.breaks.tolist() == [2007]
        assert "7 dates" in str(res.summary())
    with pytest.raises(segreg.OptionError, match="need 16 dates, but there are 14"):
        segreg.fit(df, "y ~ x", 2, min_size=8, **PANEL)


def test_a_stopped_search_keeps_an_honest_fit():
    df, options = panel(16, step=0), {"shared": "firm", **PANEL}
    stopped = segreg.fit(df, "y ~ x + firm", 3, time_limit=0, **options)
    best = segreg.fit(df, "y ~ x + firm", 3, **options)
    assert stopped.status == "feasible"
    assert stopped.bound <= best.objective <= stopped.objective


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "absolute"}, "absorbed only"),
        ({"coef_bounds": {"x": (0, 1)}}, "absorbed only"),
        ({"method": "milp"}, "method='native'"),
        ({"k": "sequential"}, "k='auto'"),
        ({"cov_type": "HC1"}, "'cluster'"),
        ({"shared": "Intercept"}, r"Add 'C\(firm\)'"),
        ({"shared": ["C(firm)", "x", "Intercept"]}, "every term"),
        ({"along": None}, "along='year'"),
        ({"group": None, "cov_type": "cluster"}, "group="),
    ],
)
def test_what_does_not_go_with_effects_is_refused(options, message):
    with pytest.raises(segreg.OptionError, match=message):
        segreg.fit(panel(17), "y ~ x + C(firm)", **{"k": 2, **PANEL, **options})


def test_pooled_break_tests_are_those_of_the_dates_unless_entities_come_and_go():
    df, options = panel(22, years=30), {"tests": "supF", "max_breaks": 1, "draws": 19}
    grouped = segreg.fit(df, "y ~ x", 2, **PANEL)
    plain = segreg.fit(df, "y ~ x", 2, along="year")
    pd.testing.assert_frame_equal(grouped.break_tests(**options), plain.break_tests(**options))
    with pytest.raises(segreg.OptionError, match="only 70% of the dates"):
        segreg.fit(df.head(126), "y ~ x", 2, **PANEL).break_tests()


def test_invalid_inference_and_edits_are_refused():
    model = segreg.Model(panel(18), "y ~ x + C(firm)", 2, **PANEL)
    res = model.fit()
    for call in (res.break_tests, res.break_conf_int, res.get_prediction, lambda: model.coef):
        with pytest.raises(segreg.OptionError, match="entity"):
            call()


@pytest.mark.parametrize("method", ["auto", "milp"])
def test_grouped_clusters_equal_enumeration(method):
    df = panel(19, firms=5, years=5, keep=0.9)
    x, y, firm = (
        sm.add_constant(df["x"]).to_numpy(),
        df["y"].to_numpy(),
        pd.factorize(df["firm"])[0],
    )
    sides = [np.array([0, *rest])[firm] == 1 for rest in product([0, 1], repeat=4) if any(rest)]
    best = min(sum(sm.OLS(y[rows], x[rows]).fit().ssr for rows in (s, ~s)) for s in sides)
    res = segreg.fit(df, "y ~ x", 2, structure="clusters", group="firm", method=method)
    assert res.objective == pytest.approx(best, rel=1e-6)
    assert res.status != "feasible" or method == "auto"
    assert res.labels.groupby(df["firm"]).nunique().eq(1).all()


def test_the_grunfeld_examples_equal_enumeration():
    scripts = Path(__file__).parents[1] / "examples"
    df = sm.datasets.grunfeld.load_pandas().data.astype({"year": int})
    plain = df.rename(columns={"invest": "y", "value": "x", "capital": "z"})
    res = runpy.run_path(str(scripts / "grunfeld_breaks.py"))["fit"](df)
    best = min(loss(plain, each, MODELS["fixed effects"][2]) for each in splits(df, 2, 3))
    assert (res.objective, res.status) == (pytest.approx(best), "optimal")

    res = runpy.run_path(str(scripts / "grunfeld_clusters.py"))["fit"](df)
    x, y, firm = (
        sm.add_constant(plain[["x", "z"]]).to_numpy(),
        plain["y"].to_numpy(),
        pd.factorize(df["firm"])[0],
    )
    sides = [np.array([0, *rest])[firm] == 1 for rest in product([0, 1], repeat=10) if any(rest)]
    best = min(sum(np.linalg.lstsq(x[rows], y[rows])[1][0] for rows in (s, ~s)) for s in sides)
    assert res.objective == pytest.approx(best)


def test_changes_with_another_covariance_points_to_fit():
    df = sm.datasets.grunfeld.load_pandas().data
    res = segreg.fit(df, "invest ~ value + firm", 2, along="year", group="firm")
    with pytest.raises(segreg.OptionError, match=r"to fit\(\) instead"):
        res.changes(cov_type="nonrobust")
