"""Edits to a model are honoured at any scale, and every way of failing is clear."""

import linopy
import loss_oracles as brute
import numpy as np
import pandas as pd
import pytest
from oracles import series

import segreg
from segreg.search import budget

N = 8
MAX = {"ranks": np.eye(N)[-1]}
NOT_RISING = (np.array([[0, 1, 0, 0], [0, 0, 0, 1]]), np.zeros(2))


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(5)
    x = rng.permutation(N) / 2
    y = np.where(np.arange(N) < 4, 1 + x, 4 - x) + rng.normal(0, 0.4, N)
    return pd.DataFrame({"x": x, "y": y}, pd.date_range("2020", periods=N, tz="UTC", name="day"))


def best(df, every=None, **loss):
    x = np.column_stack([np.ones(len(df)), df["x"]])
    return brute.best_convex(x, df["y"].to_numpy(), every or brute.runs(N, 2, 3), **loss)


@pytest.fixture(scope="module")
def capped(df):
    return best(df, limits=(NOT_RISING[0], [0.2, 0.2]))


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1, 1), (1e9, 1), (1e-9, 1), (1, 1e-9), (1, 1e9)])
@pytest.mark.parametrize("how", ["small", "linopy", "bound", "variable", "indicator"])
def test_an_edit_holds_at_any_scale(df, capped, x_scale, y_scale, how, solver):
    scaled, unit = df * [x_scale, y_scale], y_scale / x_scale
    model = segreg.Model(scaled, "y ~ x", 2, loss="absolute")
    slope = model.coef.sel(term="x", drop=True)
    if how == "small":
        model.add_constraints(slope <= 0.2 * unit)
    elif how == "linopy":
        model.linopy.add_constraints(slope / unit <= 0.2)
    elif how == "bound":
        model.linopy["coef"].update(
            upper=pd.Series([np.inf, 0.2 * unit], model.coef.indexes["term"])
        )
    elif how == "variable":
        cap = model.add_variables(upper=0.2 * unit, name="cap")
        model.add_constraints(slope <= cap)
    else:
        on = model.add_variables(binary=True, name="on")
        model.add_constraints(on == 1)
        for regime in (0, 1):
            model.linopy.add_indicator_constraints(
                on, 1, slope.sel(regime=regime, drop=True) <= 0.2 * unit
            )
    res = model.fit(solver=solver)
    assert res.coef["x"].max() / unit == pytest.approx(0.2, abs=1e-8)
    assert res.objective / y_scale == pytest.approx(capped, rel=1e-6)
    assert res.status.startswith("optimal")
    np.testing.assert_allclose(model.coef.solution, res.coef)


def test_a_prediction_at_an_epoch_can_be_constrained(df):
    plain = df.assign(x=np.arange(N))
    model = segreg.Model(plain.assign(x=1.7e9 + plain["x"]), "y ~ x", 2, loss="absolute")
    at_end = model.coef.sel(regime=1, drop=True) * pd.Series(
        [1, 1.7e9 + 10], model.coef.indexes["term"]
    )
    model.linopy.add_constraints(at_end.sum() >= 20)
    optimum = best(plain, limits=(np.array([[0, 0, -1, -10]]), [-20]))
    assert model.fit().objective == pytest.approx(optimum, rel=1e-5)


def test_residuals_can_be_constrained(df, solver):
    model = segreg.Model(df.sample(frac=1, random_state=0), "y ~ x", 2, loss="absolute")
    model.add_constraints(model.resid <= 0)
    x, y = np.column_stack([np.ones(N), df["x"]]), df["y"].to_numpy()
    lines = [brute.blocks(x, labels, 2) for labels in brute.runs(N, 2, 3)]
    res = model.fit(solver=solver)
    assert res.objective == pytest.approx(
        min(brute.convex_fit(z, y, limits=(-z, -y)) for z in lines)
    )
    np.testing.assert_allclose(model.resid.solution, res.resid, atol=1e-7)
    assert (model.assign.solution.to_numpy().argmax(axis=1) == res.labels).all()


