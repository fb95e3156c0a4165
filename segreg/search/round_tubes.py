"""The narrowest tubes under a round norm, from those under polytopes around its ball.

A larger ball makes no distance longer, so a polytope's narrowest tubes bound the norm's. It is
then cut down to touch the ball in the directions of their normals, where it now measures truly.
Tubes are held in place by a few rows, so after some rounds the best ones are among those.
"""

from dataclasses import replace

import numpy as np

from segreg.kernels.arrays import Floats
from segreg.problem.norms import BlockNorm
from segreg.problem.polytopes import facets
from segreg.problem.problem import Candidate, Problem
from segreg.search.budget import SECOND, Budget
from segreg.search.clouds import has_room
from segreg.search.local import Fit, LocalSearch
from segreg.search.tubes import narrowest_tubes, tighten

_GAP, _ROUNDING = 9e-7, 2e-8
_MOST_ROUNDS = 30


def narrowest_round_tubes(problem: Problem, k: int, budget: Budget, seed: int) -> Candidate:
    """Return the narrowest ``k`` tubes that the budget finds, with a bound."""
    norm, search, bound = problem.measure, LocalSearch(problem, k, budget, seed), 0.0
    normals, gap = np.eye(len(norm.scales)), max(budget.gap, _GAP)

    def is_open() -> bool:
        return bound < min(search.best.value * (1 - gap) - problem.floor, budget.cutoff)

    with budget.stoppable():
        for _ in range(_MOST_ROUNDS):
            corners = _corners(normals)
            if not (is_open() and budget.work > SECOND and has_room(problem, len(corners))):
                break
            around, reported = replace(norm, ball=BlockNorm(corners)), len(budget.trail)
            with budget.at_most(budget.left / 3):
                known = search.best.coef
                found = narrowest_tubes(replace(problem, norm=around), k, budget, seed, known)
            labels, coef = tighten(problem, found.coef)
            improved = search.offer(Fit(labels, coef, problem.value(labels, coef)))
            before, bound, fresh = bound, max(bound, found.bound), norm.normals(found.coef)
            normals = np.vstack([normals, fresh / norm.ball.support(fresh)[:, None]])
            del budget.trail[reported:]  # those were the polytope's widths
            budget.report(search.best.value, bound)
            budget.spend(0)
            if not (improved or found.bound > max(before * (1 - _GAP), search.best.value / 2)):
                break  # no proof is in reach
        if is_open():
            search.start_at(search.best.coef)
            search.run(2 * SECOND, 25 * k)
    return Candidate(search.best.labels, search.best.coef, bound)


def _corners(normals: Floats) -> Floats:
    """Return one of each pair of opposite vertices of the polytope ``abs(normals @ v) <= 1``."""
    corners = facets(normals)
    corners = corners[corners @ np.exp(np.arange(corners.shape[1]) / 3) > 0]
    return corners[np.unique(corners.round(8), axis=0, return_index=True)[1]] * (1 + _ROUNDING)
