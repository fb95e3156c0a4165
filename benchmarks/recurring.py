"""Recurring regimes against MarkovRegression: python -m benchmarks.recurring [speed|coverage]."""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import segreg
from benchmarks.harness import duration, publish, ratio, timed

TRIALS = 100


def simulate(rng, n, spells, size, rho=0.0):
    """Return a frame, each row's regime and the true coefficients; spells have random lengths."""
    lengths = n / spells / 3 + rng.dirichlet(np.full(spells, 3.0)) * n * 2 / 3
    regime = np.searchsorted(lengths.cumsum(), np.arange(n), side="right") % 2
    coef, x = np.array([[1, 1], [1 + size, 1 - size]]), rng.normal(size=n)
    noise = lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 100))[100:]
    y = coef[regime, 0] + coef[regime, 1] * x + noise
    return pd.DataFrame({"x": x, "y": y}).rename_axis("t"), regime, coef


def right(labels, regime):
    share = np.mean(np.asarray(labels) == regime)
    return max(share, 1 - share)


def markov(df):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fitted = MarkovRegression(df["y"].to_numpy(), 2, exog=df[["x"]].to_numpy()).fit()
    return fitted.smoothed_marginal_probabilities.argmax(axis=1)


def speed(n, size, max_breaks, loss="squares", samples=3):
    rows, structure = [], segreg.Recurring(max_breaks)
    for seed in range(samples):
        df, regime, _ = simulate(np.random.default_rng([2027, 7, seed]), n, 8, size)
        ours, res = timed(
            lambda df=df: segreg.fit(df, "y ~ x", 2, structure=structure, loss=loss), 0.3
        )
        theirs, labels = timed(lambda df=df: markov(df), 0.01)
        proven = res.status == "optimal"
        rows.append(
            [ours, theirs, right(res.labels, regime), right(labels, regime), proven, res.gap]
        )
    ours, theirs, hits, their_hits, proven, gap = np.mean(rows, axis=0)
    return {
        "Rows": f"{n:,}",
        "Change": size,
        "`max_breaks`": max_breaks,
        "Loss": loss,
        "segreg": duration(ours),
        "MarkovRegression": duration(theirs),
        "Ratio": ratio(theirs / ours),
        "Rows right": f"{hits:.2%}",
        "... by MarkovRegression": f"{their_hits:.2%}",
        "Proven": f"{round(proven * samples)} of {samples}",
        "Gap": f"{gap:.2%}",
    }


def coverage(n, spells, size, rho, spare):
    rng, shown = np.random.default_rng([2027, 9, n, spells, int(10 * size), spare]), []
    for _ in range(TRIALS):
        df, regime, coef = simulate(rng, n, spells, size, rho)
        structure = segreg.Recurring(spells - 1 + spare)
        res = segreg.fit(df, "y ~ x", 2, structure=structure, min_size=n // spells // 3)
        truth = (coef if np.mean(res.labels == regime) >= 0.5 else coef[::-1]).ravel()
        lower, upper = res.conf_int().to_numpy().T
        if not np.isnan(lower).any():
            shown.append(np.mean((lower <= truth) & (truth <= upper)))
    return {
        "Rows": f"{n:,}",
        "Spells": spells,
        "Change": size,
        "AR(1)": rho,
        "Spare breaks": spare,
        "Shown": f"{len(shown) / TRIALS:.0%}",
        "Covered": f"{np.mean(shown):.1%}" if shown else "",
    }


SPEED = [
    (5000, 1, 7),
    (5000, 0.5, 7),
    (5000, 1, 12),
    (5000, 1, 7, "absolute"),
    (50_000, 1, 7, "squares", 1),
]
COVERAGE = [
    (400, 4, 0, 0, 0),
    (120, 3, 1, 0, 0),
    (400, 4, 0.5, 0, 0),
    (400, 4, 0.7, 0, 0),
    (400, 8, 1, 0, 0),
    (400, 8, 1.5, 0, 4),
    (400, 4, 1.5, 0.5, 0),
    (1000, 20, 2, 0, 0),
]

if __name__ == "__main__":
    if sys.argv[1:] == ["coverage"]:
        publish("recurring coverage", [coverage(*each) for each in COVERAGE])
    else:
        publish("recurring speed", [speed(*each) for each in SPEED])
