"""``fit_many`` against loops, and on a cube that a cluster fits while it loses a worker.

``--smoke`` runs a small size and publishes nothing. ``--loops`` or ``--cube`` runs one part.
"""

import importlib.util
import os
import re
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

import segreg
from benchmarks.harness import duration, publish, ratio, timed
from benchmarks.peers import _programme

ROWS, MIN_SIZE = 200, 30


def planted(rng, shape, n):
    """Return x and y of series whose two coefficients change at two dates of their own."""
    x, time = rng.normal(size=(*shape, n)), np.arange(n)
    starts = [rng.uniform(low, low + 0.2, (*shape, 1)) * n for low in (0.2, 0.6)]
    steps = [(time >= start) * rng.choice([-1.5, 1.5], (2, *shape, 1)) for start in starts]
    intercept, slope = steps[0] + steps[1]
    return x, intercept + slope * x + rng.normal(size=x.shape)


def against_loops(count):
    x, y = planted(np.random.default_rng(2027), (count,), ROWS)
    dates, some = pd.date_range("2020", periods=ROWS), count // 10
    keys = {"store": np.repeat(np.arange(count), ROWS), "date": np.tile(dates, count)}
    df = pd.DataFrame({**keys, "x": x.ravel(), "y": y.ravel()})
    parts = [part for _, part in df[: some * ROWS].groupby("store")]
    designs = [np.column_stack([np.ones(ROWS), each]) for each in x[:some]]

    def together(formula, k, threads):
        return segreg.fit_many(df, formula, k, by="store", along="date", threads=threads).breaks

    def with_fit(formula, k):
        return [segreg.fit(part, formula, k, along="date", threads=1).breaks for part in parts]

    def with_peer(package):
        pairs = zip(designs, y, strict=False)
        return [dates[_programme(package, *pair, 3, MIN_SIZE)] for pair in pairs]

    table = []
    for formula, k in (("y ~ x", 3), ("y ~ x", "auto"), ("y ~ x + lag(y)", 3)):
        one, breaks = timed(partial(together, formula, k, 1), 4)
        two, again = timed(partial(together, formula, k, 2), 4)
        assert breaks.equals(again)
        loops = {"segreg.fit": partial(with_fit, formula, k)}
        for package in ("rustures", "ruptures_rs") if not table else ():
            if importlib.util.find_spec(package):
                loops[package.replace("_", "-")] = partial(with_peer, package)
        for name, loop in loops.items():
            seconds, found = timed(loop)
            assert [date for each in found for date in each] == breaks.loc[: some - 1].tolist()
            seconds *= count / some
            table.append(
                {
                    "Formula": f"`{formula}`",
                    "k": k,
                    "One thread": duration(one),
                    "Two threads": duration(two),
                    "Gain": f"{one / two:.2f}x",
                    "Loop over": name,
                    "Its time": duration(seconds),
                    "Ratio to one thread": ratio(seconds / one),
                }
            )
    return table


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def draw(shape, victim, mark, block_id=None):
    """Return one chunk of (x, y). The first worker to draw the ``victim`` dies there."""
    if block_id[1:3] == victim and not mark.exists():
        import distributed

        distributed.get_worker()  # which raises in any other process
        mark.write_text(str(peak_megabytes()))
        os.kill(os.getpid(), signal.SIGKILL)
    return np.stack(planted(np.random.default_rng(block_id), shape[:2], shape[2]))


def on_a_cluster(side):
    import distributed

    shape = (side // 10, side // 5, 500)
    chunks = ((2,), (shape[0],) * 10, (shape[1],) * 5, shape[2:])
    with tempfile.TemporaryDirectory() as folder:
        mark = Path(folder, "killed")
        both = da.map_blocks(draw, shape, (5, 0), mark, chunks=chunks, meta=np.zeros((0,) * 4))
        dims, dates = ("lat", "lon", "time"), pd.date_range("2020", periods=shape[2])
        cube = xr.Dataset({"x": (dims, both[0]), "y": (dims, both[1])}, {"time": dates})
        local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
        with (
            distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            many = segreg.fit_many(cube, "y ~ x", 3, by=["lat", "lon"], executor=client)
            peaks = [*client.run(peak_megabytes).values(), float(mark.read_text())]
        breaks, caller = many.breaks, peak_megabytes()
        for lat in range(0, side, shape[0]):
            alone = segreg.fit(cube.isel(lat=lat, lon=1), "y ~ x", 3)
            assert alone.breaks.tolist() == breaks[lat, 1].tolist()
    row = {
        "Cube": f"{cube.nbytes / 1e9:.2f} GB",
        "Series": f"{side * side:,}",
        "Fitted": f"{(many.fits['status'] == 'optimal').sum():,}",
        "Errors": len(many.errors),
        "Peak memory of a worker": f"{max(peaks):.0f} MB",
        "Of the caller": f"{caller:.0f} MB",
    }
    return [row]


if __name__ == "__main__":
    smoke = "--smoke" in sys.argv
    show = (lambda name, rows: print(*rows, sep="\n")) if smoke else publish
    if "--loops" not in sys.argv:  # first, so that the caller's peak is the cube's
        show("many on a cluster", on_a_cluster(20 if smoke else 500))
    if "--cube" not in sys.argv:
        show("many against loops", against_loops(200 if smoke else 10_000))
