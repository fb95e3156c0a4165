"""Every method, on every loss and structure that it accepts, against brute force."""

from functools import cache

import loss_oracles as brute
import numpy as np
import pandas as pd
import pytest

import segreg

N = 7
RISING = np.array([0, 0, 1, 1, 2, 3.5, 4])
TOP = {size: (np.arange(N) >= N - size).astype(float) for size in (1, 3)}
CONVEX = {
    "squares": ("squares", {"power": 2}),
    "absolute": ("absolute", {}),
    "quantile": (segreg.Quantile(0.3), {"tau": 0.3}),
    "max": ("max", {"ranks": TOP[1]}),
    "kcentrum": (segreg.KCentrum(3), {"ranks": TOP[3]}),
    "kcentrum squared": (segreg.KCentrum(3, power=2), {"ranks": TOP[3], "power": 2}),
    "centdian": (segreg.Centdian(0.4), {"ranks": np.maximum(TOP[1], 0.4)}),
    "rising": (segreg.OWA(RISING), {"ranks": RISING}),
    "power 1.5": (segreg.OWA(np.ones(N), power=1.5), {"power": 1.5}),
}
NEAREST = {
    "median": ("median", 4, {"ranks": TOP[1][-4:]}),
    "outlier": (segreg.Tube(outliers=1), 6, {"ranks": TOP[1][-6:]}),
    "trimmed": (segreg.Trimmed(6), 6, {"power": 2}),
    "trimmed absolute": (segreg.Trimmed(0.8, power=1), 6, {}),
}
ANY = {
    "range": ("range", TOP[1] - TOP[1][::-1]),
    "falling": (segreg.OWA(RISING[::-1]), RISING[::-1]),
    "bumpy": (segreg.OWA([1, 0, 2, 3, 0, 1, 0.5]), np.array([1, 0, 2, 3, 0, 1, 0.5])),
    "negative": (segreg.OWA([0, -1, 1, -1, 2, 0, 1]), np.array([0, -1, 1, -1, 2, 0, 1])),
}
LOSSES = [*CONVEX, *NEAREST, *ANY]
STRUCTURES = ["segments", "clusters"]


@cache
def case(name, structure):
    """Return a model's arguments, and the optimum. Two lines would fit any four rows exactly."""
    rng = np.random.default_rng([LOSSES.index(name), STRUCTURES.index(structure)])
    df = pd.DataFrame(rng.normal(size=(N, 2)), columns=["x", "y"]).rename_axis("t")
    constant = name in ANY or name == "median"
    x, y = np.column_stack([np.ones(N), df["x"]])[:, : 2 - constant], df["y"].to_numpy()
    min_size = 2 if structure == "segments" else 1
    every = list(brute.runs(N, 2, 2) if structure == "segments" else brute.partitions(N, 2))
    if name in CONVEX:
        loss, optimum = CONVEX[name][0], brute.best_convex(x, y, every, **CONVEX[name][1])
    elif name in NEAREST:
        loss, kept, inner = NEAREST[name]
        optimum = brute.best_of_nearest(x, y, every, kept, **inner)
    else:
        loss, ranks = ANY[name]
        optimum = brute.best_of_two_constants(y, ranks, every if structure == "segments" else None)
    formula = "y ~ 1" if constant else "y ~ x"
    return (df, formula, 2), {"structure": structure, "loss": loss, "min_size": min_size}, optimum


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("name", LOSSES)
def test_the_full_model(name, structure, solver, semantics):
    arguments, keywords, optimum = case(name, structure)
    res = segreg.fit(*arguments, **keywords, method="milp", solver=solver)
    assert res.objective == pytest.approx(optimum, rel=1e-6, abs=1e-9)
    boxed = solver == "highs" and optimum > 1e-9
    assert res.status == ("optimal_within_bounds" if boxed else "optimal")
    assert (res.method, res.solver) == ("milp", solver)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("name", LOSSES)
def test_the_formulation_alone_finds_the_optimum(name, structure, monkeypatch):
    """With local search switched off, a start cannot hide a wrong model."""
    monkeypatch.setattr("segreg.search.local.LocalSearch.run", lambda self, *_: self.best)
    arguments, keywords, optimum = case(name, structure)
    terms = ["Intercept", "x"][: 1 + ("x" in arguments[1])]
    model = segreg.Model(*arguments, **keywords, coef_bounds=dict.fromkeys(terms, (-300, 300)))
    model.add_constraints(model.loss <= 1e3)
    res = model.fit()
    assert res.objective == pytest.approx(optimum, rel=1e-6, abs=1e-8)
    assert res.status == "optimal"  # the box is the user's own


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("name", ["max", "median", "outlier"])
def test_row_generation(name, structure, solver):
    arguments, keywords, optimum = case(name, structure)
    res = segreg.fit(*arguments, **keywords, method="row_generation", solver=solver)
    assert res.objective == pytest.approx(optimum, rel=1e-6)
    assert res.status.startswith("optimal")


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("method", ["auto", "native", "column_generation", "heuristic"])
def test_methods_without_a_named_solver(method, name, structure):
    arguments, keywords, optimum = case(name, structure)
    try:
        res = segreg.fit(*arguments, **keywords, method=method)
    except segreg.OptionError as error:
        assert method not in ("auto", "heuristic") and "Use method=" in str(error)  # noqa: PT017, PT018
        assert method != "native" or name not in CONVEX
        return
    assert res.bound <= optimum * (1 + 1e-6) + 1e-9 <= res.objective * (1 + 2e-6) + 2e-9
    if method != "heuristic":
        assert res.status.startswith("optimal")
    if method != "heuristic" or name not in ANY:
        assert res.objective == pytest.approx(optimum, rel=1e-6, abs=1e-9)
    assert max(map(len, str(res.summary()).splitlines())) <= 80
