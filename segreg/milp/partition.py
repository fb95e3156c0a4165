"""The set-partitioning master: mix k clusters so that each unit is covered once.

Under an additive loss a cluster's cost is a number. Under rank weights it has none of its
own: it carries its rows' losses into the master, which ranks their mixture.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import highspy
import numpy as np
from scipy import sparse

from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.problem.problem import Problem
from segreg.search.budget import Budget, Stopped
from segreg.search.pricing import Columns, Prices, Rules, row_losses, spend

_ENTERING = 30
_COLUMNS_PER_ROW = 8
_PIVOTS = 300  # between looks at the clock
_LARGEST_ENTRY = 1e7
_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "presolve": "off",
    "solver": "simplex",
    "simplex_strategy": 4,  # primal, since new columns leave the basis feasible
    "simplex_iteration_limit": _PIVOTS,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}


class Mixture(NamedTuple):
    """A solution of the master.

    Attributes
    ----------
    shares, columns
        The clusters in it, and how much of each.
    cutoff
        A cluster with a lower value at ``prices`` would improve it.
    held
        The units whose prizes are at a limit that binds.
    """

    objective: float
    shares: Floats
    columns: Columns
    prices: Prices
    cutoff: float
    held: Bools


class Partition:
    """The master of one problem, in a HiGHS that keeps its basis from round to round.

    Its rows cover the units, count the clusters and, under rank weights, collect each row's
    loss. Its first columns buy and sell cover at a price, which limits the prizes and keeps it
    feasible under any branching.

    Parameters
    ----------
    scale
        A typical row's loss, which HiGHS sees as 1.
    """

    def __init__(self, problem: Problem, k: int, units: Ints, scale: float, budget: Budget) -> None:
        self._problem, self._units, self._scale, self._budget = problem, units, scale, budget
        self._count = count = int(units.max()) + 1
        # HiGHS ties a scheduler to the thread that runs it, so it must not be the caller's.
        self._thread = budget.enter_context(ThreadPoolExecutor(1))
        self._highs = highspy.Highs()
        for name, value in _OPTIONS.items():
            self._highs.setOptionValue(name, value)
        n, bands = len(units), problem.loss.bands
        low = np.concatenate([np.ones(count), [k], np.zeros(n * (len(bands) + bool(bands)))])
        high = np.where(np.arange(len(low)) <= count, low, np.inf)
        self._highs.addRows(len(low), low, high, 0, [], [], [])
        self._height = len(low)
        self._append(np.zeros(2 * count), np.vstack([np.eye(count), -np.eye(count)]))
        if bands:
            self._rank()
        self._first = self._highs.getNumCol()
        self._pool = Columns(np.zeros((0, count), bool), np.zeros((0, problem.x.shape[1])))
        self._losses, self._allowed = np.zeros((0, n)), np.zeros(0, bool)
        self._idle = np.zeros(0)

    def __len__(self) -> int:
        return len(self._allowed)

    def limit(self, low: Floats, high: Floats) -> None:
        """Keep each unit's prize between ``low`` and ``high``."""
        costs = np.append(high, -low) / self._scale
        self._highs.changeColsCost(len(costs), np.arange(len(costs), dtype=np.int32), costs)

    def restrict(self, rules: Rules) -> None:
        """Use only the clusters that these rules allow."""
        self._allowed, size = rules.allow(self._pool.members), len(self)
        places = self._first + np.arange(size, dtype=np.int32)
        self._highs.changeColsBounds(
            size, places, np.zeros(size), np.where(self._allowed, np.inf, 0.0)
        )

    def values(self, prices: Prices, columns: Columns | None = None) -> Floats:
        """Return the weighted loss less the prizes of these clusters, or of the master's own."""
        if columns is not None:
            return self._carried(columns) @ prices.weights - columns.members @ prices.prizes
        values = self._losses @ prices.weights - self._pool.members @ prices.prizes
        return values[self._allowed]

    def add(self, columns: Columns) -> None:
        """Add clusters that the rules allow."""
        losses, size = self._carried(columns), len(columns.coef)
        entries, costs = np.column_stack([columns.members, np.ones(size)]), np.zeros(size)
        if self._problem.loss.is_additive:
            costs = losses @ self._problem.weights / self._scale
        else:
            entries = np.hstack([entries, -np.minimum(losses / self._scale, _LARGEST_ENTRY)])
        self._append(costs, entries)
        self._pool = Columns.join([self._pool, columns])
        self._losses = np.vstack([self._losses, losses])
        self._allowed = np.append(self._allowed, np.ones(size, bool))

    def improve(self, mixture: Mixture, columns: Columns, tolerance: float) -> bool:
        """Add the clusters that would improve a mixture most; return whether there are any."""
        values = self.values(mixture.prices, columns)
        # One that is no better than those in the master would never enter, and so come again.
        cutoff = self.values(mixture.prices).min(initial=mixture.cutoff) - tolerance
        best = np.argsort(values, kind="stable")[: min(_ENTERING, (values < cutoff).sum())]
        if len(best):
            self._thin()
            self.add(columns.take(best))
        return len(best) > 0

    def solve(self) -> Mixture:
        """Return the best mixture of the allowed clusters."""
        highs, count = self._highs, self._count
        if not self._run():
            highs.clearSolver()
            if not self._run():
                raise Stopped  # the fit and the bound so far still hold
        solution = highs.getSolution()
        x, duals = np.array(solution.col_value), np.array(solution.row_dual)
        self._idle = np.array(solution.col_dual)[self._first :]
        shares, weights = x[self._first :], self._problem.weights
        if (ranks := self._problem.loss.ranks) is not None:
            weights = _within(ranks, duals[count + 1 : count + 1 + len(ranks)])
        return Mixture(
            highs.getObjectiveValue() * self._scale,
            shares[shares > 1e-8],
            self._pool.take(shares > 1e-8),
            Prices(duals[:count] * self._scale, weights),
            float(duals[count]) * self._scale,
            x[:count] + x[count : 2 * count] > 1e-8,
        )

    def _run(self) -> bool:
        highs, states = self._highs, highspy.HighsModelStatus
        for _ in range(self._height):
            self._thread.submit(highs.run).result()
            pivots, entries = max(highs.getInfo().simplex_iteration_count, 0), highs.getNumNz()
            spend(self._budget, 5e5 + 60 * entries + pivots * (8e3 + 1.1 * entries))
            if highs.getModelStatus() != states.kIterationLimit:
                break
        return bool(highs.getModelStatus() == states.kOptimal)

    def _carried(self, columns: Columns) -> Floats:
        return row_losses(self._problem, columns.coef) * columns.members[:, self._units]

    def _rank(self) -> None:
        """Add each row's loss, and each band's level and the rows' excesses over it."""
        n, bands = len(self._units), self._problem.loss.bands
        _, sizes, heights = np.array(bands).T
        each = sparse.eye_array(len(bands))
        copies = sparse.hstack([sparse.eye_array(n)] * len(bands))
        table = sparse.block_array(
            [
                [sparse.csr_array((n, self._count + 1)), sparse.eye_array(n), -copies],
                [None, None, sparse.kron(each, np.ones((1, n)))],
                [None, None, sparse.eye_array(n * len(bands))],
            ]
        )
        self._append(np.concatenate([np.zeros(n), sizes * heights, heights.repeat(n)]), table)

    def _append(self, costs: Floats, entries: Any) -> None:
        """Add one column for each row of ``entries``."""
        table, size = sparse.csr_array(entries), len(costs)
        bounds = np.zeros(size), np.full(size, np.inf)
        self._highs.addCols(
            size, costs, *bounds, table.nnz, table.indptr[:-1], table.indices, table.data
        )

    def _thin(self) -> None:
        """Drop the clusters that were farthest from entering, once there are many."""
        room = 100 + _COLUMNS_PER_ROW * self._count
        if len(self) <= room:
            return
        idle = np.where(self._allowed[: len(self._idle)], self._idle, np.abs(self._idle))
        dropped = np.flatnonzero(idle > max(np.median(idle), 1e-7))
        self._highs.deleteCols(len(dropped), (self._first + dropped).astype(np.int32))
        kept = np.delete(np.arange(len(self)), dropped)
        self._pool, self._idle = self._pool.take(kept), np.delete(self._idle, dropped)
        self._losses, self._allowed = self._losses[kept], self._allowed[kept]


def _within(ranks: Floats, weights: Floats) -> Floats:
    """Shrink row weights until no losses weigh more by row than by rank, whatever HiGHS rounded."""
    weights = np.maximum(weights, 0)
    excess = np.sort(weights)[::-1].cumsum() / ranks[::-1].cumsum()
    return weights / max(float(excess.max()), 1.0)
