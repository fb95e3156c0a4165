"""The native method for recurring regimes: segments bound them, and local search finds them."""

import math
from dataclasses import replace

from segreg.errors import SolverError
from segreg.problem.problem import Candidate, Problem
from segreg.problem.spells import Spells
from segreg.problem.structures import Clusters
from segreg.search.budget import SECOND, Budget
from segreg.search.local import Fit, LocalSearch
from segreg.search.refit import EXACT, Refitter
from segreg.search.spell_starts import pooled_segments
from segreg.search.spell_tree import SpellTree
from segreg.solve.methods import choose_method
from segreg.solve.options import Options

_MOST_SPELLS = 100  # with more, the bound from segments is slow and says little
_QUICK_DIGITS, _HOPELESS_DIGITS = 12, 16  # of the number of placements that a proof must cover
_NARROW_GAP = 0.01  # below this, only a quick proof is sought unless there is a time limit
_GLANCE = 0.01 * SECOND


def best_spells(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    """Return the best fit found, with a proof where the loss is squares and the breaks clear."""
    spells = problem.structure
    if not isinstance(spells, Spells):
        raise TypeError("The regimes of this problem do not recur.")
    if spells.is_unlimited and problem.loss.is_monotone:
        clusters = replace(problem, structure=Clusters())
        if found := _solve(clusters, [k], options, budget):
            return found[0]
    total = budget.left
    search, bound = LocalSearch(problem, k, budget, options.seed), 0.0

    def is_open() -> bool:
        budget.report(search.best.value, bound)
        budget.spend(0)
        return search.best.value * (1 - max(budget.gap, 5e-7)) > bound + problem.floor

    with budget.stoppable():
        if spells.most <= _MOST_SPELLS and is_open():
            with budget.at_most(total / 8):
                bound = _relax(problem, spells, search, options, budget)
        if is_open():
            search.run(total / 8, 3 * k)
        tree = SpellTree(problem, spells, search, budget)
        if spells.most <= _MOST_SPELLS and problem.loss.is_squares and is_open():
            with budget.at_most(total / 8):
                tree.plant()
            with budget.at_most(_GLANCE):
                tree.run()
            bound = max(bound, tree.bound)
        if is_open():
            search.run(total / 4, 25 * k)
        narrow = bound > (1 - _NARROW_GAP) * search.best.value
        worthwhile = tree.digits < (_QUICK_DIGITS if narrow else _HOPELESS_DIGITS)
        if is_open() and (worthwhile or budget.work == math.inf):
            tree.run()
            bound = max(bound, tree.bound)
    labels, coef, value = search.best
    if value == math.inf:
        raise SolverError("The search found no fit that meets the constraints. Try method='milp'.")
    return Candidate(labels, coef, min(bound, value))


def _solve(problem: Problem, ks: list[int], options: Options, budget: Budget) -> list[Candidate]:
    """Return the native method's fit for each k, searched until the best of them is known."""
    method = choose_method(problem, max(ks), Options())
    if method.name != "native":
        return []
    search = method.start(problem, ks, options, budget)
    search.run(dict.fromkeys(ks, 0.0))
    return [search.candidate(k) for k in ks]


def _relax(
    problem: Problem, spells: Spells, search: LocalSearch, options: Options, budget: Budget
) -> float:
    """Return the bound from free coefficients in each spell, and start a search from that fit."""
    k, free = len(search.best.coef), replace(problem, structure=spells.segments, restrictions=None)
    splits = _solve(free, spells.counts(k), options, budget)
    with budget.stoppable():
        if splits:
            split = min(splits, key=lambda each: free.value(each.labels, each.coef))
            labels = pooled_segments(problem, split, k)
            coef = Refitter(problem, budget).refit(labels, k)
            search.offer(search.descend(Fit(labels, coef, problem.value(labels, coef)), EXACT))
    return min((each.bound for each in splits), default=0.0)
