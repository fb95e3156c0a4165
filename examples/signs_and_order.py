"""Sign and ordering constraints: demand never rises with price, and falls faster in each regime."""

import numpy as np
import pandas as pd

import segreg


def data(n):
    rng = np.random.default_rng(1)
    price, regime = rng.uniform(1, 5, n), np.arange(n) * 3 // n
    demand = np.array([10, 16, 11])[regime] + np.array([0.4, -1.5, -1.0])[regime] * price
    months = pd.period_range("2015-01", periods=n, freq="M", name="month")
    return pd.DataFrame({"price": price, "demand": demand + rng.normal(0, 0.5, n)}, months)


def fit(df):
    model = segreg.Model(df, "demand ~ price", k=3, min_size=3)
    slope = model.coef.sel(term="price", drop=True)
    model.add_constraints(slope <= 0)
    for regime in (1, 2):
        model.add_constraints(
            slope.sel(regime=regime, drop=True) <= slope.sel(regime=regime - 1, drop=True)
        )
    return model.fit()


if __name__ == "__main__":
    print(fit(data(120)).summary())
