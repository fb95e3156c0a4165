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
