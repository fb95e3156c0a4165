"""Regimes as hyperplanes, which treat the response as one coordinate among the others."""

import numpy as np
import pandas as pd

from segreg.kernels.arrays import Floats
from segreg.problem.norms import planes_of
from segreg.results.prediction import Predictions, Rows


class Planes(Predictions):
    """The part of a result that follows Blanco, Ponce and Puerto's geometry."""

    @property
    def hyperplanes(self) -> pd.DataFrame:
        """Each regime's plane: a row's values times these add up to its signed distance.

        The columns are the terms and then the response, whose entry is never negative.
        """
        design, coef = self._design, self._solution.coef
        planes = planes_of(coef, self._problem.factors(coef))
        planes[self._upright, -1] = 0.0
        return pd.DataFrame(planes @ design.plane_matrix.T, self._regime_index, design.coordinates)

    @property
    def marginal_effects(self) -> pd.DataFrame:
        """How a row's projected response moves with each regressor, by regime.

        At vertical distance these are the slopes.
        """
        planes = self.hyperplanes.iloc[:, :-1]
        effects = (0.0 - planes * self._moves[:, -1:]).where(
            self._identified | self._upright[:, None]
        )
        return effects.drop(columns="Intercept", errors="ignore")

    def project(self, new: Rows = None) -> pd.DataFrame:
        """Return the nearest point of each row's plane, as regressors and then the response.

        New rows need a response, and go to the plane that ``classify`` gives them. At vertical
        distance only the response moves, to its fitted value.
        """
        design, (index, x, y) = self._design, self._observed(new)
        points = np.column_stack([design.scaling.outer_x(x), design.scaling.outer_y(y)])
        if new is None:
            labels = self._solution.labels[design.input_order]
        else:
            nearest = self.classify(new)
            points[nearest.isna().to_numpy()], labels = np.nan, nearest.fillna(0).to_numpy(int)
        distances = np.einsum("ij,ij->i", points, self.hyperplanes.to_numpy()[labels])
        moved = points - distances[:, None] * self._moves[labels]
        table = pd.DataFrame(moved, index, design.coordinates)
        return table.drop(columns="Intercept", errors="ignore")

    @property
    def _vertical(self) -> Floats:
        """The inner residuals along y, which an upright plane does not have."""
        factors = np.where(self._upright, np.nan, self._problem.factors(self._solution.coef))
        return self._solution.residuals * factors[self._solution.labels]

    @property
    def _fitted(self) -> Floats:
        """The inner fitted values, which an upright plane does not have either."""
        coef = np.where(self._upright[:, None], np.nan, self._solution.coef)
        return np.einsum("ij,ij->i", self._design.x, coef[self._solution.labels])

    @property
    def _moves(self) -> Floats:
        """Each regime's shortest move, in the user's units, that adds 1 to a row's distance."""
        design, norm, coef = self._design, self._problem.norm, self._solution.coef
        moves = np.zeros((self.k, len(design.coordinates)))
        moves[:, -1] = 1.0
        if norm is not None:
            normals = norm.normals(coef)
            normals[self._upright, -1] = 0.0
            moves[:, 1:] = norm.ball.farthest(normals) / norm.scales
        return moves * [*design.scaling.x_scale, design.scaling.y_scale] / design.length
