"""What the summary and the compact table show of a fit."""

from abc import abstractmethod
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from segreg.errors import between
from segreg.report.text import as_text, number, some
from segreg.results.figures import Figures

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary

    from segreg.report.columns import Column


class Tables(Figures):
    """The part of a result that prints. Each structure adds its own facts, tables and notes."""

    @abstractmethod
    def _describe(self) -> tuple[str, dict[str, str]]:
        """Return the summary's title, and its facts on the structure."""

    @abstractmethod
    def _measures(self) -> dict[str, str]:
        """Return the summary's measures of fit."""

    def _tables(self, alpha: float) -> dict[str, pd.DataFrame]:
        """Return further tables for the summary, by title."""
        return {}

    @abstractmethod
    def _notes(self) -> list[str]:
        """Return what a reader of the summary should know about this structure's fit."""

    def summary(self, alpha: float = 0.05) -> "Summary":
        """Return a statsmodels ``Summary``, with ``1 - alpha`` confidence intervals."""
        from segreg.report.summary import summarise

        alpha = between("alpha", alpha, 0, 1, open=True)
        title, model = self._describe()
        statistic = "z" if np.isinf(self._df).any() else "t"
        shown = ["coef", "std err", statistic, f"P>|{statistic}|"]
        shown += [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        coefficients = self.tidy(alpha).set_axis(["regime", "term", *shown], axis=1)
        spans = {name: as_text(labels) for name, labels in self._spans().items()}
        extents = [" to ".join(each[j] for each in spans.values()) for j in range(self.k)]
        headings = [f"Regime {j}" + f": {text}" * bool(text) for j, text in enumerate(extents)]
        notes = [*self._search_notes(), *self._solution.claim.notes, *self._notes()]
        notes += self._coefficient_notes()
        regimes = self._by_regime.assign(**spans)
        if self._problem.loss.outliers is not None:
            regimes["support rows"] = np.bincount(self.support, minlength=self.k)
            if len(outside := self.outliers):
                notes.append(f"Outside the tubes ({len(outside):,}): {some(outside)}.")
        facts = (self._data_facts() | model, self._search_facts() | self._measures())
        tables = self._tables(alpha) | self._plane_tables()
        return summarise(title, facts, regimes, headings, coefficients, tables, notes)

    def table(self, *, stars: bool = True) -> "Summary":
        """Return a compact table with the regimes side by side, in the formats of a summary."""
        from segreg.report.columns import side_by_side

        title = self._design.encoder.formula.text
        return side_by_side(title, [self._columns(None)], self._table_notes(), stars=stars)

    def _repr_html_(self) -> str:
        return str(self.table().as_html())

    @property
    def model(self) -> SimpleNamespace:
        """The names that statsmodels' ``summary_col`` reads."""
        names = list(self.params.index)
        return SimpleNamespace(endog_names=self._design.encoder.response, exog_names=names)

    def _columns(self, name: str | None) -> "list[Column]":
        """Return a table's columns; with a ``name`` for the fit, they stand beside other fits'."""
        from segreg.report.columns import Column

        tidy, columns = self.tidy().set_index("term"), []
        spans = {side: as_text(labels) for side, labels in self._spans().items()}
        whole = {
            "Dep. variable": self._design.encoder.response,
            "Loss": self._problem.loss.name,
            "Objective": number(self.objective),
            "Status": self.status,
        }
        for j, rows in enumerate(np.bincount(self._solution.labels)):
            facts = {side.title(): each[j] for side, each in spans.items() if len(each) == self.k}
            facts |= {"Observations": f"{rows:,}", **(whole if name and j == 0 else {})}
            heading = f"{name} regime {j}" if name else f"Regime {j}"
            heading = name if name and self.k == 1 else heading
            columns.append(Column(heading, tidy[tidy["regime"] == j], facts))
        return columns

    def _table_notes(self) -> list[str]:
        return [*self._search_notes(), *self._coefficient_notes()]

    def _data_facts(self) -> dict[str, str]:
        facts = {"Dep. variable": self._design.encoder.response, "Observations": f"{self.nobs:,}"}
        if dropped := len(self._design.index) - self.nobs:
            facts["Rows dropped"] = f"{dropped:,} (missing values)"
        if self._design.weights_name is not None:
            facts["Weights"] = self._design.weights_name
        if self._problem.norm is not None:
            facts["Distance"] = str(self._problem.norm.ball)
        return facts

    def _search_facts(self) -> dict[str, str]:
        return {
            "Status": self.status,
            "Method": ", ".join(filter(None, [self.method, self.solver])),
            "Loss": self._problem.loss.name + ", on z-scores" * (self._design.deviation != 1),
            "Objective": number(self.objective),
            "Gap": f"{self.gap:.2g}",
        }

    def _plane_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that the loss, the distance or the method adds, by title."""
        problem, tables = self._problem, {}
        if problem.loss.outliers is not None and problem.is_free:
            title = "Each coefficient's range, with its regime's rows still in the widest tube"
            tables[title] = self.coef_ranges()
        if problem.norm is not None:
            title = "Hyperplanes: the sum of these times a row's values is its signed distance"
            tables[title] = self.hyperplanes.T.rename(columns="regime {}".format)
        if (box := self.box) is not None:
            title = "The bound holds in this box (the intercept is at the regressors' medians)"
            tables[title] = box
        return tables

    def _search_notes(self) -> list[str]:
        if self.status != "feasible":
            return []
        unproven = f"Not proven optimal: another fit may have a loss as low as {self.bound:.8g}."
        if self._outcome.stopped:
            return [f"{unproven} The search was stopped by {self._outcome.stopped}."]
        if self.method == "heuristic":
            return [
                "Not proven optimal: local search gives no bound. method='native' or 'milp' may."
            ]
        return [f"{unproven} A time_limit, in seconds, lets the search go on."]

    def _coefficient_notes(self) -> list[str]:
        notes = self._design.encoder.notes
        if self._shared.any():
            notes.append(f"The same in all regimes: {', '.join(self.coef.columns[self._shared])}.")
        if upright := ", ".join(map(str, np.flatnonzero(self._upright))):
            notes.append(f"Parallel to the response's axis, so with no slopes: regime {upright}.")
        elif listed := some(self.params.index[self.params.isna()]):
            notes.append(f"Not identified, being constant or collinear in the regime: {listed}.")
        reasons = [spread.reason for spread in self._spreads]
        for reason in dict.fromkeys(filter(None, reasons)):
            which = [str(j) for j in range(self.k) if reasons[j] == reason]
            where = "" if len(which) == self.k else f" for regime {', '.join(which)}"
            notes.append(f"No standard errors{where}: {reason}.")
        return notes
