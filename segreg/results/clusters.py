"""The result of a fit whose regimes are any sets of rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from segreg.inference.covariance import Spread
from segreg.kernels.arrays import Floats
from segreg.problem.problem import Problem
from segreg.problem.structures import Clusters, Segments
from segreg.report.text import number
from segreg.results.base import Results


@dataclass(frozen=True, eq=False, repr=False)
class ClusterResults(Results):
    """``Results`` whose regimes are clusters.

    Clusters are numbered by their fitted value at the mean of the regressors, lowest first,
    unless a constraint tells them apart.
    """

    _clusters: Clusters

    def __repr__(self) -> str:
        sizes = np.bincount(self._solution.labels).tolist()
        return (
            f"<ClusterResults: {self._design.encoder.formula.text}, k={self.k}, loss "
            f"{self._problem.loss.name}, sizes {sizes}, {self.status}>"
        )

    def _spans(self) -> dict[str, pd.Index]:
        return {}

    def _estimate_spreads(self) -> list[Spread]:
        if self.k == 1:
            return self._estimator.estimate(self._regimes, self._design.resolution)
        reason = "those of least squares are too small once clusters are chosen from y"
        return [Spread.unknown(self._problem.x.shape[1], reason)] * self.k

    def _route(self, frame: pd.DataFrame, x: Floats) -> Floats:
        return np.tile(np.bincount(self._solution.labels) / self.nobs, (len(x), 1))

    def _constants(self) -> Problem:
        flat = super()._constants()
        if not flat.loss.is_squares:
            return flat
        # The best constants split the sorted responses into runs, which can be proven.
        order, cuts = np.argsort(flat.y), np.arange(self.nobs + 1)
        runs = Segments(cuts, np.minimum(cuts + self._clusters.min_size, self.nobs + 1))
        return replace(flat, y=flat.y[order], weights=flat.weights[order], structure=runs)

    def _describe(self) -> tuple[str, dict[str, str]]:
        rows = self._clusters.min_size
        model = {"Regimes": f"{self.k} (clusters)", "min_size": f"{rows:,} row{'s' * (rows > 1)}"}
        return "Clusterwise Regression Results", model

    def _measures(self) -> dict[str, str]:
        single = self._baseline(self._problem, 1)
        return {
            "GCoD, k constants": f"{self.gcod_regimes:.3f}",
            "Loss at k=1": number(self._outer(single)),
        }

    def _notes(self) -> list[str]:
        sizes, q = np.bincount(self._solution.labels), self._problem.x.shape[1]
        notes, least = [], self._clusters.min_size
        tiny = (sizes <= q) | ((sizes <= 5 * q) & (sizes <= 0.1 * self.nobs / self.k))
        remedy = (
            "segreg.Trimmed"
            if self._problem.loss.outliers is None
            else "segreg.Tube(outliers=...) or Trimmed"
        )
        for j in np.flatnonzero(tiny & (self.k > 1)):
            notes.append(
                f"Regime {j} is tiny ({sizes[j]} of {self.nobs:,} rows), and may only hold wrong "
                f"values. A loss such as {remedy} leaves those out."
            )
        if least > 1 and (sizes == least).any():
            notes.append(
                f"At min_size: regime {', '.join(map(str, np.flatnonzero(sizes == least)))}."
            )
        return notes
