"""The uncertainty of a continuous fit and of its knots. docs/continuous.md gives the formulas."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import linalg, optimize, special

from segreg.inference.covariance import DEFAULT, Estimator, Spread
from segreg.inference.regimes import Regime
from segreg.inference.sample import whiten
from segreg.inference.shared import joint_regime
from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.problem.continuous import Continuous
from segreg.problem.problem import Problem, Solution
from segreg.search.knot_fits import CurveFitter, curve_span

_EVEN_STEPS = 8
_ROUGHNESS = 0.55  # set by simulation, so that 95% intervals cover as they should


@dataclass(frozen=True, eq=False)
class Kinks:
    """A continuous least-squares fit, seen as one regression that is linear near its estimate.

    A knot that was estimated adds the jump there to the regressors, since a small move of the
    knot is such a jump.
    """

    problem: Problem
    structure: Continuous
    solution: Solution
    times: Ints
    estimator: Estimator

    @cached_property
    def knots(self) -> Floats:
        """The inner knots."""
        return self.structure.knots(self.solution.labels, self.solution.coef)

    @cached_property
    def undetermined(self) -> list[tuple[Bools, Floats]]:
        """For each regime, the shared terms that others explain, and the directions they free."""
        k, q = self.solution.coef.shape
        span = curve_span(self.structure, q, self.knots, np.zeros(k - 1, bool))
        fit = CurveFitter(self.problem, self.structure).unrestricted(self.knots, span)
        unknown = self.structure.shared(q)
        unknown[unknown] = ~fit.identified[k + 1 :]
        return [(unknown, block @ fit.null_space) for block in span]

    @cached_property
    def spread(self) -> Spread:
        """The covariance of all k q coefficients."""
        size, (span, regime) = self.solution.coef.size, self._linearised
        if self._is_bound:
            return Spread.unknown(size, "a constraint binds")
        if regime.fit.null_space.shape[1] > self.undetermined[0][1].shape[1]:
            return Spread.unknown(size, "another term jumps at a knot, which is not identified")
        spread = self.estimator.estimate([regime], self.problem.resolution)[0]
        if spread.reason:
            return Spread.unknown(size, spread.reason)
        covariance = span @ spread.covariance @ span.T
        if self.estimator.name == DEFAULT:
            scales = np.ones_like(self.solution.coef)
            scales[:, self.structure.line] = np.sqrt(self._widening(covariance))[:, None]
            covariance *= np.outer(scales, scales)
        return replace(spread, covariance=covariance)

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding, with rows to spare."""
        return self._linearised[1].spare > 0 and self.solution.objective <= self.problem.floor

    def knot_error(self, j: int) -> float:
        """Return the standard error of knot ``j``, by the delta method."""
        return self._error(j, self.spread.covariance)

    def limits(self, j: int) -> tuple[float, float]:
        """Return the places between which knot ``j`` lies: its neighbours, or the data's ends."""
        ends = np.concatenate((self.structure.values[:1], self.knots, self.structure.values[-1:]))
        return float(ends[j]), float(ends[j + 2])

    def interval(self, j: int, alpha: float) -> tuple[float, float]:
        """Return the outermost places for knot ``j`` that an F test at ``alpha`` does not reject.

        The test compares losses, with the other knots free to first order. Its variance is the
        one that gives the jump at this knot its robust standard error.
        """
        knot, others = float(self.knots[j]), np.arange(len(self.knots)) != j
        if math.isinf(error := self.knot_error(j)):
            return self.limits(j)
        if self.is_exact:
            return knot, knot
        variance = self._jump(j) @ self.spread.covariance @ self._jump(j) / self._leverage(j)
        allowed = variance * special.stdtrit(self.spread.df, 1 - alpha / 2) ** 2
        fitter = CurveFitter(self.problem, self.structure)
        highest = fitter.fit(self.knots, others).loss + allowed

        @cache
        def excess(place: float) -> float:
            return fitter.fit(np.where(others, self.knots, place), others).loss - highest

        def end(limit: float) -> float:
            reach = abs(limit - knot)
            near = error * 2.0 ** np.arange(-1, 5)
            far = reach * np.linspace(0, 1 - 1e-9, _EVEN_STEPS + 1)
            places = knot + np.sign(limit - knot) * np.sort(np.append(near[near < far[-1]], far))
            last = max((i for i, place in enumerate(places) if excess(place) < 0), default=None)
            if last is None:
                return knot
            if last == len(places) - 1:
                return limit
            return float(
                optimize.brentq(excess, *places[last : last + 2], xtol=1e-4 * near[0] + 1e-15)
            )

        lower, upper = map(end, self.limits(j))
        return lower, upper

    def _widening(self, covariance: Floats) -> Floats:
        """Return by what factor each regime's line varies more than a large sample's formula says.

        Lines that follow time take in the slow part of the errors, which the residuals then
        lack. And the rows that may lie on either side of a knot make its loss rough.
        """
        regime, problem, axis = self._linearised[1], self.problem, self.structure.axis
        pulls = regime.scores(np.ones(len(regime.rows)))
        lagged, squares = (pulls[1:] * pulls[:-1]).sum(axis=0), np.square(pulls).sum(axis=0)
        slow = np.sum(lagged.clip(0) / np.maximum(squares, 1.0))
        rho = max(whiten(self.solution.residuals * np.sqrt(problem.weights), self.times)[1], 0.0)
        window = len(pulls) ** (1 / 3) - 1 + 2 * rho / (1 - rho)
        doubt = np.zeros(self.solution.k + 1)
        for j, knot in enumerate(self.knots if self.structure.given is None else ()):
            near = np.abs(axis - knot) <= 2 * self._error(j, covariance)
            doubt[j + 1] = min(self._leverage(j) * problem.weights[near].sum() / 4, 1.0)
        left = max(1 - slow * window / len(pulls), 0.5)
        return (1 + _ROUGHNESS * (doubt[:-1] + doubt[1:])) / left

    def _error(self, j: int, covariance: Floats) -> float:
        bend = abs(np.diff(self.solution.coef[:, self.structure.slope])[j])
        variance = max(float(self._jump(j) @ covariance @ self._jump(j)), 0.0)
        return math.sqrt(variance) / bend if bend > 1e-13 else math.inf

    def _leverage(self, j: int) -> float:
        """Return the variance of the jump at knot ``j`` under independent errors of variance 1."""
        span, regime = self._linearised
        return float(np.square(self._jump(j) @ span @ regime.fit.root).sum())

    def _jump(self, j: int) -> Floats:
        """Return the weights on all coefficients that give the jump at knot ``j``."""
        weights = np.zeros_like(self.solution.coef)
        weights[j : j + 2, self.structure.line] = np.outer([-1, 1], [1, self.knots[j]])
        return weights.ravel()

    @cached_property
    def _is_bound(self) -> bool:
        """Whether an inequality holds the fit back."""
        limits = self.problem.restrictions
        if limits is None:
            return False
        slack = limits.matrix @ self.solution.coef.ravel() - limits.rhs
        return bool((slack[~limits.equal] <= 1e-10).any())

    @cached_property
    def _linearised(self) -> tuple[Floats, Regime]:
        """The (k q, unknowns) directions that the fit can move in, and the regression on them."""
        problem, solution, (k, q) = self.problem, self.solution, self.solution.coef.shape
        loose = np.full(k - 1, self.structure.given is None)
        span = curve_span(self.structure, q, self.knots, loose).reshape(k * q, -1)
        if problem.restrictions is not None and problem.restrictions.equal.any():
            fixed = problem.restrictions.matrix[problem.restrictions.equal] @ span
            held = np.abs(fixed).max(axis=0) > 1e-13  # the other unknowns stay as they are
            moves = span[:, held] @ linalg.null_space(fixed[:, held], 1e-13)
            span = np.column_stack([moves, span[:, ~held]])
        return span, joint_regime(problem, solution, self.times, span)
