"""Bai and Perron's (2003) study of breaks in the mean of the US real interest rate.

With no argument it runs on statsmodels' series for the same quarters, which is measured
differently. For their numbers, pass a CSV file of their data, with the columns period and rate.
"""

import sys

import pandas as pd
from statsmodels.datasets import macrodata

import segreg


def study(rate):
    """Return the fit that their sequential procedure chooses, and the tests behind it."""
    tests = segreg.fit(rate, k=1).break_tests(cov_type="HAC", pvalues="asymptotic")
    steps = tests.loc[["UDmax", "supF(2|1)", "supF(3|2)", "supF(4|3)", "supF(5|4)"], "pvalue"]
    breaks = int((steps <= 0.05).cumprod().sum())
    return segreg.fit(rate, k=breaks + 1, min_size=0.15), tests


if __name__ == "__main__":
    if sys.argv[-1].endswith(".csv"):
        rate = pd.read_csv(sys.argv[-1], index_col="period")["rate"]
    else:
        quarters = pd.period_range("1959Q1", "2009Q3", freq="Q")
        rate = macrodata.load_pandas().data.set_index(quarters).loc["1961":"1986Q3", "realint"]
    res, tests = study(rate)
    print(tests.round(3), res.break_conf_int(cov_type="HAC"), sep="\n\n")
    print("\n", res.changes(cov_type="HAC").iloc[:, :4].round(2), "\n")
    for rule in ("bic", "lwz", "sequential", "auto"):
        print(f"k={rule!r}:", segreg.fit(rate, k=rule).breaks.astype(str).tolist())
