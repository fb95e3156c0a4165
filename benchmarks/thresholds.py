"""Size, coverage and the choice of k in threshold regression: python -m benchmarks.thresholds."""

import sys

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import segreg
from benchmarks.harness import publish

TRIALS, THRESHOLD = 200, 0.2
DESIGNS = [
    ("cross-section", 100),
    ("cross-section", 400),
    ("variance in x", 200),
    ("variance by side", 200),
    ("ten values", 200),
    ("sorted table", 200),
    ("kink", 200),
    ("AR(1) 0.7 errors", 200),
    ("slow variable, AR(1) 0.7", 200),
    ("panel of 5, common variable", 400),
    ("lagged y", 200),
]
TRUTH = {"sorted table": [0, 1, 2, 1], "kink": [0, 1, -0.4, 3], "lagged y": [0.5, 0.5, -0.5, 0]}


def autoregression(rng, n, rho):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 100))[100:]


def simulate(rng, name, n, size):
    """Return a frame and formula; above the threshold on z, intercept and slope rise by size."""
    x, z, noise = rng.normal(size=(3, n))
    index, formula = pd.date_range("2000", periods=n), "y ~ x"
    if "AR(1)" in name:
        noise, z = autoregression(rng, n, 0.7), autoregression(rng, n, 0.9 * ("slow" in name))
    elif name.startswith("panel"):
        day = np.arange(n) // 5
        index, z, noise = index[day], z[day], (noise + rng.normal(size=n)[day]) / np.sqrt(2)
    elif name == "lagged y":
        y = np.zeros(n + 51)
        for t, shock in enumerate(rng.normal(size=n + 50)):
            y[t + 1] = 0.5 * y[t] + shock + size * (0.5 - (y[t] >= THRESHOLD) * (1 + y[t] / 2))
        df = pd.DataFrame({"y": y[51:], "z": y[50:-1]}, index)
        return df, "y ~ z"
    else:
        index = pd.RangeIndex(n)
        noise *= np.abs(x) if name == "variance in x" else 1
        noise *= np.where(z >= THRESHOLD, 1.35, 0.45) if name == "variance by side" else 1
        z = {"ten values": rng.integers(-4, 6, n) / 2, "sorted table": np.sort(z)}.get(name, z)
    change = (1 + x) * (z >= THRESHOLD)
    if name == "kink":
        change, formula = 2 * np.maximum(z - THRESHOLD, 0), "y ~ z"
    if name in ("kink", "sorted table"):
        x, formula = z, "y ~ z"
        change = change if name == "kink" else 2.0 * (z >= THRESHOLD)
    return pd.DataFrame({"y": x + size * change + noise, "x": x, "z": z}, index), formula


def study(name, n, trials):
    rng, rows = np.random.default_rng([2027, DESIGNS.index((name, n))]), []
    for seed in range(trials):

        def fit(size, k, seed=seed):
            data = simulate(rng, name, n, size)
            return segreg.fit(*data, k, along="z", max_k=4, seed=seed, threads=1)

        def covers(res):
            lower, upper = res.break_conf_int().iloc[0, :2]
            return lower < THRESHOLD <= upper

        none, clear = fit(0, "auto"), fit(1, "auto")
        table = none.break_tests(tests=["supLM", "UDmax"], max_breaks=2, draws=39)
        rejected = table["pvalue"] <= 0.05
        two, truth = fit(1, 2), TRUTH.get(name, [0, 1, 1, 2])
        lower, upper = two.conf_int().to_numpy().T
        rows.append(
            {
                "supLM rejects": rejected["supLM"],
                "UDmax rejects": rejected["UDmax"],
                "k=1 if none": none.k == 1,
                "k=2 if one": clear.k == 2,
                "Covered, weak": covers(fit(0.5, 2)),
                "Covered, clear": covers(two),
                "Coefficients covered": np.mean((lower <= truth) & (truth <= upper)),
            }
        )
    shares = pd.DataFrame(rows).mean().map("{:.1%}".format)
    return {"Design": name, "Rows": n, **shares}


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else TRIALS
    publish("thresholds", [study(name, n, count) for name, n in DESIGNS])
