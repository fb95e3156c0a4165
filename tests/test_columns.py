"""Column generation, against programmes on subsets and searches that share no code with it."""

import signal
from functools import cache

import column_oracles as oracle
import loss_oracles as brute
import numpy as np
import pandas as pd
import pytest

import segreg
from segreg.milp.partition import Partition
from segreg.problem.catalogue import read_loss
from segreg.problem.problem import Problem
from segreg.search.budget import Budget
from segreg.search.pricing import Pricer, Prices, Quest, Rules, row_losses

TILTS = {"absolute": (1, 1), segreg.Quantile(0.2): (0.2, 0.8)}


def fit(df, k, formula="y ~ x", **keywords):
    return segreg.fit(df, formula, k, structure="clusters", method="column_generation", **keywords)


def noise(n, seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 3)), columns=["x", "z", "y"])


def cost_of(df, loss, terms=("x",)):
    """Return the function that gives the least loss of some rows."""
    y, weights = df["y"].to_numpy(), df["w"].to_numpy() if "w" in df else np.ones(len(df))
    if loss == "squares":
        return oracle.squares(np.column_stack([np.ones(len(df)), df[list(terms)]]), y, weights)
    residuals, (above, below) = oracle.through_pairs(df["x"].to_numpy(), y), TILTS[loss]
    losses = np.maximum(above * residuals, -below * residuals) * weights[:, None]
    return lambda rows: losses[rows].sum(axis=0).min()


@pytest.fixture
def no_start(monkeypatch):
    """Switch local search off, so that a start cannot hide a wrong bound."""
    monkeypatch.setattr("segreg.search.local.LocalSearch.run", lambda self, *_: self.best)


def check(res, optimum, status="optimal"):
    assert res.objective == pytest.approx(optimum, rel=1e-6, abs=1e-13)
    assert res.status == status
    assert res.history["bound"].max() <= optimum * (1 + 1e-6) + 1e-13


@pytest.mark.parametrize("loss", ["squares", *TILTS])
def test_weights_groups_and_min_size_agree_with_all_partitions(loss, no_start):
    branched = 0
    for seed in range(16):
        rng = np.random.default_rng(seed)
        units = rng.permutation(np.append(np.arange(9), rng.integers(9, size=5 * (seed % 2))))
        df = noise(len(units), seed).assign(w=rng.uniform(0.2, 2, len(units)), g=units)
        k, min_size = 2 + seed % 3 // 2, 1 + seed // 8 * 2
        group = "g" if seed % 2 else None
        res = fit(df, k, loss=loss, weights="w", group=group, min_size=min_size)
        check(res, oracle.best_partition(cost_of(df, loss), units, k, min_size))
        branched += res.history["nodes"].max() > 1
    assert branched


AWKWARD = {
    "ties": lambda df: df.round(),
    "near ties": lambda df: df.assign(x=df["x"].round() + 1e-6 * df["z"]),
    "a far x": lambda df: df.assign(x=df["x"] * np.where(df.index == 0, 1e5, 1)),
    "a far y": lambda df: df.assign(y=df["y"] * np.where(df.index == 0, 1e4, 1)),
    "nearly a line": lambda df: df.assign(y=df["x"] + 1e-5 * df["y"]),
    "exact lines": lambda df: df.assign(y=df["x"] * (df.index % 2)),
}


@pytest.mark.parametrize("loss", ["squares", "absolute"])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_data_needs_no_box(kind, loss, no_start):
    df = AWKWARD[kind](noise(9, 3))
    res = fit(df, 3, loss=loss)
    check(res, oracle.best_partition(cost_of(df, loss), np.arange(9), 3))
    assert (res.box, res.solver) == (None, None)


@pytest.mark.parametrize("terms", [(), ("x", "z"), ("x", "dummy"), ("x", "twice")])
def test_squares_on_other_designs(terms, no_start):
    df = noise(10, 1).eval("twice = 2 * x").assign(dummy=np.arange(10) % 2)
    res = fit(df, 2, "y ~ " + " + ".join(["1", *terms]))
    check(res, oracle.best_partition(cost_of(df, "squares", terms), np.arange(10), 2))


