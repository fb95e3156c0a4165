"""What a fit with consecutive regimes says about their number and their sizes."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from segreg.inference.selection import SEQUENTIAL, Choice, criterion, quantile_criterion
from segreg.kernels.arrays import Ints
from segreg.problem.structures import Segments
from segreg.results.base import Results

_PROOF = ["objective", "bound", "status"]


class Chosen(Results):
    """The part of a result that segments and continuous fits share."""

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

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, counting each break and the errors' scale."""
        if self._is_quantile_regression:
            return self._laplace("bic", self.k, self._solution.objective)
        return super().bic

    def _laplace(self, rule: str, k: int, loss: float) -> float:
        shift = 2 * np.count_nonzero(self._problem.weights) * np.log(self._outer(1.0))
        return quantile_criterion(self._problem, rule, k, loss) + float(shift)

    def _scores(self) -> pd.Series | None:
        if self._choice is None:
            return None
        return self.selection["pvalue" if self._choice.rule == SEQUENTIAL else self._choice.rule]

    def _size_notes(self, segments: Segments, labels: Ints, noun: str | None) -> list[str]:
        """Return what limited the search; ``noun`` is what it placed, unless that was given."""
        notes, choice = [], self._choice
        if not self._design.timed:
            notes.append("The order of time is unknown, so errors are taken in the input's order.")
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
