"""What a fit with consecutive regimes says about their number and their sizes."""

from dataclasses import asdict

import pandas as pd

from segreg.data.segments import MinSize
from segreg.inference.criteria import SEQUENTIAL, Choice, criterion
from segreg.inference.diagnostics import describe_residuals
from segreg.kernels.arrays import Ints
from segreg.problem.structures import Segments
from segreg.results.ordered import OrderedResults

_PROOF = ["objective", "bound", "status"]


class Chosen(OrderedResults):
    """The part of a result that segments and continuous fits share."""

    _min_size: MinSize
    _choice: Choice | None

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

    def _scores(self) -> pd.Series | None:
        if self._choice is None:
            return None
        return self.selection["pvalue" if self._choice.rule == SEQUENTIAL else self._choice.rule]

    def _spans(self) -> dict[str, pd.Index]:
        labels, edges = self._design.axis.labels, self._edges
        return {"start": labels.take(edges[:-1]), "end": labels.take(edges[1:] - 1)}

    def _size_facts(self, known: str | None) -> dict[str, str]:
        """Return the summary's facts on k; ``known`` names what the user gave in its place."""
        how = f"known {known}" if known else self._choice and f"chosen by {self._choice.rule}"
        return {"Regimes": str(self.k) + f" ({how})" * bool(how), "min_size": str(self._min_size)}

    def _measures(self) -> dict[str, str]:
        if not self._problem.loss.is_squares:
            return {"GCoD": f"{self.gcod:.3f}"}
        return {"R-squared": f"{self.rsquared:.3f}", "BIC": f"{self.bic:.1f}"}

    def _test_tables(self, test: pd.DataFrame | None, noun: str) -> dict[str, pd.DataFrame]:
        """Return the summary's ``test`` of no change, and its diagnostics of the residuals."""
        names = {"pvalue": "P>stat", "critical": "5% critical", "method": "p-value from"}
        tables = {} if test is None else {f"Test of no {noun}": test.rename(columns=names)}
        if self._inner_ssr > self._problem.floor and any(each.spare > 0 for each in self._regimes):
            measures = describe_residuals(self._regimes)
            tables["Diagnostics"] = pd.DataFrame(measures, pd.Index(["residuals"], name=""))
        return tables

    def _size_notes(self, segments: Segments, labels: Ints, noun: str | None) -> list[str]:
        """Return what limited the search; ``noun`` is what it placed, unless that was given."""
        notes, choice = self._order_notes(), self._choice
        if choice is not None and self.k == choice.most:
            room = segments.capacity(self.k + 1) > self.k
            limit = "max_k" if room else "the most that min_size allows"
            notes.append(
                f"The choice of k stopped at {self.k}, {limit}. There may be more regimes."
            )
        if choice is not None and choice.undecided:
            notes.append(
                f"The search could not rule out k={', '.join(map(str, choice.undecided))}."
            )
        if noun and self.k > 1 and (tight := ", ".join(map(str, segments.tight(labels)))):
            notes.append(f"At min_size: regime {tight}. A smaller min_size may move its {noun}s.")
        return notes
