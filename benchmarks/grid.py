"""Every structure, loss and distance, by default: python -m benchmarks.grid [ROWS ...]."""

import multiprocessing
import resource
import sys
import time
from itertools import product

import matplotlib
import numpy as np
import pandas as pd

import segreg
from benchmarks.harness import duration, publish

STRUCTURES = {
    "segments": {},
    "threshold": {"along": "a"},
    "continuous": {"structure": "continuous", "along": "a"},
    "recurring": {"structure": segreg.Recurring(4)},
    "clusters": {"structure": "clusters"},
}
DISTANCES = {
    "vertical": "vertical",
    "l1": "l1",
    "l2": "l2",
    "linf": "linf",
    "LpNorm(3)": segreg.LpNorm(3),
    "BlockNorm": segreg.BlockNorm([(1, 0, 0), (0, 1, 0), (0, 0, 1), (0.6, 0.6, 0.6)]),
}


def losses(n):
    named = {name: name for name in ("squares", "absolute", "max", "median", "range")}
    return named | {
        "Quantile": segreg.Quantile(0.8),
        "KCentrum": segreg.KCentrum(0.2),
        "Centdian": segreg.Centdian(0.5),
        "Trimmed": segreg.Trimmed(0.9),
        "Tube": segreg.Tube(outliers=2),
        "OWA": segreg.OWA(np.linspace(0, 1, n)),
    }


def planted(structure, n, seed):
    """Return two regimes of the given structure, with two regressors and errors of 0.3."""
    rng = np.random.default_rng([seed, n])
    df = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    second = {
        "segments": np.arange(n) > 0.6 * n,
        "recurring": np.arange(n) * 4 // n % 2 == 1,
        "clusters": rng.random(n) < 0.4,
    }.get(structure, df["a"] > 0.2)
    change = 2 * (df["a"] - 0.2) + (structure != "continuous") * (2 - df["b"])
    df["y"] = df["a"] + df["b"] + second * change + 0.3 * rng.normal(size=n)
    return df.set_axis(pd.date_range("2020", periods=n, freq="h", name="hour"))


def cell(structure, loss, distance, n):
    """Return the seconds of each call, what the fit came to, and the most memory so far."""
    df, seconds = planted(structure, n, seed=41), {}
    arguments = {**STRUCTURES[structure], "loss": losses(n)[loss], "distance": DISTANCES[distance]}

    def timed(name, call):
        begin = time.perf_counter()
        try:
            return call()
        finally:
            seconds[name] = time.perf_counter() - begin

    try:
        res = timed("fit", lambda: segreg.fit(df, "y ~ a + b", 2, **arguments))
    except segreg.OptionError:
        return {"refusal": seconds["fit"]}, "refused"
    timed("summary", lambda: str(res.summary()))
    timed("predict", lambda: res.predict(df))
    timed("plot", lambda: res.plot().figure.canvas.draw())
    matplotlib.pyplot.close("all")
    if seconds["fit"] < 0.3:  # both run the same search, so only a quick one shows their own cost
        timed("Model.fit", lambda: segreg.Model(df, "y ~ a + b", 2, **arguments).fit())
        many = timed(
            "fit_many",
            lambda: segreg.fit_many(df.assign(g=0), "y ~ a + b", by="g", k=2, **arguments),
        )
        if many[0].objective != res.objective:
            raise AssertionError(f"fit_many differs from fit for {structure}, {loss}, {distance}")
    return seconds, "proven" if res.status != "feasible" else f"gap {res.gap:.0%}"


def run(n):
    """Return the cells of one size, and the process's peak memory in MB."""
    matplotlib.use("Agg")
    cells = {}
    for key in product(STRUCTURES, losses(n), DISTANCES):
        cells[key] = seconds, outcome = cell(*key, n)
        if outcome != "refused":
            print(
                n,
                *key,
                outcome,
                {name: round(each, 2) for name, each in seconds.items()},
                flush=True,
            )
    return cells, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def report(n, cells, megabytes):
    def text(key):
        seconds, outcome = cells[key]
        return outcome if outcome == "refused" else f"{duration(seconds['fit'])}, {outcome}"

    columns = [(each, "vertical") for each in STRUCTURES] + [
        ("clusters", d) for d in list(DISTANCES)[1:]
    ]
    rows = [
        {"Loss": loss} | {s if d == "vertical" else d: text((s, loss, d)) for s, d in columns}
        for loss in losses(n)
    ]
    publish(f"grid {n}", rows)
    calls = ("fit", "Model.fit", "fit_many", "summary", "predict", "plot", "refusal")
    slowest = {call: duration(max(s.get(call, 0) for s, _ in cells.values())) for call in calls}
    publish(f"slowest {n}", [slowest | {"Peak memory": f"{megabytes:,.0f} MB"}])


if __name__ == "__main__":
    for n in list(map(int, sys.argv[1:])) or (100, 10_000, 100_000):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            report(n, *pool.apply(run, [n]))
