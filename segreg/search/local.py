"""Local search for any structure and loss: a good fit quickly, with no proof.

It alternates between refitting the regimes and reassigning the rows, from fresh starts and
from shaken copies of the best fit. Large tables are searched on a sample first. Clusters
under squares or a quantile's loss go through the compiled search of ``chains``, which also
gives all other clusters their starts.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.losses import ABSOLUTE, SQUARES, Loss
from segreg.problem.norms import View
from segreg.problem.problem import Candidate, Problem
from segreg.problem.spells import Spells
from segreg.problem.structures import Clusters, Segments
from segreg.problem.verify import fault
from segreg.search.budget import Budget
from segreg.search.least_squares import LeastSquares
from segreg.search.refinement import Refinement
from segreg.search.refit import EXACT, ROUGH, Refitter
from segreg.search.spell_starts import moved_spells, window_planes
from segreg.search.units import first_labels, largest, sample_of, totals

_MOST_VIEWS = 6


class Fit(NamedTuple):
    """Labels, coefficients and their loss, which is infinite if they are not allowed."""

    labels: Ints
    coef: Floats
    value: float


def is_compiled(problem: Problem) -> bool:
    """Return whether the compiled search takes a problem as it is."""
    return problem.loss.is_classical and problem.is_free and isinstance(problem.structure, Clusters)


def _needs_cuts(loss: Loss) -> bool:
    """Return whether a loss is convex, but no plain sum that is quick to refit."""
    return loss.is_convex and not loss.is_classical


class LocalSearch:
    """The search for one problem and one k. ``best`` is always a fit."""

    def __init__(self, problem: Problem, k: int, budget: Budget, seed: int) -> None:
        self._problem, self._k, self._budget = replace(problem, edits=None), k, budget
        self._rng = np.random.default_rng(seed)
        self._refitter = Refitter(self._problem, budget)
        n, structure = len(problem.y), problem.structure
        structure = structure.segments if isinstance(structure, Spells) else structure
        self._groups = structure.groups if isinstance(structure, Clusters) else None
        if isinstance(structure, Segments):
            labels = structure.labels(structure.even_split(k))
        elif isinstance(structure, Clusters):
            labels = first_labels(structure, n, k)
        else:
            raise TypeError("Local search knows nothing of continuity.")
        # One plane for all regimes leaves every row nearest to its own.
        pooled = np.tile(LeastSquares.of(problem.x, problem.y, problem.weights).coef, (k, 1))
        self.best = self._scored(labels, self._allowed(pooled))
        self._pooled = pooled[0]
        self._rivals: list[Floats] = []

    def run(self, work: float, patience: int) -> Fit:
        """Search until ``patience`` tries in a row fail or about ``work`` is spent."""
        problem, loss, budget = self._problem, self._problem.loss, self._budget
        with budget.stoppable(), budget.at_most(work):
            if self._k == 1 and loss.is_convex and problem.norm is None:
                patience = 0
            elif isinstance(problem.structure, Clusters):
                patience = self._start_clusters(patience)
            elif _needs_cuts(loss):
                coef = self._starts(replace(problem, loss=SQUARES), patience)[0]
                self.offer(self.descend(self._assigned(coef), ROUGH))
                patience //= 4
            elif isinstance(problem.structure, Segments):
                self.offer(self.descend(self._fitted(self._least_squares_labels(), None), ROUGH))
            failures = 0
            while failures < patience and budget.work > 0 and self.best.value > problem.floor:
                improved = self.offer(self.descend(self._shaken(fresh=failures % 3 == 0), ROUGH))
                failures = 0 if improved else failures + 1
            self.offer(self.descend(self.best, EXACT))
        return self.best

    def start_at(self, coef: Floats) -> None:
        """Have ``run`` search around these coefficients too."""
        self._rivals.append(coef)
        self.offer(self._assigned(coef))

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

    def _starts(self, easier: Problem, patience: int, share: float = 0.5) -> list[Floats]:
        """Return good coefficients for an easier problem, best first."""
        search = LocalSearch(easier, self._k, self._budget, int(self._rng.integers(2**32)))
        best = search.run(self._budget.work * share, patience)
        return [best.coef, *search._rivals[1:]]

    def _start_clusters(self, patience: int) -> int:
        """Search a sample or a simpler problem, go on from there, and return the patience left."""
        problem, k, compiled = self._problem, self._k, is_compiled(self._problem)
        n, q = problem.x.shape
        size = max(1500, 40 * k * q)
        sample = sample_of(problem, k, size if n < 30 * size else n // 10, self._rng)
        starts, self._rivals = self._rivals, []
        if sample is not None:
            starts += self._starts(sample, patience)
            patience = patience * len(sample.y) // n if problem.loss.is_squares else 0
            patience = max(patience * compiled, min(k, 4))  # a small cluster may miss the sample
        elif k > 1 and not compiled:
            starts += self._plain_starts(patience)
        elif k > 1 and not problem.loss.is_squares:
            starts += self._starts(replace(problem, loss=SQUARES), patience, 0.1)[:2]
        fits = [self._assigned(self._allowed(coef)) for coef in starts]
        for fit in fits:  # in case the clock stops what follows
            self.offer(fit)
        if compiled:
            self._run_chains(starts, patience)
            return 0
        for fit in sorted(fits, key=lambda each: each.value)[: 1 + patience // 10]:
            if self._budget.work > 0:
                self.offer(self.descend(fit, ROUGH))
        slow = sample is None and _needs_cuts(problem.loss) and problem.loss.outliers is None
        return patience // 4 if slow else patience

    def _run_chains(self, starts: list[Floats], patience: int) -> None:
        from segreg.search.chains import Chains

        chains = Chains(self._problem, self._k, self._budget, self._rng)
        with self._budget.stoppable():
            chains.run(self.best.labels, starts, patience)
        found = chains.found()
        self._rivals = [coef for _, coef in found]
        # After Ctrl-C, a thread may still be writing its labels.
        if found and self._problem.structure.allows(found[0][0], self._k):
            self.offer(self._scored(*found[0]))

    def _plain_starts(self, patience: int) -> list[Floats]:
        """Return the compiled search's fits under the nearest loss that it has, in a few views."""
        problem, loss, norm = self._problem, self._problem.loss, self._problem.norm
        robust = not loss.is_convex or (loss.is_additive and loss.power < 1.5)
        simpler = replace(ABSOLUTE, tilt=loss.tilt) if robust else SQUARES
        plain = replace(problem, loss=simpler, restrictions=None, norm=None)
        if norm is None:
            return self._starts(plain, patience // 2, 0.1)
        starts: list[Floats] = []
        corners = np.eye(len(norm.scales))[::-1] if norm.corners is None else norm.corners
        for view in (View(norm, corner) for corner in corners[:_MOST_VIEWS]):
            x, y = view.rows(problem.x, problem.y)
            starts += map(view.coef, self._starts(replace(plain, x=x, y=y), patience // 2, 0.05))
        return starts

    def _least_squares_labels(self) -> Ints:
        search = Refinement(self._problem, [self._k], self._budget)
        with self._budget.at_most(self._budget.work / 4):
            search.run({self._k: 0.0})
        return search.candidate(self._k).labels

    def _scored(self, labels: Ints, coef: Floats) -> Fit:
        problem = self._problem
        self._budget.work -= 3e4 + len(labels) * (30 + 3 * coef.size)
        doubtful = problem.needs_nearest or self._groups is not None
        if doubtful and fault(problem, Candidate(labels, coef, 0.0)):
            return Fit(labels, coef, math.inf)
        return Fit(labels, coef, problem.value(labels, coef))

    def _fitted(self, labels: Ints, start: Floats | None, gap: float = ROUGH) -> Fit:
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
        fit = self._scored(problem.structure.cheapest(costs), coef)
        if self._groups is None or loss.is_additive:
            return fit
        # A group's rows pull different ways, and their ranks decide which of them count.
        if loss.outliers == 0:
            costs = (largest(self._groups, costs) / np.bincount(self._groups)[:, None])[
                self._groups
            ]
        else:
            current = options[np.arange(len(options)), fit.labels if labels is None else labels]
            costs = loss.row_costs(options, current) + 1e-6 * costs
        ranked = self._scored(problem.structure.cheapest(costs), coef)
        return min(fit, ranked, key=lambda each: each.value)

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
        elif k > 1 and not fresh and rng.random() < (0.25 if problem.has_plain_clusters else 0.5):
            moved = self._moved_units()
            if structure.allows(moved, k):
                return self._fitted(moved, coef)
        count = k if fresh else 1 + (k > 2 and rng.random() < 0.3)
        for regime in rng.choice(k, count, replace=False):
            if isinstance(structure, Segments):
                coef[regime] = self._through(np.flatnonzero(labels == regime))
            elif not fresh and self._groups is None and rng.random() < 0.6:
                coef[regime] = self._best_of_many(np.delete(coef, regime, axis=0))
            else:
                coef[regime] = self._through(np.arange(len(labels)) if fresh else self._pool())
        coef = self._allowed(coef)
        if isinstance(structure, Segments):
            return self._scored(labels, coef)
        return self._assigned(coef)

    def _moved_units(self) -> Ints:
        """Return the best labels with a few units moved, mostly to a cluster that is near."""
        problem, rng, (labels, coef, _) = self._problem, self._rng, self.best
        units = problem.clusters.units(len(labels))
        distances = np.abs(problem.all_residuals(coef))
        distances[np.arange(len(labels)), labels] = np.inf
        costs = totals(units, distances)
        order = np.argsort(costs, axis=None, kind="stable")[: -len(costs)]
        places = (len(order) + 1) ** rng.random(rng.integers(1, 4))
        labels = labels.copy()
        for unit, regime in (divmod(order[int(place) - 1], self._k) for place in places):
            labels[units == unit] = regime
        return labels

    def _best_of_many(self, others: Floats) -> Floats:
        """Return the plane, of many through a few rows each, that adds most to the others."""
        problem, loss, rng, pool = self._problem, self._problem.loss, self._rng, self._pool()
        n, q = problem.x.shape
        rows = rng.choice(pool, (int(np.clip(20_000 // (n + q**3), 4, 48)), q))
        misses = problem.y[rows] - problem.x[rows] @ self._pooled
        planes = self._pooled + (np.linalg.pinv(problem.x[rows]) @ misses[..., None])[..., 0]
        self._budget.work -= 1e5 + len(planes) * (20 * n + 5e3 + 30 * q**3)
        costs = loss.distances(problem.all_residuals(np.vstack([planes, others])))
        rest = costs[:, len(planes) :].min(axis=1, initial=np.inf, keepdims=True)
        costs = np.minimum(costs[:, : len(planes)], rest) ** loss.power
        totals = problem.weights @ costs if loss.ranks is None else loss.ranks @ np.sort(costs, 0)
        return planes[totals.argmin()]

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
        if self._groups is not None and rng.random() < 0.7:
            rows = np.flatnonzero(self._groups == self._groups[rows[0]])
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
