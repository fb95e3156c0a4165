"""Branch and price: rounds of master and pricing, in a tree that branches on pairs of units.

Whatever prizes the units get, every fit's loss is at least their sum plus k times the least
value of a cluster. So each exact pricing gives a bound, however the master is steered.
"""

import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from segreg.errors import InfeasibleError, SolverError
from segreg.kernels.arrays import Floats, Ints
from segreg.milp.partition import Mixture, Partition
from segreg.problem.problem import Box, Candidate, Problem
from segreg.problem.structures import Clusters
from segreg.search.budget import Budget, Stopped
from segreg.search.local import Fit, LocalSearch
from segreg.search.pricing import Columns, Pricer, Prices, Quest, Rules, row_losses
from segreg.search.refit import EXACT, Refitter

if TYPE_CHECKING:
    from segreg.milp.pricing import SolverPricer
    from segreg.milp.solvers.named import Solver

_GAP = 8e-7
_SMOOTHING = 0.6
_PASSES, _SOLVER_PASSES = 3, 30  # the least heuristic passes per exact one, while they succeed


@dataclass(order=True)
class _Node:
    """The fits that follow some rules.

    Attributes
    ----------
    centre, reach
        The prices that promise the best bound so far, and how far from them a prize may go.
    """

    bound: float
    number: int
    rules: Rules = field(compare=False)
    centre: Prices = field(compare=False)
    reach: Floats = field(compare=False)


