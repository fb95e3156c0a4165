"""Tests of linear hypotheses on the coefficients of all regimes, through statsmodels."""

import ast
import re
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from segreg.errors import OptionError
from segreg.kernels.arrays import Floats


def prepare_test(
    hypothesis: object, params: pd.Series, covariance: pd.DataFrame, df: Floats
) -> tuple[Any, tuple[Floats, Floats]]:
    """Return statsmodels results for the coefficients involved, and ``(R, value)`` on them."""
    from statsmodels.base.model import LikelihoodModelResults

    class Results(LikelihoodModelResults):  # type: ignore[misc]
        def wald_test(self, r_matrix: tuple[Floats, Floats], **options: Any) -> Any:
            # statsmodels judges rank in the user's units, and would drop a small coefficient.
            matrix, values = r_matrix
            errors = np.sqrt(np.diag(matrix @ self.cov_params() @ matrix.T))
            return super().wald_test((matrix / errors[:, None], values / errors), **options)

    matrix, values = _read(hypothesis, list(params.index))
    used = matrix.any(axis=0)
    if not matrix.any(axis=1).all():
        raise OptionError(f"The hypothesis {hypothesis!r} has a part without any coefficient.")
    for name in params.index[used & np.isnan(np.diag(covariance))]:
        raise OptionError(f"{name} has no standard error to test with. The summary says why.")
    names = [f"b{i}" for i in range(used.sum())]
    model = SimpleNamespace(data=SimpleNamespace(param_names=names, cov_names=names, xnames=names))
    results = Results(
        model,
        params.to_numpy()[used],
        normalized_cov_params=covariance.to_numpy()[np.ix_(used, used)],
        scale=1.0,
        use_t=bool(np.isfinite(df[used].min())),
    )
    results.df_resid = df[used].min()  # the cautious choice where regimes differ
    return results, (matrix[:, used], values)


def _read(hypothesis: Any, names: list[str]) -> tuple[Floats, Floats]:
    """Return ``(R, values)`` from equations, a matrix, or such a pair."""
    spec = hypothesis
    if isinstance(spec, list | tuple) and all(isinstance(part, str) for part in spec):
        spec = ", ".join(spec)
    error = OptionError(
        f"The hypothesis {hypothesis!r} cannot be read. Write linear equations in the names "
        f"of params, as in '{names[-1]} = 0', or give a matrix with {len(names)} columns."
    )
    try:
        if isinstance(spec, str):
            rows = np.array(_equations(spec, names))
            spec = rows[:, :-1], -rows[:, -1]
        elif not (isinstance(spec, tuple) and len(spec) == 2 and np.ndim(spec[0]) > 0):
            spec = spec, 0
        matrix = np.atleast_2d(np.asarray(spec[0], float))
        values = np.broadcast_to(np.ravel(spec[1]), len(matrix)).astype(float)
    except (SyntaxError, ValueError, TypeError) as cause:
        raise error from cause
    if matrix.shape[1:] != (len(names),) or not np.isfinite(matrix.sum() + values.sum()):
        raise error
    return matrix, values


def _equations(text: str, names: list[str]) -> list[Floats]:
    """Return a row for each equation: its weights on ``names``, then a constant, adding to 0."""
    # Names such as x:z[0] or C(g)[T.b][1] are not identifiers, so they are replaced whole.
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    text = re.sub(rf"`?(?<![\w.])({known})(?![\w\[])`?", lambda m: f"'{names.index(m[1])}'", text)
    tree = ast.parse(re.sub("=+", "==", text).strip(), mode="eval").body
    rows = []
    for part in tree.elts if isinstance(tree, ast.Tuple) else [tree]:
        sides = [part, ast.Constant(0)]
        if isinstance(part, ast.Compare) and all(isinstance(op, ast.Eq) for op in part.ops):
            sides = [part.left, *part.comparators]
        rows += [a - b for a, b in pairwise(_linear(side, len(names)) for side in sides)]
    return rows


def _linear(node: ast.expr, count: int) -> Floats:
    """Return an expression's weights on ``count`` coefficients, and then its constant."""
    match node:
        case ast.Constant(str(position)):
            return np.eye(1, count + 1, int(position))[0]
        case ast.Constant(int(value) | float(value)):
            return np.append(np.zeros(count), value)
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            return _linear(operand, count) * (1 if isinstance(sign, ast.UAdd) else -1)
        case ast.BinOp(left, op, right):
            a, b = _linear(left, count), _linear(right, count)
            if isinstance(op, ast.Add | ast.Sub):
                return a + b if isinstance(op, ast.Add) else a - b
            if isinstance(op, ast.Mult) and not (a[:-1].any() and b[:-1].any()):
                return a * b[-1] if a[:-1].any() else b * a[-1]
            if isinstance(op, ast.Div) and b[-1] and not b[:-1].any():
                return a / b[-1]
    raise ValueError(f"{ast.unparse(node)} is not linear in the coefficients")
