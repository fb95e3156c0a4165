"""Pricing for column generation: the clusters that gain most from a prize on each unit.

Both exact searches rest on the *elemental* planes, which pass through as many rows as they
have coefficients. Under a loss of power 1, one of them is best for any set of rows. Under
squares, a best plane is a weighted mean of them, so their hull limits no fit.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations, islice
from typing import NamedTuple

import numpy as np

from segreg.kernels import pricing
from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.kernels.squares import COLLINEAR, Blocks
from segreg.problem.norms import View
from segreg.problem.problem import Problem
from segreg.search.budget import Budget, Stopped
from segreg.search.least_squares import LeastSquares, empty_factor

_SLOTS = 101
_SAMPLE = 300
_REMEMBERED = 500
_SLICE_WORK = 3e7
_LOOK_WORK = 2.0  # of one look at a unit in a kernel
_HALVINGS = 100  # of each side of the hull, after which rounding is all that is left


class Prices(NamedTuple):
    """What each unit pays for being covered, and the weight of each row's loss."""

    prizes: Floats
    weights: Floats

    def towards(self, other: "Prices", share: float) -> "Prices":
        """Return the prices that lie this share of the way to ``other``."""
        return Prices(*(a + share * (b - a) for a, b in zip(self, other, strict=True)))


class Columns(NamedTuple):
    """Clusters: which units each holds, and its plane."""

    members: Bools
    coef: Floats

    @classmethod
    def join(cls, parts: "list[Columns]") -> "Columns":
        """Return all the clusters of ``parts``."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: Ints | Bools) -> "Columns":
        """Return some of the clusters."""
        return Columns(self.members[which], self.coef[which])


@dataclass(frozen=True, eq=False)
class Rules:
    """Which sets of units may be a cluster.

    Attributes
    ----------
    units
        Each row's unit.
    need
        The fewest rows. 0 stands for 1, since an empty cluster can take any unit at no cost.
    blocks
        Each unit's block, numbered from 0. Branching has tied a block's units together.
    apart
        Pairs of units that branching has separated.
    """

    units: Ints
    need: int
    blocks: Ints
    apart: Ints

    @classmethod
    def of(cls, units: Ints, min_size: int) -> "Rules":
        """Return the rules before any branching."""
        sizes = np.bincount(units)
        step = int(np.gcd.reduce(sizes))
        need = 0 if min_size <= sizes.min() else -(-min_size // step) * step
        return cls(units, need, np.arange(len(sizes)), np.zeros((0, 2), np.int64))

    def split(self, one: int, other: int) -> "tuple[Rules, Rules]":
        """Return the rules with two units together, and with them apart."""
        blocks = np.where(self.blocks == self.blocks[one], self.blocks[other], self.blocks)
        together = replace(self, blocks=np.unique(blocks, return_inverse=True)[1])
        return together, replace(self, apart=np.vstack([self.apart, [one, other]]))

    @cached_property
    def leaders(self) -> Ints:
        """The first unit of each unit's block."""
        return np.unique(self.blocks, return_index=True)[1][self.blocks]

    @cached_property
    def layout(self) -> tuple[Ints, Ints]:
        """The rows in the order of their blocks, and where each block starts among them."""
        owners = self.blocks[self.units]
        return np.argsort(owners, kind="stable"), np.append(0, np.bincount(owners).cumsum())

    def allow(self, members: Bools) -> Bools:
        """Return which of these sets agree with the branching."""
        one, other = self.apart.T
        whole = (members == members[:, self.leaders]).all(axis=1)
        return np.asarray(whole & ~(members[:, one] & members[:, other]).any(axis=1))


class Quest(NamedTuple):
    """One pricing problem. A cluster's *value* is its weighted loss less its prizes.

    Attributes
    ----------
    cutoff
        Only clusters with a lower value are wanted.
    tolerance
        How far a bound may lie below the least value.
    """

    rules: Rules
    prices: Prices
    cutoff: float
    tolerance: float


def row_losses(problem: Problem, coef: Floats) -> Floats:
    """Return each row's unweighted loss from each plane, with shape (planes, rows)."""
    return problem.loss.distances(problem.all_residuals(coef).T) ** problem.loss.power


def spend(budget: Budget, work: float) -> None:
    """Count work, and stop the search if none is left."""
    budget.spend(work)
    if budget.work < 0:
        raise Stopped


