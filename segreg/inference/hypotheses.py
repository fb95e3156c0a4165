"""Tests of linear hypotheses on the coefficients of all regimes, through statsmodels."""

import re
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints

from segreg.errors import OptionError
from segreg.kernels.arrays import Floats


def prepare_test(
    hypothesis: object, params: pd.Series, covariance: pd.DataFrame, df: Floats
) -> tuple[Any, tuple[Floats, Floats]]:
    """Return statsmodels results for the coefficients involved, and ``(R, value)`` on them."""
    from statsmodels.base.model import LikelihoodModelResults

    matrix, values = _read(hypothesis, list(params.index))
    used = matrix.any(axis=0)
    if not matrix.any(axis=1).all():
        raise OptionError(f"The hypothesis {hypothesis!r} has a part without any coefficient.")
    for name in params.index[used & np.isnan(np.diag(covariance))]:
        raise OptionError(f"{name} has no standard error to test with. The summary says why.")
    names = [f"b{i}" for i in range(used.sum())]
    model = SimpleNamespace(data=SimpleNamespace(param_names=names, cov_names=names, xnames=names))
    results = LikelihoodModelResults(
        model,
        params.to_numpy()[used],
        normalized_cov_params=covariance.to_numpy()[np.ix_(used, used)],
        scale=1.0,
        use_t=bool(np.isfinite(df[used].min())),
    )
    results.df_resid = df[used].min()  # the cautious choice where regimes differ
    return results, (matrix[:, used], values)


def _read(hypothesis: Any, names: list[str]) -> tuple[Floats, Floats]:
    aliases = {name: f"b{i}" for i, name in enumerate(names)}
    # Names such as x:z[0] or C(g)[T.b][1] are not identifiers, so they are replaced whole.
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"`?(?<![\w.])({known})(?![\w\[])`?")
    spec = hypothesis
    if isinstance(spec, list | tuple) and all(isinstance(part, str) for part in spec):
        spec = ", ".join(spec)
    if isinstance(spec, str):
        spec = pattern.sub(lambda match: aliases[match[1]], spec)
    elif not isinstance(spec, tuple):
        spec = np.atleast_2d(spec)
    try:
        constraints = LinearConstraints.from_spec(spec, variable_names=list(aliases.values()))
    except (FormulaicError, ValueError, KeyError, RuntimeError, TypeError) as error:
        raise OptionError(
            f"The hypothesis {hypothesis!r} cannot be read. Write linear equations in the names "
            f"of params, as in '{names[-1]} = 0', or give a matrix with {len(names)} columns."
        ) from error
    return np.array(constraints.constraint_matrix, float), np.array(
        constraints.constraint_values, float
    )
