"""``fit_many`` gives what a loop over ``fit`` gives, wherever it runs."""

import inspect
import os
import pickle
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

import segreg
from segreg.api import workers
from segreg.inference import cluster_bootstrap
from segreg.search.budget import Budget

DATES = pd.date_range("2015-01-01", periods=48, freq="MS", name="date")


def stores(count=4, seed=0, dates=DATES):
    """Return series with correlated noise; series ``s`` has ``s % 3`` breaks."""
    rng, n, parts = np.random.default_rng(seed), len(dates), []
    for s in range(count):
        x, shocks = rng.uniform(1, 3, n), rng.normal(size=n + 1)
        y = x + 0.3 * (shocks[1:] + 0.5 * shocks[:-1]) + 4 * (np.arange(n) * (s % 3 + 1) // n % 2)
        columns = {"x": x, "y": y * 10.0**s, "w": rng.uniform(0.5, 2, n)}
        kind = rng.choice(["a", "b", "c"], n)
        parts.append(pd.DataFrame({"store": f"s{s}", "date": dates, "kind": kind, **columns}))
    return pd.concat(parts, ignore_index=True)


def awkward():
    """Return shuffled pairs of series that differ in start, spacing and categories."""
    df = stores(6)
    late = df["store"].isin(["s2", "s3"]) & ((df["date"] < DATES[5]) | (df["date"] == DATES[20]))
    sparse = df["store"].isin(["s4", "s5"])
    df.loc[sparse, "kind"] = df["kind"].replace("a", "b")
    df.loc[[7, 60], "y"], df.loc[30, "date"] = np.nan, pd.NaT
    df.loc[78, "date"] = pd.NaT
    return df[~late & ~(sparse & (df["date"].dt.month % 2 == 0))].sample(frac=1, random_state=0)


def assert_like_a_loop(df, formula, k="auto", in_kernel=None, **options):
    many = segreg.fit_many(df, formula, k, by="store", **options)
    fits, errors = {}, {}
    for key, part in df.groupby("store"):
        try:
            fits[key] = segreg.fit(part.drop(columns="store"), formula, k, **options)
        except segreg.SegregError as error:
            errors[key] = repr(error)
    assert {key: repr(error) for key, error in many.errors.items()} == errors
    assert list(many) == list(fits)
    assert many.breaks.tolist() == [b for res in fits.values() for b in getattr(res, "breaks", [])]
    tidy = pd.concat([res.tidy(0.1) for res in fits.values()], ignore_index=True)
    pd.testing.assert_frame_equal(many.tidy(0.1).iloc[:, 1:], tidy, rtol=1e-7, atol=1e-11)
    regimes = pd.concat({key: res.regimes for key, res in fits.items()}, names=["store"])
    pd.testing.assert_frame_equal(many.regimes, regimes, rtol=1e-9, atol=1e-20)
    assert many.fits["status"].tolist() == [res.status for res in fits.values()]
    key = list(fits)[-1]
    pd.testing.assert_series_equal(many[key].resid, fits[key].resid, check_exact=True)
    assert many[key].status == fits[key].status
    if in_kernel is not None:
        assert len(many) - len(many._build.kept) == in_kernel
    return many


def assert_same(many, other):
    pd.testing.assert_frame_equal(many.tidy(), other.tidy(), check_exact=True)
    pd.testing.assert_frame_equal(many.regimes, other.regimes, check_exact=True)


@pytest.mark.parametrize(
    ("formula", "k", "options", "in_kernel"),
    [
        ("y ~ x", "auto", {}, 6),
        ("y ~ 1", "lwz", {"min_size": 0.1, "max_k": 4}, 6),
        ("y ~ log(x) + trend", "bic", {"weights": "w"}, 6),
        ("y ~ lag(y) + diff(x, 2) + date", 2, {}, 6),
        ("y ~ kind + x - 1", 3, {"min_size": 5}, 6),
        ("y ~ I(date.dt.year > 2016) + x:w - 1", 2, {}, 6),
        ("y ~ center(x) + I(w - w.mean())", 2, {}, 0),
        ("y ~ x.shift(1)", 2, {}, 0),
        ("y ~ x", 2, {"shared": "x", "min_size": "6M"}, 0),
        ("y ~ x", 2, {"cov_type": "HC1", "standardize": True}, 0),
        ("y ~ x", "auto", {"breaks": ["2015-05"]}, 0),
    ],
    ids=str,
)
def test_equals_a_loop(formula, k, options, in_kernel):
    assert_like_a_loop(awkward(), formula, k, in_kernel, along="date", **options)


def test_other_structures_and_losses_equal_a_loop():
    df = stores(2, dates=DATES[:10])
    many = assert_like_a_loop(df, "y ~ 1", 2, structure="clusters", loss="max")
    assert "breaks" not in many.to_xarray()
    many = assert_like_a_loop(df, "x ~ 1", along="date", loss=segreg.Tube(0.95), min_size=2)
    assert len(many["s0"].history) == many["s0"].k


def test_panels_and_recurring_regimes_equal_a_loop():
    df = stores(6).rename(columns={"store": "firm"})
    df["store"] = df["firm"] < "s3"
    assert_like_a_loop(df, "x ~ w + C(firm)", 2, along="date", group="firm", shared="C(firm)")
    many = assert_like_a_loop(stores(3), "y ~ x", 2, along="date", structure=segreg.Recurring(2))
    assert many.to_xarray()["breaks"].sel(store="s2").isin(DATES[[16, 32]]).all()
    assert many.to_xarray()["spell_regime"].sel(store="s2").values.tolist() == [0, 1, 0]


def test_knots_and_a_chosen_number_of_clusters_equal_a_loop():
    df = stores(2, dates=DATES[:14])
    many = assert_like_a_loop(df, "y ~ x", 2, along="x", structure="continuous")
    assert many.to_xarray()["breaks"].values.ravel().tolist() == many.breaks.tolist()
    many = assert_like_a_loop(df, "y ~ 1", structure="clusters", max_k=2)
    assert list(many["s1"].selection.index) == [1, 2]


def test_series_longer_than_a_tile_equal_a_loop():
    df = stores(3, dates=pd.period_range("1900", periods=1100, freq="M"))
    assert_like_a_loop(df.set_index("date"), "y ~ x", in_kernel=3)


def test_close_choices_of_k_equal_a_loop():
    rng, df = np.random.default_rng(3), stores(1, dates=DATES[:36])
    parts = []
    for s in range(50):
        noise = lfilter([1], [1, -rng.uniform(0, 0.8)], rng.normal(size=36) * df["x"] ** (s % 3))
        parts.append(df.assign(store=s, y=noise / noise.std() + 1.8 * (df.index > 15)))
    many = assert_like_a_loop(pd.concat(parts), "y ~ x", in_kernel=50, along="date")
    assert 10 < (many.fits["k"] == 1).sum() < 40


@pytest.mark.parametrize("k", [3, "auto"])
def test_ties_and_exact_fits_equal_a_loop(k):
    rng, step = np.random.default_rng(0), np.arange(48) >= 20
    ys = [np.zeros(48), 7 + 0.1 * step, np.where(step, rng.normal(size=48), 0.3)]
    ys += list(rng.poisson(0.2, (3, 48)))
    df = stores(6).assign(y=np.concatenate(ys))
    assert_like_a_loop(df, "y ~ 1", k, in_kernel=6, along="date")


def test_each_series_is_ordered_as_fit_would_order_it():
    df = stores(4)
    numbers = df["date"].dt.year * 100 + df["date"].dt.month
    df = df.drop(columns="date").assign(month=numbers.where(df["store"] < "s2", df.index % 48))
    assert_like_a_loop(df, "y ~ lag(y) + trend", 2, along="month")
    assert_like_a_loop(df, "y ~ x", 2, in_kernel=0, along="x")
    assert_like_a_loop(df, "y ~ lag(y) + trend", 2, in_kernel=4, structure="segments")
    with pytest.warns(segreg.RowOrderWarning) as caught:
        segreg.fit_many(df, "y ~ center(x)", 2, by="store")
    assert [each.filename for each in caught] == [__file__]


def test_bad_series_are_reported_by_key():
    df = stores(12)
    df.loc[df["store"] == "s1", "y"] = np.nan
    df.loc[[100, 150], "x"] = np.inf, -1
    df.loc[200, "date"], df.loc[250, "w"], df.loc[300, "store"] = DATES[0], 0, None
    df = df.drop(index=range(340, 384))
    many = assert_like_a_loop(df, "y ~ log(x)", 2, along="date", weights="w")
    assert list(many.errors) == ["s1", "s2", "s3", "s7"]
    assert ("s0" in many, "s1" in many, "s99" in many, many.get("s1")) == (True, False, False, None)
    with pytest.raises(segreg.DataError, match="inf at row 100"):
        many["s2"]
    with pytest.raises(KeyError, match="like 's0'"):
        many["s99"]
    text = " ".join(many.summary().as_text().split())
    assert "8 of 12" in text
    assert "Rows with no key: 1 " in text
    assert "No fit for s1: Column 'y' has no values" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "y ~ xx"}, "^The formula names 'xx'.*'x'"),
        ({"by": "stor"}, "^by names 'stor'.*'store'"),
        ({"by": "date"}, "both by and along"),
        ({"loss": "squars"}, "^loss="),
        ({"formula": "y ~ lg(x)"}, "^The formula cannot be evaluated"),
        ({"k": 30}, "^k=30 regimes"),
        ({"method": "row_generation"}, "^method='row_generation' cannot"),
        ({"executor": 4}, "^executor=4"),
        ({"formula": "y ~ log(-x)"}, "None of the 4 series could be fitted. For 's0'"),
    ],
    ids=str,
)
def test_a_wrong_call_raises(options, message):
    call = {"formula": "y ~ x", "k": 2, "by": "store", "along": "date", **options}
    with pytest.raises(segreg.SegregError, match=message):
        segreg.fit_many(stores(), **call)


