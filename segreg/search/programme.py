"""The dynamic programme for least-squares segments, on cells of break positions.

Costs count only the rows that surely belong to a regime, and fit the rows inside a cell
apart from the others. Neither step can raise a cost, so each path's cost is a lower bound,
and it is exact where every cell is one position.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.squares import LANES, Blocks, Paths, accumulate, sweep
from segreg.problem.problem import Problem
from segreg.search.budget import SECOND, Budget
from segreg.search.cells import Cells
from segreg.search.least_squares import Pages, empty_factor, row_work

_THREADED_WORK = 3e5  # less is not worth a hand-over to threads


def _pair_work(width: int, rows: float, k: int) -> float:
    """Return the work of extending one segment by one cell of ``rows`` stored rows."""
    full_rows = min(rows, 1 + rows / 2.5)  # most rows of a factor begin with zeros
    return full_rows * (0.1 + 0.12 * width**2) + 0.17 * k


def empty_lanes(*shape: int) -> Floats:
    """Return zeros of shape (..., LANES) that start on a cache line, as vector loads like."""
    size = math.prod(shape) * LANES
    raw = np.zeros(size + 8)
    skip = -raw.ctypes.data // 8 % 8
    return raw[skip : skip + size].reshape(*shape, LANES)


def empty_tiles(cells: int, width: int) -> Floats:
    """Return the factors of ``cells`` segments with no rows yet, ``LANES`` to a tile."""
    return empty_lanes(-(-cells // LANES), width * (width + 3) // 2 - 1)


@dataclass(frozen=True, eq=False)
class Programme:
    """The programme on one list of cells, in one direction.

    Attributes
    ----------
    eligible, following
        A regime that ends in cell ``c`` starts in one of the first ``eligible[c]`` cells; one
        that starts there ends in one of the last ``following[c]``.
    inside
        As in ``Paths``.
    """

    blocks: Blocks
    eligible: Ints
    following: Ints
    inside: Floats
    budget: Budget

    @cached_property
    def reversed(self) -> "Programme":
        """The same programme from the last row to the first."""
        rows, weights, edges = self.blocks
        edges = np.append(edges[-1] - edges[-2::-1], edges[-1])
        blocks = Blocks(rows[::-1].copy(), weights[::-1].copy(), edges)
        eligible, following = self.following[::-1].copy(), self.eligible[::-1].copy()
        return Programme(blocks, eligible, following, self.inside[:, ::-1].copy(), self.budget)

    def costs_into(self, cell: int) -> Floats:
        """Return the cost of a regime that ends in ``cell``, for each cell it may start in."""
        return self._running_costs(2 * cell - 1, -1, cell)[::-1][: self.eligible[cell]]

    def forward(self, k: int) -> tuple[Floats, Floats]:
        """Return the least costs up to each cell's start and end, for breaks 0 to ``k - 2``."""
        cells = len(self.eligible)
        arrive = np.full((k - 1, cells), np.inf)
        arrive[:1, 1:] = self._running_costs(1, 1, cells - 1)
        arrive[:1, self.eligible == 0] = np.inf
        if k <= 2:
            return arrive, arrive + self.inside[0]
        paths = Paths(np.zeros(cells, np.int64), self.eligible, self.inside, arrive.copy())
        paths.leave[0] = np.inf
        self._sweep(paths, arrive)
        return arrive, paths.leave

    def _running_costs(self, block: int, stride: int, cells: int) -> Floats:
        """Return the cost from ``block`` up to each of the next ``cells`` cells."""
        width = self.blocks.rows.shape[1]
        factor, costs = empty_factor(width), np.empty(max(2 * cells - 1, 0))
        work = row_work(width) * len(self.blocks.rows) / len(self.blocks.edges)
        chunk = int(0.05 * SECOND / work) + 1
        for done in range(0, len(costs), chunk):
            part = costs[done : done + chunk]
            self.budget.spend(work * len(part))
            accumulate(self.blocks, block + done * stride, stride, factor, part)
        return costs[::2]

    def _sweep(self, paths: Paths, arrive: Floats) -> None:
        """Fill the tables a stretch of cells at a time.

        Tiles that began before a stretch are independent there and share the threads. The
        few that begin inside it follow in order.
        """
        (layers, cells), width = arrive.shape, self.blocks.rows.shape[1]
        tiles = empty_tiles(cells, width)
        pair = _pair_work(width, len(self.blocks.rows) / cells, layers)

        def extend(base: int, stop: int, chosen: Ints) -> Floats:
            best = arrive[:, base:stop].copy()
            sweep(self.blocks, paths, tiles, chosen, base, best, empty_lanes(width + 3))
            return best

        base = 0
        while base < cells:
            length = int(0.15 * SECOND / pair / (base + LANES)) + 1
            stop = min(base + min(length, max(4 * LANES, base // 16)), cells)
            old, work = base // LANES, pair * (stop - base) * (base + stop) / 2
            self.budget.spend(work)
            shares = min(self.budget.threads if work > _THREADED_WORK else 1, old)
            jobs = [np.arange(first, old, shares) for first in range(shares)]
            for best in self.budget.map(partial(extend, base, stop), jobs):
                np.minimum(arrive[:, base:stop], best, out=arrive[:, base:stop])
            arrive[:, base:stop] = extend(base, stop, np.arange(old, -(-stop // LANES)))
            base = stop


class SquaresCosts:
    """Builds the programmes of one problem, and says beforehand what they take."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self._segments, self._budget = problem.segments, budget
        self._pages = Pages(problem.x, problem.y, problem.weights, budget)
        self._rows_per_unit = len(problem.y) / self._segments.units

    def rounding(self, cost: float) -> float:
        """Return how far two computed costs near ``cost`` can differ by rounding alone."""
        return 1e-12 * cost + 2e-15 * math.sqrt(cost) + (1e-15 * self._segments.cuts[-1]) ** 2

    def work(self, cells: int, positions: int, k: int) -> float:
        """Return the work of one pass over ``cells`` cells that hold ``positions`` in all."""
        width = self._pages.width
        gap = min(self._rows_per_unit, width)
        rows = gap + min((positions / cells - 1) * self._rows_per_unit, width)
        pairs = cells * (cells + LANES) / 2 if k > 2 else 0
        return pairs * _pair_work(width, rows, k) + k * cells * rows * row_work(width)

    def pass_work(self, cells: Cells, k: int, *, exact: bool = False) -> float:
        """Return the work of one pass over these cells, or if ``exact`` over their positions."""
        positions = int(cells.sizes.sum())
        return self.work(positions if exact else len(cells), positions, k)

    def inside_work(self, cells: Cells, k: int) -> float:
        """Return the further work of ``programme(cells, k, fit_inside=True)``."""
        width, sizes = self._pages.width, cells.sizes
        pair = _pair_work(width, min(self._rows_per_unit, width), k)
        return float(sizes @ (sizes / 2 + LANES)) * pair

    def programme(self, cells: Cells, k: int, *, fit_inside: bool = False) -> Programme:
        """Return the programme for up to ``k`` regimes.

        The rows inside a cell that holds a break cost nothing, unless ``fit_inside`` asks
        for the cost of their own best split, which is slower and far tighter.
        """
        bounds = cells.room(self._segments, k)
        if fit_inside:
            bounds += self._best_splits(cells, len(bounds))
        return Programme(self._blocks(cells), *cells.partners(self._segments), bounds, self._budget)

    def _blocks(self, cells: Cells) -> Blocks:
        units = np.append(np.column_stack([cells.low, cells.high]), cells.high[-1])
        return self._pages.blocks(self._segments.cuts[units])

    def _best_splits(self, cells: Cells, most: int) -> Floats:
        """Return the least cost of each cell's rows under 1 to ``most`` breaks of any spacing."""
        blocks, width, sizes = self._blocks(cells.split(1)), self._pages.width, cells.sizes
        firsts = sizes.cumsum() - sizes

        def split(batch: Ints) -> Floats:
            begin, count = firsts[batch[0]], sizes[batch].sum()
            starts = firsts[batch] - begin
            arrive = np.full((most + 2, count), np.inf)
            earliest = np.repeat(starts, sizes[batch])
            paths = Paths(earliest, np.arange(count), np.zeros((1, count)), arrive.copy())
            paths.leave[:, starts] = 0.0  # in every layer, since breaks need not all be used
            part, tiles = (
                blocks._replace(edges=blocks.edges[2 * begin :]),
                empty_tiles(count, width),
            )
            sweep(part, paths, tiles, np.arange(len(tiles)), 0, arrive, empty_lanes(width + 3))
            return paths.leave[2:, starts + sizes[batch] - 1]

        work = self.inside_work(cells, most)
        jobs = min(max(int(work / 1e7), 2), len(cells))
        batches = np.array_split(np.arange(len(cells)), jobs)
        return np.hstack(self._budget.map_counted(split, batches, work / jobs))
