"""The result of least-squares segments on a panel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from segreg.data.groups import Groups
from segreg.errors import OptionError
from segreg.inference.break_tests import Tester
from segreg.inference.covariance import CLUSTER, DEFAULT, Spread
from segreg.inference.influence import Influence
from segreg.inference.sample import Sample
from segreg.inference.shared import joint_regime
from segreg.inference.student import change_table
from segreg.kernels.arrays import Floats
from segreg.report.text import some
from segreg.results.segments import SegmentResults

_FEW_ENTITIES, _LAGS = 10, 3
_NEARLY_BALANCED = 0.95


@dataclass(frozen=True, eq=False, repr=False)
class PanelResults(SegmentResults):
    """``SegmentResults`` of entities that share their breaks. docs/panels.md is the guide.

    An entity's errors may be correlated from one regime to the next, so ``cov_params()`` and
    the tests hold the covariance between regimes too.

    Examples
    --------
    >>> import segreg
    >>> from statsmodels.datasets import grunfeld
    >>> df = grunfeld.load_pandas().data
    >>> res = segreg.fit(df, "invest ~ value", k=2, along="year", group="firm")
    >>> type(res).__name__, res.status
    ('PanelResults', 'optimal')
    """

    _groups: Groups

    def __post_init__(self) -> None:
        estimator = self._estimator
        open_to_change = estimator.name == CLUSTER and not estimator.asked and self._design.timed
        if open_to_change and self._has_common_shocks():
            object.__setattr__(self, "_estimator", replace(estimator, keywords={"maxlags": _LAGS}))

    def changes(
        self,
        alpha: float = 0.05,
        *,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Return each coefficient's change at each break, taking the breaks as known.

        By default the fit's own covariance is used. A shared term has no rows.
        """
        if cov_type is not None or cov_kwds or self._estimator.groups is None:
            return super().changes(alpha, cov_type=cov_type, cov_kwds=cov_kwds)
        coef, q = self.coef.to_numpy(), len(self._shared)
        later = np.flatnonzero(np.tile(~self._shared, self.k - 1)) + q
        variances, df = self._covariance, np.minimum(self._df[later], self._df[later - q])
        total = variances[later, later] + variances[later - q, later - q]
        error = np.sqrt((total - 2 * variances[later, later - q]).clip(1e-15 * total))
        columns = change_table(coef.flat[later - q], coef.flat[later], error, df, alpha)
        levels = [self.breaks.to_flat_index()[later // q - 1], self.coef.columns[later % q]]
        return pd.DataFrame(columns, pd.MultiIndex.from_arrays(levels, names=["break", "term"]))

    def _test(
        self, tester: Tester, sample: Sample, trimming: float, most: int, tests: tuple[str, ...]
    ) -> pd.DataFrame:
        if self._design.counts_dates and self._filled < _NEARLY_BALANCED:
            raise OptionError(
                f"Entities have rows on only {self._filled:.0%} of the dates, and their coming "
                "and going would pass for a break. Use k='auto', changes() or a balanced part."
            )
        return super()._test(tester, sample, trimming, most, tests)

    @cached_property
    def _filled(self) -> float:
        """The share of the pairs of an entity and a date that have a row."""
        times, groups = self._design.times, self._groups
        cells = len(groups.labels) * (int(times.max()) + 1)
        return len(pd.unique(times * len(groups.labels) + groups.codes)) / cells

    def _spreads_for(self, cov_type: object, cov_kwds: object) -> list[Spread]:
        # How well a break is placed depends on the noise of dates, which entities do not tell.
        by_dates = cov_type is None and not cov_kwds and self._estimator.groups is not None
        return super()._spreads_for(DEFAULT if by_dates else cov_type, cov_kwds)

    def _influence(self) -> Influence:
        regime = joint_regime(self._problem, self._solution, self._design.times, self._span)
        influence = regime.influence(self._groups.codes)
        return replace(influence, loadings=self._span @ regime.fit.root @ influence.loadings)

    @cached_property
    def _panel_uncertainty(self) -> tuple[Floats, Floats, str | None]:
        """The inner covariance, each coefficient's df, and why there are none if so."""
        size, reason = self._solution.coef.size, self._why_no_inference()
        if reason is None and self._solution.objective <= self._problem.floor:
            reason = "the fit is exact"
        if reason is None and (influence := self._influence()).spare < 1:
            reason = "there are no rows to spare"
        if reason is not None:
            return np.full((size, size), np.nan), np.full(size, np.nan), reason
        to_user = linalg.block_diag(*[self._design.scaling.matrix] * self.k)
        to_user /= np.abs(to_user).max(axis=1, keepdims=True)
        return *self._estimator.of_panel(influence, to_user), None

    @cached_property
    def _uncertainty(self) -> tuple[list[Spread], Floats]:
        if self._estimator.groups is None:
            return super()._uncertainty
        (covariance, df, reason), (k, q) = self._panel_uncertainty, self._solution.coef.shape
        least = np.where(self._identified, df.reshape(k, q), np.inf).min(axis=1)
        blocks = covariance.reshape(k, q, k, q)
        return [Spread(blocks[j, :, j], least[j], reason) for j in range(k)], covariance

    @property
    def _df(self) -> Floats:
        return super()._df if self._estimator.groups is None else self._panel_uncertainty[1]

    @cached_property
    def _covariance(self) -> Floats:
        known = ~np.isnan(self._df)
        return np.where(np.outer(known, known), super()._covariance, np.nan)

    def _describe(self) -> tuple[str, dict[str, str]]:
        facts, groups = super()._describe()[1], self._groups
        count, dates = len(groups.labels), int(self._design.times.max()) + 1
        panel = {"Entities": f"{count:,} ({groups.name})"}
        if self._design.timed:
            panel["Dates"] = f"{dates:,}" + " (unbalanced)" * (self._filled < 1)
        if self._estimator.name == CLUSTER:
            lags = self._estimator.keywords.get("maxlags")
            also = "" if lags is None else f" and date, {lags} lags"
            facts["Covariance"] = f"clustered by {groups.name}{also}"
        return "Panel Break Regression Results", panel | facts

    def _notes(self) -> list[str]:
        notes = super()._notes()
        if self._estimator.groups is None or self._panel_uncertainty[2] is not None:
            return notes
        by_date = "maxlags" in self._estimator.keywords
        df = self._flat(np.where(self._identified.ravel(), self._df, np.inf))
        if lone := some(df.index[df.isna()]):
            what = "entity or date" if by_date else "entity"
            notes.append(f"No standard errors where one {what} decides the estimate: {lone}.")
        if self._estimator.name != CLUSTER or by_date:
            return notes
        if df.min() + 1 < _FEW_ENTITIES:
            notes.append(
                f"Some estimates rest on the equivalent of {df.min() + 1:.1f} entities. Intervals "
                "and p-values allow for that, and are wider than the standard errors suggest."
            )
        if self._has_common_shocks():
            notes.append(
                "Residuals of one date move together, so errors clustered by entity are too "
                "small, most of all the intercept's. cov_kwds={'maxlags': 3} clusters by date too."
            )
        return notes

    def _has_common_shocks(self) -> bool:
        """Return whether dates' mean residuals vary more than independent entities explain."""
        times, scores = self._design.times, self._solution.residuals * self._design.weights
        together, apart = np.bincount(times, scores) ** 2, np.bincount(times, scores**2)
        return bool(together.sum() - apart.sum() > 4 * np.sqrt(2 * apart @ apart))