def test_it_takes_every_argument_of_fit():
    own, fits = (inspect.signature(f).parameters for f in (segreg.fit_many, segreg.fit))
    assert {name: own[name].default for name in fits} == {n: p.default for n, p in fits.items()}


@pytest.fixture
def cube():
    df = stores(6).drop(columns="kind")
    number = df.pop("store").str[1].astype(int)
    return df.assign(lat=number // 3, lon=number % 3).set_index(["lat", "lon", "date"]).to_xarray()


@pytest.mark.parametrize("formula", ["y ~ x + lon", "y ~ center(x)"])
def test_layouts_and_threads_give_the_same(cube, formula):
    by, indexed = ["lat", "lon"], cube.to_dataframe()
    many = segreg.fit_many(indexed.reset_index(), formula, by=by, along="date", threads=1)
    for data in (indexed, cube.transpose("date", "lon", "lat"), cube.chunk(lat=1, date=10)):
        other = segreg.fit_many(data, formula, by=by, threads=2)
        assert_same(many, other)
        assert other[1, 2].breaks.tolist() == many.breaks[1, 2].tolist() == list(DATES[[16, 32]])


def test_to_xarray_pads(cube):
    cube["y"][0, 0] = np.nan
    many = segreg.fit_many(cube.isel(lon=[2, 0, 1]), "y ~ x", by=["lat", "lon"])
    out = many.to_xarray()
    assert out["k"].values.tolist() == [[3, 0, 2], [3, 1, 2]]
    one = out.sel(lat=1, lon=1)
    np.testing.assert_allclose(one["coef"], [*many[1, 1].coef.to_numpy(), [np.nan] * 2])
    np.testing.assert_allclose(one["bse"][:2].values.ravel(), many[1, 1].bse)
    assert pd.Index(one["breaks"].values).equals(pd.DatetimeIndex([DATES[24], None]))
    pd.testing.assert_frame_equal(many.coef.loc[1, 1], many[1, 1].coef)
    assert_same(many, pickle.loads(pickle.dumps(many)))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ center(x)"])
def test_data_changed_after_the_fit_is_noticed(cube, formula):
    cube = cube.copy(deep=True)
    many = segreg.fit_many(cube, formula, 2, by=["lat", "lon"])
    cube["y"][0, 0, 0] += 1
    with pytest.raises(segreg.DataError, match="has changed"):
        many[0, 0]


def lazy(cube, visit):
    """Return the cube with ``visit(lat, lon)`` called whenever a series of y is read."""

    def read(values, block_id=None):
        visit(*block_id[:2])
        return values

    blocks = da.from_array(cube["y"].to_numpy(), (1, 1, -1))
    return cube.assign(y=(cube["y"].dims, blocks.map_blocks(read, meta=np.zeros((0, 0, 0)))))


def test_chunks_are_read_once_and_a_bad_one_is_reported(cube):
    seen = []

    def visit(*place):
        seen.append(place)
        if place == (0, 1):
            raise OSError("bad sector")

    many = segreg.fit_many(lazy(cube, visit), "y ~ x", 2, by=["lat", "lon"])
    assert sorted(seen) == list(np.ndindex(2, 3))
    assert {key: str(error) for key, error in many.errors.items()} == {(0, 1): "bad sector"}
    assert len(many) == 5


def test_ctrl_c_keeps_what_is_done_and_a_bar_counts(cube, monkeypatch, capsys):
    real, release, presses = workers.wait, threading.Event(), [KeyboardInterrupt]

    def interrupted(running, *args):
        if presses and [0] not in [each.tolist() for each in running.values()]:
            raise presses.pop()
        return real(running, *args)

    monkeypatch.setattr(workers, "wait", interrupted)
    monkeypatch.setattr(workers, "QUIET_SECONDS", 0)
    data = lazy(cube, lambda *place: place == (0, 0) or release.wait(20))
    try:
        many = segreg.fit_many(data, "y ~ x", 2, by=["lat", "lon"], threads=1, progress=True)
    except KeyboardInterrupt:  # which would end the whole test run
        pytest.fail("The finished fit was lost.")
    finally:
        release.set()
    assert list(many) == [(0, 0)]
    assert "Ctrl-C" in str(many.errors[1, 2])
    assert "/6" in capsys.readouterr().err


def test_ctrl_c_reaches_the_search_on_a_worker(monkeypatch):
    real, began, presses = workers.wait, threading.Event(), [KeyboardInterrupt]

    def interrupted(running, *_):
        if presses and began.wait(60):
            raise presses.pop()
        return real(running, 20)

    monkeypatch.setattr(workers, "wait", interrupted)
    monkeypatch.setattr(Budget, "show", lambda self: began.set())
    noise = pd.DataFrame({"y": np.random.default_rng(0).normal(size=400), "g": [0, 1] * 200})
    options = {"structure": "clusters", "loss": "range", "time_limit": 60, "threads": 1}
    many = segreg.fit_many(noise, "y ~ 1", 9, by="g", **options)
    assert "Ctrl-C" in str(many.errors[1])
    assert "stopped by Ctrl-C" in " ".join(str(many[0].summary()).split())


def test_the_bootstrap_of_clusters_waits_until_it_is_asked_for(monkeypatch):
    real, calls = cluster_bootstrap.bootstrap, []
    monkeypatch.setattr(cluster_bootstrap, "bootstrap", lambda *a: calls.append(1) or real(*a))
    df = pd.DataFrame({"y": np.random.default_rng(0).normal([0, 9] * 30), "g": 0})
    options = {"formula": "y ~ 1", "k": 2, "structure": "clusters", "method": "heuristic"}
    many = segreg.fit_many(df, by="g", **options)
    assert many.coef.shape == (2, 1)
    assert not calls
    errors = segreg.fit(df, **options).bse.to_numpy()
    assert (errors > 0).all()
    np.testing.assert_array_equal(many.tidy()["std_error"], errors)
    np.testing.assert_array_equal(many.to_xarray()["bse"].values.ravel(), errors)
    assert len(calls) == 2


def test_executors_give_the_same_and_stay_open(cube):
    call = {"formula": "y ~ x", "by": ["lat", "lon"]}
    expected = segreg.fit_many(cube, **call)
    for pool in (ThreadPoolExecutor(2), ProcessPoolExecutor(1, get_context("spawn"))):
        with pool:
            assert_same(segreg.fit_many(cube.chunk(lat=1), **call, executor=pool), expected)
            assert pool.submit(abs, -1).result() == 1


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_cluster_gives_the_same_and_survives_a_lost_worker(cube, tmp_path):
    distributed = pytest.importorskip("distributed")
    call, mark = {"formula": "y ~ x", "k": 2, "by": ["lat", "lon"]}, tmp_path / "killed"

    def die_once(*place):
        if place == (1, 1) and not mark.exists():
            distributed.get_worker()  # which raises outside the cluster
            mark.touch()
            time.sleep(0.1)
            os._exit(1)

    expected = segreg.fit_many(cube, **call)
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        slow = {"formula": "y ~ center(x)", "k": 2, "by": "store", "along": "date"}
        many = segreg.fit_many(stores(), **slow, executor=client)
        assert_same(many, segreg.fit_many(stores(), **slow))
        assert many["s1"].breaks.tolist() == [DATES[24]]
        many = segreg.fit_many(lazy(cube, die_once), **call, executor=client)
    assert mark.exists()
    assert not many.errors
    xr.testing.assert_allclose(many.to_xarray(), expected.to_xarray())


@pytest.mark.parametrize("formula", ["y ~ kind * x", "y ~ x + lag(kind)"])
def test_a_series_with_one_category_keeps_its_intercept(formula):
    df = stores(2)
    df.loc[df["store"] == "s1", "kind"] = "a"
    assert_like_a_loop(df, formula, 2, in_kernel=2, along="date")


@pytest.mark.parametrize(("formula", "dates"), [("y ~ kind", 24), ("y ~ I(kind == 'b')", 48)])
def test_a_category_that_is_fitted_exactly_leaves_the_errors_to_fit(formula, dates):
    df = stores(3)
    df.loc[(df["kind"] != "b") & df["date"].isin(DATES[:dates]) & (df["store"] == "s1"), "y"] = 0.1
    assert_like_a_loop(df, formula, 2, in_kernel=2, along="date", min_size=0.5)


@pytest.mark.parametrize("spelling", [None, "%Y-%m-%d"])
@pytest.mark.parametrize("formula", ["y ~ date", "y ~ lag(y) + trend"])
def test_series_whose_responses_start_late_equal_a_loop(formula, spelling):
    df = stores(3)
    df.loc[[48, 49, 110], "y"] = np.nan
    df["date"] = df["date"].dt.strftime(spelling) if spelling else df["date"]
    assert_like_a_loop(df, formula, 2, in_kernel=3, along="date")


@pytest.mark.parametrize("bad", ["s0", "s2"])
def test_a_value_that_numpy_refuses_stops_only_its_series(bad):
    df = stores(3).astype({"x": object})
    df.loc[df["store"] == bad, "x"] = 10**400
    many = segreg.fit_many(df, "y ~ x", 2, by="store", along="date")
    assert (list(many.errors), len(many)) == ([bad], 2)


def test_a_missing_key_is_dropped_from_a_dataset_too():
    df = stores(3).assign(store=lambda frame: frame["store"].str[1].astype(float))
    cube = df.set_index(["store", "date"]).to_xarray().assign_coords(store=[0.0, np.nan, 2.0])
    df["store"] = df["store"].replace(1.0, np.nan)
    long, wide = (
        segreg.fit_many(each, "y ~ x", 2, by="store", along="date") for each in (df, cube)
    )
    assert_same(long, wide)
    assert str(long.summary()) == str(wide.summary())


def test_keys_that_cannot_be_hashed_are_refused():
    df = stores(2)
    with pytest.raises(segreg.DataError, match="cannot be keys"):
        segreg.fit_many(df.assign(store=df["store"].map(list)), "y ~ x", by="store", along="date")


def test_a_look_up_keeps_a_robust_fits_rounding_level():
    df = stores(1)
    df.loc[5, "y"] = 1e20
    options = {"along": "date", "loss": "absolute"}
    looked_up = segreg.fit_many(df, "y ~ x", 2, by="store", **options)["s0"]
    direct = segreg.fit(df, "y ~ x", 2, **options)
    assert direct.bse.notna().any()
    pd.testing.assert_frame_equal(looked_up.tidy(), direct.tidy())
