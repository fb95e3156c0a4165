"""At most two regressors per regime, through binaries of the user's own."""

import numpy as np
import pandas as pd

import segreg

TERMS = pd.Index(["a", "b", "c", "d"], name="term")


def data(n):
    rng = np.random.default_rng(3)
    df = pd.DataFrame(rng.normal(size=(n, 4)), columns=list(TERMS)).rename_axis("t")
    signal = np.where(df.index < n // 2, 3 * df["a"] - 2 * df["b"], 2 * df["c"] + 3 * df["d"])
    return df.assign(y=signal + rng.normal(0, 0.5, n))


def fit(df):
    model = segreg.Model(df, "y ~ a + b + c + d", k=2, loss="absolute", min_size=6)
    slopes = model.coef.sel(term=TERMS)
    used = model.add_variables(coords=slopes.coords, name="used", binary=True)
    model.add_constraints(slopes <= 10 * used)
    model.add_constraints(slopes >= -10 * used)
    model.add_constraints(used.sum("term") <= 2)
    return model.fit(), used.solution


if __name__ == "__main__":
    res, used = fit(data(24))
    print(res.summary(), used.to_pandas().round().astype(int), sep="\n\n")
