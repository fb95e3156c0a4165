"""Must-link and cannot-link rows: two plants share a process, and two others cannot."""

import numpy as np
import pandas as pd

import segreg


def data(n):
    rng = np.random.default_rng(2)
    load = rng.uniform(0, 10, n)
    fuel = np.where(np.arange(n) % 2, 2 + load, 3 + 1.3 * load) + rng.uniform(-0.5, 0.5, n)
    return pd.DataFrame(
        {"load": load, "fuel": fuel}, pd.Index([f"plant {i}" for i in range(n)], name="plant")
    )


def fit(df):
    model = segreg.Model(df, "fuel ~ load", k=2, structure="clusters", loss="max")

    def regimes(plant):
        return model.assign.sel(plant=plant, drop=True)

    model.add_constraints(regimes("plant 0") == regimes("plant 1"), name="must link")
    model.add_constraints(regimes("plant 2") + regimes("plant 4") <= 1, name="cannot link")
    return model.fit()


if __name__ == "__main__":
    print(fit(data(2000)).summary())
