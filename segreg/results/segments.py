"""The result of a fit with consecutive regimes."""

from dataclasses import dataclass

import pandas as pd

from segreg.data.segments import MinSize
from segreg.inference.covariance import Spread
from segreg.inference.selection import Choice
from segreg.results.break_reports import BreakReports
from segreg.results.choice import Chosen


@dataclass(frozen=True, eq=False, repr=False)
class SegmentResults(BreakReports, Chosen):
    """``Results`` with consecutive regimes: ``breaks``, their tests and ``selection``."""

    _min_size: MinSize
    _choice: Choice | None
    _known: bool

    def __repr__(self) -> str:
        return (
            f"<SegmentResults: {self._design.encoder.formula.text}, k={self.k}, along "
            f"{self._design.axis.name}, breaks {self.breaks.to_flat_index().astype(str).tolist()}, "
            f"{self.status}>"
        )

    def _spans(self) -> dict[str, pd.Index]:
        labels, edges = self._design.axis.labels, self._edges
        return {"start": labels.take(edges[:-1]), "end": labels.take(edges[1:] - 1)}

    @property
    def _dates_are_known(self) -> bool:
        return self._known

    def _estimate_spreads(self) -> list[Spread]:
        return self._estimator.estimate(self._regimes, self._design.resolution)

    def _describe(self) -> tuple[str, dict[str, str]]:
        how = "known breaks" if self._known else self._choice and f"chosen by {self._choice.rule}"
        model = {
            "Threshold variable" if self.is_threshold else "Order": self._design.axis.name,
            "Regimes": f"{self.k} ({how})" if how else str(self.k),
            "min_size": str(self._min_size),
        }
        if self._problem.loss.is_squares:
            model["Covariance"] = str(self._estimator)
        elif self._is_quantile_regression and self._design.groups is None:
            model["Covariance"] = "kernel sandwich, HAC"
        return f"{'Threshold' if self.is_threshold else 'Segmented'} Regression Results", model

    def _measures(self) -> dict[str, str]:
        if not self._problem.loss.is_squares:
            return {"GCoD": f"{self.gcod:.3f}"}
        return {"R-squared": f"{self.rsquared:.3f}", "BIC": f"{self.bic:.1f}"}

    def _notes(self) -> list[str]:
        notes = []
        if self._design.axis.given:
            notes.append("Regimes follow the rows as given; a sorted table shows false breaks.")
        noun = None if self._known else self._noun
        notes += self._size_notes(self._segments, self._solution.labels, noun)
        if self.k > 1 and not all(spread.reason for spread in self._spreads):
            notes.append(
                f"Standard errors take the {self._noun}s as known. A p-value tests whether a "
                "coefficient is zero, not whether it changed: changes() tests that."
            )
        return notes + self._break_notes()
