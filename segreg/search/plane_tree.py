"""Proofs for clusters by branching on planes: for few coefficients, and any number of rows."""

import math
from itertools import combinations_with_replacement, product

import numpy as np

from segreg.kernels import planes
from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.cones import Cone, Rows
from segreg.kernels.ranking import Ranking
from segreg.problem.losses import Loss
from segreg.problem.norms import LpNorm
from segreg.problem.problem import Problem
from segreg.problem.structures import Clusters
from segreg.search.least_squares import LeastSquares

_GAP = 5e-7
_MOST_COEFFICIENTS = 10
_LARGEST_NODE = 2e7
_FIRST_RUNG, _GROWTH = 0.1, 5.0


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

    def __init__(self, problem: Problem, clusters: Clusters, k: int, gap: float) -> None:
        self._problem, self._clusters, self._gap = problem, clusters, max(gap, _GAP)
        self._frame, scale = _frame(problem)
        self._unit, self._rows = scale**problem.loss.power, _rows(problem, clusters, self._frame)
        size, n = self._rows.table.shape
        ranks = problem.loss.ranks
        ranks = np.ones(n) if ranks is None else np.pad(ranks, (n - len(ranks), 0), "edge")
        runs = np.append(0, np.cumsum(np.diff(ranks) != 0))
        self._ranking = Ranking(ranks, runs, np.zeros(2 * n + 2, np.int64))
        self._cone = Cone(
            edges=np.zeros((k, size, size)),
            vertices=np.zeros(k, np.int64),
            centres=np.zeros((k, size)),
            raw=np.zeros((k, size, n)),
            residuals=np.zeros((k, size + 1, n)),
            costs=np.zeros((k, 3, n)),
            tangents=np.zeros((k, size, n)),
            scratch=np.zeros((2, n)),
        )
        self._cuts, self._roots = _empty_cuts(k, size - 1, n), _roots(k, size - 1)
        room = len(self._roots[0]) + 100 * k * size
        self._tree = planes.Tree(
            shape=_shape(problem.loss) or planes.ADDITIVE,
            nodes=np.zeros((room, k, size, size)),
            spans=np.zeros((room, k, 2)),
            fences=_fences(problem) @ self._frame,
            best=np.zeros((k, size)),
            counts=np.zeros(2, np.int64),
            levels=np.array([1e300, 1e300, 1e300, 1.0, 1.0]),
            lines=np.ones((planes.ONES + 1, n)),
            orders=np.tile(np.arange(n), (3, 1)),
            lowest=np.full((k, n), 1e300),
            picks=np.zeros(k, np.int64),
        )
        self._passes: list[tuple[float, int]] = []  # the loss that each proved, and its work
        self._proven, self._goal, self._margin, self._begun = 0.0, math.inf, 0.01, 0
        self._known = math.inf
        # Under a norm, collinear regressors lie in an upright plane, which the frame lacks.
        self.finished = problem.norm is not None and size <= problem.x.shape[1]

    @property
    def work(self) -> int:
        """The work done so far."""
        return int(self._tree.counts[planes.WORK])

    @property
    def bound(self) -> float:
        """A loss that no fit is below."""
        return self._proven * self._unit

    @property
    def is_in_pass(self) -> bool:
        """Whether a pass has begun and not ended."""
        return bool(self._tree.counts[planes.NODES])

    def run(self, work: float, value: float) -> None:
        """Do up to ``work`` of one pass, knowing of a fit with the finite loss ``value``."""
        tree, levels = self._tree, self._tree.levels
        self._known = min(self._known, value / self._unit)
        self._set_goal()
        if not self.is_in_pass:
            count = tree.counts[planes.NODES] = len(self._roots[0])
            tree.nodes[:count], tree.spans[:count] = self._roots
            levels[planes.TARGET], self._begun = self._next_rung(), self.work
            levels[planes.MARGIN] = max(self._margin, self._gap)
            loss = self._problem.loss
            mean = max(self._goal, 0.0) / loss.total_weight(self._problem.weights)
            levels[planes.TYPICAL] = 2 * min(mean ** (1 / loss.power), 1.0)
        levels[planes.TARGET] = min(levels[planes.TARGET], self._goal)
        planes.explore(tree, self._rows, self._cone, self._ranking, self._cuts, int(work))
        self._set_goal()
        if not self.is_in_pass:
            target = float(levels[planes.TARGET])
            self._proven = max(self._proven, target)
            self._passes.append((target, self.work - self._begun))
            if target >= 0.98 * self._goal:
                self._margin /= 30
        self.finished = self._proven >= self._goal

    def retreat(self, share: float) -> None:
        """Let the pass aim lower, by a share of the way back to what is proven."""
        self._tree.levels[planes.TARGET] -= share * (
            self._tree.levels[planes.TARGET] - self._proven
        )

    def forecast(self) -> float:
        """Return the work of a proof, if it goes on growing with the rungs as of late."""
        passes = self._passes
        if self.is_in_pass and (not passes or self.work > self._begun + _GROWTH * passes[-1][1]):
            passes = [*passes, (self._tree.levels[planes.TARGET], self.work - self._begun)]
        if len(passes) < 2:
            return math.inf
        (low, little), (high, much) = passes[-2:]
        rate = math.log(max(much / little, 1)) / math.log(max(high / low, 1.01))
        return much * math.exp(min(rate * math.log(max(self._goal / high, 1)), 100))

    def news(self) -> tuple[Ints, Floats] | None:
        """Return labels and coefficients, if it has found planes better than any known."""
        if self._tree.levels[planes.BEST] >= self._known * (1 - 1e-9):
            return None
        self._known, found = self._tree.levels[planes.BEST], self._tree.best @ self._frame.T
        coef = found[:, :-1] / found[:, -1:]
        return nearest_labels(self._problem, coef), coef

    def _set_goal(self) -> None:
        best, unresolved = self._tree.levels[[planes.BEST, planes.UNRESOLVED]].tolist()
        goal = min(self._known, best) * (1 - self._gap) - self._problem.floor / self._unit / 2
        self._goal = min(goal, unresolved)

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
        above=1.0 if loss.tilt is None else loss.tilt,
        below=1.0 if loss.tilt is None else 1 - loss.tilt,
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


def _empty_cuts(k: int, q: int, n: int) -> planes.Cuts:
    """Return a programme that holds each plane's shares to a simplex, with room for cuts."""
    size = k * q + 1
    sums = np.pad(np.repeat(np.eye(k), q, axis=1), ((0, 0), (0, 1)))
    rows = np.vstack([np.eye(size), np.eye(size)[:-1], -sums, np.zeros((8 * size, size))])
    rhs = np.concatenate([np.zeros(2 * size - 1), -np.ones(k), np.zeros(8 * size)])
    rates, point = np.zeros((2, size))
    return planes.Cuts(rows, rhs, np.zeros((size + 3, size)), rates, point, np.zeros(n, np.int64))
