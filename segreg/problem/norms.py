"""Distances from a row to a plane in a norm, in which regressors can be wrong too.

A point is a row's regressors and then its response, in the units of the loss. The distance to
a plane is the residual divided by the dual norm of the plane's normal. Along any one direction
of norm 1 the distance is a plain residual in other coordinates, a *view*, and the true
distance is the least of these.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from segreg.errors import OptionError, between, one_of
from segreg.kernels.arrays import Bools, Floats
from segreg.problem.polytopes import MOST_DIMENSIONS, facets

UPRIGHT = 1e-15
"""A plane that is parallel to the y axis is stored with slopes of 1 over this."""

_MOST_CORNERS = 512
_BRACKET_CORNERS = 32


class Ball(ABC):
    """The unit ball of a norm."""

    @abstractmethod
    def support(self, normals: Floats) -> Floats:
        """Return the dual norm of each normal: how far the ball reaches along it."""

    @abstractmethod
    def farthest(self, normals: Floats) -> Floats:
        """Return the point of the ball that reaches farthest along each normal."""

    @abstractmethod
    def corners(self, size: int) -> Floats | None:
        """Return one of each pair of opposite vertices; None if it is round or has too many."""


@dataclass(frozen=True)
class LpNorm(Ball):
    """The distance ``sum(abs(move) ** p) ** (1 / p)``, for ``p`` from 1 to ``math.inf``.

    Examples
    --------
    >>> import pandas as pd, segreg
    >>> df = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [0.0, 2, 1, 3]})
    >>> segreg.fit(df, "y ~ x", k=1, distance=segreg.LpNorm(2)).params.round(6).abs().tolist()
    [0.0, 1.0]
    """

    p: float

    def __post_init__(self) -> None:
        between("p", self.p, 1, math.inf)

    def __str__(self) -> str:
        return f"l{self.p:g}"

    @property
    def _dual(self) -> float:
        return math.inf if self.p == 1 else 1 + 1 / (self.p - 1)

    def support(self, normals: Floats) -> Floats:
        """Return the dual norm of each normal."""
        largest = np.abs(normals).max(axis=-1, keepdims=True)
        return largest[..., 0] * np.linalg.norm(normals / largest, self._dual, axis=-1)

    def farthest(self, normals: Floats) -> Floats:
        """Return the point of the ball that reaches farthest along each normal."""
        sizes = np.abs(normals) / self.support(normals)[..., None]
        if self.p == 1:  # of equal coordinates the last, which is the response
            return np.sign(normals) * np.eye(sizes.shape[-1])[::-1][sizes[..., ::-1].argmax(-1)]
        return np.sign(normals) * sizes ** (self._dual - 1)

    def corners(self, size: int) -> Floats | None:
        """Return one of each pair of opposite vertices; None if it is round or has too many."""
        if self.p == 1 or size == 1:
            return np.eye(size)[::-1]
        if self.p < math.inf or 2 ** (size - 1) > _MOST_CORNERS:
            return None
        return np.array([(*signs, 1.0) for signs in product((1.0, -1.0), repeat=size - 1)])


@dataclass(frozen=True, eq=False)
class BlockNorm(Ball):
    """The norm whose unit ball is the convex hull of ``vertices`` and their opposites.

    A vertex has one coordinate per regressor, in the order of ``coef``, and then the response's.

    Examples
    --------
    >>> import pandas as pd, segreg
    >>> df = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [0.0, 2, 1, 3]})
    >>> hexagon = segreg.BlockNorm([(2, 0), (2, 2), (-1, 2)])
    >>> round(segreg.fit(df, "y ~ x", k=1, loss="max", distance=hexagon).objective, 6)
    0.3
    """

    vertices: ArrayLike

    def __post_init__(self) -> None:
        array = np.asarray(self.vertices, dtype=object)
        numeric = array.ndim == 2 and np.array(array.tolist()).dtype.kind in "iuf"
        if not numeric or not 0 < len(array) <= 2 * _MOST_CORNERS or array.size == 0:
            raise OptionError(
                f"The vertices of a BlockNorm must be 1 to {2 * _MOST_CORNERS:,} rows of numbers, "
                "as in [(1, 0), (0, 1)]."
            )
        object.__setattr__(self, "vertices", points := array.astype(float))
        sizes = np.abs(points).max(axis=0)
        spans = np.isfinite(sizes).all() and sizes.all()
        if not spans or np.linalg.matrix_rank(points / sizes) < len(sizes):
            raise OptionError(
                f"The vertices of a BlockNorm must be finite and span all {len(sizes)} "
                "coordinates. Add a vertex for each direction in which a row may move."
            )

    def __str__(self) -> str:
        return f"block norm, {2 * len(self._halves)} vertices"

    @cached_property
    def _halves(self) -> Floats:
        points = np.asarray(self.vertices, float)
        points = points[points.any(axis=1)]
        leading = points[np.arange(len(points)), (points != 0).argmax(axis=1)]
        return np.unique(points * np.sign(leading)[:, None] + 0.0, axis=0)

    def support(self, normals: Floats) -> Floats:
        """Return the dual norm of each normal."""
        return np.abs(normals @ self._halves.T).max(axis=-1)

    def farthest(self, normals: Floats) -> Floats:
        """Return the vertex that reaches farthest along each normal."""
        both = np.vstack([self._halves, -self._halves])
        return both[(normals @ both.T).argmax(axis=-1)]

    def corners(self, size: int) -> Floats:
        """Return one of each pair of opposite vertices."""
        if self._halves.shape[1] != size:
            raise OptionError(
                f"The BlockNorm's vertices have {self._halves.shape[1]} coordinates, but the "
                f"formula needs {size}: one per regressor, and then the response."
            )
        return self._halves


def planes_of(coef: Floats, factors: Floats) -> Floats:
    """Return the planes on ``[x, y]`` whose values are the residuals over ``factors``."""
    return np.column_stack([-coef, np.ones(len(coef))]) / factors[:, None]


def read_ball(distance: object) -> Ball | None:
    """Return the unit ball that a user's ``distance=`` stands for; None for "vertical"."""
    named = {"vertical": None, "l1": LpNorm(1), "l2": LpNorm(2), "linf": LpNorm(math.inf)}
    return distance if isinstance(distance, Ball) else named[one_of("distance", distance, named)]


