"""Column generation against the compact model: python -m benchmarks.columns [bounds] [times].

It reads ../shared and needs gurobipy, whose size-limited licence is enough.
"""

import sys
from functools import partial
from pathlib import Path

import pandas as pd

import segreg
from benchmarks.harness import duration, publish, ratio, timed

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "clusterwise"
CAP = 6
LOSSES = ("squares", "absolute")
COMPARED = [("eilon50", 30, 3), ("eilon50", 30, 5), ("co2data", 28, 3)]
LARGER = [("eilon50", 50, 3), ("eilon50", 50, 4), ("eilon50", 50, 5), ("tonedata", 150, 2)]


def cases(table):
    for name, rows, k in table:
        df = pd.read_csv(DATA / f"{name}.csv")[:rows].set_axis(["x", "y"], axis=1)
        for loss in LOSSES:
            fit = partial(segreg.fit, df, "y ~ x", k, structure="clusters", loss=loss)
            yield {"Data": f"{name}, {rows} rows", "k": k, "Loss": loss}, fit


def agree(res, other):
    if other.bound > res.objective * (1 + 1e-6) or res.bound > other.objective * (1 + 1e-6):
        raise AssertionError(f"A bound exceeds a fit: {res!r} and {other!r}")


def bounds(row, fit):
    res = fit(method="column_generation")
    history, compact = res.history, ""
    if res.nobs <= 30:
        root = fit(method="milp", solver="gurobi", solver_options={"NodeLimit": 1}, threads=1)
        agree(res, root)
        compact = f"{root.bound:.3f}"
    return row | {
        "Best loss": f"{res.objective:.6f}",
        "Status": res.status,
        "Nodes": history["nodes"].max(),
        "Root bound": f"{history.loc[history['nodes'] == 1, 'bound'].max():.3f}",
        "Compact root bound": compact,
    }


def times(row, fit):
    seconds, res = timed(partial(fit, method="column_generation"), 1e-9)
    row = row | {"Column generation": duration(seconds) + ", unproven" * (res.gap > 0)}
    for solver, name in (("highs", "HiGHS"), ("gurobi", "Gurobi")):
        row[name] = ""
        if res.nobs <= 30:
            slower, full = timed(partial(fit, method="milp", solver=solver, time_limit=CAP), 1e-9)
            agree(res, full)
            over, left = ("over ", f", gap {full.gap:.0%}") if full.gap > 0 else ("", "")
            row[name] = f"{over}{duration(slower)} ({ratio(slower / seconds)}){left}"
    return row


if __name__ == "__main__":
    for table in sys.argv[1:] or ("bounds", "times"):
        measure = {"bounds": bounds, "times": times}[table]
        publish(f"column {table}", [measure(*case) for case in cases(COMPARED + LARGER)])
