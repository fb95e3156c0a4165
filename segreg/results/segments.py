"""The result of a fit with consecutive regimes."""

from dataclasses import dataclass

from segreg.results.break_reports import BreakReports


@dataclass(frozen=True, eq=False, repr=False)
class SegmentResults(BreakReports):
    """``Results`` with consecutive regimes: ``breaks``, their tests and ``selection``."""

    def __repr__(self) -> str:
        return (
            f"<SegmentResults: {self._design.encoder.formula.text}, k={self.k}, along "
            f"{self._design.axis.name}, breaks {self.breaks.to_flat_index().astype(str).tolist()}, "
            f"{self.status}>"
        )

    def _describe(self) -> tuple[str, dict[str, str]]:
        model = {
            "Threshold variable" if self.is_threshold else "Order": self._design.axis.name,
            **self._size_facts("breaks" if self._known else None),
        }
        if self._problem.loss.is_squares:
            model["Covariance"] = str(self._estimator)
        elif self._is_quantile_regression and self._design.groups is None:
            model["Covariance"] = "kernel sandwich, HAC"
        return f"{'Threshold' if self.is_threshold else 'Segmented'} Regression Results", model

    def _notes(self) -> list[str]:
        noun = None if self._known else self._noun
        notes = self._size_notes(self._segments, self._solution.labels, noun)
        if self.k > 1 and not all(spread.reason for spread in self._spreads):
            notes.append(
                f"Standard errors take the {self._noun}s as known. A p-value tests whether a "
                "coefficient is zero, not whether it changed: changes() tests that."
            )
        return notes + self._break_notes()
