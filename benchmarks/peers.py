"""Other exact programs for least-squares segments, all with no grid of candidates.

Each takes (x, y, k, min_size) and returns the rows at which new regimes start.
"""

import importlib
import importlib.util
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import timed_apart

_R_SCRIPT = """
arguments <- commandArgs(TRUE)
d <- as.matrix(read.csv(arguments[1], header = FALSE))
suppressMessages(library(strucchange))
m <- as.integer(arguments[2]) - 1
seconds <- system.time(bp <- breakpoints(d[, 1] ~ 0 + d[, -1], h = as.integer(arguments[3]),
                                         breaks = m))[["elapsed"]]
cat(seconds, breakpoints(bp, breaks = m)$breakpoints)
"""


def _programme(package, x, y, k, min_size):
    model, signal = ("l2", y) if x.shape[1] == 1 else ("linear", np.column_stack([y, x]))
    search = importlib.import_module(package).Dynp(model=model, min_size=min_size, jump=1)
    return search.fit(signal).predict(n_bkps=k - 1)[:-1]


def _kernel(package, x, y, k, min_size):
    search = importlib.import_module(package).KernelCPD(kernel="linear", min_size=min_size, jump=1)
    return search.fit(y).predict(n_bkps=k - 1)[:-1]


def _penalised(detector, x, y, k, min_size):
    """Solve the penalised problem, at a price per break that gives k regimes on clear breaks."""
    detectors = importlib.import_module("skchange.detectors")
    options = {"min_segment_length": min_size} if detector == "PELT" else {}
    search = getattr(detectors, detector)(penalty=4 * np.log(len(y)), **options)
    return search.fit_predict(y[:, None])


def _in_python(function, x, y, k, min_size, cap):
    return timed_apart(lambda: list(map(int, function(x, y, k, min_size))), cap)


def _strucchange(x, y, k, min_size, cap):
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "run.R")
        np.savetxt(data, np.column_stack([y, x]), delimiter=",")
        script.write_text(_R_SCRIPT)
        command = ["Rscript", script, data, str(k), str(min_size)]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=cap, check=True)
        except subprocess.TimeoutExpired:
            return cap, None
    seconds, *breaks = done.stdout.split()
    return float(seconds), list(map(int, breaks))


def installed():
    """Return ``{name: run}``, where ``run(x, y, k, min_size, cap)`` gives (seconds, breaks)."""
    known = [
        ("rustures", "rustures", partial(_programme, "rustures")),
        ("ruptures-rs", "ruptures_rs", partial(_programme, "ruptures_rs")),
        ("ruptures", "ruptures", partial(_programme, "ruptures")),
        ("ruptures KernelCPD", "ruptures", partial(_kernel, "ruptures")),
        ("rustures KernelCPD", "rustures", partial(_kernel, "rustures")),
        ("skchange PELT", "skchange", partial(_penalised, "PELT")),
        ("skchange FPOP", "skchange", partial(_penalised, "FPOP")),
    ]
    peers = {
        name: partial(_in_python, function)
        for name, package, function in known
        if importlib.util.find_spec(package)
    }
    probe = ["Rscript", "-e", "library(strucchange)"]
    if shutil.which("Rscript") and subprocess.run(probe, capture_output=True).returncode == 0:
        peers["strucchange"] = _strucchange
    return peers
