"""The result of a fit whose regimes may come back."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from segreg.data.segments import MinSize
from segreg.inference.covariance import Spread
from segreg.inference.spells import LEAST_CONTRAST, contrasts
from segreg.kernels.arrays import Ints
from segreg.problem.spells import Spells
from segreg.report.text import as_text, number, some
from segreg.results.ordered import OrderedResults

_LISTED_SPELLS = 30


@dataclass(frozen=True, eq=False, repr=False)
class RecurringResults(OrderedResults):
    """``Results`` whose regimes come in spells, which ``regimes`` lists and ``breaks`` separate.

    Regimes are numbered in order of first appearance, unless a constraint tells them apart.
    """

    _spells: Spells
    _min_size: MinSize

    def __repr__(self) -> str:
        count = len(self._edges) - 1
        return (
            f"<RecurringResults: {self._design.encoder.formula.text}, k={self.k}, along "
            f"{self._design.axis.name}, {count} spell{'s' * (count > 1)}, {self.status}>"
        )

    @property
    def regimes(self) -> pd.DataFrame:
        """One row per spell: its ``regime``, ``start``, ``end``, ``nobs`` and ``loss``.

        The losses add up to the objective, or, where only one distance counts, are each
        spell's own largest.
        """
        labels, firsts = self._design.axis.labels, self._edges[:-1]
        columns = {
            "regime": self._solution.labels[firsts],
            "start": labels.take(firsts).to_flat_index(),
            "end": labels.take(self._edges[1:] - 1).to_flat_index(),
            **self._totals(self._spell_of_rows),
        }
        return pd.DataFrame(columns, pd.RangeIndex(len(firsts), name="spell"))

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, counting each break and the errors' scale."""
        returns = len(self._edges) - 1 - self.k
        return super().bic + returns * math.log(self._problem.counted)

    @property
    def _spell_of_rows(self) -> Ints:
        return np.repeat(np.arange(len(self._edges) - 1), np.diff(self._edges))

    def _spans(self) -> dict[str, pd.Index]:
        return {}

    def _estimate_spreads(self) -> list[Spread]:
        if contrasts(self._problem, self._solution, self._design.times).min() < LEAST_CONTRAST:
            reason = "the spells differ too little from noise, so those of least squares mislead"
            return [Spread.unknown(self._problem.x.shape[1], reason)] * self.k
        return super()._estimate_spreads()

    def _describe(self) -> tuple[str, dict[str, str]]:
        model = {
            "Order": self._design.axis.name,
            "Regimes": f"{self.k} (recurring)",
            "Breaks": f"{len(self._edges) - 2:,} of at most {self._spells.most - 1:,}",
            "min_size": str(self._min_size),
        }
        if self._has_errors:
            model["Covariance"] = str(self._estimator)
        return "Recurring Regimes Regression Results", model

    @property
    def _has_errors(self) -> bool:
        return not all(spread.reason for spread in self._spreads)

    def _measures(self) -> dict[str, str]:
        # Short spells explain much of pure noise, so R-squared would flatter them.
        single = {"Loss at k=1": number(self._loss_of_one)}
        return single | ({"BIC": f"{self.bic:.1f}"} if self._problem.loss.is_squares else {})

    def _tables(self, alpha: float) -> dict[str, pd.DataFrame]:
        edges, labels = self._edges[: _LISTED_SPELLS + 1], self._design.axis.labels
        table = self.regimes[:_LISTED_SPELLS].assign(
            start=as_text(labels.take(edges[:-1])), end=as_text(labels.take(edges[1:] - 1))
        )
        cut = f": the first {_LISTED_SPELLS} of {len(self._edges) - 1:,}"
        return {"Spells" + cut * (len(edges) < len(self._edges)): table}

    def _notes(self) -> list[str]:
        notes, count = self._order_notes(), len(self._edges) - 1
        if self.k == 1:
            return notes
        segments = self._spells.segments
        if count == self._spells.most < segments.capacity(count + 1):
            notes.append("The fit uses all of max_breaks. There may be more spells.")
        if listed := some(segments.tight(self._spell_of_rows)):
            notes.append(f"At min_size: spell {listed}. Such spells may only follow noise.")
        if self._has_errors:
            notes.append(
                "Standard errors take the spells as known. A p-value tests whether a coefficient "
                "is zero, not whether regimes differ: t_test() tests that."
            )
        return notes
