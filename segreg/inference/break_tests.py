"""Tests for breaks, with p-values from their limit distributions or from a bootstrap."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import special

from segreg.errors import DataError, OptionError
from segreg.inference import limits
from segreg.inference.break_statistics import (
    averages,
    drawn_splits,
    f_statistic,
    largest_score,
    observed_splits,
)
from segreg.inference.sample import Sample
from segreg.inference.sandwich import Sandwich
from segreg.inference.stack import Stack
from segreg.kernels.arrays import Floats, Ints
from segreg.search.budget import SECOND
from segreg.solve.options import Options

TRIMMING, MOST_BREAKS, DRAWS = 0.15, 5, 199
TESTS = ("supF", "UDmax", "WDmax", "sequential", "aveF", "expF")
THRESHOLD_TESTS = (*TESTS, "supLM")
METHODS = ("auto", "asymptotic", "bootstrap")
QUICK_WORK = 0.04 * SECOND
_LONG_REGIME = 100  # independent dates per coefficient, from which the limit is close enough
_MOST_DRIFT = 0.1
_DRAWN_ROWS = 1000


@dataclass(frozen=True)
class Verdict:
    """One test's row of the table; ``method`` says where its p-value came from."""

    statistic: float
    pvalue: float
    critical: float
    method: str


