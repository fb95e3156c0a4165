"""Tubes beside Chembu, Sanner and Khalil (2023): python -m benchmarks.tubes [PART ...].

The parts are tables, bounds, planted, scaling and imbalance; all run by default. The first two
read ../shared, and planted needs gurobipy.
"""

import sys
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.datasets import engel, grunfeld, macrodata

import segreg
from benchmarks.harness import duration, publish, ratio, timed
from benchmarks.planes import planted_planes
from benchmarks.segments import planted as planted_series
from benchmarks.tube_baselines import HEURISTICS, algorithm_1

SHARED = Path(__file__).resolve().parents[2] / "shared"
SEEDS, CAP = (11, 12, 13), 30
# k, the paper's Table 1, and the largest residual that the authors' fit leaves on all rows
PAPER = {
    "iris": (3, 0.22, 0.257),
    "autompg": (3, 0.38, 0.497),
    "ceosalaries": (6, 0.48, 0.604),
    "boston": (2, 0.67, 1.017),
    "airfoil": (4, 0.59, 0.769),
    "redwine": (3, 0.62, 0.626),
    "abalone": (3, 0.88, 1.054),
    "whitewine": (3, 1.03, 1.273),
    "powerplant": (5, 0.30, 0.473),
    "protein": (2, 0.82, 1.042),
}
OTHERS = {
    "engel": (4, engel.load_pandas().data),
    "grunfeld": (3, grunfeld.load_pandas().data[["value", "capital", "invest"]]),
    "macrodata": (3, macrodata.load_pandas().data[["unemp", "tbilrate", "m1", "realgdp", "infl"]]),
}
tubes = partial(segreg.fit, structure="clusters", loss="max")


def read(name):
    return pd.read_csv(next((SHARED / "data/clusterwise").glob(f"{name}.csv*")))


def arrays(df):
    return np.column_stack([np.ones(len(df)), df.iloc[:, :-1]]), df.iloc[:, -1].to_numpy()


def once(df, k, **arguments):
    """Return the seconds, the result, and its width recomputed on all rows in z-scores."""
    begin = time.perf_counter()
    res = tubes(df, f"`{df.columns[-1]}` ~ .", k, standardize=True, **arguments)
    seconds, (x, y) = time.perf_counter() - begin, arrays(df)
    return (
        seconds,
        res,
        np.abs(y[:, None] - x @ res.coef.fillna(0).T.to_numpy()).min(axis=1).max() / y.std(),
    )


def tables():
    rows = []
    cases = [(name, read(name), *facts) for name, facts in PAPER.items()]
    for name, df, k, printed, theirs in cases + [
        (n, df, k, "", "") for n, (k, df) in OTHERS.items()
    ]:
        seconds, fits, widths = zip(*(once(df, k, seed=seed) for seed in SEEDS), strict=True)
        row = {"Data": name, "k": k, "Table 1": printed, "Authors, all rows": theirs}
        row |= {"segreg, worst seed": f"{max(widths):.5f}", "Slowest": duration(max(seconds))}
        row["Proven"] = f"{sum(fit.status == 'optimal' for fit in fits)} of {len(fits)}"
        x, y = arrays((df - df.mean()) / df.std(ddof=0))
        for baseline, run in HEURISTICS.items():
            found = (run(x, y, k, seed) for seed in SEEDS)
            row[baseline] = (
                f"{np.mean([np.abs(y - (x * c[j]).sum(axis=1)).max() for c, j in found]):.2f}"
            )
        rows.append(row)
    publish("tube tables", rows)


def bounds():
    names = [name for name in PAPER if name not in ("iris", "ceosalaries", "protein")]
    fits = {name: once(read(name), PAPER[name][0], time_limit=60)[1] for name in names}
    rows = [
        {"Data": n, "Width": f"{r.objective:.5f}", "Bound": f"{r.bound:.5f}"}
        for n, r in fits.items()
    ]
    publish("tube bounds", rows)


def planted():
    rows, ratios = [], []
    for k, d in product((2, 3, 5), (1, 2, 5, 8)):
        df, formula, _, errors = planted_planes(10_000, k, d, seed=7)
        ours, res = timed(partial(tubes, df, formula, k), 0.2)
        theirs = algorithm_1(*arrays(df), k, CAP)
        if theirs is not None and theirs[2] < res.bound * (1 - 1e-6):
            raise AssertionError(f"Algorithm 1 is below segreg's bound at {k=}, {d=}")
        row = {"k": k, "d": d, "Planted width": f"{np.abs(errors).max():.3f}"}
        row |= {"Width": f"{res.objective:.3f}", "Status": res.status, "segreg": duration(ours)}
        row |= {"Algorithm 1": f"over {CAP} s", "Its rows": "", "Ratio": ""}
        if theirs is not None:
            row |= {"Algorithm 1": duration(theirs[0]), "Its rows": theirs[1]}
        if theirs is not None or res.status == "optimal":
            ratios.append(
                (theirs[0] if theirs else CAP) / (ours if res.status == "optimal" else CAP)
            )
            row["Ratio"] = "over " * (theirs is None) + ratio(ratios[-1])
        rows.append(row)
    mean = dict.fromkeys(rows[0], "") | {"k": "Geometric mean", "Ratio": ratio(stats.gmean(ratios))}
    publish("planted tubes", [*rows, mean])


def scaling():
    rows = []
    for n in (1000, 10_000, 100_000, 10**6):
        row = {"Rows": f"{n:,}"}
        calls = {
            f"Clusters, k={k}, d={d}": partial(tubes, *planted_planes(n, k, d, seed=7)[:2], k)
            for k, d in ((2, 1), (2, 5), (3, 2))
        }
        calls["Segments, k=5, d=2"] = partial(
            segreg.fit, *planted_series(n, 3, 5)[:2], 5, loss="max"
        )
        for name, call in calls.items():
            seconds, res = timed(call, 0.2)
            row[name] = duration(seconds) + ", not proven" * (res.status != "optimal")
        rows.append(row)
    publish("tube scaling", rows)


def imbalance():
    rows = []
    for size in (1, 10, 100, 1000):
        found = {"segreg": [], "dir-ls": [], "dir-et": []}
        for seed in range(10):
            df, formula, labels, errors = planted_planes(10_020, 3, 1, seed, shares=[size, 1, 1])
            x, y = arrays(df)
            fits = {name: HEURISTICS[name](x, y, 3, seed)[0] for name in ("dir-ls", "dir-et")}
            for name, coef in {
                "segreg": tubes(df, formula, 3).coef.fillna(0).to_numpy(),
                **fits,
            }.items():
                apart = np.abs((y - errors)[:, None] - x @ coef.T)
                found[name].append(
                    all(apart[labels == j].mean(axis=0).min() < 0.3 for j in range(3))
                )
        rows.append(
            {"Dense to sparse": f"{size:,}:1"} | {n: f"{sum(f)} of 10" for n, f in found.items()}
        )
    publish("imbalance", rows)


if __name__ == "__main__":
    once(OTHERS["engel"][1], 4)  # compiles the kernels
    parts = {part.__name__: part for part in (tables, bounds, planted, scaling, imbalance)}
    for name in sys.argv[1:] or parts:
        parts[name]()
