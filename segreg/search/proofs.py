"""Proven clusters with no solver: a tree on the rows and a tree on the planes, in turns.

They run in rounds of counted work, and fits are shared only in between, so the answer does
not depend on the number of threads. Local search gets more work the longer a proof takes.
"""

import math
from dataclasses import replace

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Candidate, Problem
from segreg.problem.structures import Clusters, Segments
from segreg.problem.verify import verify
from segreg.search.budget import SECOND, Budget
from segreg.search.local import Fit, LocalSearch
from segreg.search.plane_tree import PlaneTree, nearest_labels
from segreg.search.refit import Refitter
from segreg.search.row_tree import RowTree

Tree = RowTree | PlaneTree

_OPENING, _SHORTEST_ROUND, _LONGEST_ROUND = 4e6, 2e6, 5e7
_TRIAL = 0.1 * SECOND
_BOUNDING = 0.2 * SECOND
_RETREATS = (0.01, 0.1, 0.3, 0.5, 0.5)
_SEARCHES = ((0.0, 4e6, 2), (0.1 * SECOND, 0.05 * SECOND, 20), (3.5 * SECOND, 4 * SECOND, 100))
"""After how much work on proofs local search runs, with what work, and its patience per regime."""


def can_prove(problem: Problem, k: int) -> bool:
    """Return whether either tree could prove a problem, given time."""
    clusters = _clusters(problem, k)
    if clusters is None:
        return False

    return any(tree.can_prove(problem, clusters, k) for tree in (RowTree, PlaneTree))


def is_in_reach(problem: Problem, k: int, *, has_rival: bool) -> bool:
    """Return whether a proof within seconds is likely enough to try for.

    If a rival method is sure of one, a tree that a ``min_size`` may defeat does not count.
    """
    clusters, loss, n = _clusters(problem, k), problem.loss, len(problem.y)
    if clusters is None:
        return False
    quick = _plane_work(problem, k) <= 2 * SECOND and not (has_rival and clusters.min_size > 1)
    if quick and PlaneTree.can_prove(problem, clusters, k):
        return True
    choices = (clusters.units(n).max() + 1) * math.log2(k + 3 * (not loss.is_additive))
    few = choices <= 200 and (loss.power == 2 or n <= 5000)
    return bool(few) and RowTree.can_prove(problem, clusters, k)


def best_clusters(problem: Problem, k: int, budget: Budget, seed: int) -> Candidate:
    """Return the best clusters that the budget finds, with a bound."""
    proof = _Proof(problem, k, budget, seed)
    with budget.stoppable():
        proof.run()
    return proof.candidate()


def _plane_work(problem: Problem, k: int) -> float:
    """Return about the work of a proof on planes, for rows that form no clear clusters."""
    n, q = problem.x.shape
    return 200.0 * n * 6.0 ** min(k * q, 20)


def _clusters(problem: Problem, k: int) -> Clusters | None:
    """Return the structure, if the trees take it. One regime has none to speak of."""
    if problem.restrictions is not None or problem.edits is not None:
        return None
    if isinstance(problem.structure, Clusters):
        return problem.structure if k > 1 else Clusters()
    return Clusters() if k == 1 and isinstance(problem.structure, Segments) else None


def _due(trees: list[Tree]) -> Tree:
    """Return the tree whose turn it is: the one with the better forecast gets most of the work."""
    favourite = min(trees, key=lambda tree: tree.forecast())
    return min(trees, key=lambda tree: tree.work * (1 if tree is favourite else 6))


