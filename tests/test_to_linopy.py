"""A finished fit inside a user's model gives the values of predict."""

import linopy
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import segreg


@pytest.fixture(scope="module")
def df():
    rng, n = np.random.default_rng(7), 120
    index = pd.date_range("2020-01-01", periods=n, name="day")
    df = pd.DataFrame({"temp": rng.uniform(-5, 35, n), "price": rng.uniform(1, 9, n)}, index)
    df["kind"] = rng.choice(["home", "shop"], n)
    bends = 2 * (12 - df["temp"]).clip(lower=0) + 3 * (df["temp"] - 22).clip(lower=0)
    return df.assign(load=50 + bends - df["price"] * (1 + (df["temp"] > 22)) + rng.normal(size=n))


FITS = {
    "dates": ("load ~ temp + price * kind", {"k": 3}),
    "clusters": ("load ~ temp + price", {"k": 2, "structure": "clusters", "method": "heuristic"}),
    "threshold": ("load ~ temp + price + temp:kind", {"k": 3, "along": "temp"}),
    "threshold alone": ("load ~ price", {"k": 2, "along": "temp"}),
    "continuous": (
        "load ~ temp + price + kind",
        {"k": 3, "along": "temp", "structure": "continuous"},
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_fixed_inputs_give_the_predictions_from_both_sides(name, df, semantics):
    res = segreg.fit(df, FITS[name][0], **FITS[name][1])
    m, new = linopy.Model(), df.iloc[::8].copy()
    if "along" in FITS[name][1]:  # on the turns themselves, and far outside the data
        new.iloc[: res.k + 1, 0] = [*res.breaks, -20, 50]
    inputs = {"kind": new["kind"]}
    for column in ("temp", "price"):
        inputs[column] = m.add_variables(-20, 50, [new.index], name=column)
        m.add_constraints(inputs[column] == new[column])
    load = res.to_linopy(m, inputs)
    for sense in ("min", "max"):
        m.add_objective(load.sum(), overwrite=True, sense=sense)
        m.solve("highs", output_flag=False)
        np.testing.assert_allclose(load.solution, res.predict(new), atol=1e-5)


@pytest.mark.parametrize("name", ["threshold", "continuous"])
def test_the_optimum_is_the_best_of_a_grid(name, df):
    res, m = segreg.fit(df, FITS[name][0], **FITS[name][1]), linopy.Model()
    temp, price = m.add_variables(0, 30, name="temp"), m.add_variables(2, 6, name="price")
    kinds = xr.DataArray(["home", "shop"], [pd.Index(["a", "b"], name="site")])
    load = res.to_linopy(m, {"temp": temp + 1, "price": price, "kind": kinds})
    m.add_objective(load.sum())
    m.solve("highs", output_flag=False, mip_rel_gap=0)
    grid = pd.MultiIndex.from_product(
        [np.linspace(1, 31, 3001), [2, 6], ["home", "shop"]], names=["temp", "price", "kind"]
    )
    best = res.predict(grid.to_frame(index=False)).to_numpy().reshape(-1, 2).sum(axis=1).min()
    assert best - 0.06 <= load.solution.sum() <= best + 1e-3


def test_numbers_alone_and_one_regime(df):
    res, m = segreg.fit(df, "load ~ np.log(price) + temp", 2, along="temp"), linopy.Model()
    fixed = res.to_linopy(m, df)
    free = m.add_variables(name="temp")
    line = res.to_linopy(m, {"temp": free, "price": 1.0}, regime=1)
    m.add_constraints(free == 2)
    m.add_objective(1 * line)
    m.solve("highs", output_flag=False)
    np.testing.assert_allclose(fixed.solution, res.predict(df))
    assert line.solution == pytest.approx(res.coef.loc[1] @ [1, 0, 2])
    assert list(m.variables) == ["fit", "temp", "fit1"]
    with pytest.raises(segreg.OptionError, match="finite bounds on 'temp'"):
        res.to_linopy(m, {"temp": free, "price": 1.0})
    with pytest.raises(segreg.OptionError, match=r"np.log\(price\) is not linear"):
        res.to_linopy(m, {"temp": 3.0, "price": free})
    with pytest.raises(segreg.DataError, match="'price'"):
        res.to_linopy(m, {"temp": 3.0})
    with pytest.raises(segreg.DataError, match="has no prediction"):
        res.to_linopy(m, {"temp": 3.0, "price": np.nan})
    with pytest.raises(segreg.OptionError, match="another model"):
        res.to_linopy(linopy.Model(), {"temp": free, "price": 1.0})
    with pytest.raises(segreg.DataError, match="same labels"):
        res.to_linopy(m, {"temp": df["temp"][:5], "price": df["price"][1:6]})


@pytest.mark.parametrize(("of_temp", "of_load"), [(1e6, 1e-6), (1e-3, 1e3)])
def test_units_do_not_matter_on_either_side_of_a_threshold(df, of_temp, of_load):
    df = df.assign(temp=df["temp"] * of_temp, load=df["load"] * of_load)
    res, m = segreg.fit(df, "load ~ temp", 3, along="temp"), linopy.Model()
    before = [df["temp"][df["temp"] < each].max() for each in res.breaks]
    new = pd.DataFrame({"temp": [*res.breaks, *before]})
    temp = m.add_variables(-5 * of_temp, 35 * of_temp, [new.index], name="temp")
    m.add_constraints(temp == new["temp"])
    load = res.to_linopy(m, {"temp": temp})
    m.add_objective(load.sum() / of_load)
    m.solve("highs", output_flag=False)
    np.testing.assert_allclose(load.solution, res.predict(new), rtol=1e-6)


def test_inputs_keep_their_time_zone_and_dtype(df):
    df = df.tz_localize("Europe/Berlin").reset_index().astype({"kind": "category"})
    res, m = segreg.fit(df, "load ~ price + kind", 2, along="day"), linopy.Model()
    price = m.add_variables(2, 2, [pd.RangeIndex(2, name="case")], name="price")
    rows = res.to_linopy(m, {"price": price, "kind": df["kind"], "day": df["day"]})
    first = res.to_linopy(m, {"price": 2, "kind": "home", "day": res.breaks[0]})
    m.add_objective(rows.sum())
    m.solve("highs", output_flag=False)
    np.testing.assert_allclose(rows.solution, [res.predict(df.assign(price=2))] * 2)
    assert first.solution == pytest.approx(res.coef.loc[1] @ [1, 2, 0])


def test_an_unnamed_series_joins_the_dimension_with_its_labels(df):
    res, m = segreg.fit(df, "load ~ temp + price", 2), linopy.Model()
    price = m.add_variables(coords=[df.index], name="price")
    load = res.to_linopy(m, {"price": price, "temp": df["temp"].rename_axis(None)})
    assert load.dims == ("day",)
    with pytest.raises(segreg.DataError, match="no rows"):
        res.to_linopy(m, df[:0])
