"""Proofs for clusters by branching on planes: for few coefficients, and any number of rows."""

import math
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from segreg.kernels import planes
from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.cones import Cone, Rows
from segreg.kernels.ranking import Ranking
from segreg.problem.losses import Loss
from segreg.problem.norms import LpNorm
from segreg.problem.problem import Problem
from segreg.problem.structures import Clusters
from segreg.search.budget import Budget
from segreg.search.least_squares import LeastSquares

_GAP = 5e-7
_MOST_COEFFICIENTS = 10
_LARGEST_NODE = 2e7
_FIRST_RUNG, _GROWTH = 0.1, 5.0
_SURPRISE = 3  # the last pass takes at least about this many times what the rungs suggest


class _Worker(NamedTuple):
    """The arguments of the kernel."""

    tree: planes.Tree
    rows: Rows
    cone: Cone
    ranking: Ranking
    cuts: planes.Cuts


class PlaneTree:
    """Passes over the cones of all planes, each of which proves a higher rung of the loss.

    Units go to their nearest plane, so ``min_size`` is proven only where it does not bind.

    Attributes
    ----------
    finished
        Whether more work would change nothing.
    """

    @staticmethod
    def can_prove(problem: Problem, clusters: Clusters, k: int) -> bool:
        """Return whether it takes a problem."""
        n, q = problem.x.shape
        return (
            k * q <= _MOST_COEFFICIENTS
            and n * (q + 1) ** max(k, 2) <= _LARGEST_NODE
            and _shape(problem.loss) is not None
            and (clusters.groups is None or problem.loss.is_additive)
        )

    def __init__(self, problem: Problem, clusters: Clusters, k: int, budget: Budget) -> None:
        self._problem, self._budget, self._gap = problem, budget, max(budget.gap, _GAP)
        self._frame, scale = _frame(problem)
        self._unit, rows = scale**problem.loss.power, _rows(problem, clusters, self._frame)
        self._roots, fences = _roots(k, len(rows.table) - 1), _fences(problem) @ self._frame
        room = len(self._roots[0]) + 100 * k * len(rows.table)
        self._workers = [_worker(problem.loss, rows, k, fences, room) for _ in range(2)]
        self._trees = [worker.tree for worker in self._workers]
        self._passes: list[tuple[float, int]] = []  # the loss that each proved, and its work
        self._proven, self._target, self._goal, self._known = 0.0, 0.0, math.inf, math.inf
        self._margin, self._begun, self._binds = 0.01, 0, False
        # Under a norm, collinear regressors lie in an upright plane, which the frame lacks.
        self.finished = problem.norm is not None and len(rows.table) <= problem.x.shape[1]

    @property
    def work(self) -> int:
        """The work done so far."""
        return sum(int(tree.counts[planes.WORK]) for tree in self._trees)

    @property
    def bound(self) -> float:
        """A loss that no fit is below."""
        return self._proven * self._unit

    @property
    def is_in_pass(self) -> bool:
        """Whether a pass has begun and not ended."""
        return any(tree.counts[planes.NODES] for tree in self._trees)

    def run(self, work: float, value: float) -> None:
        """Let two workers do up to ``work`` each of a pass, knowing of a fit of loss ``value``."""
        self._known = min(self._known, value / self._unit)
        self._set_goal()
        if not self.is_in_pass:
            self._begin_pass()
        self._deal()
        for tree in self._trees:
            tree.levels[planes.TARGET] = min(self._target, self._goal)
        self._budget.map(lambda worker: planes.explore(*worker, int(work)), self._workers)
        self._target = self._least(planes.TARGET)
        self._set_goal()
        if not self.is_in_pass:
            self._proven = max(self._proven, self._target)
            self._passes.append((self._target, self.work - self._begun))
            if self._target >= 0.98 * self._goal:
                self._margin /= 30
        self.finished = self._proven >= self._goal

    def retreat(self, share: float) -> None:
        """Let the pass aim lower, by a share of the way back to what is proven."""
        self._target -= share * (self._target - self._proven)

    def forecast(self) -> float:
        """Return the work left of a proof, from its growth over the latest rungs."""
        passes, begun = self._passes, (self.work - self._begun) * self.is_in_pass
        if self._target < 0.98 * self._goal and begun > (_GROWTH * passes[-1][1] if passes else 0):
            passes = [*passes, (self._target, begun)]
        if self._binds or len(passes) < 2 or min(passes[-2:])[0] <= 0:
            return math.inf
        (low, little), (high, much) = passes[-2:]
        rate = math.log(max(much / little, 1)) / math.log(max(high / low, 1.01))
        last = much * math.exp(min(rate * math.log(max(self._goal / high, 1)), 100))
        return max(_SURPRISE * last - begun, begun / 4)

    def news(self) -> tuple[Ints, Floats] | None:
        """Return labels and coefficients, if it has found planes better than any known."""
        tree = min(self._trees, key=lambda each: each.levels[planes.BEST])
        if tree.levels[planes.BEST] >= self._known * (1 - 1e-9):
            return None
        self._known, found = float(tree.levels[planes.BEST]), tree.best @ self._frame.T
        coef = found[:, :-1] / found[:, -1:]
        labels = nearest_labels(self._problem, coef)
        self._binds = self._problem.value(labels, coef) > self._known * self._unit * (1 + 1e-4)
        return labels, coef

    def _least(self, level: int) -> float:
        return min(float(tree.levels[level]) for tree in self._trees)

    def _set_goal(self) -> None:
        best, slack = min(self._known, self._least(planes.BEST)), self._problem.floor / self._unit
        self._goal = min(best * (1 - self._gap) - slack / 2, self._least(planes.UNRESOLVED))

    def _begin_pass(self) -> None:
        first, loss = self._trees[0], self._problem.loss
        count = first.counts[planes.NODES] = len(self._roots[0])
        first.nodes[:count], first.spans[:count] = self._roots
        self._target, self._begun = self._next_rung(), self.work
        mean = max(self._goal, 0.0) / loss.total_weight(self._problem.weights)
        for tree in self._trees:
            tree.levels[planes.MARGIN] = max(self._margin, self._gap)
            tree.levels[planes.TYPICAL] = 2 * min(mean ** (1 / loss.power), 1.0)

    def _deal(self) -> None:
        """Give an idle worker every other node of the busy one."""
        idle, busy = sorted(self._trees, key=lambda tree: tree.counts[planes.NODES])
        if idle.counts[planes.NODES] == 0:
            count = busy.counts[planes.NODES]
            given, kept = count // 2, count - count // 2
            for source, target in ((busy.nodes, idle.nodes), (busy.spans, idle.spans)):
                target[:given], source[:kept] = source[1:count:2], source[:count:2]
            idle.counts[planes.NODES], busy.counts[planes.NODES] = given, kept

    def _next_rung(self) -> float:
        """Return a loss whose proof should take some times the work of the last."""
        if len(self._passes) < 2:
            rung = max(_FIRST_RUNG * self._goal, 2.5 * self._proven)
        else:
            (low, little), (high, much) = self._passes[-2:]
            steps = math.log(_GROWTH) / math.log(max(much / little, 1.5))
            rung = self._proven + max((high - low) * steps, 0.02 * self._goal)
        return self._goal if rung > 0.85 * self._goal else rung


