"""Tests and intervals from estimates and their standard errors."""

import numpy as np
from scipy import special

from segreg.errors import between
from segreg.kernels.arrays import Floats


def t_table(estimate: Floats, error: Floats, df: Floats | float, alpha: float) -> dict[str, Floats]:
    """Return the columns of ``tidy``, under t distributions with ``df`` degrees of freedom."""
    error = np.where(error > 0, error, np.nan)  # rows that are fitted exactly tell nothing of it
    margin = error * special.stdtrit(df, 1 - between("alpha", alpha, 0, 1, open=True) / 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / error
    return {
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "pvalue": 2 * special.stdtr(df, -np.abs(statistic)),
        "lower": estimate - margin,
        "upper": estimate + margin,
    }


def change_table(
    before: Floats, after: Floats, error: Floats, df: Floats | float, alpha: float
) -> dict[str, Floats]:
    """Return the columns of ``changes``; ``error`` is that of the difference."""
    table = t_table(after - before, error, df, alpha)
    return {"before": before, "after": after, "change": table.pop("estimate"), **table}
