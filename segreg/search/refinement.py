"""Exact segments by refining cells of break positions.

Each round bounds the best split through each cell, discards the cells that cannot beat the
best split known, and divides the rest. When few positions are left, or rounds stop paying,
one exact programme runs on all that survive.
"""

import math
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Protocol

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Candidate, Problem
from segreg.search.budget import Budget
from segreg.search.cells import Cells
from segreg.search.least_squares import LeastSquares
from segreg.search.programme import SquaresCosts

_FEWEST_CELLS = 192
_PROMISING_CELLS = 1000
_ROUND_OVERHEAD = 1e6
_ROUNDS_PER_EXACT = 6  # a round must be this much cheaper than the exact programme
_LADDER = np.unique(np.round(1.6 ** np.arange(48)).astype(np.int64))


class Passes(Protocol):
    """The dynamic programme on one list of cells, as ``programme.Programme`` describes it."""

    @property
    def eligible(self) -> Ints:
        """How many cells can start a regime that ends in each."""

    @property
    def reversed(self) -> "Passes":
        """The same programme from the last row to the first."""

    def costs_into(self, cell: int) -> Floats:
        """Return the cost of a regime that ends in ``cell``, for each cell it may start in."""

    def forward(self, k: int) -> tuple[Floats, Floats]:
        """Return the least costs up to each cell's start and end, for breaks 0 to ``k - 2``."""


class Costs(Protocol):
    """An additive loss, as the maker of programmes. ``SquaresCosts`` describes the methods."""

    def rounding(self, cost: float) -> float:
        """Return how far two computed costs near ``cost`` can differ by rounding alone."""

    def pass_work(self, cells: Cells, k: int, *, exact: bool = False) -> float:
        """Return the work of one pass over these cells, or if ``exact`` over their positions."""

    def inside_work(self, cells: Cells, k: int) -> float:
        """Return the further work of ``fit_inside``."""

    def programme(self, cells: Cells, k: int, *, fit_inside: bool = False) -> Passes:
        """Return the programme for up to ``k`` regimes."""


