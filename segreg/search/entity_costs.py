"""Least-squares costs of segments in which each entity has coefficients of its own."""

from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.entities import STARTS, Owned, extend
from segreg.problem.absorbed import Absorbed, orthonormal
from segreg.problem.effects import EffectsProblem
from segreg.search.budget import SECOND, Budget
from segreg.search.least_squares import row_work

_CACHED_NUMBERS = 2e7
_MOST_ITERATIONS = 2000


class EntityCosts:
    """The exact cost of any one split, and costs of segments whose sum bounds it from below.

    The bound lets shared coefficients change with the regime. It is exact if there are none.
    """

    def __init__(self, problem: EffectsProblem, budget: Budget) -> None:
        self._problem, self._budget, effects = problem, budget, problem.effects
        self._cuts, self._entities = problem.segments.cuts, effects.entities
        self._order = np.argsort(~effects.own, kind="stable")
        self._p, self._width = int(effects.own.sum()), len(effects.own) + 1
        rows = np.column_stack([problem.x[:, self._order], problem.y])
        self._data = Owned(
            np.ascontiguousarray(rows), problem.weights.copy(), effects.owners.copy()
        )
        size = (self._entities * self._p + self._width) * (self._width + 2)
        self._stand_ins = lru_cache(int(_CACHED_NUMBERS / size) + 16)(self._shorten)
        self._unpaid = 0.0

    def fit(self, breaks: Ints) -> Absorbed:
        """Return the exact fit of a split, in the columns of its layout."""
        edges = self._cuts[[0, *breaks, -1]].tolist()
        parts = list(map(self._stand_ins, edges[:-1], edges[1:]))
        short, weights, owners = map(np.concatenate, zip(*parts, strict=True))
        labels = np.repeat(np.arange(len(parts)), [len(part.rows) for part in parts])
        layout = self._problem.effects.layout(len(parts))
        rows = layout.rows(short[:, :-1], short[:, -1], labels)
        self._unpaid += (
            1.5e5 + 60 * len(self._cuts) * len(parts) + len(rows) * 2 * row_work(rows.shape[1])
        )
        return Absorbed.of(rows, weights, owners, self._entities, layout.p)

    def pay(self) -> None:
        """Count the work of the fits so far, which go on even when the time is up."""
        work, self._unpaid = self._unpaid, 0.0
        self._budget.spend(work)

    def work(self, positions: int) -> float:
        """Return the work of a table on this many positions."""
        return (positions + STARTS) * len(self._problem.y) / 2 * self._pair_work

    def table(self, positions: Ints) -> tuple[Floats, float]:
        """Return the cost from each of these units to each, and what every split adds to them."""
        (data, offset), edges = self._relaxed, self._cuts[positions]
        table = np.full((len(positions), len(positions)), np.inf)

        def fill(first: int) -> None:
            block = table[first : first + STARTS, first + 1 :]
            block[:] = self._running(data, edges[first:])[: len(block)]

        firsts = range(0, len(positions) - 1, STARTS)
        self._budget.map_counted(fill, firsts, self.work(len(positions)) / len(firsts))
        table[self._problem.segments.reach[positions, None] > positions] = np.inf
        return table, offset

    def single_breaks(self) -> Floats:
        """Return the bound for one break at each unit, which needs no table."""
        (data, offset), cuts, segments = self._relaxed, self._cuts, self._problem.segments
        self._budget.spend(4 * self.work(0))
        backwards = Owned._make(each[::-1].copy() for each in data)
        before = np.append(np.inf, self._running(data, cuts)[0])
        after = np.append(self._running(backwards, cuts[-1] - cuts[::-1])[0, ::-1], np.inf)
        allowed = (np.arange(len(cuts)) >= segments.reach[0]) & (segments.reach < len(cuts))
        return np.where(allowed, offset + before + after, np.inf)

    def _running(self, data: Owned, edges: Ints) -> Floats:
        """Return the costs from each of the first ``STARTS`` edges to each edge but the first."""
        p, width, starts = self._p, self._width, np.resize(edges[:STARTS], STARTS)
        slots = np.cumsum([0, *(width + 1 - np.arange(width - 1))])
        own = np.zeros((self._entities, slots[p], STARTS))
        common, work = np.zeros((slots[-1] - slots[p] + 1, STARTS)), np.zeros((width + 4, STARTS))
        marks = np.arange(edges[0], edges[-1], int(0.05 * SECOND / STARTS / self._pair_work) + 1)
        ends = np.union1d(edges, marks)
        costs = np.empty((len(ends), STARTS))
        for a, b in pairwise(np.searchsorted(ends, [*marks, ends[-1]])):
            self._budget.spend(0)
            extend(data, p, starts, ends[a : b + 1], own, common, work, costs[a + 1 :])
        return costs[np.searchsorted(ends, edges[1:])].T

    @property
    def _pair_work(self) -> float:
        return 0.5 * self._width + 0.2 * self._width**2

    def _shorten(self, start: int, stop: int) -> Owned:
        rows, weights, owners = Owned._make(each[start:stop] for each in self._data)
        self._unpaid += 1e5 + len(rows) * row_work(self._width)
        short = Absorbed.of(rows, weights, owners, self._entities, self._p).stand_ins()
        return short._replace(rows=short.rows[:, [*np.argsort(self._order), -1]])

    @cached_property
    def _relaxed(self) -> tuple[Owned, float]:
        """The rows without the noise that no split can explain, and that noise's loss.

        Fixed effects that may change with the regime would fit that noise, and so lower the
        bound by a variance per entity and break. Without it, they gain next to nothing.
        """
        effects = self._problem.effects
        if effects.free.any():
            return self._data, 0.0
        noise, roots, rows = self._noise(), np.sqrt(self._data.weights), self._data.rows.copy()
        rows[:, -1] -= noise / np.where(roots > 0, roots, np.inf)
        return self._data._replace(rows=rows), float(noise @ noise)

    def _noise(self) -> Floats:
        """Return the weighted residuals of a regime for every unit, or zeros if they elude us."""
        problem, owners = self._problem, self._data.owners
        units = np.repeat(np.arange(len(self._cuts) - 1), np.diff(self._cuts))
        by_unit = orthonormal(problem.x.T, problem.weights, units)
        by_entity = orthonormal(problem.x.T[problem.effects.own], problem.weights, owners)

        def within_units(values: Floats) -> Floats:
            self._budget.spend(8 * (by_unit.size + by_entity.size) + 3e4)
            return values - sum(each * np.bincount(units, each * values)[units] for each in by_unit)

        def gather(values: Floats) -> Floats:
            return np.ravel([np.bincount(owners, each * values) for each in by_entity])

        def scatter(coef: Floats) -> Floats:
            return (by_entity * coef.reshape(-1, self._entities).take(owners, axis=1)).sum(axis=0)

        y = problem.y * np.sqrt(problem.weights)
        y = within_units(y - scatter(gather(y)))
        size, tolerance = len(by_entity) * self._entities, 1e-12 * float(np.linalg.norm(y)) + 1e-15
        normal = LinearOperator(
            (size, size), lambda c: gather(within_units(scatter(c))), dtype=float
        )
        with np.errstate(all="ignore"):
            coef = cg(normal, gather(y), rtol=0, atol=tolerance, maxiter=_MOST_ITERATIONS)[0]
            noise = within_units(y - scatter(coef))
        return noise if np.linalg.norm(gather(noise)) <= 10 * tolerance else np.zeros_like(y)
