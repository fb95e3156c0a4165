"""The result of a fit whose regimes are any sets of rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from segreg.data.groups import Groups, read_groups
from segreg.data.reading import read_new
from segreg.data.table import names
from segreg.errors import OptionError
from segreg.kernels.arrays import Floats, Ints
from segreg.report.text import as_text, number
from segreg.results.cluster_inference import ClusterInference
from segreg.results.prediction import Rows
from segreg.search.budget import Budget
from segreg.search.constants import best_constants
from segreg.search.refit import Refitter
from segreg.search.units import largest, totals

_LISTED_GROUPS = 12


@dataclass(frozen=True, eq=False, repr=False)
class ClusterResults(ClusterInference):
    """``Results`` whose regimes are clusters: ``group_labels``, ``selection`` and a bootstrap.

    Clusters are numbered by their fitted value at the mean of the regressors, lowest first,
    unless a constraint tells them apart.

    Examples
    --------
    >>> import segreg
    >>> from statsmodels.datasets import grunfeld
    >>> df = grunfeld.load_pandas().data
    >>> model = segreg.Model(df, "invest ~ value + capital", 2, structure="clusters", group="firm")
    >>> res = model.fit(method="heuristic")
    >>> res.group_labels[["General Motors", "General Electric"]].tolist()
    [1, 0]
    """

    def __repr__(self) -> str:
        sizes = np.bincount(self._solution.labels).tolist()
        return (
            f"<ClusterResults: {self._design.encoder.formula.text}, k={self.k}, loss "
            f"{self._problem.loss.name}, sizes {sizes}, {self.status}>"
        )

    @property
    def group_labels(self) -> pd.Series:
        """Each group's cluster, on the sorted values of ``group``."""
        if (groups := self._design.groups) is None:
            raise OptionError("group_labels needs a fit with group=. Rows have labels.")
        labels = np.empty(len(groups.labels), np.int64)
        labels[groups.codes] = self._solution.labels
        return pd.Series(labels, groups.labels, name="regime")

    @property
    def regimes(self) -> pd.DataFrame:
        """One row per cluster, with its number of groups if any, of rows, and its loss."""
        table = super().regimes
        if self._design.groups is not None:
            table.insert(0, "groups", np.bincount(self.group_labels))
        return table

    @cached_property
    def gcod_regimes(self) -> float:
        """The share that the fit saves of the loss of the best ``k`` constants as clusters."""
        flat = replace(self._constants(), restrictions=None, edits=None)
        if (labels := best_constants(flat, self.k)) is None:
            return self._saving(self._baseline(flat, self.k))
        coef = Refitter(flat, Budget(math.inf)).refit(labels, self.k)
        return self._saving(flat.value(labels, coef))

    def _costs(self, x: Floats, y: Floats, new: Rows) -> Floats:
        """Return what each row's unit would lose in each cluster."""
        loss, misses = self._problem.loss, y[:, None] - self._each(x)
        if self._problem.norm is not None:
            misses = replace(self._problem, x=x, y=y).all_residuals(self._solution.coef)
        costs = np.nan_to_num(loss.distances(misses) ** loss.power, nan=np.inf)
        units, whole = self._units(new, len(y)), ~np.isnan(y)
        # A row without weight decides only if its unit has no other.
        costs *= np.fmax(self._row_weights(new), np.full(len(y), 1e-100))[:, None]
        pooled = (largest if loss.outliers == 0 else totals)(
            units, np.where(whole[:, None], costs, 0)
        )
        return np.where((np.bincount(units, whole) > 0)[:, None], pooled, np.nan)[units]

    def _units(self, new: Rows, count: int) -> Ints:
        """Return each row's group. A row that names none is a unit of its own."""
        design = self._design
        if new is None:
            return self._clusters.units(count)[design.input_order]
        if (groups := self._groups_of(read_new(new, design, response=True))) is None:
            return np.arange(count)
        return np.where(groups.codes < 0, len(groups.labels) + np.arange(count), groups.codes)

    def _groups_of(self, frame: pd.DataFrame) -> Groups | None:
        """Return the groups of new rows, if the fit has groups and the rows name theirs."""
        known = self._design.groups
        if known is None or not set(map(str, known.source)) <= set(names(frame)):
            return None
        return read_groups(frame, known.source)

    def _route(self, frame: pd.DataFrame, x: Floats) -> Floats:
        sizes = np.bincount(self._solution.labels, self._problem.weights > 0).astype(float)
        # A cluster has no share in a row that its own rows say nothing of, unless all are so.
        shares = sizes * (self._upright | ~np.isnan(self._each(x)))
        shares[~shares.any(axis=1)] = sizes
        shares /= shares.sum(axis=1, keepdims=True)
        if (groups := self._groups_of(frame)) is None or len(groups.labels) == 0:
            return shares
        known = self.group_labels
        # Position -1 stands for a group that is new or missing, and picks what was appended.
        places = np.append(known.index.get_indexer(groups.labels), -1)[groups.codes]
        own = np.eye(self.k)[known.to_numpy()[places]]
        return np.where(places[:, None] < 0, shares, own)

    def _spans(self) -> dict[str, pd.Index]:
        return {}

    def _describe(self) -> tuple[str, dict[str, str]]:
        rows, groups = self._clusters.min_size, self._design.groups
        how = "clusters" if self._choice is None else f"chosen by {self._choice.rule}"
        model = {"Regimes": f"{self.k} ({how})", "min_size": f"{rows:,} row{'s' * (rows > 1)}"}
        if groups is not None:
            model["Groups"] = f"{len(groups.labels):,} ({', '.join(map(str, groups.source))})"
        return "Clusterwise Regression Results", model

    def _measures(self) -> dict[str, str]:
        return {
            "GCoD, k constants": f"{self.gcod_regimes:.3f}",
            "Loss at k=1": number(self._loss_of_one),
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
        return notes + self._group_notes() + self._inference_notes()

    def _group_notes(self) -> list[str]:
        if self._design.groups is None or self.k == 1:
            return []
        notes, labels = [], self.group_labels
        for j in range(self.k):
            own = labels.index[labels == j]
            more = len(own) - _LISTED_GROUPS
            rest = f", and {more:,} more in group_labels" * (more > 0)
            notes.append(f"Regime {j} holds {', '.join(as_text(own[:_LISTED_GROUPS]))}{rest}.")
        return notes
