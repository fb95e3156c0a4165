"""The manual's figure: python -m benchmarks.figure."""

import pandas as pd
from statsmodels.datasets import macrodata

import segreg
from benchmarks.harness import PAGES

if __name__ == "__main__":
    df = macrodata.load_pandas().data
    df.index = pd.period_range("1959Q1", periods=len(df), freq="Q", name="quarter")
    figure = segreg.fit(df, "infl ~ lag(infl) + unemp", k=3).plot().figure
    figure.set_size_inches(7, 2.6)
    figure.savefig(PAGES / "inflation.png", dpi=110)