class Frame:
    """The rows in one view, with orthonormal regressors, and the search for planes in it."""

    def __init__(self, problem: Problem, view: View | None, budget: Budget, seed: int) -> None:
        self._loss, self._view, self._budget = problem.loss, view, budget
        x, self._y = (problem.x, problem.y) if view is None else view.rows(problem.x, problem.y)
        self._root = LeastSquares.of(x, self._y, np.ones(len(x))).root * math.sqrt(len(x))
        self._x = x @ self._root
        draws = np.random.default_rng(seed).integers(len(x), size=(_SAMPLE, self._x.shape[1]))
        self._sample = self._through(draws)
        self._recent = np.zeros((1, self._x.shape[1]))

    def guess(self, quest: Quest) -> Columns:
        """Return good clusters on the planes that served lately, and on a sample of others."""
        market, choice, harvest = self._arrays(quest)
        self._scan(market, np.vstack([self._recent, self._sample]), quest.cutoff, choice, harvest)
        self._polish(market, quest.cutoff, choice, harvest)
        return self._reap(quest, harvest)

    def prove(self, quest: Quest, known: float) -> tuple[Columns, float]:
        """Return the best clusters and a bound on every value, given that one is ``known``."""
        market, choice, harvest = self._arrays(quest)
        if market.squared:
            bound = self._search(quest, known, market, choice, harvest)
        else:
            bound = self._scan(market, self._elemental, quest.cutoff, choice, harvest)
        return self._reap(quest, harvest), bound

    @cached_property
    def _elemental(self) -> Floats:
        n, size = self._x.shape
        if size == 0:
            return np.zeros((1, 0))
        every, parts = combinations(range(n), size), []
        while len(rows := np.fromiter(chain.from_iterable(islice(every, 20_000)), np.int64)):
            spend(self._budget, len(rows) * (300 + 30 * size))
            parts.append(self._through(rows.reshape(-1, size)))
        return np.concatenate(parts)

    @cached_property
    def _hull(self) -> Floats:
        """Half the width of a box around 0 that holds every elemental plane."""
        return np.abs(self._elemental).max(axis=0) * (1 + 1e-6)

    def _through(self, rows: Ints) -> Floats:
        """Return the plane through each set of rows that fixes one."""
        rows = rows[np.linalg.slogdet(self._x[rows])[0] != 0]
        inverses = np.linalg.inv(self._x[rows])
        firm = np.abs(inverses).max(axis=(1, 2), initial=0) < 10 / COLLINEAR
        return np.einsum("pij,pj->pi", inverses[firm], self._y[rows[firm]])

    def _arrays(self, quest: Quest) -> tuple[pricing.Market, pricing.Choice, pricing.Harvest]:
        rules, (order, edges), (above, below) = quest.rules, quest.rules.layout, self._loss.slopes
        weights, count = quest.prices.weights[order], len(edges) - 1
        market = pricing.Market(
            np.ascontiguousarray(self._x[order]),
            self._y[order],
            above * weights,
            below * weights,
            self._loss.power == 2,
            edges,
            np.bincount(rules.blocks, quest.prices.prizes).astype(float),
            rules.need,
            rules.blocks[rules.apart],
        )
        (states, path), (taken, best) = np.zeros((2, count), np.int64), np.zeros((2, count), bool)
        choice = pricing.Choice(np.empty(count), states, path, taken, best, np.zeros(1, np.int64))
        planes, members = np.empty((_SLOTS, self._x.shape[1])), np.empty((_SLOTS, count), bool)
        return market, choice, pricing.Harvest(np.full(_SLOTS, np.inf), planes, members)

    def _scan(
        self,
        market: pricing.Market,
        planes: Floats,
        cutoff: float,
        choice: pricing.Choice,
        harvest: pricing.Harvest,
    ) -> float:
        each, least = len(market.y) * (4 + market.x.shape[1]), cutoff
        hard = market.need > 0 or len(market.apart) > 0  # a choice may then take far longer
        count = int(_SLICE_WORK / each / (1 + 300 * hard)) + 1
        for first in range(0, len(planes), count):
            part, choice.work[0] = planes[first : first + count], 0
            least = min(least, pricing.scan(market, part, cutoff, choice, harvest))
            spend(self._budget, 2e4 + len(part) * each + _LOOK_WORK * choice.work[0])
        return least

    def _search(
        self,
        quest: Quest,
        known: float,
        market: pricing.Market,
        choice: pricing.Choice,
        harvest: pricing.Harvest,
    ) -> float:
        from segreg.kernels.boxes import Boxes, Subsets, search_boxes

        size, units = self._x.shape[1], len(market.prizes)
        depth, empty = _HALVINGS * size + 2, np.inf if market.need else 0.0
        boxes = Boxes(
            centres=np.zeros((depth, size)),
            halves=np.tile(self._hull, (depth, 1)),
            depths=np.zeros(depth, np.int64),
            dropped=np.zeros(units, np.int64),
            central=np.empty(units),
            lowest=np.empty(units),
            lines=np.empty((units, size + 1)),
            effects=np.empty(size),
            record=np.array([min(known, quest.cutoff, empty), np.inf]),
        )
        subsets = Subsets(
            blocks=Blocks(np.column_stack([market.x, market.y]), market.above, market.edges),
            order=np.empty(units, np.int64),
            resume=np.empty(units, np.int64),
            factors=np.tile(empty_factor(size + 1), (units + 1, 1, 1)),
            totals=np.zeros((units + 1, 3)),
            tails=np.empty(units + 1),
            plane=np.empty(size),
        )
        count, limit = 1, int(_SLICE_WORK / _LOOK_WORK)
        while count:
            choice.work[0], record = 0, boxes.record[0]
            count = search_boxes(
                market, boxes, subsets, count, quest.cutoff, quest.tolerance, limit, choice, harvest
            )
            spend(self._budget, 5e4 + _LOOK_WORK * choice.work[0])
            if boxes.record[0] < record:
                self._polish(market, quest.cutoff, choice, harvest)
                boxes.record[0] = min(boxes.record[0], harvest.values.min())
        return float(min(boxes.record[0] - quest.tolerance, boxes.record[1]))

    def _polish(
        self,
        market: pricing.Market,
        cutoff: float,
        choice: pricing.Choice,
        harvest: pricing.Harvest,
    ) -> None:
        """Refit the harvest's sets by least squares and choose them anew, while the best gains."""
        for _ in range(10 * market.squared):
            found, least = harvest.values < np.inf, harvest.values.min()
            weights = np.repeat(harvest.members[found], np.diff(market.edges), axis=1)
            spend(self._budget, 8e4 + 3 * weights.size * market.x.shape[1] ** 2)
            refitted = _refit(market, harvest.planes[found], weights * market.above)
            self._scan(market, refitted, cutoff, choice, harvest)
            if least == np.inf or harvest.values.min() >= least - 1e-12 * abs(least):
                break

    def _reap(self, quest: Quest, harvest: pricing.Harvest) -> Columns:
        found = harvest.values < np.inf
        planes = harvest.planes[found]
        spend(self._budget, 1e5 + 10 * len(planes) * self._x.size)
        self._recent = np.vstack([planes, self._recent])[:_REMEMBERED]
        coef = planes @ self._root.T
        members = harvest.members[found][:, quest.rules.blocks]
        return Columns(members, coef if self._view is None else self._view.coef(coef))