class _Proof:
    """The best fit and the best bound of one problem."""

    def __init__(self, problem: Problem, k: int, budget: Budget, seed: int) -> None:
        self._clusters = _clusters(problem, k) or Clusters()
        self._problem = replace(problem, structure=self._clusters)
        self._k, self._budget, self._seed = k, budget, seed
        self._best: Fit | None = None
        self._rows: RowTree | None = None
        self._planes: PlaneTree | None = None
        self._bound, self._spent = 0.0, 0.0

    def run(self) -> None:
        """Work until the fit is proven, or there is no hope or no work left."""
        problem, clusters, k, budget = self._problem, self._clusters, self._k, self._budget
        searches, total = list(_SEARCHES), budget.work
        if RowTree.can_prove(problem, clusters, k):  # it needs no start, and is often done at once
            self._rows = RowTree(problem, clusters, k, budget)
            self._round(self._rows, _OPENING)
        while not self._is_settled and budget.work > 0:
            hopeful = [tree for tree in self._trees() if self._has_hope(tree)]
            if searches and not hopeful:
                (_, work, patience), searches = searches[-1], []
                self._search(min(work, 0.9 * budget.work), patience)
            elif searches and self._spent >= min(searches[0][0], total / 2):
                _, work, patience = searches.pop(0)
                self._search(min(work, budget.work / 3), patience)
            elif hopeful:
                self._round(_due(hopeful), self._spent / 4)
            else:
                self._raise_bound()
                return

    def _trees(self) -> list[Tree]:
        """Return the trees at work. That on planes waits while that on rows may be quicker."""
        problem, clusters, k, rows = self._problem, self._clusters, self._k, self._rows
        waits = (
            rows is not None
            and self._has_hope(rows)
            and rows.work < min(_plane_work(problem, k) / 8, _TRIAL)
        )
        if self._planes is None and not waits and PlaneTree.can_prove(problem, clusters, k):
            self._planes = PlaneTree(problem, clusters, k, self._budget)
        return [tree for tree in (rows, self._planes) if tree is not None]

    def _raise_bound(self) -> None:
        """Spend a little on a bound where a proof is hopeless, or all of a time limit."""
        problem, clusters, budget = self._problem, self._clusters, self._budget
        if self._rows is None and RowTree.can_bound(problem, clusters, self._k):
            self._rows = RowTree(problem, clusters, self._k, budget)
        if (rows := self._rows) is not None:
            while not rows.finished and rows.work < _TRIAL and budget.work > 0:
                self._round(rows, _LONGEST_ROUND)
            self._bound = max(self._bound, rows.bound_in_parts(min(_BOUNDING, budget.work / 2)))
        if budget.is_timed:
            while not self._is_settled and (trees := [t for t in self._trees() if not t.finished]):
                self._round(_due(trees), _LONGEST_ROUND)
        elif (planes := self._planes) is not None and planes.bound > self._bound / 2:
            for share in _RETREATS:
                if planes.is_in_pass and budget.work > 0:
                    planes.retreat(share)
                    self._round(planes, _LONGEST_ROUND)

    def candidate(self) -> Candidate:
        """Return the best fit so far."""
        best = self._best or self._search(0.0, 0)
        return Candidate(best.labels, best.coef, self._bound)  # verify drops one above the loss

    @property
    def _value(self) -> float:
        return math.inf if self._best is None else self._best.value

    @property
    def _goal(self) -> float:
        """The loss that the trees need not look above."""
        return min(self._value, self._budget.cutoff * (1 + 1e-5))

    @property
    def _is_settled(self) -> bool:
        needed = self._goal * (1 - max(self._budget.gap + 1e-9, 9e-7)) - self._problem.floor
        if self._best is None or self._bound >= needed:
            return self._bound >= needed
        return verify(self._problem, self.candidate()).status == "optimal"  # to rounding

    def _has_hope(self, tree: Tree) -> bool:
        return not tree.finished and (tree.work < _TRIAL or tree.forecast() <= self._budget.left)

    def _round(self, tree: Tree, work: float) -> None:
        """Let a tree work, and take its bound and its fit."""
        budget, before = self._budget, tree.work
        budget.spend(0)
        tree.run(min(max(work, _SHORTEST_ROUND), _LONGEST_ROUND), self._goal)
        done = tree.work - before + 1e5
        self._spent, budget.work = self._spent + done, budget.work - done
        self._bound = max(self._bound, tree.bound)
        if (found := tree.news()) is not None and self._offer(*found):
            self._polish(*found)
        budget.report(self._value, self._bound)

    def _offer(self, labels: Ints, coef: Floats) -> bool:
        """Keep a fit if it is allowed and no worse than the best, and return whether it is."""
        value = self._problem.value(labels, coef)
        if better := value <= self._value and self._clusters.allows(labels, self._k):
            self._best = Fit(labels, coef, value)
        return better

    def _polish(self, labels: Ints, coef: Floats) -> None:
        """Refit what a tree has found, and give each unit its nearest plane."""
        coef = Refitter(self._problem, self._budget).refit(labels, self._k, coef)
        self._offer(labels, coef)
        self._offer(nearest_labels(self._problem, coef), coef)

    def _search(self, work: float, patience: int) -> Fit:
        search = LocalSearch(self._problem, self._k, self._budget, self._seed)
        fit = search.run(work, patience * self._k)
        if fit.value < self._value * (1 - 1e-12):
            self._offer(fit.labels, fit.coef)
        return fit
