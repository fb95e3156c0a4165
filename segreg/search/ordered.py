"""Segments under ordered losses that are not convex, such as trimmed sums and the median.

Once each row has the weight of its present rank, the loss is a plain sum, and refinement finds
the best of all splits for it. That step alternates with refits, from robust starts and from
shaken ones. Small problems are then proven, and others get a bound.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from segreg.kernels.arrays import Floats
from segreg.problem.losses import ABSOLUTE, SQUARES, Loss, nearest
from segreg.problem.problem import Candidate, Problem
from segreg.search.budget import SECOND, Budget
from segreg.search.holding import block_bound, holding, holding_work
from segreg.search.levels import quantile_search
from segreg.search.linear import quantile_fit
from segreg.search.local import Fit, LocalSearch
from segreg.search.refinement import Refinement
from segreg.search.refit import EXACT, ROUGH
from segreg.search.trimming import can_branch, dropped_rows, least_trimmed_squares, trimmed_bound

_GAP = 2e-7
_MOST_SPLITS = 6
_PROOF_WORK = 4 * SECOND


def has_proof(problem: Problem, k: int) -> bool:
    """Return whether this search may prove a fit, given the loss and the size."""
    if problem.loss.outliers is not None:
        return 2 * holding_work(problem, k) <= _PROOF_WORK
    return can_branch(problem, k)


def ordered_segments(problem: Problem, k: int, budget: Budget, seed: int) -> Candidate:
    """Return the best split that the budget finds under a monotone loss, with a bound."""
    search = _Search(problem, k, budget, seed)
    with budget.stoppable():
        search.start()
        search.shake(0.25 * SECOND, 10 * k)
        search.bound_by_blocks()
        # A proof finds the best fit itself, but under a time limit it may never return.
        steps: list[Callable[[], None]] = [
            search.prove,
            partial(search.shake, 0.6 * SECOND, 30 * k),
        ]
        for step in steps if budget.work < np.inf else reversed(steps):
            step()
    labels, coef, value = _break_ties(problem, search.best)
    return Candidate(labels, coef, min(search.bound, value))


class _Search:
    """The best fit so far, and a lower bound on all."""

    def __init__(self, problem: Problem, k: int, budget: Budget, seed: int) -> None:
        self._problem, self._k, self._budget, self._seed = problem, k, budget, seed
        self._local = LocalSearch(problem, k, budget, seed)
        self.bound = 0.0

    @property
    def best(self) -> Fit:
        return self._local.best

    def start(self) -> None:
        """Descend from the best splits under absolute and squared distances."""
        problem, loss = self._problem, self._problem.loss
        for simple in ABSOLUTE, SQUARES:
            fit = self._split(simple, problem.weights)
            self._local.offer(fit)
            if loss.outliers is not None:  # one distance alone gives a descent little to follow
                kept = np.arange(len(problem.y)) < len(problem.y) - loss.outliers
                smooth = replace(problem, loss=Loss("trimmed", 2, kept.astype(float)))
                search = _Search(smooth, self._k, self._budget, self._seed)
                search._descend(search._scored(*fit[:2]))
                fit = self._scored(*search.best[:2])
            self._descend(fit)

    def shake(self, work: float, patience: int) -> None:
        """Try random planes and breaks, which no row with leverage can mislead."""
        if not self._is_done:
            value = self.best.value
            self._local.run(min(work, self._budget.work), patience)
            if self.best.value < value * (1 - ROUGH):
                self._descend(self.best)

    def bound_by_blocks(self) -> None:
        """Raise the bound to what short blocks of rows show."""
        if self._is_done:
            return
        problem, k, budget = self._problem, self._k, self._budget
        distances, dropped = np.sort(self._distances(self.best)), dropped_rows(problem)
        work = min(3e5 * len(distances), 0.3 * SECOND + 2e4 * len(distances), 2 * SECOND)
        work = min(work, budget.work / 4)
        if dropped is not None:
            price = distances[-1 - dropped] ** 2
            self.bound = self._height * trimmed_bound(problem, k, dropped, price, work, budget)
        if dropped is None or self.bound < self.best.value / 3:
            self.bound = max(self.bound, block_bound(problem, k, distances, work, budget))

    def prove(self) -> None:
        """Close the gap, if the loss has a method for that and the work reaches."""
        problem, k, budget = self._problem, self._k, self._budget
        dropped = dropped_rows(problem)
        # Under a time limit, the user has said how long a proof may take.
        with budget.at_most(_PROOF_WORK if budget.work < np.inf else np.inf):
            if problem.loss.outliers is not None:
                self._narrow(len(problem.y) - problem.loss.outliers)
            elif dropped is not None and can_branch(problem, k) and not self._is_done:
                cutoff = self._cutoff / self._height
                bound, split = least_trimmed_squares(problem, k, dropped, cutoff, budget)
                self.bound = max(self.bound, bound * self._height)
                if split is not None:
                    self._local.offer(self._scored(*split))

    @property
    def _height(self) -> float:
        """The weight of the smallest distance, which under a trimmed loss all kept rows have."""
        ranks = self._problem.loss.ranks
        return 1.0 if ranks is None else float(ranks[0])

    @property
    def _cutoff(self) -> float:
        return self.best.value * (1 - max(self._budget.gap, _GAP))

    @property
    def _is_done(self) -> bool:
        return max(self.bound, self._problem.floor) >= self._cutoff * (1 - 1e-12)

    def _narrow(self, wanted: int) -> None:
        """Ask for a fit just narrower than the best, and after a success for a far narrower."""
        problem, loss, budget = self._problem, self._problem.loss, self._budget
        work, bold = holding_work(problem, self._k), False
        if work * problem.x.shape[1] / len(problem.y) > self._k * SECOND / 2:
            return  # the corners of a single row could not be stopped in time
        while not self._is_done and work <= budget.work:
            target = self._cutoff - bold * (self._cutoff - self.bound) / 8
            split = holding(problem, self._k, loss.width_of(target), wanted, budget)
            if split is None:
                self.bound = target
            else:
                self._local.offer(self._local.descend(self._scored(*split), EXACT))
                if self._cutoff >= target and not bold:  # only rounding held those rows
                    return
            bold = split is not None and not bold
            budget.report(self.best.value, self.bound)

    def _descend(self, fit: Fit) -> None:
        """Alternate local descent with the best of all splits under the rows' present weights."""
        loss = self._problem.loss
        for _ in range(_MOST_SPLITS):
            fit = self._local.descend(fit, ROUGH)
            self._local.offer(fit)
            if self._k == 1 or loss.outliers is not None or self._budget.work < 0:
                break
            weights = loss.row_weights(self._distances(fit), self._problem.weights)
            moved = self._split(SQUARES if loss.power > 1 else ABSOLUTE, weights / weights.max())
            if not moved.value < fit.value * (1 - 1e-6):
                break
            fit = moved
        self._local.offer(self._local.descend(fit, EXACT))

    def _split(self, loss: Loss, weights: Floats) -> Fit:
        simpler, k, budget = (
            replace(self._problem, loss=loss, weights=weights),
            self._k,
            self._budget,
        )
        search = (Refinement if loss.is_squares else quantile_search)(simpler, [k], budget)
        with budget.at_most(0.1 * SECOND):
            search.run({k: 0.0})
        found = search.candidate(k)
        return self._scored(found.labels, found.coef)

    def _scored(self, labels: np.ndarray, coef: Floats) -> Fit:
        return Fit(labels, coef, self._problem.value(labels, coef))

    def _distances(self, fit: Fit) -> Floats:
        return np.abs(self._problem.residuals(fit.labels, fit.coef))


