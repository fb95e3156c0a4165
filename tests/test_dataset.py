"""A long frame, a MultiIndex and a Dataset are the same data."""

import linopy
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import segreg

DATES = pd.date_range("2020-01-01", periods=12, freq="MS", name="time")
COUNTRIES = pd.Index(["FR", "DE", "IT"], name="country")


@pytest.fixture
def cube():
    rng = np.random.default_rng(0)
    oil = xr.DataArray(rng.normal(size=12), [DATES])
    noise = xr.DataArray(rng.normal(size=(3, 12)), [COUNTRIES, DATES])
    y = 0.1 * noise + oil * np.where(np.arange(12) < 7, 1, -2) + 3 * (oil.time >= DATES[7])
    y[0, 3] = np.nan
    size = xr.DataArray([1.0, 2, 3], [COUNTRIES])
    return xr.Dataset({"y": y, "oil": oil, "size": size, "other": ("depth", np.arange(5.0))})


def indexed(cube):
    return cube.drop_vars("other").to_dataframe(["country", "time"])


@pytest.mark.parametrize(
    "options",
    [
        {"k": 2, "along": "time"},
        {"along": "time", "weights": "size"},
        {"k": 2, "along": "time", "loss": "max", "group": "country"},
    ],
    ids=str,
)
def test_three_layouts_give_one_fit(cube, options):
    frame = indexed(cube)
    long = frame.reset_index().sample(frac=1, random_state=0)
    first, *others = (segreg.fit(data, "y ~ oil", **options) for data in (cube, frame, long))
    assert (first.nobs, first.breaks.tolist()) == (35, [DATES[7]])
    for other in others:
        pd.testing.assert_frame_equal(first.tidy(), other.tidy())
        pd.testing.assert_frame_equal(first.regimes, other.regimes)
    pd.testing.assert_series_equal(first.resid, others[0].resid)


def test_lags_stay_within_a_dimension(cube):
    res = segreg.fit(cube.transpose("time", ...), "y ~ lag(y) + oil", 2)
    assert res.nobs == 31
    pd.testing.assert_frame_equal(res.coef, segreg.fit(indexed(cube), "y ~ lag(y) + oil", 2).coef)


def test_a_data_array_is_a_series(nile):
    res = segreg.fit(nile["flow"].to_xarray())
    assert res.breaks.tolist() == [1899]
    assert res.to_xarray()["labels"].sel(year=[1898, 1899]).values.tolist() == [0, 1]
    with pytest.warns(segreg.RowOrderWarning):
        segreg.fit(xr.DataArray(nile["flow"].to_numpy()))


def test_pandas_types_and_stacked_dimensions_survive(cube):
    stacked = cube[["y", "oil"]].stack(row=["country", "time"])
    assert segreg.fit(stacked, "y ~ oil", 2).breaks.tolist() == [DATES[7]]
    cube = cube.assign_coords(time=DATES.tz_localize("Europe/Paris"))
    cube["zone"] = ("country", pd.Categorical(["z", "a", "z"], ["z", "a"]))
    res = segreg.fit(cube, "y ~ oil + zone", 2)
    assert list(res.coef) == ["Intercept", "oil", "zone[T.a]"]
    assert res.breaks.tolist() == [DATES[7].tz_localize("Europe/Paris")]


def test_dates_that_the_call_does_not_name_still_order_lags():
    rng = np.random.default_rng(1)
    df = pd.DataFrame(rng.normal(size=(40, 2)), columns=["y", "x"])
    df["when"] = rng.permutation(pd.date_range("2020", periods=40))
    fits = [segreg.fit(data, "y ~ lag(y)", 2, along="x") for data in (df, df.to_xarray())]
    pd.testing.assert_frame_equal(fits[0].tidy(), fits[1].tidy())


def test_rows_come_back_over_their_dimensions(cube):
    out = segreg.fit(cube, "y ~ oil", 2).to_xarray()
    assert dict(out.sizes) == {"regime": 2, "term": 2, "country": 3, "time": 12}
    xr.testing.assert_allclose(out["fittedvalues"] + out["resid"], cube["y"])
    assert np.isnan(out["labels"][0, 3])
    clashing = segreg.fit(cube.rename(country="obs", time="term"), "y ~ oil", 2).to_xarray()
    assert clashing["resid"].dims == ("obs", "term_")
    assert out["labels"].sel(country="DE").values.tolist() == [0] * 7 + [1] * 5


def test_predictions_broadcast(cube):
    res = segreg.fit(cube, "y ~ oil", 2)
    pd.testing.assert_series_equal(res.predict(cube), res.predict(indexed(cube)))
    pd.testing.assert_series_equal(res.classify(cube), res.classify(indexed(cube)))
    future = xr.Dataset({"oil": ("case", [0.0, 1.0])}, {"time": [pd.Timestamp("2030")]})
    np.testing.assert_allclose(res.predict(future), res.coef.loc[1].cumsum())


