"""The baselines of Chembu, Sanner and Khalil (2023), written from the paper's descriptions.

Each takes (x, y, k, seed), where x has a column of ones, and returns coefficients and labels.
"""

import time
import warnings
from functools import partial
from itertools import pairwise

import numpy as np
from sklearn.cluster import KMeans
from sklearn.svm import LinearSVR

from segreg.search.linear import chebyshev


def _squares(x, y):
    return np.linalg.lstsq(x, y)[0]


def _tube(x, y):
    return chebyshev(x, y)[0].coef


def _support_vectors(x, y):
    with warnings.catch_warnings(action="ignore"):  # of its iteration limit
        return (
            LinearSVR(epsilon=0.1, fit_intercept=False, random_state=0, max_iter=200)
            .fit(x, y)
            .coef_
        )


def _independent(regress, x, y, k, seed):
    labels = KMeans(k, n_init=1, random_state=seed).fit_predict(x)
    return np.array([regress(x[labels == j], y[labels == j]) for j in range(k)]), labels


def _alternating(regress, x, y, k, seed):
    labels = np.random.default_rng(seed).integers(k, size=len(y))
    for _ in range(50):
        coef = np.array([regress(x[labels == j], y[labels == j]) for j in range(k)])
        before, labels = labels, np.abs(y[:, None] - x @ coef.T).argmin(axis=1)
        if (before == labels).all():
            break
    return coef, labels


HEURISTICS = {
    "km-ls": partial(_independent, _squares),
    "km-svr": partial(_independent, _support_vectors),
    "km-et": partial(_independent, _tube),
    "dir-ls": partial(_alternating, _squares),
    "dir-et": partial(_alternating, _tube),
}


def algorithm_1(x, y, k, cap):
    """Return the seconds, rows and width of the paper's row generation, or None after ``cap``.

    It runs on Gurobi with indicator constraints, and stops at the paper's gap of 5%.
    """
    import gurobipy

    begin = time.perf_counter()
    with gurobipy.Env(params={"OutputFlag": 0}) as env, gurobipy.Model(env=env) as model:
        coef = [list(model.addVars(x.shape[1], lb=-np.inf).values()) for _ in range(k)]
        width = model.addVar(obj=1)
        for lower, higher in pairwise(coef):
            model.addConstr(lower[1] <= higher[1])
        rows, fresh = set(), {int(y.argmin()), int(y.argmax())}
        while fresh and (left := cap - (time.perf_counter() - begin)) > 0:
            for row in fresh:
                chosen = list(model.addVars(k, vtype="B").values())
                model.addConstr(sum(chosen) == 1)
                for switch, plane in zip(chosen, coef, strict=True):
                    miss = y[row] - gurobipy.LinExpr(x[row].tolist(), plane)
                    for sign in (1, -1):
                        model.addGenConstrIndicator(switch, True, width - sign * miss >= 0)
            rows |= fresh
            model.Params.TimeLimit, model.Params.MIPGap = left, 0.05
            model.optimize()
            if model.Status != gurobipy.GRB.OPTIMAL:
                return None
            misses = np.abs(y[:, None] - x @ np.array([[v.X for v in plane] for plane in coef]).T)
            labels, misses = misses.argmin(axis=1), misses.min(axis=1)
            if misses.max() * 0.95 <= model.ObjBound:
                break
            farthest = (int(np.where(labels == j, misses, 0).argmax()) for j in range(k))
            fresh = {row for row in farthest if misses[row] > width.X} - rows
    seconds = time.perf_counter() - begin
    return (seconds, len(rows), misses.max()) if seconds < cap else None
