"""Local search for any structure and loss: a good fit quickly, with no proof.

It alternates between refitting the regimes and reassigning the rows, from fresh starts and
from shaken copies of the best fit. Large tables are searched on a sample first.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.losses import Loss
from segreg.problem.problem import Candidate, Problem
from segreg.problem.spells import Spells
from segreg.problem.structures import Clusters, Segments
from segreg.problem.verify import fault
from segreg.search.budget import Budget
from segreg.search.least_squares import LeastSquares
from segreg.search.refinement import Refinement
from segreg.search.refit import EXACT, Refitter
from segreg.search.spell_starts import moved_spells, window_planes

_ROUGH = 1e-3


class Fit(NamedTuple):
    """Labels, coefficients and their loss, which is infinite if they are not allowed."""

    labels: Ints
    coef: Floats
    value: float


class LocalSearch:
    """The search for one problem and one k. ``best`` is always a fit."""

    def __init__(self, problem: Problem, k: int, budget: Budget, seed: int) -> None:
        self._problem, self._k, self._budget = replace(problem, edits=None), k, budget
        self._rng = np.random.default_rng(seed)
        self._refitter = Refitter(self._problem, budget)
        n, structure = len(problem.y), problem.structure
        structure = structure.segments if isinstance(structure, Spells) else structure
        if isinstance(structure, Segments):
            labels = structure.labels(structure.even_split(k))
        else:
            labels = np.arange(n) * k // n
        # One plane for all regimes leaves every row nearest to its own.
        pooled = np.tile(LeastSquares.of(problem.x, problem.y, problem.weights).coef, (k, 1))
        self.best = self._scored(labels, self._allowed(pooled))
        self._pooled = pooled[0]

    def run(self, work: float, patience: int) -> Fit:
        """Search until ``patience`` tries in a row fail or about ``work`` is spent."""
        problem, budget = self._problem, self._budget
        with budget.stoppable(), budget.at_most(work):
            if self._k == 1 and problem.loss.is_convex:
                patience = 0
            elif (easier := self._easier()) is not None:
                seed = int(self._rng.integers(2**32))
                search = LocalSearch(easier, self._k, budget, seed)
                coef = search.run(budget.work / 2, patience).coef
                self.offer(self.descend(self._assigned(coef), _ROUGH))
                patience = patience * (len(easier.y) == len(problem.y)) // 4
            elif isinstance(problem.structure, Segments):
                self.offer(self.descend(self._fitted(self._least_squares_labels(), None), _ROUGH))
            failures = 0
            while failures < patience and budget.work > 0 and self.best.value > problem.floor:
                improved = self.offer(self.descend(self._shaken(fresh=failures % 3 == 0), _ROUGH))
                failures = 0 if improved else failures + 1
            self.offer(self.descend(self.best, EXACT))
        return self.best

    def offer(self, fit: Fit) -> bool:
        """Keep a fit if it is the best so far, and return whether it is clearly so."""
        clearly = fit.value < self.best.value * (1 - 1e-6)
        if fit.value < self.best.value * (1 - 1e-12):
            self.best = fit
        return clearly

    def descend(self, fit: Fit, gap: float) -> Fit:
        """Refit and reassign for as long as the loss falls."""
        for _ in range(200):
            refitted = self._fitted(fit.labels, fit.coef, gap)
            moved = self._assigned(refitted.coef, refitted.labels)
            better = min(moved, refitted, fit, key=lambda each: each.value)
            same = self._problem.loss.is_convex and np.array_equal(moved.labels, fit.labels)
            if same or not better.value < fit.value * (1 - gap / 100):
                return refitted if refitted.value <= better.value * (1 + 1e-12) else better
            fit = better
            if gap == EXACT:
                self.offer(fit)
            if self._budget.work < 0:
                break
        return fit

    def _easier(self) -> Problem | None:
        """Return a problem whose answer is a good start: on a sample, or with a quicker loss."""
        problem, loss = self._problem, self._problem.loss
        n, size = len(problem.y), max(1500, 40 * self._k * problem.x.shape[1])
        if n > 2 * size and isinstance(problem.structure, Clusters):
            rows = self._rng.choice(n, size, replace=False)
            structure = Clusters(max(problem.structure.min_size * size // n, 1))
            x, y, weights = problem.x[rows], problem.y[rows], problem.weights[rows]
            if weights.any():
                return replace(
                    problem,
                    x=x,
                    y=y,
                    weights=weights,
                    structure=structure,
                    loss=loss.on_fewer(size),
                )
        if loss.is_convex and not loss.is_squares and (not loss.is_additive or loss.power > 1):
            return replace(problem, loss=Loss("squares", 2))
        return None

    def _least_squares_labels(self) -> Ints:
        search = Refinement(self._problem, [self._k], self._budget)
        with self._budget.at_most(self._budget.work / 4):
            search.run({self._k: 0.0})
        return search.candidate(self._k).labels

    def _scored(self, labels: Ints, coef: Floats) -> Fit:
        problem = self._problem
        self._budget.work -= 3e4 + len(labels) * (30 + 3 * coef.size)
        if problem.needs_nearest and fault(problem, Candidate(labels, coef, 0.0)):
            return Fit(labels, coef, math.inf)
        return Fit(labels, coef, problem.value(labels, coef))

    def _fitted(self, labels: Ints, start: Floats | None, gap: float = _ROUGH) -> Fit:
        return self._scored(labels, self._refitter.refit(labels, self._k, start, gap))

    def _assigned(self, coef: Floats, labels: Ints | None = None) -> Fit:
        """Return the best labels for these coefficients."""
        problem, loss = self._problem, self._problem.loss
        options = problem.all_residuals(coef)
        if labels is None and isinstance(problem.structure, Segments):
            labels = problem.structure.cheapest(np.abs(options))
        if loss.is_additive or labels is None or isinstance(problem.structure, Clusters):
            costs = loss.distances(options) ** loss.power * problem.weights[:, None]
        else:
            costs = loss.row_costs(options, options[np.arange(len(labels)), labels])
        return self._scored(problem.structure.cheapest(costs), coef)

    def _shaken(self, *, fresh: bool) -> Fit:
        """Return a new start, or the best fit with one regime replaced."""
        problem, rng, k = self._problem, self._rng, self._k
        structure, labels, coef = problem.structure, self.best.labels, self.best.coef.copy()
        if isinstance(structure, Spells):
            if not fresh and rng.random() < 0.5:
                return self._fitted(moved_spells(structure, labels, k, rng), None)
            coef = window_planes(problem, structure, coef, rng, fresh=fresh)
            return self._assigned(self._allowed(coef))
        if isinstance(structure, Segments) and k > 1:
            labels = self._moved_breaks(structure, fresh=fresh)
            if problem.loss.is_convex or rng.random() < 0.5:
                return self._fitted(labels, None)
        count = k if fresh else 1 + (k > 2 and rng.random() < 0.3)
        for regime in rng.choice(k, count, replace=False):
            if isinstance(structure, Segments):
                coef[regime] = self._through(np.flatnonzero(labels == regime))
            else:
                coef[regime] = self._through(np.arange(len(labels)) if fresh else self._pool())
        coef = self._allowed(coef)
        if isinstance(structure, Segments):
            return self._scored(labels, coef)
        return self._assigned(coef)

    def _pool(self) -> Ints:
        """Return the rows that a new cluster starts among: one cluster's, or the worst fitted."""
        rng, (labels, coef, _) = self._rng, self.best
        if rng.random() < 0.5:
            return np.flatnonzero(labels == rng.choice(labels))
        misses = np.abs(self._problem.residuals(labels, coef))
        return np.flatnonzero(misses >= np.quantile(misses, 0.9 * rng.random()))

    def _allowed(self, coef: Floats) -> Floats:
        allowed = self._refitter.allowed
        return coef if allowed is None else allowed.restrictions.snap(allowed.nearest(coef))

    def _through(self, pool: Ints) -> Floats:
        """Return a plane through a few rows of the pool, or the pooled plane moved onto one."""
        problem, rng = self._problem, self._rng
        q = problem.x.shape[1]
        rows = rng.choice(pool, min(len(pool), rng.choice([1, q, q, 2 * q])), replace=False)
        misses = problem.y[rows] - problem.x[rows] @ self._pooled
        return self._pooled + LeastSquares.of(problem.x[rows], misses, np.ones(len(rows))).coef

    def _moved_breaks(self, segments: Segments, *, fresh: bool) -> Ints:
        """Return allowed labels near random breaks, or near the best with one break moved."""
        rng, breaks = self._rng, segments.edges(self.best.labels)[1:-1]
        if fresh:
            breaks = rng.integers(segments.units, size=len(breaks))
        else:
            jump = rng.choice([-1, 1]) * round(segments.units ** rng.random())
            breaks[rng.integers(len(breaks))] += jump
        return segments.labels(segments.nearest_split(np.sort(breaks)))
