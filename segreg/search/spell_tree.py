"""Exact recurring regimes under squares, by branch and bound on the spells in their order.

Giving each spell its own coefficients never raises the loss, so the programme for segments
bounds the rows before and after every break. That discards most positions. A depth-first search
on the others pools each regime's spells so far, and bounds the rest in the same way.
"""

import math
from dataclasses import replace

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.spells import Path, Tree, next_leaf
from segreg.problem.problem import Problem, members
from segreg.problem.spells import Spells
from segreg.search.budget import SECOND, Budget
from segreg.search.cells import Cells
from segreg.search.least_squares import row_work
from segreg.search.local import Fit, LocalSearch
from segreg.search.programme import Programme, SquaresCosts
from segreg.search.refit import Refitter

_GAP = 1e-7
_FEWEST_CELLS = 256
_CALL_WORK = 0.01 * SECOND


class SpellTree:
    """The proof for the best fit of a local search, to which it offers any better fit.

    Attributes
    ----------
    bound
        A lower bound on the loss of every fit: 0 until the tree is exhausted.
    digits
        The logarithm, to base 10, of the ways to place the breaks that are left to search.
    """

    def __init__(
        self, problem: Problem, spells: Spells, search: LocalSearch, budget: Budget
    ) -> None:
        self._problem, self._spells, self._search, self._budget = problem, spells, search, budget
        self._refitter, self._k = Refitter(problem, budget), len(search.best.coef)
        self._state: tuple[Ints, Tree, Path] | None = None
        self._closed, self.bound, self.digits = math.inf, 0.0, math.inf

    @property
    def _cutoff(self) -> float:
        return self._search.best.value * (1 - max(self._budget.gap, _GAP)) - self._problem.floor

    def plant(self) -> None:
        """Narrow down where breaks may lie, unless that takes more work than is left."""
        segments, most = self._spells.segments, self._spells.most
        source = SquaresCosts(replace(self._problem, structure=segments), self._budget)
        cells = Cells.everything(segments.units)
        while True:
            positions = int(cells.sizes.sum())
            size = positions // max(4 * len(cells), _FEWEST_CELLS)
            cells = cells.split(size if size > 2 else 1)
            if 2 * source.work(len(cells), positions, most) > self._budget.work:
                return
            programme = source.programme(cells, most)
            arrive = programme.forward(most)[0]
            after = programme.reversed.forward(most)[1][:, ::-1]
            rest = np.minimum.accumulate(after)[::-1]  # the spells left need not all be used
            alive = arrive + rest < self._cutoff
            if len(cells) == positions < 2 * (alive.any(axis=0).sum() + 2):
                self._grow(cells.low, programme, arrive, np.where(alive, rest, np.inf))
                return
            cells = cells.keep(np.asarray(alive.any(axis=0)))

    def _grow(self, positions: Ints, programme: Programme, arrive: Floats, rest: Floats) -> None:
        most, width = self._spells.most, programme.blocks.rows.shape[1]
        self.digits = float(np.log10(np.isfinite(rest).sum(axis=1).clip(1)).sum())
        rest = np.vstack([rest, np.full(len(positions), np.inf)])
        last = programme.costs_into(len(positions) - 1)
        totals = (arrive[:, : len(last)] + last).min(axis=1)
        rest[1:, -1] = np.where(totals < self._cutoff, 0.0, np.inf)
        horizon = (np.isfinite(rest) * np.arange(len(positions))).max(axis=1)
        symmetric = self._problem.is_symmetric(self._k)
        tree = Tree(programme.blocks, programme.eligible, rest, horizon, self._k, symmetric)
        path = Path(
            edges=np.append(0, np.full(most, len(positions) - 1)),
            regimes=np.full(most, -1),
            factors=np.zeros((most, width + 2, width)),
            others=np.zeros(most),
            used=np.zeros(most, np.int64),
            state=np.zeros(2, np.int64),
            cost=np.zeros(1),
        )
        self._state = positions, tree, path

    def run(self) -> None:
        """Search on, until the tree is exhausted or the work is spent."""
        if self._state is None:
            return
        (positions, tree, path), budget = self._state, self._budget
        rows = tree.blocks.rows
        step = 15 + row_work(rows.shape[1]) * len(rows) / len(positions)
        while path.state[0] >= 0 and budget.work > 0:
            path.state[1] = steps = int(_CALL_WORK / step) + 1
            found = next_leaf(tree, path, self._cutoff)
            budget.spend(2e4 + step * (steps - path.state[1]))
            if found:
                count = path.state[0] + 1
                self._try(
                    self._spells.labels(positions[path.edges[: count + 1]], path.regimes[:count])
                )
        if path.state[0] < 0:
            self.bound = min(self._cutoff, self._closed)

    def _try(self, labels: Ints) -> None:
        """Fit a leaf under the restrictions, which the tree knows nothing of."""
        plane = self._refitter.fit(members(labels, self._k), None, _GAP / 10, self._cutoff)
        self._closed = min(self._closed, plane.bound)
        self._search.offer(Fit(labels, plane.coef, plane.value))
