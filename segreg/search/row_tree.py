"""Proofs for clusters by branching on rows: for few rows or groups, and any number of terms."""

import math
from dataclasses import replace

import numpy as np

from segreg.kernels import assignments
from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.quantile import Crossings
from segreg.kernels.squares import Blocks
from segreg.problem.losses import Loss
from segreg.problem.norms import View
from segreg.problem.problem import Problem, members
from segreg.problem.structures import Clusters
from segreg.search.budget import Budget
from segreg.search.least_squares import LeastSquares, shorten
from segreg.search.refit import Refitter

_MOST_VIEWS = 16
_MOST_UNITS = 2000
_MOST_NUMBERS = 2e7
_JITTER = 2e-14
_FADING = 0.9


class RowTree:
    """Repetitive branch and bound on the units of ``clusters``.

    It solves plain sums, of all rows or of the nearest. Weights that rise with the rank give at
    least their mean times that sum, so for them it has a bound and no proof.
    """

    @staticmethod
    def can_bound(problem: Problem, clusters: Clusters, k: int) -> bool:
        """Return whether it takes a problem, within its memory."""
        loss, norm, (n, q) = problem.loss, problem.norm, problem.x.shape
        if loss.power not in (1, 2) or not loss.is_monotone:
            return False
        if norm is not None and (norm.corners is None or len(norm.corners) > _MOST_VIEWS):
            return False
        if not loss.is_additive and (loss.head is None or clusters.groups is not None):
            return False
        units, views = int(clusters.units(n).max()) + 1, 1 if norm is None else len(norm.faceted[0])
        each = (q + 3) * (q + 1) + 2 * n * (loss.power == 1)
        return units <= _MOST_UNITS and k * units * views * each <= _MOST_NUMBERS

    @staticmethod
    def can_prove(problem: Problem, clusters: Clusters, k: int) -> bool:
        """Return whether its bound ends at the optimum."""
        return RowTree.can_bound(problem, clusters, k) and _is_level(problem.loss)

    def __init__(self, problem: Problem, clusters: Clusters, k: int, budget: Budget) -> None:
        self._problem, self._clusters, self._k, self._budget = problem, clusters, k, budget
        loss, (n, q) = problem.loss, problem.x.shape
        kept = np.ones(n) if loss.ranks is None else np.trim_zeros(loss.ranks, "b")
        self._height, spare = float(kept.mean()), n - len(kept)
        self._places = _spread_out(problem, clusters.units(n))
        rows, sizes = np.argsort(self._places, kind="stable"), np.bincount(self._places)
        tables = [np.column_stack([seen.x, seen.y])[rows] for _, seen in _views(problem)]
        units, views, weights = len(sizes), len(tables), problem.weights[rows]
        edges = np.append(0, np.tile(sizes, views).cumsum())
        budget.spend(5e5 + units * (6e3 + 20 * units) + 100 * n * views)
        self._factors: assignments.Factors | None = None
        self._vertices: assignments.Vertices | None = None
        if loss.power == 2:
            blocks = shorten(Blocks(np.vstack(tables), np.tile(weights, views), edges), budget)
            work = np.zeros((k, units + 1, views, q + 3, q + 1))
            self._factors = assignments.Factors(work, np.zeros(1))
            self._unit, self._error = self._height, 0.0
        else:
            table = np.vstack([_conditioned(each, weights) for each in tables])
            # Ties would let the simplex method circle. No loss moves by more than they do.
            self._error = _JITTER * float(np.abs(table[:, -1]).reshape(views, n).mean(axis=1).min())
            table[:, -1] += self._error * np.sin(np.arange(1, len(table) + 1) ** 2.0)
            blocks = Blocks(table, np.tile(weights / weights.sum(), views), edges)
            self._vertices = _empty_vertices(loss.tau, (k, units + 1, views), n, q)
            self._unit = self._height * float(weights.sum()) * loss.steepness
        min_size = clusters.min_size if clusters.min_size > 1 else 0  # one row is had for nothing
        stages = _stages(units, spare, k * q * units // n, min_size)
        self._spent, self._shown = np.zeros(len(stages), np.int64), np.full(units, -1)
        self._tree = assignments.Tree(
            blocks=blocks,
            sizes=sizes,
            stages=stages,
            bounds=np.zeros((units + 1, spare + 1)),
            best=np.full((spare + 1, units), -1),
            labels=np.full(units, -1),
            totals=np.zeros(units + 1),
            held=np.zeros(k + 1, np.int64),
            filled=np.zeros(k + 1, np.int64),
            costs=np.zeros((k, units + 1)),
            counts=np.array([0, assignments.BETWEEN_STAGES, 0]),
            levels=np.array([1e300, 1e300, problem.floor / self._unit / 2, budget.gap]),
        )

    @property
    def work(self) -> int:
        """The work done so far."""
        return int(self._tree.counts[assignments.WORK])

    @property
    def finished(self) -> bool:
        """Whether more work would change nothing."""
        return self._stage == len(self._spent)

    @property
    def bound(self) -> float:
        """A loss that no fit is below."""
        return max(float(self._tree.bounds[0, -1]) - self._error, 0.0) * self._unit

    @property
    def _stage(self) -> int:
        return int(self._tree.counts[assignments.STAGE])

    def run(self, work: float, value: float) -> None:
        """Do about ``work``, knowing of a fit with loss ``value``."""
        self._tree.levels[assignments.CAP] = min(value / self._unit, 1e300)
        assignments.solve(self._tree, self._factors, self._vertices, self._spent, int(work))

    def forecast(self) -> float:
        """Return a hopeful guess at the work left, from its growth over the latest stages."""
        if not _is_level(self._problem.loss):
            return math.inf
        recent = self._stage + 1 - np.searchsorted(self._spent[: self._stage], self.work / 100)
        return self.work / 4 * 100.0 ** min((len(self._spent) - 1 - self._stage) / recent, 50)

    def news(self) -> tuple[Ints, Floats] | None:
        """Return the labels and coefficients of its best fit of all rows, if that is new."""
        best, k = self._tree.best[-1], self._k
        if best[0] < 0 or np.array_equal(best, self._shown):
            return None
        self._shown, found = best.copy(), best[self._places]
        counted = found < k
        labels = self._clusters.cheapest((found[:, None] != np.arange(k)) * 1.0 * counted[:, None])
        regimes = members(np.where(counted, labels, -1), k)
        fits = [
            [Refitter(seen, Budget(math.inf)).fit([rows]) for rows in regimes]
            for _, seen in _views(self._problem)
        ]
        views, coef = [view for view, _ in _views(self._problem)], []
        for planes in zip(*fits, strict=True):
            view, plane = min(zip(views, planes, strict=True), key=lambda pair: pair[1].value)
            coef.append(plane.coef[0] if view is None else view.coef(plane.coef[0]))
        return labels, np.array(coef)

    def bound_in_parts(self, work: float) -> float:
        """Return the sum of the optima of parts that are small enough for about ``work``."""
        problem, budget, units = self._problem, self._budget, len(self._tree.sizes)
        solved = units - self._tree.stages[: self._stage, assignments.FIRST]
        counts = -(-units // solved)
        affordable = counts[counts * (self._spent[: self._stage] + 2e6) <= work]
        if self._tree.bounds.shape[1] > 1 or len(affordable) == 0 or self.finished:
            return 0.0
        count, total = max(int(affordable.min()), 2), 0.0
        for rows in members(self._places * count // units, count):
            x, y, weights = problem.x[rows], problem.y[rows], problem.weights[rows]
            if weights.any():
                clusters = Clusters(1, np.unique(self._places[rows], return_inverse=True)[1])
                part = replace(problem, x=x, y=y, weights=weights, loss=_plain(problem.loss))
                tree = RowTree(replace(part, structure=clusters), clusters, self._k, budget)
                while not tree.finished and tree.work < 2 * work / count:
                    before = tree.work
                    tree.run(min(work / count, 5e7), math.inf)
                    budget.spend(tree.work - before)
                total += tree.bound
        return total * self._height


def _is_level(loss: Loss) -> bool:
    """Return whether all ranks that count have one weight."""
    return loss.head is None or loss.head[1].is_additive


def _plain(loss: Loss) -> Loss:
    return replace(loss, ranks=None)


def _views(problem: Problem) -> list[tuple[View | None, Problem]]:
    """Return plain sums of vertical distances; a cluster's loss is the least of them."""
    plain, norm = replace(problem, loss=_plain(problem.loss), norm=None), problem.norm
    if norm is None:
        return [(None, plain)]
    views = [View(norm, corner) for corner in norm.faceted[0]]
    seen = [view.rows(problem.x, problem.y) for view in views]
    return [(view, replace(plain, x=x, y=y)) for view, (x, y) in zip(views, seen, strict=True)]


def _stages(units: int, spare: int, skipped: int, min_size: int) -> Ints:
    """Return the stages, without those for the first few units, where nothing is pruned."""
    firsts, spares = np.mgrid[units - 1 : min(skipped, units - 1) : -1, : spare + 1].reshape(2, -1)
    needed = (spares >= spare - firsts) & (spares < units - firsts)
    stages = np.column_stack([firsts, spares, 0 * firsts])[needed]
    return np.vstack([stages, [0, spare, min_size]])


def _spread_out(problem: Problem, units: Ints) -> Ints:
    """Return the place of each row's unit, in an order in which every stretch is varied.

    Each unit is the one farthest from those just before it, so that a few already disagree.
    """
    table = np.column_stack([problem.x, problem.y])
    points = table @ LeastSquares.of(table, 0 * problem.y, problem.weights).root
    sizes = np.bincount(units)
    centres = np.array([np.bincount(units, each) / sizes for each in points.T]).reshape(
        -1, len(sizes)
    )
    lengths = (centres**2).sum(axis=0)
    apart = lengths[:, None] + lengths - 2 * centres.T @ centres
    # Rounded, so that the order does not hang on the last digits of the data.
    nearness = 1 / ((apart / (lengths.mean() or 1)).round(7) + 0.03)
    crowding, order = 1e-6 * nearness.sum(axis=0), []
    for _ in sizes:
        order.append(unit := crowding.argmin())
        crowding = _FADING * crowding + nearness[unit]
        crowding[unit] = np.inf
    return np.argsort(order)[units]


def _conditioned(table: Floats, weights: Floats) -> Floats:
    """Return rows ``[x, y]`` with the same fits: x has unit variance, and y is a residual."""
    x, y = table[:, :-1], table[:, -1]
    fit, conditioned = LeastSquares.of(x, y, weights), np.zeros_like(table)
    conditioned[:, : fit.root.shape[1]] = x @ fit.root * math.sqrt(weights.sum())
    conditioned[:, -1] = y - x @ fit.coef
    return conditioned


def _empty_vertices(
    tau: float, shape: tuple[int, int, int], n: int, q: int
) -> assignments.Vertices:
    (k, _, views), fits = shape, np.zeros((*shape, q + 2, q))
    fits[:, 0, :, :q] = np.eye(q)
    rates, steps, jumps = np.empty((3, n))
    return assignments.Vertices(
        tau=tau,
        x=np.zeros((k, views, n, q)),
        weights=np.zeros((k, n)),
        fits=fits,
        rows=np.zeros((*shape, 2, n)),
        basis=np.full((*shape, q), -1),
        crossings=Crossings(rates, steps, jumps, np.empty(n, np.int64)),
    )