@pytest.mark.parametrize("loss", ["absolute", "squares"])
def test_the_objective_can_be_changed(df, loss, solver):
    model = segreg.Model(df, "y ~ x", 2, loss=loss)
    allowed = 2 * segreg.fit(df, "y ~ x", 2, loss=loss).objective
    model.add_constraints(model.loss <= allowed)
    model.linopy.add_objective(model.coef.sel(regime=0, term="x"), overwrite=True)
    res = model.fit(solver=solver)
    assert res.objective == pytest.approx(allowed, rel=1e-5)
    row = np.array([[0, 1, 0, 0]])
    assert (
        best(df, power=1 + (loss == "squares"), limits=(row, [res.params["x[0]"] - 1e-3])) > allowed
    )
    assert (res.status, res.bound) == ("feasible", 0)


def test_special_sets_and_semi_continuous_variables(df):
    model = segreg.Model(df, "y ~ x", 2, loss="absolute")
    slopes = model.add_variables(-9, 9, [model.coef.indexes["regime"]], name="slopes")
    size = model.add_variables(3, 9, name="size", semi_continuous=True)
    model.add_constraints(slopes == model.coef.sel(term="x", drop=True))
    model.add_constraints(size == slopes.sel(regime=0))
    slopes.update(lower=0)
    model.linopy.add_sos_constraints(slopes, 1, "regime")
    rows = np.kron(np.eye(2), [[0, 1], [0, -1]])
    optimum = min(best(df, limits=(rows, limits)) for limits in ([0, 0, 9, 0], [9, -3, 0, 0]))
    assert model.fit().objective == pytest.approx(optimum)


def test_the_box_widens_for_a_constraint_outside_it(df):
    model = segreg.Model(df, "y ~ x", 2, loss="absolute")
    far = model.add_variables(lower=1e4, name="far")
    model.linopy.add_constraints(model.coef.sel(regime=0, term="x") >= far)
    res = model.fit()
    assert res.objective == pytest.approx(best(df, limits=(np.array([[0, -1, 0, 0]]), [-1e4])))
    assert res.box.loc["x", "upper"] >= 1e4


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: [m.coef.sel(term="x") >= 1e-9, m.coef.sel(term="x") <= 0],
        lambda m: [m.coef.sel(term="x") == 1, m.coef.sel(term="x") == 2],
        lambda m: [0 * m.coef.sum() >= 1],
        lambda m: [m.assign.isel(day=0, regime=1) == 1],
        lambda m: [m.loss <= 1e-3],
    ],
)
def test_contradictions_are_called_infeasible(df, edit, solver):
    model = segreg.Model(df, "y ~ x", 2, loss="absolute")
    for constraint in edit(model):
        model.add_constraints(constraint)
    with pytest.raises(segreg.InfeasibleError, match="infeasible"):
        model.fit(solver=solver)


@pytest.mark.parametrize("method", ["milp", "row_generation"])
@pytest.mark.parametrize("limit", [0, 0.3])
def test_a_time_limit_keeps_the_checked_start(method, limit, solver, capfd):
    df, formula = series(150, size=0)
    res = segreg.fit(
        df,
        formula,
        3,
        structure="clusters",
        loss="max",
        method=method,
        solver=solver,
        time_limit=limit,
    )
    assert res.objective == pytest.approx((df["y"] - res.fittedvalues).abs().max())
    assert res.objective <= (df["y"] - segreg.fit(df, formula, 1).fittedvalues).abs().max()
    assert (res.status, res.labels.nunique()) == ("feasible", 3)
    assert 0 <= res.bound < res.objective
    assert capfd.readouterr() == ("", "")


def test_ctrl_c_stops_a_solver_and_keeps_the_fit(solver, monkeypatch):
    def interrupt(futures, timeout):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("segreg.milp.solvers.calls.wait", interrupt)
    df, formula = series(100, size=0)
    res = segreg.fit(df, formula, 3, structure="clusters", loss="absolute", solver=solver)
    assert res.status == "feasible"
    assert "stopped by Ctrl-C" in " ".join(str(res.summary()).split())


