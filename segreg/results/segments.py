"""The result of a fit with consecutive regimes."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from segreg.data.segments import MinSize
from segreg.inference.covariance import Spread
from segreg.inference.selection import SEQUENTIAL, Choice, criterion, quantile_criterion
from segreg.results.breaks import BreakInference


@dataclass(frozen=True, eq=False, repr=False)
class SegmentResults(BreakInference):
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

    @property
    def selection(self) -> pd.DataFrame:
        """One row per k tried: its loss, bound and status, and the criteria; lower is better."""
        own = {"k": self.k, **{key: getattr(self._solution, key) for key in _PROOF}}
        trials = [own] if self._choice is None else list(map(asdict, self._choice.trials))
        inner = pd.DataFrame(trials).set_index("k")
        table = inner[_PROOF].assign(**{key: inner[key].map(self._outer) for key in _PROOF[:2]})
        for rule in ("bic", "lwz") if self._problem.is_least_squares else ():
            scores = (
                criterion(self._problem, rule, each["k"], each["objective"]) for each in trials
            )
            table[rule] = list(map(self._outer_score, scores))
        for rule in ("bic", "lwz") if self._is_quantile_regression else ():
            table[rule] = [self._laplace(rule, each["k"], each["objective"]) for each in trials]
        if self._choice is not None and self._choice.rule == SEQUENTIAL:
            table["pvalue"] = inner["score"]
        elif self._choice is not None and self._is_quantile_regression:
            table[self._choice.rule] = table.get(self._choice.rule, inner["score"])
        elif self._choice is not None:
            table[self._choice.rule] = inner["score"].map(self._outer_score)
        return table.assign(chosen=table.index == self.k)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, counting each break and the errors' scale."""
        if self._is_quantile_regression:
            return self._laplace("bic", self.k, self._solution.objective)
        return super().bic

    def _laplace(self, rule: str, k: int, loss: float) -> float:
        shift = 2 * np.count_nonzero(self._problem.weights) * np.log(self._outer(1.0))
        return quantile_criterion(self._problem, rule, k, loss) + float(shift)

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
        if not self._design.timed:
            notes.append("The order of time is unknown, so errors are taken in the input's order.")
        if self._choice is not None:
            notes += self._choice_notes(self._choice)
        tight = self._segments.tight(self._solution.labels)
        if tight and self.k > 1 and not self._known:
            notes.append(
                f"At min_size: regime {', '.join(map(str, tight))}. A smaller min_size may move "
                "its breaks."
            )
        if self.k > 1 and not all(spread.reason for spread in self._spreads):
            notes.append(
                "Standard errors take the breaks as known. A p-value tests whether a coefficient "
                "is zero, not whether it changed: changes() tests that."
            )
        return notes + self._break_notes()

    def _choice_notes(self, choice: Choice) -> list[str]:
        notes = []
        if self.k == choice.most:
            room = self._segments.capacity(self.k + 1) > self.k
            limit = "max_k" if room else "the most that min_size allows"
            notes.append(
                f"The choice of k stopped at {self.k}, {limit}. There may be more regimes."
            )
        if choice.undecided:
            notes.append(
                f"The search could not rule out k={', '.join(map(str, choice.undecided))}."
            )
        return notes


_PROOF = ["objective", "bound", "status"]
