"""The distance's part of a formulation: each regime's plane, and each row's miss from it."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import optimize

from segreg.kernels.arrays import Floats
from segreg.milp.writer import Expression, Writer
from segreg.problem.norms import Norm, planes_of
from segreg.problem.problem import Box, Problem


class Slopes:
    """Planes of y on x, at vertical distance. Coefficients count from the centre of the box.

    Attributes
    ----------
    variable
        Over (regime, term), in units of ``size``.
    share
        A true distance is at least this share of the model's.
    """

    share = 1.0

    def __init__(
        self,
        writer: Writer,
        problem: Problem,
        box: Box,
        size: float,
        regime: pd.Index,
        term: pd.Index,
    ) -> None:
        self._problem, self._box, self._size, self._term = problem, box, size, term
        self._radii = self._reach() / size
        radii = xr.DataArray(self._radii, [term])
        self.variable = writer.variable("slope", [regime, term], -radii, radii)
        self._restrict(writer, regime)

    def misses(self, x: Floats, y: Floats, row: pd.Index) -> tuple[Expression, xr.DataArray]:
        """Return each row's signed miss from each plane, and the most that its size can be."""
        y, x = self._affine(x, y)
        moved = (xr.DataArray(x, [row, self._term]) * self.variable).sum(self._term.name)
        most = np.abs(y) + np.maximum(np.abs(x), 1e-300) @ self._radii
        return xr.DataArray(y, [row]) + moved, xr.DataArray(most, [row])

    def coef(self, values: Floats) -> Floats:
        """Return the coefficients that these values of the variable stand for."""
        return self._box.centre + self._size * values

    def values(self, coef: Floats) -> Floats:
        """Return the values of the variable for these coefficients."""
        return (coef - self._box.centre) / self._size

    def _reach(self) -> Floats:
        return np.full(len(self._term), self._box.radius)

    def _affine(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return (y - x @ self._box.centre) / self._size, -x

    def _restrict(self, writer: Writer, regime: pd.Index) -> None:
        restrictions, term = self._problem.restrictions, self._term
        if restrictions is None:
            return
        k, index = len(regime), writer.index("restriction", len(restrictions.rhs))
        matrix = xr.DataArray(restrictions.matrix.reshape(len(index), k, -1), [index, regime, term])
        rhs = (restrictions.rhs - restrictions.matrix @ np.tile(self._box.centre, k)) / self._size
        signs = xr.DataArray(np.where(restrictions.equal, "=", ">="), [index])
        lhs = (matrix * self.variable).sum([regime.name, term.name])
        writer.require("restrictions", lhs.to_constraint(signs, xr.DataArray(rhs, [index])))


class Hyperplanes(Slopes):
    """Planes on ``[x, y]`` whose normals have dual norm 1, so that a miss is a distance.

    The normal reaches at most 1 towards every vertex of the unit ball, and a binary picks a
    vertex at which it reaches 1. A round ball gives way to a polytope inside it.
    """

    @property
    def _norm(self) -> Norm:
        return self._problem.measure

    def coef(self, values: Floats) -> Floats:
        """Return the coefficients that these values of the variable stand for."""
        return self._norm.coef_of(values[:, 1:] / self._norm.scales, -values[:, 0])

    def values(self, coef: Floats) -> Floats:
        """Return the values of the variable for these coefficients."""
        return faceted_planes(self._norm, coef) / self._size

    def _reach(self) -> Floats:
        return np.append(self._box.radius, widest_normal(self._norm))

    def _affine(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return 0 * y, np.column_stack([x, y])

    def _restrict(self, writer: Writer, regime: pd.Index) -> None:
        norm, term = self._norm, self._term
        halves, self.share = norm.faceted
        corners = np.vstack([halves, -halves]) + 0.0
        # The response's entry is never negative, so a vertex never beats its mirror above it.
        mirrors = set(map(tuple, corners * np.append(np.ones(len(term) - 2), -1)))
        corners = corners[[each[-1] >= 0 or tuple(each) not in mirrors for each in corners]]
        vertex = writer.index("vertex", len(corners))
        towards = np.column_stack([np.zeros(len(corners)), corners / norm.scales]) * self._size
        reach = (xr.DataArray(towards, [vertex, term]) * self.variable).sum(term.name)
        faces = writer.binary("faces", [regime, vertex])
        writer.require("points_up", self.variable.isel({term.name: -1}, drop=True) >= 0)
        writer.require("dual_norm_at_most_1", reach <= 1)
        writer.require("faces_one_vertex", faces.sum(vertex.name) == 1)
        writer.imply("dual_norm_at_least_1", faces, 1, reach - 1, 2)


def faceted_planes(norm: Norm, coef: Floats) -> Floats:
    """Return planes on ``[x, y]``, scaled as the model has them."""
    return planes_of(coef, np.abs(norm.normals(coef) @ norm.faceted[0].T).max(axis=1))


def widest_normal(norm: Norm) -> Floats:
    """Return the most that each entry of a normal can be, on inner regressors and y."""
    rows = np.vstack([norm.faceted[0], -norm.faceted[0]])
    lowest = (
        optimize.linprog(axis, rows, np.ones(len(rows)), bounds=(None, None)).fun
        for axis in np.eye(len(norm.scales))
    )
    return -np.fromiter(lowest, float) * norm.scales * (1 + 1e-7)
