"""The dynamic programme for segments under the absolute and quantile losses.

It has the meaning of the least-squares programme. But these costs have no short stand-in for a
run of rows, so each is dear: they are kept in a table, and each round rules out long regimes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.quantile import Crossings, Vertex
from segreg.kernels.running import Band, grow
from segreg.kernels.squares import Blocks
from segreg.problem.problem import Problem
from segreg.search.budget import SECOND, Budget
from segreg.search.cells import Cells
from segreg.search.least_squares import empty_factor

MOST_CELLS = 2500
"""The table of a longer list of cells is not kept, but passes by in parts."""

_JITTER = 1e-13  # ties would let the simplex method circle, so y moves by this share
_JOB_WORK = 0.03 * SECOND


def _spread(starts: Ints, counts: Ints) -> Ints:
    """Return ``starts[i]:starts[i] + counts[i]`` for each i, end to end."""
    return np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())


def run_work(q: int, rows: Floats | Ints, ends: Floats | Ints) -> Floats:
    """Return the likely work of runs that grow to so many rows, with a cost at so many ends."""
    per_end = (4.0 + 4 * q) * q * rows ** (1 / 3) + 30 * q
    return np.asarray(rows * (40.0 + 40 * q) + ends * per_end + 300 * q) * (ends > 0)


@dataclass(frozen=True, eq=False)
class Runs:
    """The rows that have weight, in one direction; unit u is ``cuts[u]:cuts[u + 1]``."""

    rows: Floats
    weights: Floats
    cuts: Ints
    tau: float
    budget: Budget

    @cached_property
    def reversed(self) -> "Runs":
        """The same rows from the last to the first."""
        rows, weights = self.rows[::-1].copy(), self.weights[::-1].copy()
        return Runs(rows, weights, self.cuts[-1] - self.cuts[::-1], self.tau, self.budget)

    def costs(self, starts: Ints, ends: Ints, firsts: Ints, counts: Ints) -> Floats:
        """Return the costs from each unit ``starts[i]`` to ``counts[i]`` of the sorted ``ends``.

        They are those from ``ends[firsts[i]]`` on, and come one run after another.
        """
        starts, firsts, counts = (each[counts > 0] for each in (self.cuts[starts], firsts, counts))
        data, q = Blocks(self.rows, self.weights, self.cuts[ends]), self.rows.shape[1] - 1
        # A run with many ends is cut up, so that the clock is looked at often.
        lengths = np.maximum(data.edges[firsts + counts - 1] - starts, 0)
        parts = np.minimum(run_work(q, lengths, counts) // (4 * _JOB_WORK) + 1, counts)
        parts = np.minimum(parts, counts // 8 + 1).astype(np.int64)
        whole, part = np.repeat(np.arange(len(parts)), parts), _spread(0 * parts, parts)
        spans = [firsts[whole] + (part + i) * counts[whole] // parts[whole] for i in (0, 1)]
        runs = np.column_stack([starts[whole], *spans])
        work = run_work(q, lengths[whole], spans[1] - spans[0]).cumsum()
        if len(runs) == 0:
            return np.zeros(0)
        size = np.clip(work[-1] / 8, 2e6, _JOB_WORK)
        jobs = np.split(runs, np.flatnonzero(np.diff(work // size)) + 1)
        costs = []
        for first in range(0, len(jobs), self.budget.threads):
            self.budget.spend(0)
            batch = jobs[first : first + self.budget.threads]
            for found, spent in self.budget.map(lambda job: self._grow(data, job), batch):
                costs.append(found)
                self.budget.work -= spent + 5e4
        return np.concatenate(costs)

    def _grow(self, data: Blocks, runs: Ints) -> tuple[Floats, float]:
        q, n = self.rows.shape[1] - 1, max((data.edges[runs[:, 2] - 1] - runs[:, 0]).max(), 0) + 1
        shares, residuals, sides, rates, steps, jumps = np.empty((6, n))
        anchor, scales, move, gradient = np.zeros((4, q))
        sums = np.zeros(q + 1), np.zeros(2, np.int64), np.zeros(1), np.zeros(1)
        band = Band(np.empty((n, q)), shares, anchor, empty_factor(q + 1), scales, *sums)
        vertex = Vertex(move, residuals, np.full(q, -1), np.eye(q), sides, gradient)
        crossings = Crossings(rates, steps, jumps, np.zeros(n, np.int64))
        costs = np.empty((runs[:, 2] - runs[:, 1]).sum())
        # A fit that drifts takes far more than its likely work. Going on means one run anew.
        most, done, spent = 3 * _JOB_WORK + 4 * float(run_work(q, np.array(n), np.array(1))), 0, 0.0
        while len(runs):
            self.budget.check()
            count, work = grow(data, self.tau, runs, costs[done:], band, vertex, crossings, most)
            runs, done, spent = _without_first(runs, count), done + count, spent + work
        return costs, spent


def _without_first(runs: Ints, count: int) -> Ints:
    """Return the runs without their first ``count`` ends."""
    sizes, rest = runs[:, 2] - runs[:, 1], runs.copy()
    rest[:, 1] += (count - (sizes.cumsum() - sizes)).clip(0)
    return rest[rest[:, 1] < rest[:, 2]]


def _relax(arrive: Floats, leave: Floats, inside: Floats, span: slice, costs: Floats) -> None:
    """Complete ``leave`` for the cells of ``span``, and follow the regimes that start there."""
    for j in range(len(arrive)):
        for extra in range(min(j + 1, len(inside))):
            through = arrive[j - extra, span] + inside[extra, span]
            leave[j, span] = np.minimum(leave[j, span], through)
        if j + 1 < len(arrive):
            onward = (leave[j, span, None] + costs).min(axis=0)
            arrive[j + 1, span.start :] = np.minimum(arrive[j + 1, span.start :], onward)


@dataclass(frozen=True, eq=False)
class Table:
    """The programme on one list of cells.

    Attributes
    ----------
    eligible, following, inside
        As in ``Programme``.
    horizon
        A regime between two breaks that starts in cell ``c`` matters only if it ends in one of
        the first ``horizon[c]`` cells.
    """

    runs: Runs
    cells: Cells
    eligible: Ints
    following: Ints
    inside: Floats
    horizon: Ints

    @cached_property
    def reversed(self) -> "Table":
        """The same programme from the last row to the first, on the same costs."""
        units = self.cells.high[-1]
        cells = Cells(units - self.cells.high[::-1], units - self.cells.low[::-1])
        mirrored = (self.following[::-1], self.eligible[::-1], self.inside[:, ::-1])
        return _Mirror(self.runs.reversed, cells, *mirrored, 0 * self.horizon, self)

    @cached_property
    def opening(self) -> Floats:
        """The cost of a first regime that ends in each cell."""
        return self._costs_from(0)

    @cached_property
    def middle(self) -> Floats:
        """The cost of a regime between two breaks, by their cells."""
        return self._rows(slice(0, len(self.cells)))

    def costs_into(self, cell: int) -> Floats:
        """Return the cost of a regime that ends in ``cell``, for each cell it may start in."""
        last = len(self.cells) - 1
        if cell == last:
            costs = self.reversed.opening[::-1]
        elif "middle" in vars(self):
            costs = np.append(self.opening[cell], self.middle[1:, cell])
        else:
            costs = self.reversed._costs_from(last - cell)[::-1]
        return costs[: self.eligible[cell]]

    def forward(self, k: int) -> tuple[Floats, Floats]:
        """Return the least costs up to each cell's start and end, for breaks 0 to ``k - 2``."""
        arrive, leave = np.full((2, k - 1, len(self.cells)), np.inf)
        if k > 1:
            arrive[0] = self.opening
        if k <= 2:
            return arrive, arrive + self.inside[0]
        for span, costs in self._parts():
            self.runs.budget.spend(k * (1e4 + costs.size))
            _relax(arrive, leave, self.inside, span, costs)
        return arrive, leave

    def _parts(self) -> Iterator[tuple[slice, Floats]]:
        """Yield the rows of ``middle`` a few at a time, from their own first cell on."""
        count = len(self.cells)
        for first in range(0, count, size := 1_000_000 // count + 1):
            span = slice(first, min(first + size, count))
            yield span, self.middle[span, first:] if count <= MOST_CELLS else self._rows(span)

    def _rows(self, span: slice) -> Floats:
        count = len(self.cells)
        firsts = count - self.following[span]
        counts = np.maximum(self.horizon[span] - firsts, 0)
        table = np.full((len(firsts), count - span.start), np.inf)
        places = np.arange(len(firsts)) * table.shape[1] + firsts - span.start
        costs = self.runs.costs(self.cells.high[span], self.cells.low, firsts, counts)
        table.ravel()[_spread(places, counts)] = costs
        return table

    def _costs_from(self, cell: int) -> Floats:
        cells, counts = self.cells, self.following[[cell]]
        costs = self.runs.costs(cells.high[[cell]], cells.low, len(cells) - counts, counts)
        return np.append(np.full(len(cells) - len(costs), np.inf), costs)


@dataclass(frozen=True, eq=False)
class _Mirror(Table):
    original: Table

    @cached_property
    def middle(self) -> Floats:
        return self.original.middle[::-1, ::-1].T


class QuantileCosts:
    """Builds the programmes of one problem, and says beforehand what they take."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self._problem, self._segments, self._budget = problem, problem.segments, budget
        self._q, sizes = problem.x.shape[1], np.abs(problem.y)
        others = sizes[sizes > 0] if sizes.any() else sizes
        self._jitter = _JITTER * (sizes + np.partition(others, len(others) // 2)[len(others) // 2])
        self._noise = 4 * float(problem.weights @ self._jitter)
        self._known: dict[bytes, Table] = {}
        self.forget()

    @cached_property
    def _runs(self) -> Runs:
        problem, loss = self._problem, self._problem.loss
        y = problem.y + self._jitter * np.random.default_rng(0).uniform(-1, 1, len(problem.y))
        counted = problem.weights > 0
        rows = np.ascontiguousarray(np.column_stack([problem.x, y])[counted])
        cuts = np.append(0, counted.cumsum())[self._segments.cuts]
        weights = problem.weights[counted] * loss.steepness
        return Runs(rows, weights, cuts, loss.tau, self._budget)

    def forget(self) -> None:
        """Allow regimes of any length again."""
        self._latest = np.full(self._segments.units + 1, self._segments.units)
        self._limited = False

    def limit(
        self, table: Table, leave: Floats, after: Floats, targets: Mapping[int, float]
    ) -> None:
        """Rule out the regimes between two breaks that are too long for any k to meet its target.

        ``leave`` and ``after`` are the least costs before and after a regime, by its cells.
        """
        cells, most = table.cells, max(targets, default=0)
        if most <= 2:
            return
        useful = np.eye(len(cells), dtype=bool)
        for j in range(most - 2):
            room = [target - after[k - 3 - j] for k, target in targets.items() if k >= j + 3]
            useful |= leave[j, :, None] + table.middle < np.max(room, axis=0)
        last = len(cells) - 1 - useful[:, ::-1].argmax(axis=1)
        self._latest[_spread(cells.low, cells.sizes)] = np.repeat(cells.high[last], cells.sizes)
        self._limited = True

    def rounding(self, cost: float) -> float:
        """Return how far two computed costs near ``cost`` can differ by rounding alone."""
        return 1e-11 * cost + self._noise

    def pass_work(self, cells: Cells, k: int, *, exact: bool = False) -> float:
        """Return the work of one pass over these cells, or if ``exact`` over their positions."""
        if not exact and k > 2 and len(cells) > MOST_CELLS:
            return np.inf
        cuts, shares = self._runs.cuts, cells.sizes if exact else np.ones(len(cells))
        work = 2 * run_work(self._q, cuts[-1:], shares.sum(keepdims=True)).sum()
        if k > 2:
            last, passed = self._horizon(cells) - 1, shares.cumsum()
            rows = np.maximum(cuts[cells.high[last]] - cuts[cells.middles], 0)
            ends = np.maximum(passed[last] - passed + (shares - 1) / 2, 0)
            work += shares @ run_work(self._q, rows, ends) + k * shares.sum() ** 2
        return float(work)

    def inside_work(self, cells: Cells, k: int) -> float:
        """Return the further work of ``programme(cells, k, fit_inside=True)``."""
        rows = self._runs.cuts[cells.high] - self._runs.cuts[cells.low]
        return 2 * float(run_work(self._q, rows, cells.sizes - 1).sum())

    def programme(self, cells: Cells, k: int, *, fit_inside: bool = False) -> Table:
        """Return the programme for up to ``k`` regimes.

        The rows inside a cell cost nothing, unless it holds one break and ``fit_inside`` asks
        for the cost of their own best split.
        """
        inside = cells.room(self._segments, k)
        # Each search begins with the same cells, and those are the dearest.
        key = np.concatenate([cells.low, cells.high, [len(inside), fit_inside]]).tobytes()
        if not self._limited and key in self._known:
            return self._known[key]
        if fit_inside:
            inside[0] += self._best_splits(cells)
        partners = cells.partners(self._segments)
        table = Table(self._runs, cells, *partners, inside, self._horizon(cells))
        if not self._limited and len(cells) < 200:
            self._known[key] = table
        return table

    def _horizon(self, cells: Cells) -> Ints:
        horizon = np.searchsorted(cells.low[:-1], self._latest[cells.low], side="right")
        horizon[0] = 1  # the first regime is not between two breaks
        return horizon

    def _best_splits(self, cells: Cells) -> Floats:
        """Return the least cost of each cell's rows under one break."""
        sizes, units = cells.sizes, self._segments.units
        positions, firsts = _spread(cells.low, sizes), sizes.cumsum() - sizes
        before = self._runs.costs(cells.low, positions, firsts, sizes)
        lasts = (len(positions) - firsts - sizes)[::-1]
        after = self._runs.reversed.costs(
            units - cells.high[::-1], units - positions[::-1], lasts, sizes[::-1]
        )
        return np.minimum.reduceat(before + after[::-1], firsts)