class BranchAndPrice:
    """The search for one problem, lowest bound first.

    Prices are steadied in two ways. The master keeps each prize near the node's centre, within
    limits that widen where they bind. And pricing looks between its prices and the centre.
    """

    def __init__(
        self,
        problem: Problem,
        clusters: Clusters,
        search: LocalSearch,
        start: Fit,
        budget: Budget,
        seed: int,
        solver: "Solver | None",
        seconds: float,
    ) -> None:
        self._problem, self._search, self._budget = problem, search, budget
        self._k, self._seconds, n = len(start.coef), seconds, len(problem.y)
        self._clusters = clusters
        self._rules = Rules.of(self._clusters.units(n), self._clusters.min_size)
        allowed = start.value < math.inf and self._clusters.allows(start.labels, self._k)
        self._best = start if allowed else None
        # Without a fit, the loss of any one plane is more than the best fit has, if one exists.
        ceiling = 2 * problem.value(np.zeros(n, np.int64), start.coef) + problem.floor
        self._value, self._rounding = start.value if allowed else ceiling, problem.floor
        self._note_rounding(start)
        self._start, self._solver, self._pricer = start, solver, Pricer(problem, budget, seed)
        self._box: Box | None = None
        self._bound, self._nodes, self._passes_left = 0.0, 0, 0
        self._history: list[Mapping[str, float]] = []
        self._begin()

    def run(self) -> Candidate:
        """Search until the best fit is proven or the budget is spent."""
        with self._budget.stoppable():
            while self._open and self._bound < self._target:
                self._check_clock()
                node, self._nodes = heapq.heappop(self._open), self._nodes + 1
                self._branch(node, self._relax(node))
                self._update_bound(math.inf)
                if self._best is not None and self._is_outgrown:
                    self._start, self._bound = self._best, 0.0 if self._box else self._bound
                    self._begin()
            if self._bound < self._target:
                self._check_clock()
        if self._best is None:
            raise self._failure(proven=self._bound >= self._target)
        self._record()
        (labels, coef, value), history = self._best, tuple(self._history)
        return Candidate(labels, coef, min(self._bound, value), box=self._box, history=history)

    def _begin(self) -> None:
        """Set up a master and a tree in the units of the start."""
        problem = self._problem
        self._scale = max(self._value, 1e-300) / len(problem.y)
        self._master = Partition(problem, self._k, self._rules.units, self._scale, self._budget)
        self._open = [self._root()]
        self._exact: SolverPricer | None = None
        self._settled = math.inf  # the least bound of the nodes that are done

    @property
    def _is_outgrown(self) -> bool:
        """Whether the best loss has become too small for the master's tolerances."""
        return self._target > 0 and self._value < self._scale * len(self._problem.y) / 30

    def _check_clock(self) -> None:
        budget = self._budget
        if budget.seconds(self._seconds) == 0:
            budget.stopped = budget.stopped or "the time limit"
            raise Stopped

    @property
    def _slack(self) -> float:
        """By how much a bound may fall short of the best loss, and still be a proof."""
        return _GAP * self._value + self._rounding

    @property
    def _target(self) -> float:
        """The bound at which a node, or the whole search, is done."""
        budget = self._budget
        if self._best is None:
            return self._value
        enough = self._value - max(budget.gap * self._value, self._slack)
        return min(enough, budget.cutoff * (1 + _GAP))

    def _update_bound(self, current: float) -> None:
        """Set the bound on all fits, given that of the node in hand."""
        waiting = self._open[0].bound if self._open else math.inf
        self._bound = max(self._bound, min(current, waiting, self._settled, self._value))

    def _record(self) -> None:
        value = math.inf if self._best is None else self._value
        sizes = {"nodes": self._nodes, "columns": len(self._master)}
        self._history.append({**sizes, "bound": min(self._bound, value), "objective": value})
        self._budget.report(value, self._bound)

    def _failure(self, *, proven: bool) -> Exception:
        wanted = f"{self._k} clusters of at least {self._clusters.min_size} rows"
        if proven:
            return InfeasibleError(f"The groups make no {wanted}. Use a smaller k or min_size.")
        return SolverError(
            f"The search ended before it had {wanted}. Give a longer time_limit or a smaller "
            "min_size."
        )

    def _root(self) -> _Node:
        """Start each prize between the unit's losses from its two nearest planes.

        If the start is best and the bound is tight, then that is where the prizes are.
        """
        problem, rules, ranks = self._problem, self._rules, self._problem.loss.ranks
        weights = problem.weights if ranks is None else np.full(len(ranks), ranks.mean())
        losses = row_losses(problem, self._start.coef) * weights
        costs = np.sort([np.bincount(rules.units, each) for each in losses], axis=0)
        low, high = costs[0], np.minimum(costs[min(1, self._k - 1)], costs[0] + self._value)
        if self._best is not None:
            self._master.add(self._columns(self._best))
        reach = (high - low) / 10 + self._scale / 50
        return _Node(0.0, 0, rules, Prices((low + high) / 2, weights), reach)

    def _columns(self, fit: Fit) -> Columns:
        members = np.zeros((self._k, len(self._rules.blocks)), bool)
        members[fit.labels, self._rules.units] = True
        return Columns(members, fit.coef)

    def _relax(self, node: _Node) -> Mixture | None:
        """Raise a node's bound; return the mixture to branch on, unless the node is done."""
        master = self._master
        master.restrict(node.rules)
        if not len(master.values(node.centre)):
            self._seed(node)
        while node.bound < self._target:
            master.limit(node.centre.prizes - node.reach, node.centre.prizes + node.reach)
            mixture = master.solve()
            free = not mixture.held.any()
            if free and mixture.objective < self._target and _pair(mixture) is None:
                self._round(mixture)
            elif free and self._nodes > 1 and self._is_hopeless(node, mixture):
                break
            if self._is_outgrown:
                return None
            if self._price(node, mixture):
                continue
            if free:
                break
            node.reach = np.where(mixture.held, 2 * node.reach, node.reach)
        if node.bound >= self._target:
            return None
        self._round(mixture)
        return mixture

    def _seed(self, node: _Node) -> None:
        """Give the master any cluster that a node allows, or show that the node is of no use."""
        ceiling = 2 * self._value + float(np.abs(node.centre.prizes).sum())
        quest = Quest(node.rules, node.centre, ceiling, self._value / 100)
        columns = self._pricer.guess(quest)
        columns = columns if len(columns.coef) else self._prove(node, quest, ceiling)[0]
        if len(columns.coef) == 0 and node.bound < self._target:
            raise Stopped  # pricing could not finish
        self._master.add(columns)

    def _is_hopeless(self, node: _Node, mixture: Mixture) -> bool:
        """Return whether more columns would close too little of the node's gap to matter."""
        return mixture.objective - node.bound < (self._target - node.bound) / 4

    def _price(self, node: _Node, mixture: Mixture) -> bool:
        """Look for clusters ever nearer to the master's prices; return whether any entered."""
        master, k = self._master, self._k
        tolerance = self._slack / (8 * k)
        for share in (_SMOOTHING, 0.0):
            self._check_clock()
            least = float(master.values(node.centre).min())
            height = node.centre.prizes.sum() + k * least
            prices = mixture.prices.towards(node.centre, share)
            cutoff = mixture.cutoff + share * (least - mixture.cutoff)
            quest = Quest(node.rules, prices, cutoff, tolerance)
            columns = self._pricer.guess(quest)
            known = float(master.values(prices, columns).min(initial=cutoff))
            entered = master.improve(mixture, columns, tolerance)
            hope = float(prices.prizes.sum()) + k * known  # no bound at these prices is higher
            self._passes_left -= 1
            due = self._passes_left <= 0 and hope > node.bound
            if due or hope >= self._target or not (entered or share):
                # Far from the target, a rough bound decides as much as an exact one.
                rough = quest._replace(tolerance=max(tolerance, abs(hope - self._target) / 100 / k))
                columns, known = self._prove(node, rough, known)
                entered |= master.improve(mixture, columns, tolerance)
            if prices.prizes.sum() + k * known > height:
                node.centre = prices
            if entered or node.bound >= self._target:
                return True
        return False

    def _prove(self, node: _Node, quest: Quest, known: float) -> tuple[Columns, float]:
        """Price exactly, which raises the bound; return the clusters and the least value."""
        if self._solver is not None and self._exact is None:
            from segreg.milp import pricing

            self._exact = pricing.SolverPricer(
                self._problem, self._rules, self._start, self._solver, self._budget, self._seconds
            )
            self._box = self._exact.box
        columns, least = (self._exact or self._pricer).prove(quest, known)
        self._passes_left = _PASSES if self._solver is None else _SOLVER_PASSES
        node.bound = max(node.bound, float(quest.prices.prizes.sum()) + self._k * least)
        self._update_bound(node.bound)
        self._record()
        return columns, least

    def _branch(self, node: _Node, mixture: Mixture | None) -> None:
        pair = None if mixture is None or node.bound >= self._target else _pair(mixture)
        if pair is None:
            self._settled = min(self._settled, node.bound)
            return
        reach = (np.abs(node.centre.prizes) + self._scale) / 12
        for side, rules in enumerate(node.rules.split(*pair)):
            number = -2 * self._nodes - 1 + side
            heapq.heappush(self._open, _Node(node.bound, number, rules, node.centre, reach))

    def _round(self, mixture: Mixture) -> None:
        """Make a fit from the largest clusters of a mixture that overlap little."""
        problem, (members, coef), k = self._problem, mixture.columns, self._k
        owners, chosen = np.full(members.shape[1], -1), []
        for regime in range(k):
            fresh = (members & (owners < 0)).sum(axis=1) / np.maximum(members.sum(axis=1), 1)
            chosen.append(int((mixture.shares * fresh).argmax()))
            owners[members[chosen[-1]] & (owners < 0)] = regime
        coef, whole = coef[chosen], _pair(mixture) is None
        if whole:  # it stands as it is, except that an empty cluster takes a unit
            costs = 1 - np.eye(k)[owners[self._rules.units]]
        else:
            costs = (row_losses(problem, coef) * problem.weights).T
        labels = self._clusters.cheapest(costs)
        promising = whole or problem.value(labels, coef) < 1.3 * self._value
        if promising and self._clusters.allows(labels, k):
            self._offer(labels, coef)

    def _offer(self, labels: Ints, coef: Floats) -> None:
        problem = self._problem
        coef = Refitter(problem, self._budget).refit(labels, self._k, coef)
        fit = Fit(labels, coef, problem.value(labels, coef))
        if fit.value < self._value:
            self._best, self._value = fit, fit.value
            better = self._search.descend(fit, EXACT)
            if better.value < fit.value and self._clusters.allows(better.labels, self._k):
                self._best, self._value = better, better.value
            self._note_rounding(self._best)

    def _note_rounding(self, fit: Fit) -> None:
        """Note how much of a fit's loss may be due to the rounding of y."""
        problem = self._problem
        misses = problem.residuals(fit.labels, fit.coef)
        shrunk = misses - misses.clip(-problem.resolution, problem.resolution)
        loss = problem.loss.value(misses, problem.weights)
        self._rounding = loss - problem.loss.value(shrunk, problem.weights) + problem.floor


def _pair(mixture: Mixture) -> tuple[int, int] | None:
    """Return two dear units that share about half a cluster; None if it is a partition."""
    members, prizes = mixture.columns.members, np.abs(mixture.prices.prizes)
    together = (members.T * mixture.shares) @ members
    doubt = np.triu(np.minimum(together, 1 - together), 1)
    stakes = prizes / (prizes.mean() or 1) + 0.01
    scores = (doubt > 1e-6) * doubt * np.outer(stakes, stakes)
    one, other = np.unravel_index(scores.argmax(), scores.shape)
    return (int(one), int(other)) if doubt[one, other] > 1e-6 else None