def test_a_missing_solver_and_a_wrong_option(df, solver, monkeypatch):
    with pytest.raises(segreg.OptionError, match="nonsense=1"):
        segreg.fit(df, "y ~ x", 2, solver=solver, solver_options={"nonsense": 1})
    with pytest.raises(segreg.OptionError, match="Did you mean 'highs'"):
        segreg.fit(df, "y ~ x", 2, solver="higs")
    monkeypatch.setattr(linopy, "available_solvers", ["highs"])
    with pytest.raises(segreg.SolverError, match="Install pyscipopt"):
        segreg.fit(df, "y ~ x", 2, solver="scip")


def test_other_solvers_go_through_linopy(df, monkeypatch):
    monkeypatch.setattr("segreg.milp.solvers.named._DIRECT", {})
    options = {"output_flag": False, "mip_rel_gap": 0}
    res = segreg.fit(
        df, "y ~ x", 2, loss="max", solver="highs", solver_options=options, method="milp"
    )
    assert res.objective == pytest.approx(best(df, **MAX))
    assert res.status == "optimal_within_bounds"


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_an_exported_model_has_the_same_optimum(df, suffix, tmp_path):
    import highspy

    model = segreg.Model(df, "y ~ x", 2, loss="max")
    model.add_constraints(model.coef.sel(term="x") <= 0)
    model.linopy.to_file(tmp_path / f"model.{suffix}")
    highs = highspy.Highs()
    highs.readModel(str(tmp_path / f"model.{suffix}"))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(best(df, **MAX, limits=NOT_RISING), rel=1e-4)


@pytest.mark.parametrize("method", ["native", "milp"])
@pytest.mark.parametrize("loss", ["squares", "absolute"])
def test_shared_bounds_weights_and_repeated_dates(method, loss):
    rng = np.random.default_rng(6)
    t = np.array([0, 1, 1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9])
    df = pd.DataFrame(rng.normal(size=(13, 3)), pd.Index(t, name="t"), ["a", "b", "y"])
    df["w"] = rng.uniform(0.1, 3, 13)
    x, y = np.column_stack([np.ones(13), df[["a", "b"]]]), df["y"].to_numpy()

    def fit(labels):  # a is shared, and b is at least 0.5 in regime 1
        design = np.column_stack([brute.blocks(x[:, [0, 2]], labels, 3), x[:, 1]])
        power = 1 + (loss == "squares")
        return brute.convex_fit(
            design, y, power=power, weights=df["w"].to_numpy(), limits=(-np.eye(7)[[3]], [-0.5])
        )

    allowed = [each for each in brute.runs(13, 3, 3) if not (np.diff(each) > np.diff(t)).any()]
    res = segreg.fit(
        df,
        "y ~ a + b",
        3,
        loss=loss,
        shared="a",
        coef_bounds={"b[1]": (0.5, None)},
        weights="w",
        min_size=3,
        method=method,
    )
    assert res.objective == pytest.approx(min(map(fit, allowed)), rel=1e-6)
    assert res.status.startswith("optimal")
    assert res.params.index[-2:].tolist() == ["b[2]", "a"]


def test_constraints_that_do_not_bind_cost_nothing():
    df, formula = series(1000)
    model = segreg.Model(df, formula, 3)
    model.add_constraints(model.coef.sel(term="x1") >= 0)
    res, free = model.fit(), segreg.fit(df, formula, 3)
    assert (res.method, res.status) == ("native", "optimal")
    np.testing.assert_allclose(res.bse, free.bse)


