"""One plane under a convex loss, with distances in a norm.

With its best offset, the root of a plane's loss is itself a norm g of the normal a, and the
task is to make g(a) least where the dual norm of a is 1. The best fit in the view along v has
some root f, which shows that g(a) >= f * (a @ v) for every a. So the points f * v span a
polytope that bounds the root from below by the share of the unit ball that it holds. The next
view is the one where the ball sticks out most.
"""

from dataclasses import replace

import numpy as np

from segreg.kernels.arrays import Floats
from segreg.problem.norms import LpNorm, View
from segreg.problem.polytopes import MOST_DIMENSIONS, facets
from segreg.problem.problem import Candidate, Problem
from segreg.search.budget import Budget
from segreg.search.refit import EXACT, Refitter, orthogonal_fit

_MOST_FACETS = 60_000


def one_plane(problem: Problem, budget: Budget) -> Candidate:
    """Return the best plane; where the ball is round, the bound may fall short of it."""
    norm, power, labels = problem.measure, problem.loss.power, np.zeros(len(problem.y), np.int64)
    best = orthogonal_fit(norm, problem.x, problem.y, problem.weights)
    least = problem.value(labels, best[None])
    if problem.loss.is_squares and norm.ball == LpNorm(2):
        return Candidate(labels, best[None], least)

    def root_along(direction: Floats) -> float:
        nonlocal best, least
        view = View(norm, direction)
        x, y = view.rows(problem.x, problem.y)
        seen = Refitter(replace(problem, x=x, y=y, norm=None), budget)
        plane = seen.fit([range(len(y))], gap=EXACT)
        coef = view.coef(plane.coef[0])
        if (value := problem.value(labels, coef[None])) < least:
            best, least = coef, value
        return float(max(plane.bound, 0.0) ** (1 / power))

    root = 0.0
    with budget.stoppable():
        directions = np.eye(len(norm.scales)) if norm.corners is None else norm.corners
        roots = np.array([root_along(each) for each in directions])
        root = roots.min() if norm.corners is not None else 0.0
        if norm.corners is None and roots.min() > 0:
            root = 1 / float(norm.ball.support(1 / roots))  # all facets of this polytope are alike
            points, before = np.diag(roots), np.inf
            while least < before * (1 - EXACT) and budget.work > 0:  # face the best plane
                before, direction = least, norm.facing(best).direction
                points = np.vstack([points, root_along(direction) * direction])
            goal = 1 - max(budget.gap, 5e-7)
            while len(roots) <= MOST_DIMENSIONS and root**power < least * goal - problem.floor:
                normals = facets(points)
                budget.spend(3e5 + 400 * len(roots) ** 2 * len(normals))
                reach = norm.ball.support(normals)
                root = max(root, (1 - 1e-9) / float(reach.max()))
                budget.report(least, root**power)
                if budget.work <= 0 or len(normals) > _MOST_FACETS:
                    break
                # Facets come in opposite pairs. Only those that may hide a better plane count.
                worst = np.argsort(-reach)[: 2 + len(points) // 2 : 2]
                for direction in norm.ball.farthest(
                    normals[worst[reach[worst] ** -power < least * goal]]
                ):
                    points = np.vstack([points, root_along(direction) * direction])
    return Candidate(labels, best[None], root**power)