class Refinement:
    """The search for the best least-squares split into each of several numbers of regimes.

    Attributes
    ----------
    breaks, costs
        For each k, the best split so far, as units, and its cost.
    bounds
        For each k, a lower bound on the cost of every split.
    """

    _starts_loose = False  # whether even the first round needs the rows inside cells fitted
    _ties_abound = False  # if so, only the exact programme ends a proof: it decides ties one way

    def __init__(
        self, problem: Problem, ks: list[int], budget: Budget, source: Costs | None = None
    ) -> None:
        self._problem, self._budget, self._floor = problem, budget, problem.floor
        self._segments, self._units = problem.segments, problem.segments.units
        self._source = source or SquaresCosts(problem, budget)
        self.breaks = {k: self._segments.even_split(k) for k in ks}
        self.costs = dict.fromkeys(ks, math.inf)
        self.bounds = dict.fromkeys(ks, 0.0)

    def run(self, penalties: Mapping[int, float]) -> None:
        """Search until each k of ``penalties`` is proven, or loses on ``log(cost) + penalty``."""
        cells = self._first_cells()
        promise: Floats = np.zeros(0)
        pruning, loose = True, self._starts_loose
        with self._budget.stoppable():
            while targets := self._targets(penalties):
                k = max(targets)
                if k == 1:
                    cells, promise = cells.keep(np.zeros(len(cells), bool)), promise[:0]
                positions = int(cells.sizes.sum())
                finer = _divide(cells, promise, self._fewest_cells(k))
                exact = self._source.pass_work(cells, k, exact=True)
                rough = 2 * self._source.pass_work(finer, k)
                inside = self._source.inside_work(finer, k)
                fit_inside = loose and inside < 8 * rough
                rough += fit_inside * inside + _ROUND_OVERHEAD
                last = len(finer) == positions
                rounds = _ROUNDS_PER_EXACT / (self._drift(k) if pruning else 1)
                worthwhile = math.inf if last else rounds * rough
                if exact < min(worthwhile, self._budget.work):
                    self._raise_bounds(targets, self._try(cells.split(1), k), exact=True)
                    return
                # Without a proof in reach, a round that only narrows the gap gets less.
                share = 1 if pruning or exact < self._budget.work else 1 / 4
                if last or (len(promise) and rough > share * self._budget.work):
                    return
                promise = self._round(finer, penalties, fit_inside)
                cells, promise = finer.keep(promise <= 0), promise[1:-1][promise[1:-1] <= 0]
                pruning = 2 * cells.sizes.sum() < positions
                loose = loose or not pruning

    def candidate(self, k: int) -> Candidate:
        """Return the best split into ``k`` regimes, with its coefficients."""
        problem, segments = self._problem, self._segments
        edges = segments.cuts[[0, *self.breaks[k], self._units]]
        fits = [
            LeastSquares.of(problem.x[a:b], problem.y[a:b], problem.weights[a:b])
            for a, b in pairwise(edges)
        ]
        bound = self.bounds[k]
        if k in (1, self._units):  # there is no other split
            bound = sum(fit.ssr for fit in fits)
        coef = np.array([fit.coef for fit in fits])
        return Candidate(segments.labels(self.breaks[k]), coef, bound, tolerance=1e-10)

    def _first_cells(self) -> Cells:
        return Cells.everything(self._units)

    def _fewest_cells(self, k: int) -> int:
        return max(_FEWEST_CELLS, 8 * k)

    def _drift(self, k: int) -> float:
        """Return by how much clear breaks make the exact programme dearer than it seems."""
        return 1

    def _targets(self, penalties: Mapping[int, float]) -> dict[int, float]:
        """Return, for each k still open, the cost that a split must not exceed to matter."""
        scores = (max(self.costs[k], self._floor) * math.exp(penalties[k]) for k in penalties)
        best, targets = min(scores), {}
        for k, penalty in penalties.items():
            target = min(self.costs[k], best * math.exp(-penalty))
            slack = self._source.rounding(target) if math.isfinite(target) else 0.0
            if max(self.bounds[k], self._floor) < target * (1 - self._budget.gap) - slack:
                targets[k] = target + slack
        return targets

    def _raise_bounds(
        self, targets: Mapping[int, float], totals: Mapping[int, float], *, exact: bool = False
    ) -> None:
        """Record bounds on the cells left; a discarded cell cost more than the target."""
        for k, target in targets.items():
            bound = totals[k]
            if self._ties_abound and not exact and bound < math.inf:
                bound -= 4 * self._source.rounding(bound)
            self.bounds[k] = max(self.bounds[k], min(bound, target))
        self._budget.report(self.costs[max(targets)], self.bounds[max(targets)])

    def _round(self, cells: Cells, penalties: Mapping[int, float], fit_inside: bool) -> Floats:
        """Return by how much the best split through each cell misses its target, at least."""
        targets = self._targets(penalties)
        k = max(targets)
        programme = self._source.programme(cells, k, fit_inside=fit_inside)
        arrive, leave = programme.forward(k)
        self._raise_bounds(targets, _totals(programme, leave))
        if not self._targets(penalties):
            return np.ones(len(cells))
        after = programme.reversed.forward(k)[1][:, ::-1]
        through = {
            each: (arrive[: each - 1] + after[each - 2 :: -1]).min(axis=0)
            for each in targets
            if each > 1
        }

        def misses() -> Floats:
            left = self._targets(penalties)
            gaps = [through[each] - left[each] for each in through.keys() & left.keys()]
            return np.min(gaps, axis=0) if gaps else np.ones(len(cells))

        known = math.isfinite(self.costs[k])
        ranked = np.argsort(misses(), kind="stable")[:_PROMISING_CELLS] if known else slice(None)
        self._improve(cells.middles[ranked], int(cells.sizes.max()), list(penalties))
        self._learn(programme, leave, after, self._targets(penalties))
        return misses()

    def _learn(
        self, programme: Passes, leave: Floats, after: Floats, targets: Mapping[int, float]
    ) -> None:
        """Keep what else a round has shown. Least squares needs only the cells that are left."""

    def _improve(self, positions: Ints, spread: int, ks: list[int]) -> None:
        """Try breaks at ``positions``, then near the best breaks for as long as that helps."""

        def known() -> Ints:
            return np.unique(np.concatenate([self.breaks[k] for k in ks]))

        self._try(Cells.at(np.append(positions, known()), self._units), max(ks))
        rungs = _LADDER[spread >= _LADDER]
        offsets = np.concatenate((-rungs, [0], rungs))
        for _ in rungs:
            centres = known()
            self._try(Cells.at(np.add.outer(centres, offsets).ravel(), self._units), max(ks))
            if np.array_equal(known(), centres):
                return

    def _try(self, points: Cells, most: int) -> dict[int, float]:
        """Find the best splits at these positions, keep them if better, and return their costs."""
        return self._follow(self._source.programme(points, most), points, most)

    def _follow(self, programme: Passes, points: Cells, most: int) -> dict[int, float]:
        leave = programme.forward(most)[1]
        totals = _totals(programme, leave)
        costs_into = cache(programme.costs_into)
        for k in self.costs.keys() & totals.keys():
            slack = self._source.rounding(totals[k])
            if not math.isfinite(totals[k]) or totals[k] > self.costs[k] + slack:
                continue
            path = [len(points) - 1]
            for layer in reversed(range(k - 1)):
                costs = costs_into(path[-1])
                options = leave[layer, : len(costs)] + costs
                # The earliest of equal splits, so that rounding does not decide a tie.
                path.append(int(np.argmax(options <= options.min() + slack)))
            self.breaks[k], self.costs[k] = points.low[path[:0:-1]], totals[k]
        return totals


def _totals(programme: Passes, leave: Floats) -> dict[int, float]:
    """Return the least cost of all rows for each number of regimes."""
    last = programme.costs_into(len(programme.eligible) - 1)
    totals = (leave[:, : len(last)] + last).min(axis=1).tolist()
    return dict(enumerate([float(last[0]), *totals], start=1))


def _divide(cells: Cells, promise: Floats, fewest: int) -> Cells:
    """Split cells by four or more; the most promising go straight to single positions.

    A few loose cells would otherwise make every path look good, and nothing be discarded.
    """
    sizes = cells.sizes
    size = -(-int(sizes.sum()) // max(4 * len(cells), fewest))
    limits = np.minimum(size, sizes)
    best = 1 + np.argsort(promise, kind="stable")
    limits[best[sizes[best].cumsum() <= len(cells) // 2]] = 1
    return cells.split(limits)