def test_a_binding_sign_is_proven_on_a_long_series():
    df, _ = series(300, q=2)
    df["y"] -= 2 * df["x1"]
    x, y = df["x1"].to_numpy(), df["y"].to_numpy()
    table = np.full((301, 301), np.inf)
    for a in range(271):
        for b in range(a + 30, 301):
            dx, dy = x[a:b] - x[a:b].mean(), y[a:b] - y[a:b].mean()
            table[a, b] = dy @ dy - max(dx @ dy, 0) ** 2 / (dx @ dx)
    res = segreg.fit(df, "y ~ x1", 3, coef_bounds={"x1": (0, None)})
    assert res.objective == pytest.approx((table[0, :, None] + table + table[:, -1]).min())
    assert (res.status, res.coef["x1"].min()) == ("optimal", 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": "auto", "loss": "max"}, "k cannot be chosen"),
        ({"loss": "max", "weights": "x"}, "weighs rows by their rank"),
        ({"loss": "absolute", "method": "row_generation"}, "Use method='native'"),
        ({"method": "native", "solver": "highs"}, "uses no solver"),
        ({"loss": segreg.KCentrum(99)}, "more than the 8 rows"),
        ({"loss": segreg.OWA([1, 2])}, "2 weights, but 8 rows"),
        ({"shared": ["X"]}, "Did you mean 'x'"),
        ({"shared": ["x", "Intercept"]}, "nothing to differ in"),
        ({"coef_bounds": {"x[2]": (0, 1)}}, "regimes are 0 to 1"),
        ({"coef_bounds": {"x": (1, 0)}}, "infeasible"),
        ({"structure": "clusters", "min_size": 5}, "need 10 rows, but there are 8. Use k<=1"),
        ({"loss": "max", "cov_type": "HC1"}, "Leave it out"),
    ],
)
def test_unsupported_requests_are_refused(df, arguments, message):
    with pytest.raises(segreg.SegregError, match=message):
        segreg.fit(df, "y ~ x", **{"k": 2, **arguments})


def test_edited_models_refuse_methods_that_would_drop_the_edit(df):
    model = segreg.Model(df, "y ~ x", 2, loss="max")
    model.add_constraints(model.assign.isel(day=3, regime=1) == 1)
    with pytest.raises(segreg.OptionError, match="edited model"):
        model.fit(method="heuristic")
    assert model.fit(method="row_generation").breaks[0] == df.index[3]
    model.linopy  # noqa: B018
    with pytest.raises(segreg.OptionError, match="Use method='milp'"):
        model.fit(method="row_generation")
    with pytest.raises(segreg.OptionError, match="Give a number"):
        segreg.Model(df, "y ~ x").coef  # noqa: B018


def test_another_models_variables_are_refused(df):
    first, second = (segreg.Model(df, "y ~ x", 2) for _ in range(2))
    with pytest.raises(segreg.OptionError, match="another model"):
        first.add_constraints(second.coef <= 0)


def test_a_model_too_large_is_refused_before_any_search(monkeypatch):
    monkeypatch.setattr(budget.Budget, "spend", None)
    df, formula = series(3000)
    with pytest.raises(segreg.OptionError, match=r"9,00\d,000 binaries.*method='heuristic'"):
        segreg.fit(df, formula, 2, loss=segreg.OWA(np.arange(3000, 0, -1)), method="milp")


@pytest.mark.parametrize("how", ["linopy", "variable"])
@pytest.mark.parametrize("loss", ["squares", segreg.KCentrum(3, power=3)])
def test_a_slope_forced_far_from_the_data_is_proven(df, how, loss, solver):
    model = segreg.Model(df, "y ~ x", 2, loss=loss)
    slope = model.coef.sel(regime=0, term="x", drop=True)
    if how == "linopy":
        model.linopy.add_constraints(slope == 1e9)
    else:
        model.add_constraints(slope == model.add_variables(1e9, 1e9))
    res = model.fit(solver=solver)
    native = segreg.fit(df, "y ~ x", 2, loss=loss, coef_bounds={"x[0]": (1e9, 1e9)})
    assert res.objective == pytest.approx(native.objective, rel=1e-6)
    assert res.status.startswith("optimal")


