"""Where did the US Phillips curve change? Quarterly data, 1959 to 2009."""

import pandas as pd
from statsmodels.datasets import macrodata

import segreg

df = macrodata.load_pandas().data
df.index = pd.period_range("1959Q1", periods=len(df), freq="Q", name="quarter")

res = segreg.fit(df, formula="infl ~ lag(infl) + unemp", k=3)
print(res.summary())