def _break_ties(problem: Problem, fit: Fit) -> Fit:
    """Of the fits with this loss, prefer one whose ignored rows are near their regimes too.

    Such rows cost nothing on either side of a break, and say nothing about the coefficients.
    """
    labels, coef, value = fit
    ranks, (k, q) = problem.loss.ranks, coef.shape
    if ranks is None or k == 1:
        return fit
    kept = nearest(np.abs(problem.residuals(labels, coef)), np.flatnonzero(ranks)[-1] + 1)

    def better(fit: Fit, labels: np.ndarray, coef: Floats) -> Fit:
        new = problem.value(labels, coef)
        return Fit(labels, coef, new) if new <= value * (1 + 1e-12) + problem.floor else fit

    for regime in np.flatnonzero(np.bincount(labels[kept], minlength=k) < q):
        rows, coef = labels == regime, fit.coef.copy()
        x, y, weights = problem.x[rows], problem.y[rows], problem.weights[rows]
        coef[regime] = quantile_fit(x, y, weights, 0.5, None).coef
        fit = better(fit, labels, coef)
    distances = np.abs(problem.all_residuals(fit.coef))
    costs = distances - distances.min(axis=1, keepdims=True)
    costs /= costs.sum() or 1.0
    costs[kept] += 2 * (distances[kept] > distances[kept, labels[kept]].max())
    loosely = better(fit, problem.segments.cheapest(costs), fit.coef)
    if loosely is not fit:
        return loosely
    costs[kept] += 2 * (np.arange(k) != labels[kept, None])
    return better(fit, problem.segments.cheapest(costs), fit.coef)
