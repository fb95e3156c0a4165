"""Exact segments with entity effects.

A table of segment costs gives every split a lower bound. Splits are fitted in the order of
that bound, until it reaches the best loss. Without shared terms the first split is the best.
"""

import heapq
import math
from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.effects import EffectsProblem
from segreg.problem.problem import Candidate
from segreg.search.budget import SECOND, Budget
from segreg.search.entity_costs import EntityCosts

MOST_POSITIONS = 6000
"""The most dates that a table is made for. It takes 8 bytes for each pair of them."""

_GRID = 64
_GAP = 1e-9

Ranking = Iterator[tuple[float, Ints]]


class EffectsSearch:
    """The search for the best split into each of several numbers of regimes.

    Attributes
    ----------
    breaks, costs, bounds
        For each k, the best split so far, its cost, and a lower bound on that of the others.
    """

    def __init__(self, problem: EffectsProblem, ks: list[int], budget: Budget) -> None:
        self._problem, self._budget, self._units = problem, budget, problem.segments.units
        self._source, self._effort = EntityCosts(problem, budget), budget.work
        self.breaks = {k: problem.segments.even_split(k) for k in ks}
        self.costs, self.bounds = dict.fromkeys(ks, math.inf), dict.fromkeys(ks, 0.0)
        self._rankings: dict[int, Ranking] | None = None
        self._floor = problem.floor

    def run(self, penalties: Mapping[int, float]) -> None:
        """Search until each k of ``penalties`` is proven, or loses on ``log(cost) + penalty``."""
        budget, work = self._budget, self._budget.work
        with budget.stoppable():
            budget.spend(0)  # a ranking that Ctrl-C cut off would seem to have no splits left
            if self._rankings is None:
                self._rankings = self._rank_all()
                work = max(budget.work, min(work, SECOND) / 4)
            rankings, stop = (
                self._rankings,
                budget.work - work if math.isfinite(work) else -math.inf,
            )
            while budget.work > stop and (
                ks := [k for k in self._open(penalties) if k in rankings]
            ):
                for k in ks:
                    self._advance(k, rankings[k])
                budget.report(self.costs[ks[-1]], self.bounds[ks[-1]])

    def candidate(self, k: int) -> Candidate:
        """Return the best split into ``k`` regimes, with its coefficients."""
        problem, fit = self._problem, self._source.fit(self.breaks[k])
        bound = fit.ssr if k in (1, self._units) else min(self.bounds[k], fit.ssr)
        coef = problem.effects.layout(k).coef(fit)
        return Candidate(problem.segments.labels(self.breaks[k]), coef, bound, 10 * _GAP)

    def _open(self, penalties: Mapping[int, float]) -> list[int]:
        best = min(max(self.costs[k], self._floor) * math.exp(penalties[k]) for k in penalties)
        share = 1 - max(self._budget.gap, _GAP)
        return [
            k
            for k, penalty in penalties.items()
            if max(self.bounds[k], self._floor)
            < share * min(self.costs[k], best / math.exp(penalty))
        ]

    def _advance(self, k: int, ranking: Ranking) -> None:
        """Fit the split with the next lowest bound, unless that bound rules it out."""
        bound, breaks = next(ranking, (math.inf, self.breaks[k]))
        self.bounds[k] = bound
        if bound < self.costs[k]:
            self._try(breaks)

    def _try(self, breaks: Ints) -> None:
        k, cost = len(breaks) + 1, self._source.fit(breaks).ssr
        if cost < self.costs[k] * (1 - 1e-12):
            self.breaks[k], self.costs[k] = breaks, cost
        self._source.pay()

    def _rank_all(self) -> dict[int, Ranking]:
        """Give each k a first fit, and return its splits by bound if a full table is in reach."""
        ks = [k for k in self.costs if 1 < k < self._units]
        for k in self.costs.keys() - ks:
            self._try(self.breaks[k])
        rankings: dict[int, Ranking] = {}
        several = [k for k in ks if k > 2]
        if 2 in ks:
            bounds = self._source.single_breaks()
            order = np.argsort(bounds, kind="stable")
            rankings[2] = zip(bounds[order].tolist(), order[:, None], strict=True)
            self._advance(2, rankings[2])
        work, long = self._source.work(self._units), self._units > 4 * _GRID
        exact = not long or (self._units <= MOST_POSITIONS and work < self._effort)
        if several and long and (work > 0.5 * SECOND or not exact):
            self._scout(several, closely=not exact)  # so that a clock finds a good fit to keep
        if several and exact:
            for k, ranking in self._rank(np.arange(self._units + 1), several).items():
                rankings[k] = ranking
                self._advance(k, ranking)
        return rankings

    def _scout(self, ks: list[int], *, closely: bool) -> None:
        """Try breaks on a grid and then, if asked, ever more ``closely`` around the best."""
        step = self._units // _GRID
        positions = np.arange(0, self._units, step)
        while True:
            known = np.concatenate([[0, self._units], *self.breaks.values()])
            positions = np.union1d(positions.clip(0, self._units), known)
            for ranking in self._rank(positions, ks).values():
                self._try(next(ranking)[1])
            if not closely or step == 1:
                return
            step = -(-step // 4)
            centres = np.concatenate(list(self.breaks.values()))
            positions = np.add.outer(centres, step * np.arange(-4, 5)).ravel()

    def _rank(self, positions: Ints, ks: list[int]) -> dict[int, Ranking]:
        table, offset = self._source.table(positions)
        after = [table[:, -1]]
        for _ in range(max(ks) - 2):
            self._budget.spend(2.0 * table.size)
            after.append(np.array([(row + after[-1]).min() for row in table]))
        return {k: _by_cost(table, after[: k - 1], positions, offset) for k in ks}


def _by_cost(table: Floats, after: list[Floats], positions: Ints, offset: float) -> Ranking:
    """Yield the splits from the cheapest up; ``after[j]`` is the cost of ``j + 1`` last regimes.

    An entry of the queue stands for the splits that begin with its path, except those whose
    next break is among the ``rank`` best.
    """
    order = count()

    def options(path: tuple[int, ...], spent: float) -> tuple[Floats, Ints]:
        totals = spent + table[path[-1]] + after[-len(path)]
        return totals, np.argsort(totals, kind="stable")

    totals, ranked = options((0,), offset)
    queue: list[tuple[float, int, tuple[int, ...], float, int]]
    queue = [(float(totals[ranked[0]]), next(order), (0,), offset, 0)]
    while queue:
        bound, _, path, spent, rank = heapq.heappop(queue)
        while len(path) <= len(after):
            totals, ranked = options(path, spent)
            if math.isfinite(following := float(totals[ranked[rank + 1]])):
                heapq.heappush(queue, (following, next(order), path, spent, rank + 1))
            spent += table[path[-1], ranked[rank]]
            path, rank = (*path, int(ranked[rank])), 0
        yield bound, positions[list(path[1:])]