@pytest.mark.parametrize("loss", ["squares", "absolute"])
@pytest.mark.parametrize("min_size", [1, 5])
def test_exact_pricing_alone_finds_the_best_allowed_set(loss, min_size):
    n, df = 10, noise(10, 5).clip(-2, 2) / 2
    x, y = np.column_stack([np.ones(n), df["x"]]), df["y"].to_numpy()
    problem = Problem(x, y, np.ones(n), None, read_loss(loss, n), 1e-15)
    sets = (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)
    cost = cost_of(df, loss)
    costs = np.array([cost(np.flatnonzero(each)) for each in sets])
    rules = Rules.of(np.arange(n), min_size).split(0, 1)[0].split(1, 2)[1].split(2, 3)[1]
    allowed = (sets[:, 0] == sets[:, 1]) & ~(sets[:, 2] & (sets[:, 1] | sets[:, 3]))
    allowed &= sets.sum(axis=1) >= min_size * (min_size > 1)
    for prizes in np.random.default_rng(0).normal(0.08, 0.1, (20, n)):
        quest = Quest(rules, Prices(prizes, np.ones(n)), 100.0, 1e-9)
        (members, coef), bound = Pricer(problem, Budget(np.inf), 0).prove(quest, 100.0)
        least = (costs - sets @ prizes)[allowed].min()
        values = ((row_losses(problem, coef) - prizes) * members).sum(axis=1)
        assert (bound, values.min()) == pytest.approx((least, least), abs=1e-8)
        assert allowed[members @ 2 ** np.arange(n)].all()


RANKED = {
    "max": ("max", [0, 0, 0, 0, 0, 0, 1], 1),
    "kcentrum": (segreg.KCentrum(3), [0, 0, 0, 0, 1, 1, 1], 1),
    "kcentrum squared": (segreg.KCentrum(3, power=2), [0, 0, 0, 0, 1, 1, 1], 2),
    "rising": (segreg.OWA([0, 0, 1, 1, 2, 3.5, 4]), [0, 0, 1, 1, 2, 3.5, 4], 1),
}


@cache
def ranked_optimum(name):
    df, (_, ranks, power) = noise(7, 2), RANKED[name]
    x, every = np.column_stack([np.ones(7), df["x"]]), brute.partitions(7, 2)
    return brute.best_convex(x, df["y"].to_numpy(), every, ranks=np.array(ranks), power=power)


@pytest.mark.parametrize("name", RANKED)
def test_rank_weights(name, no_start):
    check(fit(noise(7, 2), 2, loss=RANKED[name][0]), ranked_optimum(name))


def norm_optimum(df, loss, distance):
    """A move along a corner of the ball is vertical in coordinates that keep the other axis."""
    x, y = df["x"], df["y"]
    views = {"l1": [(x, y), (y, x)], "linf": [(x - y, y), (x + y, y)]}[distance]
    costs = [cost_of(pd.DataFrame({"x": a, "y": b}), loss) for a, b in views]
    return oracle.best_partition(lambda rows: min(c(rows) for c in costs), np.arange(len(df)), 2)


@pytest.mark.parametrize("loss", ["squares", "absolute"])
@pytest.mark.parametrize("distance", ["l1", "linf"])
def test_polyhedral_norms(loss, distance, no_start):
    df = noise(9, 4)
    check(fit(df, 2, loss=loss, distance=distance), norm_optimum(df, loss, distance))


@pytest.mark.parametrize("loss", ["squares", "absolute"])
def test_a_named_solver_prices(loss, solver, capfd):
    df = noise(6, 2)
    res = fit(df, 2, loss=loss, solver=solver, min_size=3)
    optimum = oracle.best_partition(cost_of(df, loss), np.arange(6), 2, 3)
    check(res, optimum, "optimal_within_bounds" if solver == "highs" else "optimal")
    assert (res.solver, res.box is None) == (solver, solver != "highs")
    assert capfd.readouterr() == ("", "")


def test_a_solver_alone_finds_the_columns_and_obeys_the_branching(no_start, monkeypatch):
    guess = Pricer.guess
    monkeypatch.setattr(Pricer, "guess", lambda *both: guess(*both).take(slice(0)))
    df = noise(6, 5)
    res = fit(df, 2, loss="absolute", solver="highs")
    optimum = oracle.best_partition(cost_of(df, "absolute"), np.arange(6), 2)
    check(res, optimum, "optimal_within_bounds")
    assert res.history["nodes"].max() > 1


def test_a_solver_prices_norms(semantics):
    df = noise(5, 2)
    res = fit(df, 2, loss="absolute", distance="l1", solver="highs")
    check(res, norm_optimum(df, "absolute", "l1"))


def test_a_solver_prices_rank_weights():
    res = fit(noise(7, 2), 2, loss=RANKED["rising"][0], solver="highs")
    check(res, ranked_optimum("rising"), "optimal_within_bounds")


