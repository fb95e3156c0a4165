"""Did eleven US firms change how they invest at one date? Grunfeld's panel, with fixed effects."""

from statsmodels.datasets import grunfeld

import segreg


def fit(df, k=2):
    """Return the common breaks, with one effect per firm for all regimes."""
    firms = df.set_index(["firm", "year"])
    return segreg.fit(
        firms, "invest ~ value + capital + C(firm)", k, group="firm", shared="C(firm)"
    )


if __name__ == "__main__":
    df = grunfeld.load_pandas().data.astype({"year": int})
    res = fit(df)
    print(res.summary(), res.changes().round(3), res.entity_coef.head(4).round(3), sep="\n\n")
    print(f"\nLeft to choose, segreg takes k={fit(df, 'auto').k}.")
