"""Time least-squares segments beside the installed peers: python -m benchmarks.segments."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd

import segreg
from benchmarks import peers
from benchmarks.harness import duration, publish, ratio, timed

CAP = 60
RUST = ["rustures", "ruptures-rs"]
ALL = [*RUST, "ruptures", "strucchange"]
MEANS = [*RUST, "ruptures KernelCPD", "rustures KernelCPD", "skchange PELT", "skchange FPOP"]
# rows, coefficients, k, true regimes, the peers that can finish
RACES = [
    (100, 3, 4, 4, ALL),
    (1000, 3, 4, 4, ALL),
    (10_000, 3, 4, 4, RUST),
    (10_000, 3, 4, 1, RUST),
    (10_000, 1, 4, 4, MEANS),
    (2000, 10, 4, 4, RUST),
    (2000, 25, 4, 4, RUST),
    (5000, 3, 15, 15, RUST),
]
# rows, coefficients, k, true regimes
ALONE = [
    (100, 3, "auto", 4),
    (10_000, 3, "auto", 4),
    (10_000, 3, 15, 4),
    (100_000, 3, 5, 4),
    (100_000, 10, 4, 4),
    (100_000, 25, 4, 4),
    (10**6, 3, 4, 4),
    (10**6, 3, 15, 15),
    (10**6, 3, "auto", 4),
    (10**6, 3, "bic", 4),
    (10**6, 3, "auto", 1),
    (10**6, 3, 4, 1),
]
_ALONE_SCRIPT = """
import resource, segreg
from benchmarks.harness import timed
from benchmarks.segments import planted
segreg.fit(*planted(20_000, 3, 4)[:2], 4)
df, formula, _ = planted({n}, {q}, {regimes})
seconds, res = timed(lambda: segreg.fit(df, formula, {k!r}))
print(seconds, res.k, res.status, res.gap, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def planted(n, q, regimes):
    """Return a frame, its formula and x. Neighbouring regimes' coefficients differ by 1 to 2."""
    rng = np.random.default_rng([2027, n, q, regimes])
    x = np.column_stack([np.ones(n), rng.normal(size=(n, q - 1))])
    steps = rng.uniform(1, 2, (regimes, q)) * rng.choice([-1, 1], (regimes, q))
    ends = np.cumsum(rng.uniform(0.7, 1.3, regimes))
    regime = np.searchsorted(ends / ends[-1], np.arange(n) / n)
    columns = {f"x{i}": x[:, i] for i in range(1, q)}
    y = (x * steps.cumsum(axis=0)[regime]).sum(axis=1) + rng.normal(size=n)
    df = pd.DataFrame({"y": y, **columns}, pd.date_range("2020", periods=n, freq="min"))
    return df, "y ~ " + (" + ".join(columns) or "1"), x


def describe(n, q, k, regimes):
    return {"Rows": f"{n:,}", "Coefficients": q, "k": k, "True regimes": regimes}


def race(n, q, k, regimes, names, installed):
    df, formula, x = planted(n, q, regimes)
    min_size = max(q + 1, min(15 * n // 100, max(30, 5 * q)))  # segreg's default
    ours, res = timed(partial(segreg.fit, df, formula, k))
    breaks = df.index.get_indexer(res.breaks).tolist()
    if res.status != "optimal":
        raise AssertionError(f"segreg proved nothing at {n=}, {q=}, {k=}")
    for name in filter(installed.__contains__, names):
        seconds, found = installed[name](x, df["y"].to_numpy(copy=True), k, min_size, CAP)
        if found not in (None, breaks):
            raise AssertionError(f"{name} found {found} and segreg {breaks} at {n=}, {q=}, {k=}")
        over = "over " * (found is None)
        yield describe(n, q, k, regimes) | {
            "segreg": duration(ours),
            "Peer": name,
            "Its time": over + duration(seconds),
            "Ratio": over + ratio(seconds / ours),
        }


def alone(n, q, k, regimes):
    script = _ALONE_SCRIPT.format(n=n, q=q, k=k, regimes=regimes)
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    seconds, found, status, gap, kilobytes = output.split()
    return describe(n, q, k if k == int(found) else f"{k}: {found}", regimes) | {
        "Time": duration(float(seconds)),
        "Status": status,
        "Gap": f"{float(gap):.1g}",
        "Peak memory": f"{int(kilobytes) / 1024:.0f} MB",
    }


def start_up():
    with tempfile.TemporaryDirectory() as cache:
        for name in ("The first ever, which compiles", "Any later one"):
            begin = time.perf_counter()
            command = [sys.executable, "examples/quickstart.py"]
            subprocess.check_output(command, env={**os.environ, "NUMBA_CACHE_DIR": cache})
            yield {
                "Process": name,
                "Import, fit and summary": duration(time.perf_counter() - begin),
            }


if __name__ == "__main__":
    # First, since a child's peak memory starts from its parent's.
    publish("segments alone", [alone(*case) for case in ALONE])
    publish("start-up", list(start_up()))
    available = peers.installed()
    if rows := [row for case in RACES for row in race(*case, available)]:
        publish("segments against peers", rows)
