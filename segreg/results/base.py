"""What every result has, whatever its structure."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from segreg.errors import between
from segreg.inference.selection import criterion
from segreg.problem.problem import Problem
from segreg.problem.structures import Clusters, Segments
from segreg.report.text import as_text, number
from segreg.results.figures import Figures
from segreg.solve.options import Options
from segreg.solve.run import solve_quickly

if TYPE_CHECKING:
    import xarray as xr
    from statsmodels.iolib.summary import Summary

    from segreg.report.columns import Column


@dataclass(frozen=True, eq=False, repr=False)
class Results(Figures):
    """A fitted model, as ``segreg.fit`` returns it. docs/results.md lists its attributes.

    Examples
    --------
    >>> import segreg
    >>> from statsmodels.datasets import nile
    >>> res = segreg.fit(nile.load_pandas().data, "volume ~ 1", along="year")
    >>> res.coef.round(1).to_dict()
    {'Intercept': {0: 1097.8, 1: 850.0}}
    >>> res.status
    'optimal'
    """

    _options: Options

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
    def _spans(self) -> dict[str, pd.Index]:
        """Return the columns of ``regimes`` that say where each regime lies."""

    @abstractmethod
    def _notes(self) -> list[str]:
        """Return what a reader of the summary should know about this structure's fit."""

    @property
    def nobs(self) -> int:
        """The number of rows that were fitted."""
        return len(self._design.y)

    @property
    def labels(self) -> pd.Series:
        """Each fitted row's regime, from 0 to ``k - 1``, in the input's order."""
        return self._design.series(self._solution.labels, "regime")

    @property
    def regimes(self) -> pd.DataFrame:
        """One row per regime, with its extent, number of rows and loss.

        The losses add up to the objective, or, where only one distance counts, are each
        regime's own largest.
        """
        return self._by_regime

    @property
    def _by_regime(self) -> pd.DataFrame:
        loss, members = self._problem.loss, self._solution.members()
        distances = loss.distances(self._solution.residuals)
        terms = loss.row_weights(distances, self._problem.weights) * distances**loss.power
        losses = [terms[rows].sum() for rows in members]
        if loss.outliers is not None:  # each regime's own tube, around the rows that count
            losses = list(map(loss.of_width, self._widths("regimes")[0]))
        columns = {name: labels.to_flat_index() for name, labels in self._spans().items()}
        sizes = {"nobs": list(map(len, members)), "loss": list(map(self._outer, losses))}
        return pd.DataFrame({**columns, **sizes}, self._regime_index)

    @property
    def objective(self) -> float:
        """The loss on all rows."""
        return self._outer(self._solution.objective)

    @property
    def bound(self) -> float:
        """A value that no fit's loss is below."""
        return self._outer(self._solution.bound)

    @property
    def gap(self) -> float:
        """``(objective - bound) / objective``."""
        return self._solution.gap

    @property
    def status(self) -> str:
        """``"optimal"`` if no fit is better, ``"optimal_within_bounds"`` or ``"feasible"``."""
        return self._solution.status

    @property
    def box(self) -> pd.DataFrame | None:
        """The range of each coefficient that ``bound`` holds for; None if it holds for all.

        The intercept's range is for the fitted value where each regressor is at its median.
        Under a norm, only the ``offset`` has one: a plane's distance from the medians.
        """
        if (box := self._solution.claim.box) is None:
            return None
        scaling = self._design.scaling
        if self._problem.norm is not None:
            ends = [[-box.radius * self._design.length, box.radius * self._design.length]]
            return pd.DataFrame(ends, pd.Index(["offset"], name="term"), ["lower", "upper"])
        units = scaling.y_scale / scaling.x_scale
        centre, radius = box.centre * units + scaling.offset, box.radius * units
        terms = pd.Index(self._design.encoder.terms, name="term")
        return pd.DataFrame({"lower": centre - radius, "upper": centre + radius}, terms)

    @property
    def method(self) -> str:
        """The method that found the fit."""
        return self._outcome.method

    @property
    def solver(self) -> str | None:
        """The solver that the method used, if any."""
        return self._outcome.solver

    @property
    def resid(self) -> pd.Series:
        """The response less its fitted value."""
        return self._design.series(self._vertical * self._design.scaling.y_scale, "resid")

    @property
    def distances(self) -> pd.Series:
        """Each row's distance from its regime's fit, in the units of the loss."""
        return self._design.series(
            np.abs(self._solution.residuals) * self._design.length, "distance"
        )

    @property
    def fittedvalues(self) -> pd.Series:
        """Each row's value under its own regime."""
        inner = self._design.y - self._vertical
        if not self._problem.loss.is_squares and self._problem.norm is None:
            # The residual of a gross value holds none of the fit's digits.
            inner = (self._problem.x * self._solution.coef[self._solution.labels]).sum(axis=1)
        fitted = self._design.scaling.outer_y(inner)
        return self._design.series(fitted, self._design.encoder.response)

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals."""
        return self._inner_ssr * self._design.scaling.y_scale**2 * self._design.weight_scale

    @property
    def rsquared(self) -> float:
        """The share of variance explained; uncentred without an intercept, as in statsmodels."""
        y, weights = self._design.y, self._design.weights
        centre = np.average(y, weights=weights) if self._design.scaling.constant.any() else 0.0
        total = float(weights @ (y - centre) ** 2)
        exact = total <= weights.sum() * self._design.resolution**2
        return math.nan if exact else 1 - self._inner_ssr / total

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, counting each break and the variance."""
        return self._outer_score(criterion(self._problem, "bic", self.k, self._inner_ssr))

    @cached_property
    def gcod(self) -> float:
        """The share of the loss of one constant that the fit saves."""
        return self._saving(self._baseline(self._constants(), 1))

    @cached_property
    def gcod_regimes(self) -> float:
        """The share that it saves of the loss of the best ``k`` constants in its structure."""
        return self._saving(self._baseline(self._constants(), self.k))

    def summary(self, alpha: float = 0.05) -> "Summary":
        """Return a statsmodels ``Summary``, with ``1 - alpha`` confidence intervals."""
        from segreg.report.summary import summarise

        alpha = between("alpha", alpha, 0, 1, open=True)
        title, model = self._describe()
        left = {"Dep. variable": self._design.encoder.response, "Observations": f"{self.nobs:,}"}
        if dropped := len(self._design.index) - self.nobs:
            left["Rows dropped"] = f"{dropped:,} (missing values)"
        if self._design.weights_name is not None:
            left["Weights"] = self._design.weights_name
        if self._problem.norm is not None:
            left["Distance"] = str(self._problem.norm.ball)
        right = {
            "Status": self.status,
            "Method": ", ".join(filter(None, [self.method, self.solver])),
            "Loss": self._problem.loss.name + ", on z-scores" * (self._design.deviation != 1),
            "Objective": number(self.objective),
            "Gap": f"{self.gap:.2g}",
        }
        statistic = "z" if np.isinf(self._df).any() else "t"
        shown = [
            "coef",
            "std err",
            statistic,
            f"P>|{statistic}|",
            f"[{alpha / 2:g}",
            f"{1 - alpha / 2:g}]",
        ]
        table = self.tidy(alpha).set_axis(["regime", "term", *shown], axis=1)
        spans = {name: as_text(labels) for name, labels in self._spans().items()}
        headings = [
            ": ".join(
                filter(None, [f"Regime {j}", " to ".join(each[j] for each in spans.values())])
            )
            for j in range(self.k)
        ]
        notes = [
            *self._search_notes(),
            *self._solution.claim.notes,
            *self._notes(),
            *self._coefficient_notes(),
        ]
        facts = ({**left, **model}, {**right, **self._measures()})
        regimes = self._by_regime.assign(**spans)
        tables = self._tables(alpha)
        if self._problem.loss.outliers is not None:
            regimes["support rows"] = np.bincount(self.support, minlength=self.k)
            notes += self._outlier_notes()
            if self._problem.is_free:
                ranges = self.coef_ranges()
                tables[
                    "Each coefficient's range, with its regime's rows still in the widest tube"
                ] = ranges
        if self._problem.norm is not None:
            tables["Hyperplanes: the sum of these times a row's values is its signed distance"] = (
                self.hyperplanes.T.rename(columns="regime {}".format)
            )
        if (box := self.box) is not None:
            tables["The bound holds in this box (the intercept is at the regressors' medians)"] = (
                box
            )
        return summarise(title, facts, regimes, headings, table, tables, notes)

    def table(self, *, stars: bool = True) -> "Summary":
        """Return a compact table with the regimes side by side, in the formats of a summary."""
        from segreg.report.columns import side_by_side

        columns, notes = self._columns(None), [*self._search_notes(), *self._coefficient_notes()]
        return side_by_side(self._design.encoder.formula.text, columns, notes, stars=stars)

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

    def to_xarray(self) -> "xr.Dataset":
        """Return coefficients over (regime, term), and labels and residuals over the rows."""
        import xarray as xr

        dims, labels = ("regime", "term"), self.labels
        taken = (None, *dims, "coef", "bse", "labels", "fittedvalues", "resid", *self._by_regime)
        row = "obs" if labels.index.name in taken else str(labels.index.name)
        dataset = xr.Dataset(
            {
                "coef": (dims, self.coef.to_numpy()),
                "bse": (dims, self._inference()["std_error"].reshape(self.k, -1)),
                **{str(name): ("regime", each.array) for name, each in self._by_regime.items()},
                "labels": (row, labels.to_numpy()),
                "fittedvalues": (row, self.fittedvalues.to_numpy()),
                "resid": (row, self.resid.to_numpy()),
            },
            coords={"regime": np.arange(self.k), "term": self._design.encoder.terms},
            attrs={"objective": self.objective, "bound": self.bound, "status": self.status},
        )
        if self._design.grid is not None:
            grid, rows = self._design.grid.avoiding(taken), np.sort(self._design.rows)
            over = {name: dataset[name].to_numpy() for name in ("labels", "fittedvalues", "resid")}
            spread = {name: grid.spread(each, rows) for name, each in over.items()}
            return dataset.drop_dims(row).assign(spread)
        if isinstance(labels.index, pd.MultiIndex):
            return dataset.assign_coords(xr.Coordinates.from_pandas_multiindex(labels.index, row))
        return dataset.assign_coords({row: labels.index})

    @property
    def _inner_ssr(self) -> float:
        return float(self._design.weights @ self._vertical**2)

    def _outer(self, loss: float) -> float:
        return self._design.outer_loss(loss, self._problem.loss.power)

    def _outer_score(self, score: float) -> float:
        """Return a criterion of the form ``n log(ssr) + ...`` in the user's units."""
        design = self._design
        shift = 2 * math.log(design.scaling.y_scale) + math.log(design.weight_scale)
        return score + int(np.count_nonzero(design.weights)) * shift

    def _constants(self) -> Problem:
        """Return the problem with a constant in place of the regressors."""
        return replace(self._problem, x=np.ones((self.nobs, 1)), norm=None)

    def _baseline(self, problem: Problem, k: int) -> float:
        """Return the least loss of a simpler problem, without the user's constraints."""
        whole = Segments.at(np.array([0, self.nobs])) if problem.norm is None else Clusters()
        structure = whole if k == 1 else problem.structure
        free = replace(problem, structure=structure, restrictions=None, edits=None)
        return solve_quickly(free, k, self._options).objective

    def _saving(self, baseline: float) -> float:
        """Return the share saved of the constants' loss, which is given at vertical distance."""
        flat = self._problem.factors(np.zeros_like(self._solution.coef))[0]
        baseline /= float(flat) ** self._problem.loss.power
        return (
            1 - self._solution.objective / baseline if baseline > self._problem.floor else math.nan
        )

    def _outlier_notes(self) -> list[str]:
        outside = self.outliers
        listed = ", ".join(as_text(outside[:8])) + ", ..." * (len(outside) > 8)
        return [f"Outside the tubes ({len(outside):,}): {listed}."] * (len(outside) > 0)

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
        elif unknown := list(self.params.index[self.params.isna()]):
            listed = ", ".join(unknown[:8]) + (", ..." if len(unknown) > 8 else "")
            notes.append(f"Not identified, being constant or collinear in the regime: {listed}.")
        reasons = [spread.reason for spread in self._spreads]
        for reason in dict.fromkeys(filter(None, reasons)):
            which = [str(j) for j in range(self.k) if reasons[j] == reason]
            where = "" if len(which) == self.k else f" for regime {', '.join(which)}"
            notes.append(f"No standard errors{where}: {reason}.")
        return notes