def test_entity_effects_span_a_dimension(cube):
    call = {"formula": "y ~ oil + C(country)", "k": 2, "group": "country", "shared": "C(country)"}
    res, other = segreg.fit(cube, **call), segreg.fit(indexed(cube), **call)
    pd.testing.assert_frame_equal(res.tidy(), other.tidy())
    pd.testing.assert_series_equal(res.predict(cube), other.predict(indexed(cube)))


def test_errors_name_the_cause(cube):
    with pytest.raises(segreg.DataError, match="Did you mean 'oil'"):
        segreg.fit(cube, "y ~ oill")
    with pytest.raises(segreg.DataError, match=r"along names 'tme'.*'time'"):
        segreg.fit(cube, "y ~ oil", along="tme")
    wide = xr.Dataset({"y": ("a", np.zeros(20_000)), "x": ("b", np.zeros(20_000))})
    with pytest.raises(segreg.DataError, match=r"20,000 a by 20,000 b.*fit_many"):
        segreg.fit(wide, "y ~ x")


@pytest.mark.filterwarnings("ignore:Variable .* has absent slots")
@pytest.mark.parametrize("layout", [lambda cube: cube, indexed], ids=["Dataset", "MultiIndex"])
def test_variables_keep_the_labels(cube, layout, semantics):
    data = layout(cube.isel(time=slice(2, 6)))
    model = segreg.Model(data, "y ~ 1", 2, structure="clusters", loss="max")
    assert model.assign.sel(country="FR").dims == ("time", "regime")
    model.add_constraints(model.assign.sel(country="FR", regime=0) == 1)
    model.add_constraints(model.assign.sel(country="IT", time=DATES[2], regime=1) == 1)
    model.add_constraints(model.resid.sel(country=["DE"], time=slice(DATES[4], None)) <= 9)
    res = model.fit()
    assert res.labels["FR"].tolist() == [0, 0, 0]
    assert res.labels["IT", DATES[2]] == 1
    assert model.assign.sel(country="DE", regime=1).solution.values.tolist() == list(res.labels.DE)
    np.testing.assert_allclose(model.resid.sel(country="IT").solution, res.resid["IT"], atol=1e-6)


@pytest.mark.parametrize("method", ["milp", "row_generation"])
def test_an_edit_reaches_its_row_in_a_copy_of_the_model(cube, method):
    data = cube.isel(time=slice(4, 7)).transpose("time", ...)
    model = segreg.Model(data, "y ~ 1", 2, structure="clusters", loss="max")
    pair = model.assign.sel(time=DATES[5], country=["FR", "IT"], regime=0)
    model.add_constraints(pair.sum() == 1)
    labels = model.fit(method=method).to_xarray()["labels"]
    assert labels.sel(time=DATES[5], country=["FR", "IT"]).sum() == 1
    np.testing.assert_array_equal(model.assign.solution.sel(regime=1), labels)


def test_a_multiindex_keeps_its_flat_dimension(cube):
    model = segreg.Model(indexed(cube), "y ~ oil", 2)
    assert dict(model.assign.sizes) == {"obs": 35, "regime": 2}
    assert model.assign.indexes["obs"][3] == ("FR", DATES[4])
    with pytest.raises(KeyError, match="No fitted row"):
        model.assign.sel(country="FR", time=DATES[3])


def test_a_block_lines_up_with_the_hosts_dimensions(cube, semantics):
    m, data = linopy.Model(), cube.fillna(0)
    block = segreg.add_regression(m, data, "y ~ oil", 1, loss="absolute", name="fit")
    worst = m.add_variables(coords=[COUNTRIES], name="worst")
    assert m.add_constraints(block.resid - worst <= 0).shape == (3, 12)
    assert block.predict(data).coord_dims == ("country", "time", "fit_regime")
    m.add_objective(block.loss)
    m.solve(solver_name="highs", output_flag=False)
    expected = block.results().to_xarray()["fittedvalues"]
    np.testing.assert_allclose(block.predict(data).solution[..., 0], expected, atol=1e-7)


@pytest.mark.parametrize("layout", [lambda cube: cube, indexed], ids=["Dataset", "MultiIndex"])
def test_a_block_with_a_dropped_row_solves_without_warnings(cube, layout):
    m = linopy.Model()
    block = segreg.add_regression(m, layout(cube), "y ~ oil", 2, loss="max", min_size=12)
    m.add_constraints(block.assign.sel(country="DE", time=DATES[5], regression_regime=1) == 1)
    m.add_objective(block.loss)
    m.solve(solver_name="highs", output_flag=False)
    labels = block.results().labels["IT"]
    assert labels[DATES[5]] == 1
    chosen = block.assign.sel(country="IT", regression_regime=1).solution
    np.testing.assert_allclose(chosen, labels, atol=1e-6)
