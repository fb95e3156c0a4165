"""Blocks and ordered weighted averages inside a user's own linopy model."""

from itertools import product

import linopy
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import series

import segreg

QUIET = {"solver_name": "highs", "output_flag": False, "mip_rel_gap": 0}
pytestmark = pytest.mark.usefixtures("semantics")


@pytest.fixture
def df():
    return series(12, q=2, k=2)[0]


def test_two_blocks_keep_their_names_and_optima(df):
    m = linopy.Model()
    first = segreg.add_regression(m, df, "y ~ x1", 2, loss="max", name="a")
    second = segreg.add_regression(m, df[::-1], "y ~ 1", 3, loss=segreg.Quantile(0.2), name="b")
    assert (first.coef.dims, second.assign.dims) == (("a_regime", "a_term"), ("date", "b_regime"))
    prediction, resid = first.predict(df.iloc[:2]), second.resid
    m.add_objective(first.loss + 3 * second.loss)
    m.solve(**QUIET)
    for block, alone in [
        (first, segreg.fit(df, "y ~ x1", 2, loss="max")),
        (second, segreg.fit(df, "y ~ 1", 3, loss=segreg.Quantile(0.2))),
    ]:
        res = block.results()
        assert res.objective == pytest.approx(alone.objective, rel=1e-6)
        assert res.status == "optimal_within_bounds"
        assert block.loss.solution.item() == pytest.approx(res.objective, rel=1e-6)
        np.testing.assert_allclose(block.coef.solution, res.coef, atol=1e-6)
    np.testing.assert_allclose(prediction.solution, first.results().predict_regimes(df.iloc[:2]))
    np.testing.assert_allclose(resid.solution, second.results().resid, atol=1e-6)


def test_a_constraint_on_predictions_is_kept_and_never_refitted(df):
    m = linopy.Model()
    block = segreg.add_regression(m, df, "y ~ x1", 2, loss="absolute")
    new = pd.DataFrame({"x1": [0.0]})
    m.add_constraints(block.predict(new) >= 9)
    m.add_objective(block.loss)
    m.solve(**QUIET)
    bounded = segreg.fit(df, "y ~ x1", 2, loss="absolute", coef_bounds={"Intercept": (9, None)})
    assert block.results().objective == pytest.approx(bounded.objective, rel=1e-6)


def test_squares_need_a_quadratic_solver(df):
    m = linopy.Model()
    block = segreg.add_regression(m, df, "y ~ x1", 2, loss="squares")
    m.add_objective(block.loss)
    with pytest.raises(segreg.SolverError, match="has not been solved"):
        block.results()
    m.solve(**QUIET)
    with pytest.raises(segreg.SolverError, match="HiGHS cannot solve"):
        block.results()
    m.solve(solver_name="scip")
    assert block.results().objective == pytest.approx(segreg.fit(df, "y ~ x1", 2).ssr, rel=1e-5)


def test_a_tiny_loss_gives_no_false_proof(df):
    m = linopy.Model()
    block = segreg.add_regression(m, df * 1e-9, "y ~ x1", 2, loss="absolute")
    m.add_objective(block.loss)
    m.solve(**QUIET)
    assert block.results().status == "feasible"
    assert "Multiply the objective" in " ".join(str(block.results().summary()).split())


def test_blocks_refuse_what_they_cannot_hold(df):
    m = linopy.Model()
    with pytest.raises(segreg.OptionError, match="needs cuts"):
        segreg.add_regression(m, df, "y ~ x1", 2, loss=segreg.KCentrum(3, power=2))
    assert len(m.variables) == 0
    segreg.add_regression(m, df, "y ~ x1", 2, loss="max")
    with pytest.raises(segreg.OptionError, match="already in the model"):
        segreg.add_regression(m, df, "y ~ x1", 2, loss="max")


@pytest.mark.parametrize(
    ("weights", "binaries"),
    [
        ([1, 1, 1, 1], False),
        ([0, 0, 0, 1], False),
        ([-1, 0, 0.5, 2], False),
        ([0, 1, 0, 0], True),
        ([1, 1, 0, 0], True),
        ([3, -1, 2, -2], True),
    ],
)
def test_an_ordered_average_equals_enumeration(weights, binaries):
    rng = np.random.default_rng(0)
    plan, site, item = (
        pd.RangeIndex(n, name=name) for n, name in ((2, "plan"), (4, "site"), (5, "item"))
    )
    effects = xr.DataArray(rng.normal(size=(2, 4, 5)), [plan, site, item])
    base = xr.DataArray(rng.normal(size=4), [site])
    m = linopy.Model()
    taken = m.add_variables(coords=[plan, item], binary=True, name="taken")
    owa = segreg.add_owa(m, (effects * taken).sum("item") + base, weights, "site")
    assert (len(m.binaries) > 1) == binaries
    m.add_objective(owa.sum())
    m.solve(**QUIET)
    values = np.einsum("psi,ci->pcs", effects, list(product([0, 1], repeat=5))) + base.to_numpy()
    np.testing.assert_allclose(owa.solution, (np.sort(values) @ weights).min(axis=1), atol=1e-5)


def test_an_ordered_average_says_what_it_needs():
    m = linopy.Model()
    x = m.add_variables(coords=[pd.RangeIndex(3, name="i")], name="x")
    for weights, dim, message in [
        ([0, 1, 0], "i", "finite bounds"),
        ([1], "i", "3 entries"),
        ([1] * 3, "j", "no dimension"),
    ]:
        with pytest.raises(segreg.OptionError, match=message):
            segreg.add_owa(m, x, weights, dim)
    assert [segreg.add_owa(m, x, [0, 0, 1], "i").name for _ in range(2)] == ["owa", "owa1"]


@pytest.mark.parametrize("loss", ["absolute", "squares"])
def test_a_block_of_one_regime_has_no_box_and_no_binaries(df, loss):
    m = linopy.Model()
    block = segreg.add_regression(m, df, "y ~ x1", 1, loss=loss, name="b")
    m.add_constraints(block.coef.sel(b_term="x1") >= 500)
    m.add_objective(block.loss)
    m.solve(**QUIET)
    alone = segreg.fit(df, "y ~ x1", 1, loss=loss, coef_bounds={"x1": (500, None)})
    assert block.results().objective == pytest.approx(alone.objective)
    assert (block.results().status, len(m.binaries)) == ("optimal", 0)
