"""Series with known regimes and awkward errors, for the simulation studies."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

ERRORS = ["independent", "variance shift", "variance in x", "AR(1) 0.5", "AR(1) 0.9"]


def errors(rng, kind, x):
    """Return errors with a variance of 1 on average."""
    n = len(x)
    if kind.startswith("AR"):
        rho = float(kind.split()[1])
        return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 200))[200:]
    spread = np.ones(n)
    if kind == "variance shift":
        spread[n // 2 :] = 3
    elif kind == "variance in x":
        spread = np.abs(x[:, -1]) if x.shape[1] > 1 else np.linspace(0.2, 2, n)
    return spread / np.sqrt(np.mean(spread**2)) * rng.normal(size=n)


def simulate(rng, n, q, kind, size):
    """Return a frame, its formula and the (3, q) true coefficients.

    The intercept rises by ``size`` after a third of the rows and falls back after two thirds,
    the pattern that is most like serial correlation.
    """
    x = np.column_stack([np.ones(n), rng.normal(size=(n, q - 1))])
    coef = np.ones((3, q))
    coef[1, 0] += size
    y = (x * coef[np.arange(n) * 3 // n]).sum(axis=1) + errors(rng, kind, x)
    columns = {f"x{i}": x[:, i] for i in range(1, q)}
    df = pd.DataFrame({"y": y, **columns}, pd.RangeIndex(n, name="t"))
    return df, "y ~ " + (" + ".join(columns) or "1"), coef
