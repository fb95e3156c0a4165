"""Lower bounds on continuous fits, for boxes that give each knot a cell of the axis."""

from itertools import pairwise

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.curves import FIRST, LAST, SIGN, Rules, Work
from segreg.kernels.kinks import relax
from segreg.kernels.moments import Memo, Points, plant
from segreg.kernels.squares import Blocks
from segreg.problem.continuous import Continuous
from segreg.problem.problem import Problem
from segreg.search.budget import Budget
from segreg.search.least_squares import LeastSquares, shorten

_JOB_WORK = 4e6
_SPARE_VERTICES = 24


class Relaxation:
    """A problem as one point per distinct value of its axis, ready to be bounded.

    The straight fit is taken out of the response, and the shared terms are made orthogonal to
    it and to each other. Neither changes a curve's loss, and both keep cross-products accurate.
    """

    def __init__(self, problem: Problem, structure: Continuous, budget: Budget) -> None:
        self._budget = budget
        q, rows, starts = problem.x.shape[1], structure.rows, structure.segments.cuts[:-1]
        order = np.append(structure.line, np.flatnonzero(structure.shared(q)))
        x, y, weights = problem.x[rows][:, order], problem.y[rows], problem.weights[rows]
        straight = LeastSquares.of(x, y, weights)
        basis = np.column_stack([np.eye(q, 2), straight.root[:, 2:] * np.sqrt(weights.sum())])
        values = np.column_stack([x @ basis[:, 2:], y - x @ straight.coef])
        totals = np.add.reduceat(weights, starts)
        means = np.add.reduceat(values * weights[:, None], starts) / totals[:, None]
        scatter = np.zeros((0, values.shape[1]))
        if len(starts) < len(rows):
            apart = values - np.repeat(means, np.diff(structure.segments.cuts), axis=0)
            scatter = np.ascontiguousarray(LeastSquares.of(apart, 0 * y, weights).factor[:, :-1])
        width, page = values.shape[1] + 2, 4 + 2 * values.shape[1]
        tree = np.zeros((2 << (len(starts) // page).bit_length(), width, width))
        self.points = Points(
            structure.values, totals, means, scatter, scatter.T @ scatter, page, tree
        )
        job = int(25 * _JOB_WORK / (page * width**2)) + 1
        for stop in range(len(tree), 1, -job):
            budget.spend(min(job, stop) * page * width**2)
            plant(self.points, max(stop - job, 1), stop)
        self._rules = _read_rules(problem, order, basis, straight.coef)
        self._lines = _Lines(self.points, budget)

    def losses_at(self, points: Ints) -> Floats:
        """Return the loss of the curves that have their knots on these points, a row each."""
        boxes: np.ndarray = np.zeros((len(points), 5, points.shape[1]), np.int32)
        boxes[:, FIRST] = boxes[:, LAST] = points
        losses = self._relax(boxes)[0]
        return np.where(losses < 0, np.inf, losses)

    def bounds(self, boxes: Ints) -> tuple[Floats, Floats]:
        """Return a bound for each box, and its cells' knots and errors; note its bends in it."""
        losses, shapes = self._relax(boxes)
        hollow = boxes[:, SIGN] == 0
        if (failed := losses < 0).any():  # too smooth a curve: do without the signs
            unsigned = boxes[failed]
            unsigned[:, SIGN], hollow[failed] = 0, True
            losses[failed] = self._relax(unsigned)[0]
        self._budget.spend(7e5 + 150 * boxes.size)
        return losses + self._lines.left_out(boxes, hollow), shapes

    def _relax(self, boxes: Ints) -> tuple[Floats, Floats]:
        (count, _, knots), width = boxes.shape, self.points.values.shape[1]
        losses, shapes = np.empty(count), np.empty((count, 2, knots))
        room, rules = 2 * knots + _SPARE_VERTICES, len(self._rules.rows)

        def run(span: slice) -> None:
            size = room + width
            work = Work(
                vertices=np.zeros((room, 3), np.int64),
                entering=np.zeros((room, 3), np.int64),
                held=np.zeros(room),
                bends=np.zeros(room),
                state=np.zeros(rules, np.int64),
                steepness=np.zeros(rules),
                slack=np.zeros(rules),
                excess=np.zeros(rules),
                gram=np.empty((size, size)),
                factor=np.empty((size + 1, size)),
                solution=np.empty(size),
            )
            memo = Memo(np.full(251, -1), np.empty((251, width + 2, width + 2)))
            relax(self.points, memo, self._rules, work, boxes[span], losses[span], shapes[span])

        scanned = ((boxes[:, LAST] - boxes[:, FIRST]) * (boxes[:, SIGN] != 0)).sum(axis=1)
        solve = (knots + 2) * (150 + 40 * rules + 25 * width + 6 * width**2) + width**3
        work = np.cumsum(solve * (1 + 7 * (scanned > 0)) + scanned * (12 + 4 * width))
        ends = np.flatnonzero(np.diff(work // _JOB_WORK)) + 1
        jobs = [slice(*each) for each in pairwise([0, *ends, count])]
        self._budget.map_counted(run, jobs, 6e4 + work[-1] / len(jobs))
        return losses, shapes


def _read_rules(problem: Problem, order: Ints, basis: Floats, straight: Floats) -> Rules:
    """Return the restrictions, each of which is on one regime, in the relaxation's terms."""
    limits = problem.restrictions
    if limits is None:
        return Rules(
            np.zeros((0, basis.shape[1] + 1)), np.zeros(0, np.int64), np.zeros(0, np.int64)
        )
    blocks = limits.matrix.reshape(len(limits.rhs), -1, len(order))[:, :, order]
    rows, regimes = blocks.sum(axis=1), np.abs(blocks[:, :, :2]).sum(axis=2).argmax(axis=1)
    inner = np.column_stack([rows @ basis, limits.rhs - rows @ straight])
    return Rules(inner, regimes, limits.equal.astype(np.int64))


class _Lines:
    """Bounds on the loss of points that a relaxation leaves out.

    Cut such a stretch into blocks. All but as many as it has knots are straight, and so cost at
    least their own straight fit. Blocks come in sizes that double, and the best size counts.
    """

    def __init__(self, points: Points, budget: Budget) -> None:
        count = len(points.places)
        rows = np.column_stack([np.ones(count), points.places, points.values])
        size = 2 * rows.shape[1]
        blocks = Blocks(rows, points.weights, np.arange(0, count + 1, size))
        self._levels: list[tuple[int, Floats, Floats]] = []
        while len(blocks.edges) > 2:
            blocks = shorten(blocks, budget)
            costs = blocks.weights[blocks.edges[1:] - 1]
            self._levels.append((size, np.append(0.0, costs.cumsum()), _running_maxima(costs)))
            blocks, size = blocks._replace(edges=blocks.edges[::2].copy()), 2 * size

    def left_out(self, boxes: Ints, hollow: np.ndarray) -> Floats:
        """Return a bound on the loss inside each box's ``hollow`` cells."""
        first, last = boxes[:, FIRST], boxes[:, LAST]
        joined = np.zeros((len(boxes), first.shape[1] + 1), bool)
        joined[:, 1:-1] = first[:, 1:] < last[:, :-1]
        box, opening = np.nonzero(hollow & ~joined[:, :-1])
        closing = np.nonzero(hollow & ~joined[:, 1:])[1]
        start, stop, knots = first[box, opening] + 1, last[box, closing], closing - opening + 1
        best, live = np.zeros(len(box)), np.arange(len(box))
        for size, totals, maxima in self._levels:
            a, b = -(-start[live] // size), stop[live] // size
            roomy = b - a > knots[live]
            live, a, b = live[roomy], a[roomy], b[roomy]
            if len(live) == 0:
                break
            power = np.frexp(b - a)[1] - 1
            largest = np.maximum(maxima[power, a], maxima[power, b - (1 << power)])
            bound = totals[b] * (1 - 1e-12) - totals[a] - knots[live] * largest
            best[live] = np.maximum(best[live], bound)
        return np.bincount(box, best, len(boxes)).astype(float)


def _running_maxima(costs: Floats) -> Floats:
    """Return a table whose entry (p, i) is the largest of ``costs[i : i + 2**p]``."""
    table = np.tile(costs, (len(costs).bit_length(), 1))
    for power in range(1, len(table)):
        half = 1 << (power - 1)
        table[power, :-half] = np.maximum(table[power - 1, :-half], table[power - 1, half:])
    return table