@dataclass(frozen=True, eq=False)
class Norm:
    """A norm on the rows of a problem, whose first column is the intercept.

    Attributes
    ----------
    scales
        What each other column, and then y, is multiplied by to give a point. y's is 1.
    """

    ball: Ball
    scales: Floats

    @cached_property
    def corners(self) -> Floats | None:
        """The directions that suffice for every plane, if there are few enough to list."""
        return self.ball.corners(len(self.scales))

    @cached_property
    def faceted(self) -> tuple[Floats, float]:
        """The corners of a polytope in the ball, and the share of the ball that it holds.

        A true distance is at most the polytope's, and at least that share of it.
        """
        if self.corners is not None:
            return self.corners, 1.0
        ball, corners = self.ball, np.eye(len(self.scales))[::-1]
        if len(corners) > MOST_DIMENSIONS:
            return corners, 1 / float(ball.support(np.ones(len(corners))))
        while True:
            normals = facets(corners)
            reach = ball.support(normals)
            if len(corners) >= _BRACKET_CORNERS:
                return corners, (1 - 1e-9) / float(reach.max())
            corners = np.vstack([corners, ball.farthest(normals[reach.argmax()])])

    def points(self, x: Floats, y: Floats) -> Floats:
        """Return rows as points."""
        return np.column_stack([x[:, 1:], y]) * self.scales

    def normals(self, coef: Floats) -> Floats:
        """Return each plane's normal among points, whose last entry is 1."""
        return np.concatenate([-coef[..., 1:], np.ones_like(coef[..., :1])], axis=-1) / self.scales

    def factors(self, coef: Floats) -> Floats:
        """Return what each plane's residuals are divided by to give distances."""
        return self.ball.support(self.normals(coef))

    def coef_of(self, normals: Floats, offsets: Floats) -> Floats:
        """Return the coefficients of the planes ``normal @ point = offset``."""
        inner = normals * self.scales
        least = UPRIGHT * np.abs(inner).max(axis=-1, keepdims=True)
        lead = np.where(np.abs(inner[..., -1:]) > least, inner[..., -1:], least)
        return np.concatenate([offsets[..., None], -inner[..., :-1]], axis=-1) / lead

    def facing(self, coef: Floats) -> "View":
        """Return the view in which this one plane's residuals are its distances."""
        return View(self, self.ball.farthest(self.normals(coef)))

    def are_upright(self, coef: Floats) -> Bools:
        """Return which planes are parallel to the y axis, to rounding."""
        return np.asarray(np.abs(coef[:, 1:]).max(axis=1, initial=0) > 1e-3 / UPRIGHT)


@dataclass(frozen=True, eq=False)
class View:
    """Coordinates in which a residual is the length of a move along ``direction``."""

    norm: Norm
    direction: Floats

    @cached_property
    def _maps(self) -> tuple[Floats, Floats]:
        """The normal of coefficients 0, and what each slope takes from it."""
        scales, size = self.norm.scales, len(self.direction)
        pivot = int(np.abs(self.direction / scales).argmax())
        base = np.eye(size)[pivot] / self.direction[pivot]
        tilts = (np.eye(size) - np.outer(self.direction, base)) / scales[:, None]
        return base, np.delete(tilts, pivot, axis=0)

    def rows(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Return x and y in this view, with the same shapes and a first column of ones."""
        (base, tilts), points = self._maps, self.norm.points(x, y)
        return np.column_stack([x[:, 0], points @ tilts.T]), points @ base

    def coef(self, seen: Floats) -> Floats:
        """Return the problem's coefficients of a plane that was fitted in this view."""
        base, tilts = self._maps
        return self.norm.coef_of(base - seen[..., 1:] @ tilts, seen[..., 0])

    def seen(self, coef: Floats) -> Floats:
        """Return one plane's coefficients in this view, which must not be parallel to it."""
        base, normal = self._maps[0], self.norm.normals(coef)
        rate = normal @ self.direction
        slopes = (base - normal / rate) * self.norm.scales
        pivot = int(np.abs(base).argmax())
        return np.append(coef[0] / rate, np.delete(slopes, pivot))
