"""A break confined to a window: the Nile's best break from 1905 to 1920."""

from statsmodels.datasets import nile

import segreg


def data():
    return nile.load_pandas().data.astype({"year": int}).set_index("year")


def fit(df):
    model = segreg.Model(df, "volume ~ 1", k=2, loss="absolute", min_size=3)
    model.add_constraints(model.assign.sel(year=1904, regime=0) == 1)
    model.add_constraints(model.assign.sel(year=1920, regime=1) == 1)
    return model.fit()


if __name__ == "__main__":
    print(fit(data()).summary())