@pytest.mark.reference
@pytest.mark.parametrize("loss", ["squares", "absolute"])
@pytest.mark.parametrize("k", [3, 5])
def test_the_first_30_rows_of_eilon50_are_proven(shared, k, loss):
    df = pd.read_csv(shared / "data" / "clusterwise" / "eilon50.csv")[:30]
    res = fit(df, k, loss=loss)
    search = oracle.least_squares_of_lines if loss == "squares" else oracle.least_absolute_of_lines
    check(res, search(df["x"].to_numpy(), df["y"].to_numpy(), k, 1.001 * res.objective))


@cache
def hard():
    return fit(noise(24, 0), 4, loss="absolute")


def test_the_history_closes_the_gap_in_the_users_units():
    res, history = hard(), hard().history
    assert list(history) == ["nodes", "columns", "bound", "objective"]
    assert history["nodes"].max() > 1
    assert history["bound"].is_monotonic_increasing
    assert history["objective"].is_monotonic_decreasing
    assert history.iloc[-1][["bound", "objective"]].tolist() == pytest.approx([res.objective] * 2)


def test_neither_threads_nor_units_change_the_answer():
    df = noise(24, 0)
    assert fit(df, 4, loss="absolute", threads=1).history.equals(hard().history)
    res = fit(df.assign(x=1e9 + 1e3 * df["x"], y=1e-8 * df["y"]), 4, loss="absolute")
    assert (res.status, res.objective) == ("optimal", pytest.approx(1e-8 * hard().objective))


def test_a_gap_stops_it_early():
    res = fit(noise(24, 0), 4, loss="absolute", gap=0.3)
    assert (res.status, len(res.history) < len(hard().history)) == ("feasible", True)
    assert res.gap <= 0.3
    assert res.bound <= hard().objective


@pytest.mark.parametrize("solver", [None, "highs"])
def test_no_time_leaves_the_start(solver):
    res = fit(noise(24, 0), 4, loss="absolute", time_limit=0, solver=solver)
    assert (res.status, res.bound, res.k) == ("feasible", 0, 4)


@pytest.mark.parametrize("cause", ["Ctrl-C", "work"])
def test_a_stopped_search_keeps_its_fit_and_bound(cause, monkeypatch):
    optimum, solve, calls = hard().objective, Partition.solve, iter(range(10**6))

    def interrupted(self):
        if next(calls) == 20:
            if cause == "Ctrl-C":
                signal.raise_signal(signal.SIGINT)
            self._budget.work = 0
        return solve(self)

    monkeypatch.setattr(Partition, "solve", interrupted)
    res = fit(noise(24, 0), 4, loss="absolute")
    assert (res.status, next(calls)) == ("feasible", 21)
    assert 0 < res.bound < optimum <= res.objective * (1 + 1e-9)
    assert ("Ctrl-C" in str(res.summary())) == (cause == "Ctrl-C")


def test_groups_that_cannot_fill_the_clusters_are_an_error():
    df = noise(9, 0).assign(g=np.arange(9) // 3)
    with pytest.raises(segreg.SegregError, match="min_size"):
        fit(df, 2, group="g", min_size=4)
    with pytest.raises(segreg.SegregError, match="k<=3"):
        fit(df, 4, group="g")


def test_it_finds_the_fewest_tubes():
    width = ranked_optimum("max")
    ks = [fit(noise(7, 2), "auto", loss=segreg.Tube(f * width)).k for f in (1.01, 0.99)]
    assert ks == [2, 3]


@pytest.mark.parametrize(
    ("n", "formula", "keywords", "message"),
    [
        (501, "y ~ x", {}, "at most 500 rows or groups to assign, and there are 501"),
        (200, "y ~ x + z", {}, "1,000,000 planes through 3 of the rows.*name a solver"),
        (20, "y ~ x * z + I(x**2) + I(z**2)", {}, "5 coefficients under squares"),
        (100, "y ~ x", {"loss": segreg.OWA(np.arange(100))}, "steps in the rank weights"),
        (20, "y ~ x", {"loss": "median"}, "cannot fit.*Use method="),
        (20, "y ~ x", {"distance": "l2"}, "cannot fit.*Use method="),
        (20, "y ~ x", {"distance": "l1", "loss": "max"}, "cannot fit.*Use method="),
        (20, "y ~ x", {"shared": "x"}, "cannot fit.*Use method="),
    ],
)
def test_refusals(n, formula, keywords, message):
    with pytest.raises(segreg.OptionError, match=message):
        fit(noise(n, 0), 2, formula, **keywords)