def nearest_labels(problem: Problem, coef: Floats) -> Ints:
    """Return the allowed labels that cost least under these coefficients."""
    costs = problem.loss.distances(problem.all_residuals(coef)) ** problem.loss.power
    return problem.structure.cheapest(costs * problem.weights[:, None])


def _shape(loss: Loss) -> int | None:
    """Return how the weights of the ranks run, if the tree can bound that."""
    if loss.ranks is None:
        return planes.ADDITIVE
    if not loss.is_monotone:
        return None
    if loss.is_convex:
        return planes.RISING
    if loss.outliers is not None:
        return planes.ONE_RANK
    return planes.FALLING if np.diff(loss.ranks).max() <= 0 else None


def _frame(problem: Problem) -> tuple[Floats, float]:
    """Return the map from the tree's planes to coefficients and a factor of y, and their scale.

    In the tree, the regressors and the residuals of one least-squares plane are orthonormal.
    """
    fit = LeastSquares.of(problem.x, problem.y, problem.weights)
    total = float(problem.weights.sum())
    scale = math.sqrt(fit.ssr / total) or 1.0
    slopes = np.vstack([fit.root * math.sqrt(total), np.zeros(fit.root.shape[1])])
    return np.column_stack([slopes, np.append(fit.coef, 1.0) / scale]), scale