@dataclass(frozen=True)
class Tester:
    """How to test: the covariance, the source of p-values, the level, and each search's work."""

    options: Options
    sandwich: Sandwich
    method: str = "auto"
    draws: int = DRAWS
    alpha: float = 0.05
    work: float = 0.5 * SECOND

    def table(
        self, sample: Sample, trimming: float, most: int, tests: tuple[str, ...]
    ) -> dict[str, Verdict]:
        """Return the ``tests`` for up to ``most`` unknown breaks, or as many as have room."""
        size = self._size(sample, trimming)
        if trimming >= 0.1:  # with one more, the regimes would have no room to move
            most = min(most, limits.most_breaks(trimming))
        most = sample.segments(size).capacity(most + 1) - 1
        if most < 1:
            raise DataError(
                f"No break leaves {size:,} rows on both sides, as rows of one date or value stay "
                "together. Use a smaller trimming."
            )
        scores = {"supLM": self._score_test(sample, size)} if "supLM" in tests else {}
        if tests == ("supLM",):
            return scores
        if not {"supF", "UDmax", "WDmax", "sequential"} & set(tests):
            most = 1
        splits, proven = observed_splits(sample, size, most, self.options, self.work)
        rows = {}
        if tests != ("sequential",):
            rows = self._against_none(sample, trimming, splits, tests)
        for breaks in range(1, most if "sequential" in tests else 0):
            edges = splits[breaks - 1][0]
            rows[f"supF({breaks + 1}|{breaks})"] = self.one_more(
                sample, edges, lambda _: size, trimming
            )
        sure = {f"supF({m + 1})": each for m, each in enumerate(proven)}
        sure |= {f"supF({m + 2}|{m + 1})": each for m, each in enumerate(proven)}
        sure |= dict.fromkeys(("UDmax", "WDmax"), all(proven))
        return {
            name: row if sure.get(name, True) else replace(row, method=f"{row.method}, unproven")
            for name, row in (scores | rows).items()
        }

    def one_more(
        self, sample: Sample, edges: Ints, size_of: Callable[[Sample], int], trimming: float
    ) -> Verdict:
        """Test the breaks at ``edges`` against one more, at least ``size_of(regime)`` from them."""
        regimes = [sample.take(np.arange(a, b)) for a, b in pairwise(edges)]
        sized = [(each, size_of(each)) for each in regimes if each.q]
        roomy = [(each, size) for each, size in sized if each.segments(size).capacity(2) == 2]
        if not roomy:
            return Verdict(0.0, 1.0, math.nan, "no room")
        statistic = 0.0
        for regime, size in roomy:
            best = observed_splits(regime, size, 1, self.options, self.work)[0][0]
            statistic = max(statistic, self._f(regime, regime.residuals[None], best)[0])
        unsettled = any(_is_unsettled(each, size) for each, size in roomy)
        if not self._bootstraps(unsettled, trimming, sample.q, 1):
            law = limits.Limit.of(limits.key("supF"), trimming, sample.q, len(regimes))
            return self._from_limit(statistic, law)
        rng = np.random.default_rng([self.options.seed, len(regimes)])
        drawn = [self._draw(each, size, 1, False, rng)[0] for each, size in roomy]
        return self._from_draws(statistic, np.max(drawn, axis=0))

    def chow(self, sample: Sample, edges: Ints) -> Verdict:
        """Test known breaks, all together."""
        shortest, needed = int(np.diff(edges).min()), self.sandwich.fewest_rows(sample)
        if shortest < needed or sample.n <= sample.q * (len(edges) - 1):
            raise DataError(
                f"A regime of {shortest:,} rows is too short for a test with this covariance "
                f"({self.sandwich}), which needs {max(needed, sample.q + 1):,}. "
                "cov_type='nonrobust' with cov_kwds={'pooled': True} needs the fewest."
            )
        size = int(Stack.of(sample, sample.residuals[None], edges[None]).ranks.sum())
        if (restrictions := size - sample.q) == 0:
            raise DataError(
                "The formula's own terms already allow for these breaks, so there is nothing to "
                "test. Drop the dummies that mark them."
            )
        statistic = float(self._f(sample, sample.residuals[None], edges[None])[0])
        if self.method == "bootstrap" or (self.method == "auto" and _is_short(sample, shortest)):
            rng = np.random.default_rng(self.options.seed)
            small, edges = sample.thin(edges, max(_DRAWN_ROWS, 30 * sample.q), rng)
            batches = small.resample(self.draws, rng)
            drawn = [self._f(small, y, np.tile(edges, (len(y), 1))) for y in batches]
            return self._from_draws(statistic, np.concatenate(drawn))
        df, scale = (restrictions, sample.n - size), restrictions / (len(edges) - 2)
        critical = scale * special.fdtri(*df, 1 - self.alpha)
        return Verdict(statistic, special.fdtrc(*df, statistic / scale), critical, "F")

    def _against_none(
        self, sample: Sample, trimming: float, splits: list[Ints], tests: tuple[str, ...]
    ) -> dict[str, Verdict]:
        size, most, q = self._size(sample, trimming), len(splits), sample.q
        averaged = bool({"aveF", "expF"} & set(tests))
        values = self._statistics(sample, sample.residuals[None], size, splits, averaged)
        bootstrap = self._bootstraps(_is_unsettled(sample, size), trimming, q, most)
        if bootstrap:
            rng = np.random.default_rng(self.options.seed)
            values = np.hstack([values, self._draw(sample, size, most, averaged, rng)])
        sups, counts = values[:most], range(1, most + 1)
        if limits.covers(trimming, q, most):
            laws = (limits.Limit.of(limits.key("supF", m), trimming, q) for m in counts)
            critical = np.array([law.critical(self.alpha) for law in laws])
        else:
            critical = np.quantile(sups[:, 1:], 1 - self.alpha, axis=1, method="higher")
        found = [(f"supF({m})", "supF", m, sups[m - 1]) for m in counts]
        found.append(("UDmax", "UDmax", most, sups.max(axis=0)))
        found.append(("WDmax", "WDmax", most, limits.weighted_max(sups, critical.clip(1e-9, 1e99))))
        if averaged:
            found += [("aveF", "aveF", 1, values[-2]), ("expF", "expF", 1, values[-1])]
        return {
            name: self._from_draws(row[0], row[1:])
            if bootstrap
            else self._from_limit(
                row[0], limits.Limit.of(limits.key(test, breaks, self.alpha), trimming, q)
            )
            for name, test, breaks, row in found
            if test in tests
        }

    def _score_test(self, sample: Sample, size: int) -> Verdict:
        """Test no threshold against one. No table holds the law, so it is always bootstrapped."""
        rng = np.random.default_rng(self.options.seed)
        small, fewer = _thinned(sample, size, 1, rng)
        drawn = [largest_score(small, y, fewer) for y in small.resample(self.draws, rng)]
        statistic = largest_score(sample, sample.residuals[None], size)[0]
        return self._from_draws(statistic, np.concatenate(drawn))

    def _size(self, sample: Sample, trimming: float) -> int:
        size, needed = int(trimming * sample.n + 1e-9), self.sandwich.fewest_rows(sample)
        needed = max(needed, sample.q + 1)
        if sample.q == 0:
            raise DataError("The rows identify no coefficient, so there is none to test.")
        if size < needed:
            share = math.ceil(100 * needed / sample.n) / 100
            remedy = f"Use trimming={share:g} or more." if share < 0.5 else "It needs more dates."
            raise DataError(
                f"trimming={trimming:g} leaves regimes of {size:,} rows, but this test needs "
                f"{needed:,}. {remedy}"
            )
        return size

    def _f(self, sample: Sample, y: Floats, edges: Ints) -> Floats:
        return f_statistic(sample, y, edges, self.sandwich)

    def _statistics(
        self, sample: Sample, y: Floats, size: int, splits: list[Ints], averaged: bool
    ) -> Floats:
        """Return supF(1), supF(2), ... and perhaps aveF and expF, with a column per response."""
        rows = [self._f(sample, y, edges) for edges in splits]
        if averaged:
            rows.extend(averages(sample, y, size, splits[0], self.sandwich))
        return np.array(rows)

    def _draw(
        self, sample: Sample, size: int, most: int, averaged: bool, rng: np.random.Generator
    ) -> Floats:
        """Return the statistics of responses without a break."""
        small, size = _thinned(sample, size, most, rng)
        batches = [
            self._statistics(small, y, size, drawn_splits(small, y, size, most), averaged)
            for y in small.resample(self.draws, rng)
        ]
        return np.hstack(batches)

    def _bootstraps(self, unsettled: bool, trimming: float, q: int, breaks: int) -> bool:
        tabulated = limits.covers(trimming, q, breaks)
        if self.method == "asymptotic" and not tabulated:
            raise OptionError(
                f"Asymptotic p-values cover a trimming of 0.05 to 0.25, 20 coefficients and 9 "
                f"breaks, not {trimming:g}, {q} and {breaks}. Use pvalues='bootstrap'."
            )
        return (unsettled or not tabulated) if self.method == "auto" else self.method == "bootstrap"

    def _from_limit(self, statistic: float, law: limits.Limit) -> Verdict:
        pvalue = abs(law.pvalue(statistic)) if statistic > 0 else 1.0
        return Verdict(float(statistic), pvalue, law.critical(self.alpha), "asymptotic")

    def _from_draws(self, statistic: float, drawn: Floats) -> Verdict:
        pvalue = (1 + np.count_nonzero(drawn >= statistic * (1 - 1e-9))) / (len(drawn) + 1)
        beyond = int(self.alpha * (len(drawn) + 1) + 1e-9)
        critical = float(np.sort(drawn)[-beyond]) if beyond else math.inf
        return Verdict(float(statistic), float(pvalue), critical, "bootstrap")


