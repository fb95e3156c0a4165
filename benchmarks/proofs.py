"""Proven clusters, against the compact model on solvers: python -m benchmarks.proofs.

It reads ../shared, and needs gurobipy and pyscipopt.
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import segreg
from benchmarks.harness import duration, publish, ratio, timed
from benchmarks.planes import planted_planes

TABLES = Path(__file__).resolve().parents[2] / "shared/data/clusterwise"
SQUARES = [("co2data", 2), ("co2data", 3), ("eilon50", 2), ("eilon50", 3), ("eilon50", 4)]
LOSSES = {
    '"absolute"': "absolute",
    "KCentrum(25)": segreg.KCentrum(25),
    "Centdian(0.9)": segreg.Centdian(0.9),
    '"max"': "max",
}
NAMES = {"gurobi": "Gurobi", "scip": "SCIP", "highs": "HiGHS"}


def clusters(name, k, **keywords):
    df = pd.read_csv(TABLES / f"{name}.csv")
    formula = f"{df.columns[-1]} ~ " + " + ".join(df.columns[:-1])
    return partial(segreg.fit, df, formula, k, structure="clusters", **keywords)


def once(call):
    begin = time.perf_counter()
    result = call()
    return time.perf_counter() - begin, result


def verdict(res):
    return "proven" if res.status == "optimal" else f"gap {res.gap:.0%}"


def race(fit, solvers=(), lead=0):
    """Time the default fit, and each solver for 2.5 s or ``lead`` times as long."""
    fit()  # compiles, if need be
    seconds, res = timed(fit, 0.3)
    row = {"Objective": f"{res.objective:.6f}", "segreg": f"{duration(seconds)}, {verdict(res)}"}
    for solver in solvers:
        try:
            cap = max(2.5, lead * seconds)
            slower, theirs = once(partial(fit, method="milp", solver=solver, time_limit=cap))
        except segreg.SolverError:
            row[NAMES[solver]] = "too large for the free licence"
            continue
        if not theirs.bound * (1 - 1e-5) <= res.objective <= theirs.objective * (1 + 1e-6):
            raise AssertionError(f"{solver} disagrees: {theirs.objective}, {res.objective}")
        over = "over " * (theirs.status == "feasible")
        row[NAMES[solver]] = f"{over}{duration(slower)} ({over}{ratio(slower / seconds)})"
    return row


def squares():
    for name, k in SQUARES:
        yield {"Data": name, "k": k} | race(clusters(name, k), ("gurobi", "scip"), 120)
    for name in ("tonedata", "npreg"):
        yield {"Data": name, "k": 2} | race(clusters(name, 2)) | {"Gurobi": "", "SCIP": ""}


def eilon(measure):
    for label, loss in LOSSES.items():
        for distance in ("vertical", "l1"):
            fit = partial(clusters, "eilon50", loss=loss, distance=distance)
            yield {"Loss": f"`{label}`", "Distance": distance} | measure(fit)


def more_lines(fit):
    runs = {f"k={k}": once(fit(k, method="native")) for k in (3, 5)}
    return {k: f"{r.objective:.4f}, {verdict(r)}, {duration(s)}" for k, (s, r) in runs.items()}


def reach():
    for n, k, d in ((10_000, 2, 1), (300, 3, 1), (300, 2, 2), (100, 2, 5)):
        df, formula, _, _ = planted_planes(n, k, d, seed=11)
        noise = df.assign(y=np.random.default_rng(11).normal(size=n))
        for name, table in (("planted", df), ("noise", noise)):
            fit = partial(segreg.fit, table, formula, k, structure="clusters")
            yield f"{n:,} rows of {name} data, d={d}, k={k}", fit
    yield 'eilon50, k=2, `distance="l2"`', clusters("eilon50", 2, distance="l2")
    yield "stackloss, k=1, `Trimmed(13)`", clusters("stackloss", 1, loss=segreg.Trimmed(13))
    df, formula, _, _ = planted_planes(100_000, 1, 5, seed=11)
    for size in (100, 50_000):
        fit = partial(segreg.fit, df, formula, 1, structure="clusters", loss=segreg.KCentrum(size))
        yield f"100,000 rows, d=5, k=1, `KCentrum({size})`", fit


if __name__ == "__main__":
    publish("proofs squares", list(squares()))
    publish("proofs two lines", list(eilon(lambda fit: race(fit(2), ("gurobi", "highs"), 12))))
    publish("proofs more lines", list(eilon(more_lines)))
    runs = [(name, *once(fit)) for name, fit in reach()]
    rows = [{"Case": name, "Time": duration(s), "Result": verdict(r)} for name, s, r in runs]
    publish("proofs reach", rows)
