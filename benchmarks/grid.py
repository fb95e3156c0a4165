"""Every structure, loss and distance, by default: python -m benchmarks.grid [ROWS ...]."""

import multiprocessing
import os
import resource
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import matplotlib
import numpy as np
from matplotlib import pyplot

import segreg
from benchmarks.grid_cells import DISTANCES, STRUCTURES, Cell, cells, losses
from benchmarks.harness import duration, publish

SEED = 2027
SIZES = (100, 10_000, 100_000)
LONG = 0.5  # seconds, from which a search is also cut short
CALLS = ("fit", "Model.fit", "fit_many", "summary", "predict", "plot")
LIMITS = ("refusal", "after Ctrl-C", "past time_limit")


def interrupted(call, delay):
    """Return what a call gives after a real SIGINT, and how long after, if it came in time."""
    sent = []

    def press():
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    timer = threading.Timer(delay, press)
    timer.start()
    result = call()
    timer.cancel()
    return result, {"after Ctrl-C": time.perf_counter() - sent[0]} if sent else {}


def measure(cell, rng):
    """Return the seconds of each call, and what the fit came to."""
    (df, planted), arguments, seconds = cell.planted(SEED), cell.arguments, {}

    def timed(name, call):
        begin = time.perf_counter()
        try:
            return call()
        finally:
            seconds[name] = time.perf_counter() - begin

    try:
        res = timed("fit", lambda: segreg.fit(df, **arguments))
    except segreg.OptionError:
        return {"refusal": seconds["fit"]}, "refused"
    timed("summary", lambda: str(res.summary()))
    timed("predict", lambda: res.predict(df))
    timed("plot", lambda: res.plot().figure.canvas.draw())
    pyplot.close("all")
    again = timed("Model.fit", lambda: segreg.Model(df, **arguments).fit())
    many = timed("fit_many", lambda: segreg.fit_many(df.assign(g=0), by="g", **arguments))
    np.testing.assert_allclose([again.objective, many.fits["objective"][0]], res.objective, 1e-9)
    if (length := min(seconds["fit"], seconds["Model.fit"])) > LONG:
        late, limit = rng.uniform(0.3, 0.8) * length, rng.uniform(0.1, 0.5) * length
        cut, waited = interrupted(lambda: segreg.fit(df, **arguments), late)
        seconds |= waited
        hurried = timed("past time_limit", lambda: segreg.fit(df, **arguments, time_limit=limit))
        seconds["past time_limit"] = max(seconds["past time_limit"] - limit, 0)
        fits = (res, cut, hurried)
        if max(each.bound for each in fits) > min(each.objective for each in fits) * (1 + 1e-6):
            raise AssertionError(f"A bound of {cell} is above a loss.")
    gap = "no bound" if res.bound == 0 else f"gap {res.gap:.2%}"
    mark = f", {res.objective / planted - 1:.2%} above planted" * (res.objective > planted)
    return seconds, ("proven" if res.status != "feasible" else gap) + mark


def run(n):
    """Return the cells of one size, and the process's peak memory in MB."""
    matplotlib.use("Agg")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for structure in STRUCTURES:  # imports, and loading the kernels
        for loss in ("squares", "absolute", "max", "median"):
            cell = Cell(
                structure, loss if structure != "continuous" else "squares", "vertical", 300
            )
            res = segreg.fit(cell.planted(0)[0], **cell.arguments, time_limit=0.3)
            res.summary(), res.plot(), pyplot.close("all")
    found, rng = {}, np.random.default_rng(SEED)
    for cell in cells(n):
        found[cell] = seconds, outcome = measure(cell, rng)
        if outcome != "refused":
            print(*cell, outcome, *(f"{k}={v:.2f}" for k, v in seconds.items()), flush=True)
    return found, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def report(n, found, megabytes):
    def text(structure, loss, distance):
        seconds, outcome = found[structure, loss, distance, n]
        return outcome if outcome == "refused" else f"{duration(seconds['fit'])}, {outcome}"

    rows = [{"Loss": a} | {s: text(s, a, "vertical") for s in STRUCTURES} for a in losses(n)]
    publish(f"grid {n}", rows)
    norms = list(DISTANCES)[1:]
    publish(
        f"norms {n}", [{"Loss": a} | {d: text("clusters", a, d) for d in norms} for a in losses(n)]
    )
    rows = []
    for call in (*CALLS, *LIMITS):
        times = {cell: seconds[call] for cell, (seconds, _) in found.items() if call in seconds}
        worst = max(times, key=times.get)
        typical = {"Cells": len(times), "Median": duration(np.median(list(times.values())))}
        slowest = {"Worst": duration(times[worst]), "Where": " ".join(worst[:3])}
        rows.append({"Call": call} | typical | slowest)
    memory = {"Call": "peak memory", "Worst": f"{megabytes:,.0f} MB", "Where": "the whole run"}
    publish(f"calls {n}", [*rows, dict.fromkeys(rows[0], "") | memory])


if __name__ == "__main__":
    for n in list(map(int, sys.argv[1:])) or SIZES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            report(n, *pool.submit(run, n).result())
