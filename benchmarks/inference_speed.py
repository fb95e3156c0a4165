"""Time a fit with its tests and intervals beside peers: python -m benchmarks.inference_speed."""

import importlib.util
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import segreg
from benchmarks import peers
from benchmarks.harness import duration, publish, ratio, timed, timed_apart
from benchmarks.segments import planted

N, Q, BREAKS, TRIMMING, CAP = 1000, 3, 3, 0.15, 50
POOLED = {"cov_type": "nonrobust", "cov_kwds": {"pooled": True}}
_R_SCRIPT = f"""
d <- as.matrix(read.csv(commandArgs(TRUE)[1], header = FALSE))
suppressMessages(library(strucchange))
y <- d[, 1]; x <- d[, -1]
seconds <- system.time({{
  bp <- breakpoints(y ~ 0 + x, h = {TRIMMING}, breaks = {BREAKS})
  fs <- Fstats(y ~ 0 + x, from = {TRIMMING})
  tests <- lapply(c("supF", "aveF", "expF"), function(type) sctest(fs, type = type))
  intervals <- confint(bp, breaks = {BREAKS})
}})[["elapsed"]]
cat(seconds, intervals$confint[, 2])
"""


def ours(df, formula):
    """Fit, run every test for up to 5 breaks, and find the intervals."""
    res = segreg.fit(df, formula, BREAKS + 1, min_size=TRIMMING)
    res.break_tests(trimming=TRIMMING, pvalues="asymptotic", **POOLED)
    intervals = res.break_conf_int(moments="regime", cov_type="nonrobust")
    return df.index.get_indexer(intervals.index).tolist()


def strucchange(x, y):
    """Fit, run the three tests of one break, and find the intervals."""
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "run.R")
        np.savetxt(data, np.column_stack([y, x]), delimiter=",")
        script.write_text(_R_SCRIPT)
        try:
            output = subprocess.check_output(["Rscript", script, data], text=True, timeout=CAP)
        except subprocess.TimeoutExpired:
            return CAP, None
    seconds, *breaks = output.split()
    return float(seconds), list(map(int, breaks))


def xtbreak(x, y):
    """Fit with intervals, and run the one test supF(3)."""
    package = importlib.import_module("xtbreak")

    def run():
        package.test(y, x, breaks=BREAKS, trimming=TRIMMING, vce="ssr")
        found = package.estimate(y, x, breaks=BREAKS, trimming=TRIMMING)
        return [int(each.index) for each in found.break_estimates]

    return timed_apart(run, CAP)


def race():
    df, formula, x = planted(N, Q, BREAKS + 1)
    ours(df, formula)  # compiles, if this is the first call ever
    seconds, breaks = timed(partial(ours, df, formula))
    present = {
        strucchange: "strucchange" in peers.installed(),
        xtbreak: importlib.util.find_spec("xtbreak"),
    }
    for peer in filter(present.get, present):
        theirs, found = peer(x, df["y"].to_numpy(copy=True))
        if found not in (None, breaks):
            raise AssertionError(f"{peer.__name__} found {found} and segreg {breaks}")
        over = "over " * (found is None)
        yield {
            "segreg": duration(seconds),
            "Peer": peer.__name__,
            "Its time": over + duration(theirs),
            "Ratio": over + ratio(theirs / seconds),
        }


if __name__ == "__main__":
    if rows := list(race()):
        publish("break speed", rows)
