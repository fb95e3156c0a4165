"""Continuous fits: the search against brute force, R and pwlf, and what users may pass."""

import json
import pickle
from dataclasses import replace

import linopy
import numpy as np
import pandas as pd
import pytest
from kink_oracles import best_curve, fit_at

import segreg
from segreg.problem.verify import fault
from segreg.search.knots import KnotSearch

INF = np.inf


def fit(df, k, formula="y ~ x", **options):
    return segreg.fit(df, formula, k, structure="continuous", **{"along": "x", **options})


def small(seed, n):
    rng = np.random.default_rng(seed)
    x = [rng.uniform(0, 10, n), rng.integers(0, 11, n), 10 ** rng.uniform(-4, 1, n)][seed % 3]
    z = rng.normal(size=n)
    y = rng.normal() * np.abs(x - 5) + z + rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": y, "z": z, "w": rng.uniform(0.2, 3, n)})


def curve(n=120, noise=0.3, seed=0):
    """A heating and cooling curve with knots at 10.3 and 19.6, and a shared term."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(0, 30, n), rng.normal(size=n)
    y = 5 + (10.3 - x).clip(0) + 2 * (x - 19.6).clip(0) + 0.5 * z + noise * rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "y": y})


@pytest.fixture
def tree_alone(monkeypatch):
    """Without local search, a bound that is too high cuts off the optimum."""
    monkeypatch.setattr(KnotSearch, "_descend", lambda self, points: None)
    monkeypatch.setattr("segreg.search.knot_fits._MOST_STEPS", 0)


@pytest.mark.parametrize("seed", range(24))
def test_the_optimum_is_that_of_brute_force(seed, tree_alone):
    k, size, rich = 1 + seed % 4, 2 + seed // 12, seed // 4 % 2
    df = small(seed, 18)
    res = fit(df, k, "y ~ x" + " + z" * rich, min_size=size, weights="w" if rich else None)
    extra = (df.z.to_numpy(), df.w.to_numpy()) if rich else ()
    assert res.status == "optimal"
    assert res.ssr == pytest.approx(best_curve(df.x.values, df.y.values, k, size, *extra), rel=1e-8)
    assert res.regimes["nobs"].min() >= size


@pytest.mark.parametrize("seed", range(6))
def test_bounds_on_rows_left_out_keep_the_optimum(seed, tree_alone):
    df = small(seed, 60)
    res = fit(df, 3, "y ~ x + z", min_size=4)
    assert res.status == "optimal"
    assert res.ssr == pytest.approx(best_curve(df.x.values, df.y.values, 3, 4, df.z.values))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "bounds",
    [{1: (0, 0)}, {0: (-INF, 0), 1: (0, 0), 2: (0, INF)}, {0: (0, INF), 2: (-0.3, 0.2)}],
    ids=str,
)
def test_bounded_slopes_reach_the_optimum_of_brute_force(seed, bounds, tree_alone):
    df = small(seed, 15)
    named = {f"x[{j}]": pair for j, pair in bounds.items()}
    res = fit(df, 3, "y ~ x + z", min_size=3, coef_bounds=named)
    best = best_curve(df.x.values, df.y.values, 3, 3, df.z.values, bounds=bounds)
    assert (res.status, res.ssr) == ("optimal", pytest.approx(best, rel=1e-6))
    assert all(a - 1e-12 <= res.coef["x"][j] <= b + 1e-12 for j, (a, b) in bounds.items())


def test_a_fixed_intercept_and_shared_term_are_an_offset(tree_alone):
    df = curve(40)
    res = fit(df, 2, "y ~ x + z", coef_bounds={"Intercept[0]": (12, 12), "z": (2, INF)})
    anchored = pd.concat([df.assign(w=1.0), pd.DataFrame({"x": [0], "z": 0, "y": 12, "w": 1e9})])
    x, y, w = anchored.x.values, (anchored.y - 2 * anchored.z).values, anchored.w.values
    assert (res.status, res.ssr) == ("optimal", pytest.approx(best_curve(x, y, 2, 6, None, w)))


def test_a_smooth_curve_is_proven_though_it_bends_everywhere(tree_alone):
    x = np.linspace(0, 1, 90)
    res = fit(pd.DataFrame({"x": x, "y": np.exp(2 * x)}), 2)
    assert (res.status, res.ssr) == ("optimal", pytest.approx(best_curve(x, np.exp(2 * x), 2, 13)))


@pytest.mark.reference
@pytest.mark.parametrize(
    "case", ["down_1", "down_2", "plant_rkv", "plant_rkw", "plant_rwc", "stagnant_1", "stagnant_2"]
)
def test_r_finds_nothing_better_and_agrees_on_standard_errors(shared, case):
    theirs = json.loads((shared / "reference" / f"segmented_{case}.json").read_text())
    df, axis = pd.read_csv(shared / theirs["data_file"]), theirs["formula"].split()[-1]
    df = df.query(theirs["subset"]) if theirs["subset"] else df
    res = fit(df, theirs["n_breaks"] + 1, theirs["formula"], along=axis, cov_type="nonrobust")
    assert res.status == "optimal"
    assert res.ssr <= (2.15866 if case == "down_2" else theirs["rss"] * (1 + 1e-12))
    if case not in ("down_2", "plant_rkw", "plant_rwc"):  # where R stops short of a knot on a row
        assert res.breaks.tolist() == pytest.approx(theirs["psi"], rel=1e-5)
        assert res.bse.filter(like=axis).tolist() == pytest.approx(theirs["slopes_se"], rel=1e-5)
        errors = res.break_conf_int()["std_error"]
        assert errors.tolist() == pytest.approx(theirs["psi_se"], rel=1e-5)


def test_pwlf_finds_nothing_better():
    pwlf, df = pytest.importorskip("pwlf"), curve(60)
    theirs = pwlf.PiecewiseLinFit(df.x.values, df.y.values, seed=0)
    knots, res = theirs.fit(3), fit(df, 3)
    assert res.ssr <= theirs.ssr * (1 + 1e-12)
    assert res.breaks.tolist() == pytest.approx(knots[1:-1], abs=0.01)


@pytest.mark.parametrize("noise", [0, 1e-9])
def test_knots_between_rows_are_recovered_from_exact_data(noise):
    res = fit(curve(noise=noise), "auto", "y ~ x + z")
    assert (res.k, res.status) == (3, "optimal")
    assert res.breaks.tolist() == pytest.approx([10.3, 19.6], abs=1e-8)
    assert res.params[["x[0]", "x[1]", "x[2]", "z"]].tolist() == pytest.approx(
        [-1, 0, 2, 0.5], abs=1e-8
    )


def test_verify_refuses_a_jump_and_a_term_that_is_not_shared():
    res = fit(curve(), 3, "y ~ x + z")
    problem, claim = res._problem, res._solution.claim
    assert fault(problem, claim) is None
    for column in (0, 2):
        coef = claim.coef.copy()
        coef[2, column] += 0.1
        assert fault(problem, replace(claim, coef=coef)) == "continuity"


def test_order_units_threads_and_weightless_rows_change_nothing():
    df = curve(300, noise=2)
    res = fit(df, 4, threads=1)
    moved = df.sample(frac=1, random_state=0).assign(x=1.7e9 + 1e3 * df.x, y=1e-8 * df.y)
    other = fit(moved, 4, threads=2)
    assert other.status == res.status == "optimal"
    assert other.labels.sort_index().equals(res.labels)
    noise = df.assign(x=df.x + 0.01, y=1e3, w=0)
    padded = fit(pd.concat([df.assign(w=1), noise], ignore_index=True), 4, weights="w")
    assert padded.breaks.tolist() == pytest.approx(res.breaks.tolist())


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ trend", "y ~ date"])
def test_dates_are_an_axis_whether_or_not_the_formula_names_them(formula):
    dates = pd.date_range("2020-01-01", periods=70, name="date", tz="UTC")
    df = pd.DataFrame({"y": np.abs(np.arange(70) - 20.25)}, dates)
    res = fit(df[:60].drop(dates[[5, 30]])[::-1], "auto", formula, along=None)
    assert res.breaks.round("s").tolist() == [pd.Timestamp("2020-01-21 06:00", tz="UTC")]
    assert res.knots.tolist() == pytest.approx([20.25])
    assert res.coef[res._along_term].tolist() == pytest.approx([-1, 1])
    assert res.predict(df.drop(columns="y")).tolist() == pytest.approx(df.y.tolist())
    assert res.break_conf_int()["lower"].dtype == res.breaks.dtype


def test_a_knot_among_periods_is_the_first_period_after_it():
    months = pd.period_range("2000-01", periods=30, freq="M")
    res = fit(pd.Series(np.abs(np.arange(30) - 12.5), months, name="y"), 2, None, along=None)
    assert res.breaks.tolist() == [pd.Period("2001-02")] == [res.regimes["start"][1]]


def test_prediction_turns_at_the_knots_and_not_at_the_rows():
    res = fit(curve(40, noise=0), 3, "y ~ z")
    new = pd.DataFrame({"x": [-5, 10.29, 10.31, 19.61, 40, np.nan], "z": 0.0})
    expected = [20.3, 5.01, 5, 5.02, 45.8, np.nan]
    assert res.predict(new).tolist() == pytest.approx(expected, nan_ok=True)


def test_the_only_regressor_of_undated_rows_is_the_axis():
    assert fit(curve(), 3, along=None).breaks.equals(fit(curve(), 3).breaks)


def test_a_dummy_that_one_regime_lacks_is_still_shared():
    df = curve().assign(hot=lambda d: d.x > 25, twice=lambda d: 2 * d.z)
    res = fit(df, 3, "y ~ x + z + hot + twice")
    assert res.params.index[res.params.isna()].tolist() == ["twice"]
    assert res.predict(df).tolist() == pytest.approx(res.fittedvalues.tolist())


def test_known_knots_are_a_plain_regression():
    df = curve()
    res = fit(df, "auto", "y ~ x + z", breaks=[20, 10])
    assert res.breaks.tolist() == pytest.approx([10, 20])
    assert res.ssr == pytest.approx(fit_at(df.x.values, df.y.values, [10, 20], df.z.values)[0])
    with pytest.raises(segreg.OptionError, match="were given"):
        res.break_conf_int()


def test_a_search_that_is_cut_short_returns_a_checked_fit_and_a_valid_bound():
    df = curve(400, noise=5)
    best, stopped = fit(df, 5), fit(df, 5, time_limit=0)
    assert (stopped.status, stopped.bound) == ("feasible", 0)
    loose = fit(df, 5, gap=0.05)
    assert loose.status == "feasible"
    assert 0.949 * loose.objective <= loose.bound <= best.objective <= loose.objective * (1 + 1e-9)


def test_results_survive_pickling():
    res = fit(curve(), 3)
    text = str(res.summary())
    assert str(pickle.loads(pickle.dumps(res)).summary()) == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "absolute"}, "loss='squares'"),
        ({"distance": "l2"}, "distance='vertical'"),
        ({"k": "sequential"}, "k='auto'"),
        ({"k": 51}, "50 regimes"),
        ({"k": 9}, "k<=6"),
        ({"group": "z"}, "C\\(site\\)"),
        ({"shared": "x"}, "changes at every knot"),
        ({"method": "milp"}, "method='native'"),
        ({"solver": "highs"}, "no solver"),
        ({"formula": "y ~ x - 1"}, "needs an intercept"),
        ({"formula": "y ~ np.log(x)"}, "compute that column"),
        ({"formula": "y ~ x + z", "along": None}, "along='x'"),
        ({"breaks": [31]}, "Move or drop"),
        ({"breaks": [15]}, "Leave k out"),
        ({"k": "auto", "coef_bounds": {"x": (0, None)}}, "Give a number"),
        ({"coef_bounds": {"Intercept": (0, None)}}, "only one regime"),
        ({"formula": "y ~ z", "coef_bounds": {"z[0]": (1, 2), "z[1]": (3, 4)}}, "infeasible"),
    ],
)
def test_what_is_not_supported_is_refused_with_a_way_out(options, message):
    with pytest.raises(segreg.SegregError, match=message):
        fit(curve(), **{"k": 3, **options})


def test_there_is_no_linopy_formulation():
    options = {"k": 3, "structure": "continuous", "along": "x"}
    model, host = segreg.Model(curve(), "y ~ x", **options), linopy.Model()
    for name in ("coef", "assign", "linopy", "loss"):
        with pytest.raises(segreg.OptionError, match="no linopy formulation"):
            getattr(model, name)
    with pytest.raises(segreg.OptionError, match="no linopy formulation"):
        segreg.add_regression(host, curve(), "y ~ x", loss="squares", name="b", **options)
    assert len(host.variables) == 0
    assert model.fit().status == "optimal"


def test_a_finished_fit_is_minimised_at_its_knot():
    df = pd.DataFrame({"x": np.arange(20.0)}).assign(y=lambda d: abs(d.x - 7.25))
    m = linopy.Model()
    x = m.add_variables(0, 19, name="x")
    m.add_objective(1 * fit(df, 2).to_linopy(m, {"x": x}))
    m.solve(solver_name="highs", output_flag=False)
    assert float(x.solution) == pytest.approx(7.25)


def test_the_plot_marks_the_knots():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    res = fit(curve(), 3, "y ~ x + z")
    ax = res.plot(figure.subplots())
    dashed = [line.get_xdata()[0] for line in ax.lines if line.get_linestyle() == "--"]
    assert dashed == pytest.approx(res.breaks.tolist())
