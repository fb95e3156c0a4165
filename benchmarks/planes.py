"""Planted clusters, as in the synthetic study of Chembu, Sanner and Khalil (2023)."""

import numpy as np
import pandas as pd


def planted_planes(n, k, d, seed=0, shares=None):
    """Return a frame, its formula, the true labels and the true errors.

    Each cluster has standard normal regressors around its own centre in [-2, 2], coefficients
    uniform in [-3, 3], and normal errors with a standard deviation of 0.1.
    """
    rng = np.random.default_rng([2027, n, k, d, seed])
    ends = np.cumsum(np.ones(k) if shares is None else shares)
    labels = rng.permutation(np.searchsorted(ends / ends[-1], (np.arange(n) + 0.5) / n))
    x = rng.uniform(-2, 2, (k, d))[labels] + rng.normal(size=(n, d))
    coef, errors = rng.uniform(-3, 3, (k, d + 1))[labels], 0.1 * rng.normal(size=n)
    df = pd.DataFrame(x, columns=[f"x{i}" for i in range(d)])
    formula = "y ~ " + " + ".join(df.columns)
    return df.assign(y=coef[:, 0] + (x * coef[:, 1:]).sum(axis=1) + errors), formula, labels, errors