def _refit(market: pricing.Market, planes: Floats, weights: Floats) -> Floats:
    """Move each plane to the least-squares fit under its row of ``weights``.

    A slight ridge holds it still in directions that those rows leave open.
    """
    x = market.x
    weighted = weights[:, None, :] * x.T
    ridge = 1e-11 * weights.sum(axis=1) + 1e-100
    slopes = weighted @ (market.y - planes @ x.T)[:, :, None]
    curvature = weighted @ x + ridge[:, None, None] * np.eye(x.shape[1])
    return planes + np.linalg.solve(curvature, slopes)[:, :, 0]


class Pricer:
    """Pricing with no solver. A polyhedral norm's distance is the least over its views."""

    def __init__(self, problem: Problem, budget: Budget, seed: int) -> None:
        norm = problem.norm
        views = [None] if norm is None else [View(norm, corner) for corner in norm.faceted[0]]
        self._frames = [Frame(problem, view, budget, seed) for view in views]

    def guess(self, quest: Quest) -> Columns:
        """Return some clusters below the cutoff, quickly."""
        return Columns.join([frame.guess(quest) for frame in self._frames])

    def prove(self, quest: Quest, known: float) -> tuple[Columns, float]:
        """Return the best clusters and a bound on every value, given that one is ``known``."""
        parts, bounds = zip(*(frame.prove(quest, known) for frame in self._frames), strict=True)
        return Columns.join(list(parts)), min(bounds)
