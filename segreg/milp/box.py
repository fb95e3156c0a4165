"""The coefficient box that big-M values rest on, and the units that the solver works in."""

import numpy as np
from scipy import optimize

from segreg.kernels.arrays import Floats
from segreg.milp.planes import widest_normal
from segreg.problem.problem import Box, Problem
from segreg.search.least_squares import LeastSquares
from segreg.search.local import Fit

_SPREADS = 20
_WIDEST_GIVEN = 100  # a given box that is wider still would spoil the solver's arithmetic


def choose_box(problem: Problem, start: Fit) -> tuple[Box, float]:
    """Return a box around the one-regime fit, and the size of a typical residual.

    The box holds planes far steeper than the data's spread suggests, and the start. Under a
    norm it limits only a plane's distance from the origin. Some best planes meet the rows' hull,
    or, with negative weights, are within its diameter of it.
    """
    if problem.norm is None:
        centre = LeastSquares.of(problem.x, problem.y, problem.weights).coef
        spread = max(float(np.abs(problem.y - problem.x @ centre).max()), 1e-6)
        radius = max(_SPREADS * spread, 3 * float(np.abs(start.coef - centre).max()))
        given = allowed_radius(problem, centre)
        radius = max(given, 1e-3 * spread) if given <= _WIDEST_GIVEN * radius else radius
    else:
        centre, spread = np.zeros(problem.x.shape[1]), float(widest_normal(problem.norm).sum())
        radius = spread * (1 if problem.loss.is_monotone else 3)
    loss = problem.loss
    typical = problem.value(start.labels, start.coef) / loss.total_weight(problem.weights)
    size = max(typical, 0.0) ** (1 / loss.power)
    return Box(centre, radius), max(size, 1e-5 * radius) if size > 1e-9 * spread else spread / 10


def allowed_radius(problem: Problem, centre: Floats) -> float:
    """Return how far from ``centre`` the restrictions let any coefficient go."""
    if problem.restrictions is None:
        return np.inf
    matrix, rhs = problem.restrictions.inequalities()
    if not ((matrix > 0).any(axis=0) & (matrix < 0).any(axis=0)).all():
        return np.inf
    radius, size = 0.0, matrix.shape[1]
    for direction in np.vstack([np.eye(size), -np.eye(size)]):
        farthest = optimize.linprog(direction, -matrix, -rhs, bounds=(None, None))
        if not farthest.success:
            return np.inf
        radius = max(radius, float(np.abs(farthest.x.reshape(-1, len(centre)) - centre).max()))
    return radius * (1 + 1e-6)
