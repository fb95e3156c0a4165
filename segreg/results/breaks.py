"""Inference on breaks: whether there are any, when they were, and what changed."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from segreg.data.segments import MinSize
from segreg.errors import OptionError, between, one_of, whole
from segreg.inference import limits
from segreg.inference.break_dates import MOMENTS, margins
from segreg.inference.break_tests import (
    DRAWS,
    METHODS,
    MOST_BREAKS,
    TESTS,
    THRESHOLD_TESTS,
    TRIMMING,
    Tester,
)
from segreg.inference.break_thresholds import Threshold, is_threshold
from segreg.inference.covariance import Spread
from segreg.inference.criteria import Choice
from segreg.inference.sample import Sample
from segreg.inference.sandwich import Sandwich
from segreg.inference.stack import Stack
from segreg.inference.student import change_table
from segreg.kernels.arrays import Ints
from segreg.problem.structures import Segments
from segreg.results.choice import Chosen


@dataclass(frozen=True, eq=False, repr=False)
class BreakInference(Chosen):
    """The part of a result with consecutive regimes that is about their breaks."""

    _segments: Segments
    _min_size: MinSize
    _choice: Choice | None
    _known: bool  # whether the user gave the breaks

    @cached_property
    def is_threshold(self) -> bool:
        """Whether ``along`` is a threshold variable, and not one that grows with time."""
        return is_threshold(self._design)

    def break_tests(
        self,
        *,
        trimming: float = TRIMMING,
        max_breaks: int = MOST_BREAKS,
        tests: str | Iterable[str] | None = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        pvalues: str = "auto",
        draws: int = DRAWS,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Test for breaks at unknown dates, or with Chow's test for those that were given.

        The tests make their own search, so they do not depend on ``k`` or ``min_size``.

        Parameters
        ----------
        trimming
            The shortest regime, as a share of the rows.
        max_breaks
            The most breaks to test for, if the trimming has room for them.
        tests
            Some of "supF", "UDmax", "WDmax", "sequential", "aveF" and "expF"; all by default.
            A threshold also has Hansen's "supLM", which is always bootstrapped.
        cov_type, cov_kwds
            "prewhitened" (the default, whatever the fit's is), "nonrobust", "HC0" or "HAC".
            docs/inference.md lists their keywords.
        pvalues
            "asymptotic", "bootstrap", or "auto" for the bootstrap wherever the limit misleads.
        draws
            The size of the bootstrap, which the fit's ``seed`` makes repeatable.
        alpha
            The level of the critical values and of WDmax's weights.

        Returns
        -------
        DataFrame
            ``statistic`` (not divided by q), ``pvalue``, ``critical`` and ``method`` of each test.

        Examples
        --------
        >>> import segreg
        >>> from statsmodels.datasets import nile
        >>> res = segreg.fit(nile.load_pandas().data, "volume ~ 1", along="year")
        >>> table = res.break_tests(cov_type="HAC", pvalues="asymptotic")
        >>> table.loc[["supF(1)", "supF(2|1)"], "statistic"].round(2).tolist()
        [51.43, 2.03]
        """
        self._require_least_squares("break_tests")
        trimming = between("trimming", trimming, 0, 0.5, open=True)
        most, sandwich = whole("max_breaks", max_breaks, 1), Sandwich.read(cov_type, cov_kwds)
        known = THRESHOLD_TESTS if self.is_threshold else TESTS
        names = known if tests is None else tests
        listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
        chosen = tuple(dict.fromkeys(one_of("tests", name, known) for name in listed))
        alpha = between("alpha", alpha, 0, 1, open=True)
        if "WDmax" in chosen and alpha not in limits.LEVELS and not self._known:
            raise OptionError(
                f"WDmax has weights for alpha in {limits.LEVELS}, not {alpha:g}. Use one of "
                "those, or leave WDmax out of tests=."
            )
        method, draws = one_of("pvalues", pvalues, METHODS), whole("draws", draws, 19)
        tester = Tester(self._options, sandwich, method, draws, alpha)
        return self._test(tester, self._sample(), trimming, most, chosen)

    def break_conf_int(
        self,
        alpha: float = 0.05,
        *,
        method: str = "auto",
        moments: str = "local",
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Return a ``1 - alpha`` confidence interval for each break.

        Parameters
        ----------
        method
            "bai", "hansen" for likelihood-ratio intervals, or "auto": Bai's for dates and
            Hansen's for thresholds, unless ``moments`` asks for Bai's.
        moments
            Which rows' regressors say how visible the change is: those next to the break
            ("local"), each regime's ("regime") or all ("pooled").
        cov_type, cov_kwds
            As in ``break_tests``; by default the fit's own covariance.

        Returns
        -------
        DataFrame
            ``lower`` and ``upper`` in the labels of ``breaks``; whether they were ``clipped`` at
            a neighbouring break or an end; and the ``rows_before`` and ``rows_after`` the break
            that they stand for, unclipped. Those are infinite if the data does not place it.
            A threshold lies between two values, so its ``lower`` is the one below.

        Examples
        --------
        >>> import segreg
        >>> from statsmodels.datasets import nile
        >>> res = segreg.fit(nile.load_pandas().data, "volume ~ 1", along="year")
        >>> res.break_conf_int(cov_type="nonrobust")[["lower", "upper"]].to_numpy().tolist()
        [[1896.0, 1903.0]]
        """
        self._require_least_squares("break_conf_int")
        if self._known:
            raise OptionError(
                "The breaks were given, so they have no intervals. Fit with k= to estimate them."
            )
        alpha = between("alpha", alpha, 0, 1, open=True)
        moments = one_of("moments", moments, MOMENTS)
        if one_of("method", method, ("auto", "bai", "hansen")) == "auto":
            method = "hansen" if self.is_threshold and moments == "local" else "bai"
        cuts, edges, labels = self._segments.cuts, self._edges, self._design.axis.labels
        units, regimes = np.searchsorted(cuts, edges), self._regimes
        if method == "hansen":
            if moments != "local":
                raise OptionError(f"moments={moments!r} needs method='bai'. Leave one out.")
            asked = Sandwich.read(cov_type, cov_kwds).name
            name = self._estimator.name if cov_type is None else asked
            found = [
                Threshold(
                    self._problem,
                    regimes[j : j + 2],
                    cuts[units[j] : units[j + 2] + 1],
                    edges[j + 1],
                ).margins(alpha, name)
                for j in range(self.k - 1)
            ]
        else:
            covariances = [
                np.zeros_like(spread.covariance) if self._is_exact(j) else spread.covariance
                for j, spread in enumerate(self._spreads_for(cov_type, cov_kwds))
            ]
            found = [
                margins(self._problem, regimes[j : j + 2], covariances[j : j + 2], moments, alpha)
                for j in range(self.k - 1)
            ]
        before, after = np.array(found, float).reshape(-1, 2).T
        first = np.searchsorted(cuts, edges[1:-1] - before, side="right") - 1
        last = np.searchsorted(cuts, edges[1:-1] + after)
        lower, upper = np.maximum(first, units[:-2] + 1), np.minimum(last, units[2:] - 1)
        clipped = (lower != first) | (upper != last)
        if method == "hansen":  # its search ends there, so reaching an end is all that it can do
            at_end = (
                (lower == units[:-2] + 1) & (before > 0),
                (upper == units[2:] - 1) & (after > 0),
            )
            clipped |= at_end[0] | at_end[1]
        columns = {
            "lower": labels.take(cuts[lower] - self.is_threshold).to_flat_index(),
            "upper": labels.take(cuts[upper]).to_flat_index(),
            "clipped": clipped,
            "rows_before": before,
            "rows_after": after,
        }
        return pd.DataFrame(columns, self.breaks)

    def changes(
        self,
        alpha: float = 0.05,
        *,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Return each coefficient's change at each break, indexed by break and term.

        ``pvalue`` tests that the ``change`` is zero, taking the breaks as known. ``cov_type`` and
        ``cov_kwds`` are as in ``break_tests``; by default the fit's own covariance is used.

        Examples
        --------
        >>> import segreg
        >>> from statsmodels.datasets import nile
        >>> res = segreg.fit(nile.load_pandas().data, "volume ~ 1", along="year")
        >>> res.changes()["change"].round(1).to_dict()
        {(1899.0, 'Intercept'): -247.8}
        """
        if cov_type is not None or not self._is_quantile_regression:
            self._require_least_squares("changes")
        spreads, matrix = self._spreads_for(cov_type, cov_kwds), self._design.scaling.matrix
        variances = np.array([np.diag(matrix @ each.covariance @ matrix.T) for each in spreads])
        variances[[self._is_exact(j) for j in range(self.k)]] = 0.0
        coef, dfs = self.coef.to_numpy(), np.array([each.df for each in spreads])
        change, total = np.diff(coef, axis=0), variances[1:] + variances[:-1]
        error = np.sqrt(np.where((total > 0) & ~np.isnan(change), total, np.nan))
        df = np.fmin(dfs[1:], dfs[:-1])[:, None]  # as in t_test
        columns = change_table(coef[:-1], coef[1:], error, df, alpha)
        levels = [self.breaks.to_flat_index(), self._design.encoder.terms]
        codes = np.indices(change.shape).reshape(2, -1)
        arrays = [pd.Index(each).take(code) for each, code in zip(levels, codes, strict=True)]
        index = pd.MultiIndex.from_arrays(arrays, names=["break", "term"])
        return pd.DataFrame({name: each.ravel() for name, each in columns.items()}, index)

    def _starts(self) -> pd.Index:
        given = list(self._segments.given)
        return pd.Index(given).sort_values() if given else super()._starts()

    @property
    def _noun(self) -> str:
        return "threshold" if self.is_threshold else "break"

    @property
    def _sample_edges(self) -> Ints:
        return np.cumsum([0, *(len(regime.rows) for regime in self._regimes)])

    def _sample(self) -> Sample:
        to_user = np.asarray(np.linalg.inv(self._design.scaling.matrix), float)
        to_user /= np.abs(to_user).max()
        return Sample.of(self._problem, self._segments.cuts, self._design.times, to_user)

    def _test(
        self, tester: Tester, sample: Sample, trimming: float, most: int, tests: tuple[str, ...]
    ) -> pd.DataFrame:
        facts = {"covariance": str(tester.sandwich), "q": sample.q, "alpha": tester.alpha}
        if not self._known:
            if self.is_threshold and tester.method == "auto":  # the limit depends on the data
                tester = replace(tester, method="bootstrap")
            rows, heading = tester.table(sample, trimming, most, tests), f"trimming {trimming:.3g}"
            facts["trimming"] = trimming
        elif self.k > 1:
            rows, heading = {"Chow": tester.chow(sample, self._sample_edges)}, "known breaks"
        else:
            raise OptionError("breaks=[] gives no date to test. Fit with k=1 to test all dates.")
        columns = ["statistic", "pvalue", "critical", "method"]
        table = pd.DataFrame(list(map(asdict, rows.values())), pd.Index(list(rows)), columns)
        table.attrs.update(facts)
        return table.rename_axis(index="test", columns=f"{heading}, not divided by q")

    def _is_exact(self, j: int) -> bool:
        regime = self._regimes[j]
        rounding = len(regime.rows) * self._problem.resolution**2
        return regime.spare > 0 and regime.variance * regime.spare <= rounding

    def _require_least_squares(self, method: str) -> None:
        if not self._problem.is_least_squares:
            raise OptionError(
                f"{method}() is valid only for plain least squares in each regime. Fit with "
                "loss='squares', and without constraints or shared terms."
            )

    def _spreads_for(self, cov_type: object, cov_kwds: object) -> list[Spread]:
        """Return the fit's own covariances, or the ones asked for."""
        sandwich = Sandwich.read(cov_type, cov_kwds)
        if cov_type is None:
            return self._spreads
        sample = self._sample()
        stack = Stack.of(sample, sample.residuals[None], self._sample_edges[None])
        spreads, parts = [], np.split(np.arange(sample.n), stack.runs.starts[1:])
        for regime, rows, matrix in zip(
            self._regimes, parts, sandwich.estimate(stack), strict=True
        ):
            known, root = regime.fit.identified, regime.fit.root
            if len(rows) < sandwich.fewest_rows(sample.take(rows)):
                spreads.append(Spread.unknown(len(known), "there are no rows to spare"))
            else:
                spreads.append(Spread(root @ matrix[np.ix_(known, known)] @ root.T, np.inf))
        return spreads
