"""The whitened rows that the tube kernel works on, at vertical distance or in a norm's views."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.norms import View
from segreg.problem.problem import Problem
from segreg.search.least_squares import LeastSquares

_MOST_VIEWS, _MOST_CELLS = 64, 2e7


def has_room(problem: Problem, views: int) -> bool:
    """Return whether the tree can hold and branch on so many views of a problem."""
    return views <= _MOST_VIEWS and views * problem.x.size <= _MOST_CELLS


class Tubes(NamedTuple):
    """The coefficients of k tubes, in a ``Cloud``'s units, and their width on all rows."""

    width: float
    coef: Floats


class Cloud:
    """A problem's rows with orthonormal regressors, and y as its residual from one plane.

    Attributes
    ----------
    tables
        The rows in each view, with one ``[x, y]`` per column. Here there is one view.
    unit
        The size of a width of 1, as a distance of the problem.
    """

    def __init__(self, problem: Problem) -> None:
        fit = LeastSquares.of(problem.x, problem.y, problem.weights)
        self.centre, self._root = fit.coef, fit.root * math.sqrt(len(problem.y))
        residuals = problem.y - problem.x @ fit.coef
        self.unit = self._scale = float(np.abs(residuals).max()) or 1.0
        self._table = np.ascontiguousarray(
            np.vstack([self._root.T @ problem.x.T, residuals / self._scale])
        )
        self.rank = self._root.shape[1]
        self.tables, self.outliers = self._table[None], problem.loss.outliers or 0

    def distances(self, coef: Floats) -> Floats:
        """Return each row's distance from the nearest plane."""
        misses = np.abs(self._table[-1] - coef @ self._table[:-1])
        return (misses / self.factors(coef)[:, None]).min(axis=0)

    def factors(self, coef: Floats) -> Floats:
        """Return what each plane's residuals are divided by to give distances."""
        return np.ones(len(coef))

    def measure(self, coef: Floats) -> Tubes:
        """Return planes with the width that they need."""
        rank = -1 - self.outliers
        return Tubes(float(np.partition(self.distances(coef), rank)[rank]), coef)

    def inward(self, coef: Floats) -> Floats:
        """Return a problem's coefficients in these units."""
        return np.linalg.lstsq(self._root, (coef - self.centre).T, rcond=None)[0].T / self._scale

    def outward(self, coef: Floats) -> Floats:
        """Return coefficients in the problem's units."""
        return self.centre + self._scale * coef @ self._root.T

    def into_views(self, coef: Floats) -> tuple[Floats, Ints]:
        """Return planes as coefficients on ``tables``, and the view that each is measured in."""
        return coef, np.zeros(len(coef), np.int64)

    def out_of_views(self, seen: Floats, views: Ints) -> Floats:
        """Undo ``into_views``."""
        return seen.copy()


class NormCloud(Cloud):
    """The rows in the view along each corner of a norm's unit ball."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._norm = problem.measure
        self._corners = self._norm.faceted[0]
        self._views = [View(self._norm, corner) for corner in self._corners]
        seen = (view.rows(problem.x, problem.y) for view in self._views)
        self._clouds = [Cloud(replace(problem, x=x, y=y)) for x, y in seen]
        self.unit = min(cloud.unit for cloud in self._clouds)
        # A view along a plane that holds all rows loses a regressor, which stays 0.
        self.tables = np.zeros((len(self._views), problem.x.shape[1] + 1, len(problem.y)))
        for table, cloud in zip(self.tables, self._clouds, strict=True):
            table[: cloud.rank] = cloud.tables[0, :-1]
            table[-1] = cloud.tables[0, -1] * (cloud.unit / self.unit)

    def factors(self, coef: Floats) -> Floats:
        """Return what each plane's residuals are divided by to give distances."""
        return self._norm.factors(self.outward(coef)) * (self.unit / self._scale)

    def into_views(self, coef: Floats) -> tuple[Floats, Ints]:
        """Return planes as coefficients on ``tables``, and the view that each is measured in."""
        planes = self.outward(coef)
        views = np.abs(self._norm.normals(planes) @ self._corners.T).argmax(axis=1)
        seen = np.zeros_like(planes)
        for j, view in enumerate(views):
            cloud = self._clouds[view]
            seen[j, : cloud.rank] = cloud.inward(self._views[view].seen(planes[j])) * cloud.unit
        return seen / self.unit, views

    def out_of_views(self, seen: Floats, views: Ints) -> Floats:
        """Undo ``into_views``."""
        planes = np.empty_like(seen)
        for j, view in enumerate(views):
            cloud = self._clouds[view]
            own = cloud.outward(seen[j, : cloud.rank] * (self.unit / cloud.unit))
            planes[j] = self._views[view].coef(own)
        return self.inward(planes)