def affordable_breaks(sample: Sample, *, bootstrap: bool = False) -> int:
    """Return for how many breaks the default test is quick enough for a summary; perhaps 0."""
    size, q = max(int(TRIMMING * sample.n), 1), sample.problem.x.shape[1]
    rows = _drawn_rows(sample, size) * (bootstrap or _is_unsettled(sample, size))
    allowed = 0.25 * SECOND
    for most in (MOST_BREAKS, 2, 1):
        fits = most * (3 * sample.n + DRAWS * rows) * (20 + 15 * q + 3 * q**2)
        searches = (most > 1) * DRAWS * rows**2 / 3 * (q + most) * 0.3
        if fits + searches < allowed * (4 if most == 1 else 1):
            return most
    return 0


def _thinned(sample: Sample, size: int, most: int, rng: np.random.Generator) -> tuple[Sample, int]:
    """Return the rows that the bootstrap runs on, and the shortest regime among those.

    In a long sample a statistic's law depends only on how regressors and variances change along
    it, and a random subset of the rows keeps that.
    """
    small = sample.thin(np.array([0, sample.n]), _drawn_rows(sample, size), rng)[0]
    size = size * small.n // sample.n
    while size > 1 and small.segments(size).capacity(most + 1) <= most:
        size -= 1  # ties fall differently among the rows that were kept
    return small, size


def _drawn_rows(sample: Sample, size: int) -> int:
    """Return on how many rows the bootstrap runs, for regimes of at least ``size``."""
    return min(max(_DRAWN_ROWS, 20 * sample.q * sample.n // size), sample.n)


def _is_short(sample: Sample, size: int) -> bool:
    """Return whether regimes of ``size`` rows say too little for a limit distribution to hold."""
    rho = max(sample.correlation, 0.0)
    return size / sample.n * sample.dates * (1 - rho) / (1 + rho) < _LONG_REGIME * sample.q


def _is_unsettled(sample: Sample, size: int) -> bool:
    """Return whether the table, which is for long series of stationary regressors, may mislead."""
    return _is_short(sample, size) or not sample.in_time or sample.drift > _MOST_DRIFT