@pytest.mark.parametrize("k", [1, 2])
def test_a_reward_is_unbounded_only_if_the_loss_cannot_outgrow_it(df, k):
    def rewarded(loss):
        model = segreg.Model(df, "y ~ x", k, loss=loss)
        model.linopy.objective -= 1000 * model.coef.sel(regime=0, term="x", drop=True)
        model.fit()
        return model.linopy.objective.value

    def least(labels):
        z = brute.blocks(np.column_stack([np.ones(N), df["x"]]), labels, k)
        coef = np.linalg.solve(z.T @ z, z.T @ df["y"] + 500 * np.eye(2 * k)[1])
        return ((df["y"] - z @ coef) ** 2).sum() - 1000 * coef[1]

    assert rewarded("squares") == pytest.approx(min(map(least, brute.runs(N, k, 3))))
    with pytest.raises(segreg.SolverError, match="unbounded"):
        rewarded("absolute")


def test_a_penalty_that_is_avoided_is_still_noted(df):
    model = segreg.Model(df, "y ~ x", 2, loss="absolute")
    rises = model.add_variables(binary=True, name="rises")
    model.add_constraints(model.coef.sel(term="x") <= 100 * rises)
    model.linopy.add_objective(model.loss + 50 * rises, overwrite=True)
    res = model.fit()
    assert res.objective == pytest.approx(best(df, limits=NOT_RISING))
    assert "has other terms" in " ".join(str(res.summary()).split())


def test_a_bound_on_an_inner_variable_does_not_widen_with_the_box(df, solver):
    model = segreg.Model(df, "y ~ x", 2, loss="absolute")
    free = model.fit().resid.abs().max()
    distance = model.linopy["segreg_distance"]
    model.fit()
    distance.update(upper=0.9 * distance.solution.max().item())
    assert model.fit(solver=solver).resid.abs().max() == pytest.approx(0.9 * free)


def test_a_structure_that_was_edited_away_is_named(df):
    model = segreg.Model(df, "y ~ x", 2, loss="absolute")
    model.linopy.remove_constraints("segreg_in_order")
    with pytest.raises(segreg.SolverError, match="order or min_size"):
        model.fit()


def test_an_index_may_have_a_name_that_linopy_uses(df):
    model = segreg.Model(df.rename_axis("solution"), "y ~ x", 2, loss="max")
    model.add_constraints(model.assign.isel(obs=3, regime=1) == 1)
    assert model.fit().breaks[0] == df.index[3]


def test_numerical_trouble_in_scip_keeps_the_start(df, monkeypatch):
    class Troubled(pytest.importorskip("pyscipopt").Model):
        def optimizeNogil(self):  # noqa: N802
            raise Exception("SCIP: error in LP solver!")

    monkeypatch.setattr("pyscipopt.Model", Troubled)
    res = segreg.fit(df, "y ~ x", 2, loss="absolute", solver="scip")
    assert (res.status, res.objective) == ("feasible", pytest.approx(best(df)))


def test_row_generation_may_come_to_hold_every_row_of_segments():
    df, formula = series(9, q=2)
    res = segreg.fit(df, formula, 3, loss="max", min_size=3, method="row_generation")
    assert res.history["rows"].iloc[-1] == 9
    optimum = best(df.rename(columns={"x1": "x"}), brute.runs(9, 3, 3), ranks=np.eye(9)[-1])
    assert (res.objective, res.status) == (pytest.approx(optimum), "optimal_within_bounds")


@pytest.mark.parametrize("loss", ["absolute", "squares"])
def test_an_edited_model_keeps_its_start_when_there_is_no_time_to_refit(df, loss, monkeypatch):
    monkeypatch.setattr("segreg.milp.master.Master._polish", lambda self, x: None)
    monkeypatch.setattr("segreg.milp.master.Master._seconds", 0)
    model = segreg.Model(df, "y ~ x", 2, loss=loss)
    model.add_constraints(model.resid <= 9)
    assert model.fit().objective == pytest.approx(best(df, power=1 + (loss == "squares")))
