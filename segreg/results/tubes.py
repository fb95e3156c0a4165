"""What a fit says when its loss is the width of a tube."""

import numpy as np
import pandas as pd

from segreg.errors import OptionError, between
from segreg.kernels.arrays import Bools, Floats
from segreg.results.frozen import Frozen

_TOUCHING = 1e-7


class TubeFacts(Frozen):
    """The part of a result that holds for "max", ``Tube`` and "median"."""

    def _widths(self, asked: str) -> tuple[Floats, Bools]:
        """Return each regime's own width in inner units, and which rows count towards it."""
        solution, spare = self._solution, self._problem.loss.outliers
        if spare is None:
            raise OptionError(f"{asked} needs a tube. Fit with loss='max' or a segreg.Tube.")
        distances = np.abs(solution.residuals)
        widest = np.partition(distances, -1 - spare)[-1 - spare]
        inside = distances <= widest * (1 + _TOUCHING) + self._design.resolution
        widths = [distances[rows[inside[rows]]].max(initial=0) for rows in solution.members()]
        return np.minimum(widths, widest), inside

    def _labels_of(self, marked: Bools) -> pd.Series:
        labels = self._design.series(np.where(marked, self._solution.labels, -1), "regime")
        return labels[labels >= 0]

    @property
    def support(self) -> pd.Series:
        """The regime of each row that lies on the edge of its regime's own tube."""
        return self._labels_of(self._supporting)

    @property
    def _supporting(self) -> Bools:
        widths, inside = self._widths("support")
        edge = widths[self._solution.labels] * (1 - _TOUCHING) - self._design.resolution
        return inside & (np.abs(self._solution.residuals) >= edge)

    @property
    def outliers(self) -> pd.Index:
        """The labels of the rows that lie outside the widest tube."""
        return self._labels_of(~self._widths("outliers")[1]).index

    def coef_ranges(self, epsilon: float | None = None) -> pd.DataFrame:
        """Return how far each coefficient can move with its regime's rows still within epsilon.

        The other coefficients may move with it, and constraints are not applied.

        Parameters
        ----------
        epsilon
            At least the width of the widest tube, which is the default.

        Returns
        -------
        DataFrame
            ``lower`` and ``upper``, by regime and term; NaN if the rows leave a term free.
        """
        from segreg.search.linear import leeway

        widths, inside = self._widths("coef_ranges")
        if self._problem.norm is not None:
            raise OptionError("coef_ranges needs distance='vertical'. See hyperplanes instead.")
        design, solution, width = self._design, self._solution, widths.max()
        if epsilon is not None:
            least = design.outer_loss(width, 1)
            width = max(
                between("epsilon", epsilon, least * (1 - 1e-9), 1e300) / design.outer_loss(1, 1),
                width,
            )
        moves = []
        for rows in solution.members():
            rows = rows[inside[rows]]
            moves.append(
                leeway(design.x[rows], solution.residuals[rows], width, design.scaling.matrix)
            )
        coef = self.coef
        ends = coef.to_numpy().reshape(-1, 1) + np.sort(np.vstack(moves), axis=1)
        return pd.DataFrame(
            ends, pd.MultiIndex.from_product([coef.index, coef.columns]), ["lower", "upper"]
        )