def _rows(problem: Problem, clusters: Clusters, frame: Floats) -> Rows:
    """Return the rows by unit, and some of no weight that make a multiple of four."""
    loss, units = problem.loss, clusters.units(len(problem.y))
    order, spare = np.argsort(units, kind="stable"), -len(units) % 4
    table = np.column_stack([-problem.x, problem.y])[order] @ frame
    normals, dual = _seminorm(problem)
    return Rows(
        table=np.ascontiguousarray(np.pad(table, ((0, spare), (0, 0))).T),
        weights=np.pad(problem.weights[order], (0, spare)),
        units=np.append(units[order], units.max() + 1 + np.arange(spare)),
        above=loss.slopes[0],
        below=loss.slopes[1],
        power=float(loss.power),
        normals=normals @ frame / frame[-1, -1],
        dual=dual,
    )


def _seminorm(problem: Problem) -> tuple[Floats, float]:
    """Return a matrix on a plane's coefficients and factor of y, and the norm to take of that."""
    norm, q = problem.norm, problem.x.shape[1]
    if norm is None:
        return np.eye(q + 1)[-1:], 0.0
    normals = np.diag(np.append(-np.ones(q), 1.0))[1:] / norm.scales[:, None]
    if isinstance(norm.ball, LpNorm) and norm.corners is None:
        return normals, 1 + 1 / (norm.ball.p - 1)
    return norm.faceted[0] @ normals, 0.0


def _fences(problem: Problem) -> Floats:
    """Return the slopes that a line need not exceed, since turning it back nears every row.

    Without them an upright line would seem to fit all rows that share a value of x.
    """
    x, none = problem.x, np.zeros((0, problem.x.shape[1] + 1))
    if problem.norm is not None or x.shape[1] != 2 or (x[:, 0] != 1).any():
        return none
    steepest = 1.01 * np.ptp(problem.y) / np.diff(np.unique(x[:, 1])).min(initial=np.inf)
    return np.array([[0, 1, -steepest], [0, -1, -steepest]]) if 0 < steepest < 1e12 else none


def _roots(k: int, q: int) -> tuple[Floats, Floats]:
    """Return the nodes that give each plane an orthant, and their spans."""
    orthants = np.array([np.diag([*signs, 1.0]) for signs in product((1.0, -1.0), repeat=q)])
    picks = np.array(list(combinations_with_replacement(range(len(orthants)), k)))
    return orthants[picks], np.stack([picks, picks + 1], axis=-1) / len(orthants)


def _worker(loss: Loss, rows: Rows, k: int, fences: Floats, room: int) -> _Worker:
    """Return an idle search with room for so many nodes."""
    size, n = rows.table.shape
    tree = planes.Tree(
        shape=_shape(loss) or planes.ADDITIVE,
        nodes=np.zeros((room, k, size, size)),
        spans=np.zeros((room, k, 2)),
        fences=fences,
        best=np.zeros((k, size)),
        counts=np.zeros(16, np.int64),  # longer than a cache line, which workers must not share
        levels=np.full(16, 1e300),
        lines=np.ones((planes.ONES + 1, n)),
        orders=np.tile(np.arange(n), (3, 1)),
        lowest=np.full((k, n), 1e300),
        picks=np.zeros(k + 16, np.int64)[8:-8],
    )
    cone = Cone(
        edges=np.zeros((k, size, size)),
        vertices=np.zeros(k, np.int64),
        centres=np.zeros((k, size)),
        raw=np.zeros((k, size, n)),
        residuals=np.zeros((k, size + 1, n)),
        costs=np.zeros((k, 3, n)),
        tangents=np.zeros((k, size, n)),
        scratch=np.zeros((2, n)),
    )
    ranks = (
        np.ones(n) if loss.ranks is None else np.pad(loss.ranks, (-len(loss.ranks) % 4, 0), "edge")
    )
    runs = np.append(0, np.cumsum(np.diff(ranks) != 0))
    ranking = Ranking(ranks, runs, np.zeros(2 * n + 2, np.int64))
    return _Worker(tree, rows, cone, ranking, _empty_cuts(k, size - 1, n))


def _empty_cuts(k: int, q: int, n: int) -> planes.Cuts:
    """Return a programme that holds each plane's shares to a simplex, with room for cuts."""
    size = k * q + 1
    sums = np.pad(np.repeat(np.eye(k), q, axis=1), ((0, 0), (0, 1)))
    rows = np.vstack([np.eye(size), np.eye(size)[:-1], -sums, np.zeros((8 * size, size))])
    rhs = np.concatenate([np.zeros(2 * size - 1), -np.ones(k), np.zeros(8 * size)])
    rates, point = np.zeros((2, size))
    return planes.Cuts(rows, rhs, np.zeros((size + 3, size)), rates, point, np.zeros(n, np.int64))
