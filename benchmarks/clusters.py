"""Local search for clusters beside its peers: python -m benchmarks.clusters [PART ...].

The parts are tables, large and optima; all run by default. The first and last read ../shared.
"""

import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import segreg
from benchmarks.cluster_baselines import alternation, flexmix
from benchmarks.harness import duration, publish, ratio, timed
from benchmarks.planes import planted_planes

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "clusterwise"
TABLES = {
    "iris": 3,
    "autompg": 3,
    "ceosalaries": 6,
    "boston": 2,
    "airfoil": 4,
    "redwine": 3,
    "abalone": 3,
    "whitewine": 3,
    "powerplant": 5,
    "protein": 2,
}
OPTIMA = [
    ("co2data", 2, "squares", 79.190450),
    ("co2data", 3, "squares", 22.224449),
    ("eilon50", 2, "squares", 95.624214),
    ("eilon50", 3, "squares", 34.527170),
    ("eilon50", 4, "squares", 16.351830),
    ("tonedata", 2, "squares", 0.902889),
    ("npreg", 2, "squares", 4962.269),
    ("iris", 2, "squares", 1.680487),
    ("co2data", 2, "absolute", 38.723869),
    ("eilon50", 2, "absolute", 56.607434),
]
FLEXMIX_CAP = 10
search = partial(segreg.fit, structure="clusters", method="heuristic")


def read(name):
    df = pd.read_csv(next(DATA.glob(f"{name}.csv*")))
    return df, f"{df.columns[-1]} ~ ."


def tables(names=TABLES):
    rows = []
    for name in names:
        (df, formula), k = read(name), TABLES[name]
        seconds, res = timed(partial(search, df, formula, k), 0.3)
        alone, _ = timed(partial(search, df, formula, k, threads=1), 0.2)
        plain_seconds, plain = timed(partial(alternation, df, k), 0.2)
        row = {
            "Table": f"{name}, k={k}",
            "Rows": f"{len(df):,}",
            "segreg": f"{res.objective:.7g}",
            "100 starts": f"{plain:.7g}",
            "Time": duration(seconds),
            "Speed-up": ratio(plain_seconds / seconds),
            "On one thread": ratio(plain_seconds / alone),
        }
        if shutil.which("Rscript"):
            spent, mixture = flexmix(df, k, FLEXMIX_CAP)
            missing = f"over {FLEXMIX_CAP} s" if spent == FLEXMIX_CAP else "fails"
            row["flexmix"] = missing if mixture is None else f"{mixture:.7g} in {duration(spent)}"
        rows.append(row)
    publish("cluster-tables", rows)


def large(n=100_000, groups=500):
    rows = []
    df, formula, _, errors = planted_planes(n, 5, 8, seed=21)
    for loss, power in (("squares", 2), ("absolute", 1)):
        seconds, res = timed(partial(segreg.fit, df, formula, 5, structure="clusters", loss=loss))
        share = res.objective / np.sum(np.abs(errors) ** power)
        outcome = f"{share:.4f} of the planted planes' loss"
        rows.append({"Data": f"{n:,} rows, d=8, k=5", "Loss": loss, "Result": outcome})
        rows[-1]["Time"] = duration(seconds)
    rng = np.random.default_rng(21)
    truth, entity = rng.integers(3, size=groups), np.repeat(np.arange(groups), 50)
    df = pd.DataFrame(rng.normal(size=(len(entity), 3)), columns=["a", "b", "y"]).assign(g=entity)
    coef = np.array([(0, 1, 1), (1, 1, 0), (0, 0, 2)])[truth[entity]]
    df["y"] += coef[:, 0] + coef[:, 1] * df["a"] + coef[:, 2] * df["b"]
    for loss in ("squares", "absolute"):
        call = partial(segreg.fit, df, "y ~ a + b", 3, structure="clusters", loss=loss, group="g")
        seconds, res = timed(call)
        right = pd.crosstab(truth, res.group_labels.to_numpy()).max(axis=1).sum()
        outcome = f"{right} groups as planted"
        rows.append({"Data": f"{groups} groups of 50 rows, k=3", "Loss": loss, "Result": outcome})
        rows[-1]["Time"] = duration(seconds)
    publish("cluster-large", rows)


def optima(seeds=range(100, 120)):
    rows = []
    for name, k, loss, best in OPTIMA:
        call = partial(search, *read(name), k, loss=loss)
        hits = sum(call(seed=seed).objective <= best * (1 + 1e-6) for seed in seeds)
        case = {"Table": f"{name}, k={k}", "Loss": loss, "Best known": best}
        rows.append({**case, "Seeds": f"{hits} of {len(seeds)}"})
        rows[-1]["Time"] = duration(timed(call, 0.1)[0])
    publish("cluster-optima", rows)


if __name__ == "__main__":
    search(*planted_planes(50, 2, 1)[:2], 2)  # compiles the kernels
    for part in sys.argv[1:] or ["tables", "large", "optima"]:
        {"tables": tables, "large": large, "optima": optima}[part]()
