"""The best coefficients for given regimes, under any loss."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.losses import nearest
from segreg.problem.norms import LpNorm, Norm, View
from segreg.problem.problem import Problem, members
from segreg.search.budget import Budget
from segreg.search.cutting import Part, minimise_convex
from segreg.search.least_squares import LeastSquares, row_work
from segreg.search.linear import Plane, chebyshev, quantile_fit, quantile_work
from segreg.search.restricted import Polyhedron

Rows = Ints | range
EXACT, ROUGH = 1e-9, 1e-3
"""The relative gaps of a final fit, and of one that only steers a search."""

_FEW_CORNERS, _MOST_TURNS = 4, 20


def orthogonal_fit(norm: Norm, x: Floats, y: Floats, weights: Floats) -> Floats:
    """Return the plane with the least sum of squared Euclidean distances."""
    factor = LeastSquares.of(np.column_stack([x, y]), 0 * y, weights).factor[:, :-1]
    normal = np.linalg.svd(factor[1:, 1:] * norm.scales)[2][-1]
    centre = factor[0, 1:] * norm.scales / (factor[0, 0] or 1)
    return norm.coef_of(normal, centre @ normal)


class Refitter:
    """Fits regimes of one problem, and remembers the fits of runs of rows."""

    def __init__(self, problem: Problem, budget: Budget, allowed: Polyhedron | None = None) -> None:
        self.problem, self._budget = problem, budget
        if allowed is None and problem.restrictions is not None:
            allowed = Polyhedron(problem.restrictions)
        self.allowed = allowed
        self._runs = lru_cache(maxsize=20_000)(self._alone)

    def refit(
        self, labels: Ints, k: int, start: Floats | None = None, gap: float = EXACT
    ) -> Floats:
        """Return the best coefficients if the loss is convex, else one step on from ``start``."""
        problem, loss = self.problem, self.problem.loss
        if problem.norm is not None:
            return self._in_norm(problem.norm, labels, k, start, gap)
        if loss.is_convex:
            return self.fit(members(labels, k), start, gap).coef
        if start is None:
            start = self._with(replace(problem, loss=replace(loss, ranks=None))).refit(labels, k)
        distances = np.abs(problem.residuals(labels, start))
        if loss.head is None:
            weights = np.maximum(loss.row_weights(distances, problem.weights), 0)
            simpler = replace(
                problem, weights=weights / weights.max(), loss=replace(loss, ranks=None)
            )
            return self._with(simpler).refit(labels, k, start, gap)
        kept, head = loss.head
        labels = np.where(nearest(distances, kept), labels, -1)
        return self._with(replace(problem, loss=head)).refit(labels, k, start, gap)

    def fit(
        self,
        regimes: Sequence[Rows],
        start: Floats | None = None,
        gap: float = EXACT,
        cutoff: float = math.inf,
        *,
        bound_only: bool = False,
    ) -> Plane:
        """Minimise a convex loss over the given rows; a bound at ``cutoff`` is enough."""
        loss, allowed = self.problem.loss, self.allowed
        alone = [
            self._runs(rows)
            if isinstance(rows, range)
            else self._alone(rows, None if start is None else start[j])
            for j, rows in enumerate(regimes)
        ]
        coef = np.array([plane.coef for plane, _ in alone])
        join = sum if loss.is_additive else max
        value = float(join(plane.value for plane, _ in alone))
        bound = float(join(plane.bound for plane, _ in alone))
        settled = allowed is None or allowed.restrictions.hold(coef, 1e-13)
        if bound >= cutoff or (settled and self._has_kernel):
            return Plane(coef, value if settled else math.inf, bound)
        if allowed is not None and loss.is_squares:
            self._budget.spend(1.5e5 + 3 * coef.size**3)
            best, bound = allowed.least_squares([fit for _, fit in alone if fit is not None])
            if best is not None:
                return Plane(allowed.restrictions.snap(best), bound, bound)
            if bound_only or bound >= cutoff:
                return Plane(coef, math.inf, bound)
        coef = coef if start is None else start
        coef = coef if allowed is None else allowed.nearest(coef)
        parts = [self._part(rows) for rows in regimes]
        plane = minimise_convex(parts, loss, coef, allowed, self._budget, gap, cutoff)
        coef = plane.coef if allowed is None else allowed.restrictions.snap(plane.coef)
        return Plane(coef, plane.value, max(plane.bound, bound))

    def _in_norm(
        self, norm: Norm, labels: Ints, k: int, start: Floats | None, gap: float
    ) -> Floats:
        """Refit each regime in a view that faces its plane, which never raises a monotone loss.

        Where a regime's loss is its own affair, it also tries the other views of a few corners.
        """
        problem, loss, regimes = self.problem, self.problem.loss, members(labels, k)
        if start is None or (loss.is_squares and norm.ball == LpNorm(2)):
            start = np.array([orthogonal_fit(norm, *self._part(rows)) for rows in regimes])
            self._budget.spend(k * 1e5 + 4 * len(labels) * row_work(start.shape[1] + 1))
            if loss.is_squares and norm.ball == LpNorm(2):
                return start

        def fitted(views: list[View], near: Floats | None) -> Floats:
            x, y = problem.x.copy(), problem.y.copy()
            for view, rows in zip(views, regimes, strict=True):
                x[rows], y[rows] = view.rows(x[rows], y[rows])
            self._budget.spend(k * 1e5 + 3 * len(y) * row_work(x.shape[1] + 1))
            seen = self._with(replace(problem, x=x, y=y, norm=None)).refit(labels, k, near, gap)
            return np.array([view.coef(each) for view, each in zip(views, seen, strict=True)])

        best, value = start, problem.value(labels, start)
        for _ in range(_MOST_TURNS if norm.corners is None else 1):
            views, before = [norm.facing(coef) for coef in best], value
            best = fitted(views, np.array([v.seen(c) for v, c in zip(views, best, strict=True)]))
            if not (value := problem.value(labels, best)) < before * (1 - 10 * gap):
                break
        if self._has_kernel and norm.corners is not None and len(norm.corners) <= _FEW_CORNERS:
            fits = np.array([best, *(fitted([View(norm, c)] * k, None) for c in norm.corners)])
            residuals = [problem.residuals(labels, coef) for coef in fits]
            values = [[loss.value(r[i], problem.weights[i]) for i in regimes] for r in residuals]
            best = fits[np.argmin(values, axis=0), np.arange(k)]
        return best

    @property
    def _has_kernel(self) -> bool:
        loss = self.problem.loss
        return loss.outliers == 0 or loss.is_classical

    def _with(self, problem: Problem) -> "Refitter":
        return Refitter(problem, self._budget, self.allowed)

    def _part(self, rows: Rows) -> Part:
        problem = self.problem
        if isinstance(rows, range):
            span = slice(rows.start, rows.stop)
            return problem.x[span], problem.y[span], problem.weights[span]
        return problem.x.take(rows, axis=0), problem.y[rows], problem.weights[rows]

    def _alone(self, rows: Rows, start: Floats | None = None) -> tuple[Plane, LeastSquares | None]:
        """Fit one regime with no restrictions; by least squares if the loss has no kernel."""
        loss, (x, y, weights) = self.problem.loss, self._part(rows)
        reading = len(y) * row_work(x.shape[1] + 1)
        if loss.outliers == 0:
            self._budget.spend(2.5e5 + 3 * reading)
            coef, width, bound = chebyshev(x, y)[0]
            return Plane(coef, loss.of_width(width), loss.of_width(bound)), None
        if loss.is_quantile:
            self._budget.spend(quantile_work(*x.shape))
            return quantile_fit(x, y, weights * loss.steepness, loss.tau, start), None
        self._budget.spend(4e4 + 1.5 * reading)
        fit = LeastSquares.of(x, y, weights)
        return Plane(fit.coef, fit.ssr, fit.ssr * loss.is_squares), fit
