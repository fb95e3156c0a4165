"""Least squares for a continuous fit whose knots are given, and small moves of those knots."""

import math
from dataclasses import dataclass

import numpy as np

from segreg.kernels.arrays import Bools, Floats
from segreg.problem.continuous import Continuous
from segreg.problem.problem import Problem
from segreg.problem.restrictions import Restrictions
from segreg.search.budget import Budget
from segreg.search.least_squares import LeastSquares, Pages, row_work
from segreg.search.restricted import Polyhedron

_MOST_STEPS = 8


@dataclass(frozen=True, eq=False)
class Curve:
    """Knots, the (k, q) coefficients of the regimes between them, and their loss."""

    knots: Floats
    coef: Floats
    loss: float


def curve_span(structure: Continuous, q: int, knots: Floats, loose: Bools) -> Floats:
    """Return the (k, q, unknowns) map from a curve's unknowns to its coefficients.

    The unknowns are the first intercept, the slopes, the shared terms, and a jump at each
    ``loose`` knot. To first order, a jump is a move of its knot.
    """
    k, shared = len(knots) + 1, np.flatnonzero(structure.shared(q))
    span, regimes = np.zeros((k, q, k + q - 1 + loose.sum())), np.arange(k)
    after = regimes[:, None] > regimes[:-1]
    intercepts = span[:, structure.intercept]
    intercepts[:, 0], intercepts[:, k + q - 1 :] = 1.0, after[:, loose]
    intercepts[:, 1:k] += after * knots
    intercepts[:, 2 : k + 1] -= after * knots
    span[regimes, structure.slope, 1 + regimes] = 1.0
    span[:, shared, k + 1 + np.arange(q - 2)] = 1.0
    return span


class CurveFitter:
    """Fits one problem's curve at any knots, without reading all its rows again."""

    def __init__(self, problem: Problem, structure: Continuous) -> None:
        self.problem, self.structure = problem, structure
        # A search that was stopped must still be able to write down its best fit.
        self._pages = Pages(problem.x, problem.y, problem.weights, Budget(math.inf))

    def work(self, k: int) -> float:
        """Return the work of one fit."""
        n, q = self.problem.x.shape
        rows = min(n, n / 64 + 64 * k * q)
        return 2e5 * (1 + 3 * (self.problem.restrictions is not None)) + rows * row_work(q + 1)

    def unrestricted(self, knots: Floats, span: Floats) -> LeastSquares:
        """Return the fit of the unknowns of ``span``."""
        axis = self.structure.axis
        blocks = self._pages.blocks(np.concatenate(([0], axis.searchsorted(knots), [len(axis)])))
        parts = np.split(blocks.rows[:, :-1], blocks.edges[1:-1])
        x = np.vstack([rows @ block for rows, block in zip(parts, span, strict=True)])
        return LeastSquares.of(x, blocks.rows[:, -1], blocks.weights)

    def fit(self, knots: Floats, loose: Bools | None = None) -> Curve:
        """Return the best curve with these knots, which may jump at the ``loose`` ones."""
        loose = np.zeros(len(knots), bool) if loose is None else loose
        span = curve_span(self.structure, self.problem.x.shape[1], knots, loose)
        fit, limits = self.unrestricted(knots, span), self.problem.restrictions
        if limits is None:
            return Curve(knots, span @ fit.coef, fit.ssr)
        matrix = limits.matrix @ span.reshape(-1, span.shape[2])
        allowed = Polyhedron(Restrictions(matrix, limits.rhs, limits.equal))
        best, loss = allowed.least_squares([fit])
        if best is None:  # a bound on a direction that these knots leave undetermined
            best = allowed.nearest(fit.coef[None])
            loss = fit.ssr + float(np.square(fit.factor @ np.append(best, -1)).sum())
        return Curve(knots, limits.snap(span @ best[0]), loss)

    def settle(self, curve: Curve, budget: Budget) -> Curve:
        """Move all knots by Gauss-Newton steps, for as long as that lowers the loss."""
        for _ in range(_MOST_STEPS):
            budget.spend(3 * self.work(len(curve.coef)))
            apart = self.fit(curve.knots, np.ones(len(curve.knots), bool))
            if apart.loss >= curve.loss * (1 - 1e-12):
                break
            move = self.structure.crossings(apart.coef, curve.knots) - curve.knots
            tried = (curve.knots + share * move for share in (1.0, 0.3))
            fits = (self.fit(knots) for knots in tried if self.structure.labels(knots) is not None)
            better = next((each for each in fits if each.loss < curve.loss), None)
            if better is None:
                break
            curve = better
        return curve
