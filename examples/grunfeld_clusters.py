"""Which of eleven US firms invest alike? Grunfeld's panel, with whole firms in each cluster."""

from statsmodels.datasets import grunfeld

import segreg


def fit(df):
    """Return two regressions, each of which holds all the years of some firms."""
    return segreg.fit(df, "invest ~ value + capital", k=2, structure="clusters", group="firm")


if __name__ == "__main__":
    df = grunfeld.load_pandas().data
    res = fit(df)
    print(res.summary(), "\n")
    for regime, firms in df["firm"].groupby(res.labels):
        print(f"Regime {regime}: {', '.join(firms.unique())}")
