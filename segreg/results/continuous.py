"""The result of a continuous fit."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from segreg.data.continuous import Ruler
from segreg.data.segments import MinSize
from segreg.errors import DataError, OptionError, between, whole
from segreg.inference.break_tests import DRAWS
from segreg.inference.covariance import Spread
from segreg.inference.criteria import Choice
from segreg.inference.kinks import Kinks
from segreg.inference.no_kink import KinkTester
from segreg.inference.regimes import Regime, split_regimes
from segreg.inference.sample import Sample
from segreg.inference.sandwich import Sandwich
from segreg.inference.student import change_table
from segreg.kernels.arrays import Bools, Floats
from segreg.problem.continuous import Continuous
from segreg.report.text import as_text
from segreg.results.choice import Chosen

if TYPE_CHECKING:
    from segreg.milp.frozen import Turns

_TRIMMING = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class ContinuousResults(Chosen):
    """``Results`` whose regimes meet at knots. docs/continuous.md is the guide.

    Examples
    --------
    >>> import numpy as np, pandas as pd, segreg
    >>> df = pd.DataFrame({"x": np.arange(20.0)}).assign(y=lambda d: abs(d.x - 7.25))
    >>> res = segreg.fit(df, "y ~ x", structure="continuous", along="x")
    >>> res.breaks.round(6).tolist(), res.coef["x"].round(6).tolist()
    ([7.25], [-1.0, 1.0])
    """

    _structure: Continuous
    _min_size: MinSize
    _choice: Choice | None

    def __repr__(self) -> str:
        return (
            f"<ContinuousResults: {self._design.encoder.formula.text}, k={self.k}, along "
            f"{self._design.axis.name}, knots {self._brief(self.breaks)}, {self.status}>"
        )

    @property
    def breaks(self) -> pd.Index:
        """The knots, as numbers or dates. On periods, the first that is not before each knot."""
        return self._ruler.outer(self._kinks.knots)

    @property
    def knots(self) -> pd.Series:
        """The knots as values of the axis's term, at which the lines of ``coef`` cross."""
        return pd.Series(self._ruler.in_term(self._kinks.knots), self.breaks, name=self._along_term)

    @property
    def gcod_regimes(self) -> float:
        """The same as ``gcod``: constants that meet are one constant."""
        return self.gcod

    def break_conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a ``1 - alpha`` profile-likelihood interval for each knot.

        Returns
        -------
        DataFrame
            ``lower`` and ``upper`` in the type of ``breaks``; whether they were ``clipped`` at a
            neighbouring knot or an end; and the knot's ``std_error`` in the units of its term.

        Examples
        --------
        >>> import segreg
        >>> from statsmodels.datasets import nile
        >>> flow = nile.load_pandas().data
        >>> res = segreg.fit(flow, "volume ~ year", k=2, structure="continuous", along="year")
        >>> res.break_conf_int()[["lower", "upper"]].round().to_numpy().tolist()
        [[1895.0, 1949.0]]
        """
        alpha, kinks = between("alpha", alpha, 0, 1, open=True), self._kinks
        if self._known:
            raise OptionError(
                "The knots were given, so they have no intervals. Fit with k= to estimate them."
            )
        if self.k > 1 and (reason := self._why_no_intervals):
            raise OptionError(f"The knots have no valid intervals, because {reason}.")
        each = range(self.k - 1)
        ends = np.reshape([kinks.interval(j, alpha) for j in each], (-1, 2))
        errors = np.nan_to_num([kinks.knot_error(j) for j in each], nan=0.0, posinf=np.inf)
        columns = {
            "lower": self._ruler.outer(ends[:, 0]),
            "upper": self._ruler.outer(ends[:, 1]),
            "clipped": (ends == np.reshape([kinks.limits(j) for j in each], (-1, 2))).any(axis=1),
            "std_error": errors * self._design.scaling.x_scale[self._structure.slope],
        }
        return pd.DataFrame(columns, self.breaks)

    def break_tests(
        self, *, trimming: float = _TRIMMING, draws: int = DRAWS, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Test a straight line against a kink at an unknown place.

        The test allows for serial correlation and unequal variances. It makes its own search, so
        it does not depend on ``k``, ``breaks``, ``min_size`` or ``coef_bounds``.

        Parameters
        ----------
        trimming
            The share of the rows at each end in which no knot is tried.
        draws
            The size of the bootstrap, which the fit's ``seed`` makes repeatable.
        alpha
            The level of the critical value.

        Returns
        -------
        DataFrame
            ``statistic``, ``pvalue``, ``critical`` and ``method``, in the row ``supF(1)``.

        Examples
        --------
        >>> import segreg
        >>> from statsmodels.datasets import nile
        >>> flow = nile.load_pandas().data
        >>> res = segreg.fit(flow, "volume ~ year", k=1, structure="continuous", along="year")
        >>> res.break_tests()["pvalue"].to_dict()
        {'supF(1)': 0.015}
        """
        trimming = between("trimming", trimming, 0, 0.5, open=True)
        draws, alpha = whole("draws", draws, 19), between("alpha", alpha, 0, 1, open=True)
        problem, structure, rows = self._problem, self._structure, self._structure.rows
        whole_axis = np.array([0, self.nobs])
        sample = Sample.of(problem, whole_axis, self._design.times, np.eye(problem.x.shape[1]))
        tester = KinkTester(self._options, Sandwich(), draws=draws, alpha=alpha)
        found = tester.no_kink(sample, structure.axis[rows], problem.weights[rows] ** 0.5, trimming)
        table = pd.DataFrame([asdict(found)], pd.Index(["supF(1)"], name="test"))
        table.attrs.update(trimming=trimming, alpha=alpha)
        return table

    def changes(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the change of slope at each knot, indexed by break and term.

        Standard errors allow for the knots being estimated. ``pvalue`` takes it that there is a
        knot, so it cannot show that there is one: ``break_tests`` does.

        Examples
        --------
        >>> import segreg
        >>> from statsmodels.datasets import nile
        >>> flow = nile.load_pandas().data
        >>> res = segreg.fit(flow, "volume ~ year", k=2, structure="continuous", along="year")
        >>> res.changes()["change"].round(1).tolist()
        [8.9]
        """
        k, q = self._solution.coef.shape
        column, scaling, spread = self._structure.slope, self._design.scaling, self._kinks.spread
        slopes, steps = self.coef[self._along_term].to_numpy(), np.diff(np.eye(k), axis=0)
        variances = np.diag(steps @ spread.covariance[column::q, column::q] @ steps.T)
        error = np.sqrt(np.where(variances > 0, variances, np.nan)) * scaling.matrix[column, column]
        columns = change_table(slopes[:-1], slopes[1:], error, spread.df, alpha)
        levels = [self.breaks, [self._along_term] * (k - 1)]
        return pd.DataFrame(columns, pd.MultiIndex.from_arrays(levels, names=["break", "term"]))

    @property
    def _along_term(self) -> str:
        """The column of ``coef`` that is the slope along the axis."""
        return self._design.encoder.terms[self._structure.slope]

    @property
    def _known(self) -> bool:
        return self._structure.given is not None

    @property
    def _ruler(self) -> Ruler:
        return Ruler(self._design, self._structure.slope)

    @cached_property
    def _kinks(self) -> Kinks:
        times = self._design.times
        return Kinks(self._problem, self._structure, self._solution, times, self._estimator)

    @property
    def _why_no_intervals(self) -> str | None:
        return None if self._kinks.is_exact else self._kinks.spread.reason

    @cached_property
    def _regimes(self) -> list[Regime]:
        """Each regime with only its own line, as it spends no rows on the shared terms."""
        lines = replace(self._problem, x=self._problem.x[:, self._structure.line])
        return split_regimes(lines, self._solution, self._design.times)

    @cached_property
    def _undetermined(self) -> list[tuple[Bools, Floats]]:
        return self._kinks.undetermined

    def _estimate_spreads(self) -> list[Spread]:
        return self._kinks.spread.by_regime(self.k)

    @cached_property
    def _uncertainty(self) -> tuple[list[Spread], Floats]:
        return self._estimate_spreads(), self._kinks.spread.covariance

    @cached_property
    def _covariance(self) -> Floats:
        """The covariance of ``coef.ravel()``; what the user fixed has none."""
        return np.where(self._fixed | self._fixed[:, None], np.nan, super()._covariance)

    @property
    def _fixed(self) -> Bools:
        """Which of ``coef.ravel()`` have equal bounds."""
        fixed, limits = np.zeros(self._solution.coef.shape, bool), self._problem.restrictions
        if limits is not None:
            to_inner = np.kron(np.eye(self.k), np.linalg.inv(self._design.scaling.matrix))
            fixed.flat[np.abs(limits.matrix[limits.equal] @ to_inner).argmax(axis=1)] = True
        return (fixed | (fixed.any(axis=0) & self._shared)).ravel()

    def _route(self, frame: pd.DataFrame, x: Floats) -> Floats:
        regimes = self._kinks.knots.searchsorted(x[:, self._structure.slope], side="right")
        return np.where(np.isnan(x[:, [self._structure.slope]]), np.nan, np.eye(self.k)[regimes])

    def _describe(self) -> tuple[str, dict[str, str]]:
        return "Continuous Piecewise Regression Results", {
            "Order": self._design.axis.name,
            **self._size_facts("knots" if self._known else None),
            "Covariance": str(self._estimator),
        }

    def _marks(self) -> tuple[pd.Index, tuple[pd.Index, pd.Index] | None]:
        if self._known or self._why_no_intervals:
            return self.breaks, None
        intervals = self.break_conf_int()
        return self.breaks, (pd.Index(intervals["lower"]), pd.Index(intervals["upper"]))

    def _turns(self, decisions: set[str]) -> "Turns | None":
        turns = super()._turns(decisions)
        return turns and turns._replace(at=self.breaks.to_numpy(), room=None)

    @cached_property
    def _headline(self) -> tuple[pd.DataFrame | None, str]:
        """The summary's test of no kink, if there is one, and the note that goes with it."""
        try:
            table = self.break_tests()
        except DataError as error:
            return None, f"No test of no kink: {error}"
        return table, (
            f"supF(1) tests a straight line against one kink, with trimming {_TRIMMING}. It "
            "allows for serial correlation and unequal variances."
        )

    def _tables(self, alpha: float) -> dict[str, pd.DataFrame]:
        tables = {}
        if self.k > 1:
            title, changes = "Knots", self.changes(alpha)
            knots = pd.DataFrame(index=pd.Index(self._brief(self.breaks), name="knot"))
            if not (self._known or self._why_no_intervals):
                title += f", with {100 * (1 - alpha):g}% intervals"
                intervals = self.break_conf_int(alpha)
                for end in ("lower", "upper"):
                    knots[end] = self._brief(pd.Index(intervals[end]))
                if intervals["clipped"].any():
                    knots["note"] = np.where(intervals["clipped"], "clipped", "")
            knots["slope change"] = changes["change"].to_numpy()
            knots["std err"] = changes["std_error"].to_numpy()
            tables[title] = knots.dropna(axis=1, how="all")
        return tables | self._test_tables(self._headline[0], "kink")

    def _notes(self) -> list[str]:
        structure, noun = self._structure, None if self._known else "knot"
        notes = self._size_notes(structure.segments, self._solution.labels[structure.rows], noun)
        if self.k > 1 and not self._kinks.spread.reason:
            knots = "take the knots as given" if self._known else "allow for estimated knots"
            notes.append(
                f"Standard errors {knots}. A p-value tests whether a coefficient is zero, not "
                "whether it changed."
            )
        if fixed := ", ".join(self.params.index[self._fixed[self._distinct]]):
            notes.append(f"Fixed by coef_bounds, and so with no standard error: {fixed}.")
        return [*notes, self._headline[1]]

    def _brief(self, places: pd.Index) -> list[str]:
        """Return places on the axis with no more digits than a reader can use."""
        values = self._design.axis.values
        if isinstance(places, pd.DatetimeIndex):
            return as_text(places.tz_localize(None).round("D" if values.is_normalized else "s"))
        if places.dtype.kind == "f":
            digits = 5 - int(np.floor(np.log10(float(values[-1]) - float(values[0]))))
            places = places.map(lambda place: round(place, digits) if digits > 0 else place)
        return as_text(places)
