"""What analysts use for least-squares clusters: plain alternation, and R's flexmix."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

FLEXMIX = """
suppressMessages(library(flexmix)); given <- commandArgs(TRUE); d <- read.csv(given[1])
set.seed(1); begin <- proc.time()[["elapsed"]]
fit <- stepFlexmix(as.formula(paste(tail(names(d), 1), "~ .")), data = d,
                   k = as.integer(given[2]), verbose = FALSE)
cat(proc.time()[["elapsed"]] - begin, head(parameters(fit), -1))
"""


def arrays(df):
    """Return an intercept with z-scored regressors, and the response, which is the last column."""
    x = df.iloc[:, :-1].to_numpy(float)
    x = np.column_stack([np.ones(len(x)), (x - x.mean(axis=0)) / x.std(axis=0)])
    return x, df.iloc[:, -1].to_numpy(float)


def alternation(df, k, starts=100, seed=0):
    """Return the least loss of refitting and reassigning from random labels, until they rest."""
    (x, y), rng, least = arrays(df), np.random.default_rng(seed), np.inf
    ridge = 1e-10 * np.eye(x.shape[1])
    for _ in range(starts):
        labels, loss = rng.integers(k, size=len(y)), np.inf
        while True:
            parts = [(x[rows], y[rows]) for rows in (np.flatnonzero(labels == j) for j in range(k))]
            coef = np.array([np.linalg.solve(a.T @ a + ridge, b @ a) for a, b in parts])
            squares = (y - coef @ x.T) ** 2
            labels, before, loss = squares.argmin(axis=0), loss, squares.min(axis=0).sum()
            if loss >= before:
                break
        least = min(least, loss)
    return least


def flexmix(df, k, cap):
    """Return the seconds of ``stepFlexmix`` and its loss with each row at its nearest plane.

    The loss is None if it fails or takes more than ``cap`` seconds.
    """
    x, y = arrays(df)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        header = ",".join(f"v{i}" for i in range(x.shape[1]))
        np.savetxt(path, np.column_stack([x[:, 1:], y]), "%.17g", ",", header=header, comments="")
        try:
            command = ["Rscript", "-e", FLEXMIX, path, str(k)]
            done = subprocess.run(command, capture_output=True, timeout=cap, check=True)
        except (subprocess.TimeoutExpired, subprocess.CalledProcessError):
            return cap, None
    seconds, *coef = map(float, done.stdout.replace(b"NA", b"0").split())
    return seconds, ((y - np.reshape(coef, (-1, x.shape[1])) @ x.T) ** 2).min(axis=0).sum()
