"""The choice of the number of regimes in a panel. docs/panels.md gives the rule."""

import math
from functools import partial

import numpy as np
from scipy import sparse

from segreg.data.design import Design
from segreg.inference.criteria import PENALTIES, Choice, Trial
from segreg.inference.sample import whiten
from segreg.kernels.arrays import Floats, Ints
from segreg.problem.absorbed import orthonormal
from segreg.problem.effects import EffectsProblem
from segreg.problem.problem import Problem
from segreg.problem.structures import Segments
from segreg.search.budget import SECOND
from segreg.solve.options import Options
from segreg.solve.run import Outcome, start

_SCREENING_WORK = 1.5 * SECOND
_MOST_DIRECTIONS = 8
_FACTORS = 3
_PRIOR = 3  # more dates of ordinary noise that a series counts, so short ones cannot fit exactly


def penalty(problem: Problem, rule: str, k: int) -> float:
    """Return what "bic" or "lwz" adds to ``n log(ssr / n)``, counting entities' coefficients."""
    n, q = problem.counted, problem.x.shape[1]
    count = problem.effects.count(k) if isinstance(problem, EffectsProblem) else k * q
    return PENALTIES[rule](n, count + k - 1, 1)  # one regime with as many parameters


def criterion(problem: Problem, rule: str, k: int, ssr: float) -> float:
    """Return the value of "bic" or "lwz" in inner units."""
    n = problem.counted
    return n * math.log(max(ssr, problem.floor) / n) + penalty(problem, rule, k)


def suits_panel(problem: Problem, design: Design, rule: str) -> bool:
    """Return whether a rule has to allow for entities."""
    several = design.groups is not None and len(design.groups.labels) > 1
    pooled = several and rule == "auto" and problem.is_least_squares
    return isinstance(problem, EffectsProblem) or (
        pooled and isinstance(problem.structure, Segments)
    )


def choose_panel_k(
    problem: Problem, design: Design, rule: str, most: int, options: Options
) -> tuple[Outcome, Choice]:
    """Return the best fit of a panel with up to ``most`` regimes under ``rule``."""
    ks, n = list(range(1, most + 1)), problem.counted
    owners = np.zeros_like(design.times) if design.groups is None else design.groups.codes
    trials: dict[int, Trial] = {}
    with start(problem, ks, options) as run:
        if rule == "auto":
            with run.budget.at_most(_SCREENING_WORK):
                run.search.run({k: _price(problem.segments.units, 1) * k / n for k in ks})
        else:
            run.search.run({k: penalty(problem, rule, k) / n for k in ks})
        with run.budget.stoppable():
            for k in ks:
                fit = run.solution(k)
                if rule != "auto":
                    score = criterion(problem, rule, k, fit.objective)
                else:
                    if k == 1:
                        evidence = Evidence(problem, design.times, owners, fit.residuals)
                    score = evidence.score(k, fit.residuals)
                trials[k] = Trial.of(fit, score)
                if fit.objective <= problem.floor:  # more regimes have nothing left to explain
                    ks = ks[:k]
                    break
                if n > 10_000:  # small fits are scored even after the time is up
                    run.budget.spend(80.0 * problem.x.size)
        best = min(trials, key=lambda k: trials[k].score, default=1)
        outcome = run.finish(best)
    fit, score = outcome.solution, trials[best].score if trials else math.nan
    trials[best] = Trial.of(fit, score)
    undecided = [
        k
        for k in ks
        if k not in trials
        or (rule == "auto" and math.isinf(run.search.costs[k]) and outcome.stopped)
        or (rule != "auto" and criterion(problem, rule, k, trials[k].bound) < score - 1e-9 * n)
    ]
    others = tuple(k for k in undecided if k != best)
    return outcome, Choice(rule, most, tuple(trials.values()), others)


def _price(positions: int, coefficients: float) -> float:
    """Return about the most that a break at one of these positions gains by chance."""
    return 6 + 2.75 * coefficients + (coefficients + 1) * max(math.log(positions) - 4.5, 0)


class Evidence:
    """The "auto" criterion, for k = 1, 2, ... in turn.

    Many entities do not make a shock that hits them all less likely. So each date's residuals
    are split into their parts along the constant, the regressors and the leading factors, and
    each of these is one time series with its own variance and autocorrelation. The factors
    and what is left count only if they speak for a break.
    """

    def __init__(self, problem: Problem, times: Ints, owners: Ints, residuals: Floats) -> None:
        effects = problem.effects if isinstance(problem, EffectsProblem) else None
        self._times, self._positions = times, problem.segments.units
        self._own = 0 if effects is None else int(effects.free.sum())
        weights = problem.weights / _relative_variances(problem.weights, owners, residuals)[owners]
        self._roots, self._floor = np.sqrt(weights), 100 * problem.floor
        cells, self._cells = np.unique(owners * (times.max() + 1) + times, return_inverse=True)
        self._sizes = np.bincount(self._cells, weights > 0)
        self._whose, self._when = np.divmod(cells, times.max() + 1)
        changing = problem.x.T if effects is None else problem.x.T[~effects.shared]
        span = partial(orthonormal, weights=weights, codes=times)
        columns = np.vstack([np.ones(len(times)), changing])
        self._basis = span(columns, most=_MOST_DIRECTIONS)
        # Regressors that all entities have in common act through the dates' means alone.
        seen = len(self._basis) if len(self._basis) < _MOST_DIRECTIONS else len(changing)
        self._per_series = max(len(changing) - seen, 0) + max(self._own, 1)
        self._count, self._usual = len(changing) + self._own, len(self._basis)
        if self._own:
            factors = self._loadings(self._split(residuals)[1])[:, owners]
            scaled = np.vstack([self._basis, factors]) / np.where(weights > 0, self._roots, np.inf)
            self._basis = span(scaled)
        self._live = np.array([np.bincount(times, each * each) > 0.5 for each in self._basis])
        self._least = np.full(2, np.inf)

    def score(self, k: int, residuals: Floats) -> float:
        """Return the criterion of the next k; lower is better."""
        (series, rest), own, dates = self._split(residuals), self._own, int(self._live[0].sum())
        spare = max(int(np.count_nonzero(self._sizes)) - int(self._live.sum()), 0)
        typical = self._whitened(rest) / spare if spare else 0.0
        fits = [
            there.sum() * math.log(_innovations(values[there]) + _PRIOR * typical + self._floor)
            for values, there in zip(series, self._live, strict=True)
        ]
        usual, factors = fits[: self._usual], fits[self._usual :]
        # Factors were picked for being large, so their coefficients pay half as much again.
        prices = np.array(
            [_price(self._positions, 1.5 * own * len(factors)), 2 * own * (self._whose[-1] + 1)]
        )
        prices *= k * dates / max(dates - k * own - 1, 0.5)
        further = [sum(factors), spare * math.log(typical + self._floor)]
        self._least = np.minimum(self._least, further + prices)
        shortage = dates / max(dates - k * self._per_series / 2, 0.5)
        price = k * _price(self._positions, self._count) * shortage
        return float(sum(usual) + price + self._least.sum())

    def _split(self, residuals: Floats) -> tuple[list[Floats], Floats]:
        """Return the series along each direction, and the rest by entity and date."""
        rest = residuals * self._roots
        series: list[Floats] = []
        for direction in self._basis:
            series.append(np.bincount(self._times, direction * rest).astype(float))
            rest = rest - direction * series[-1][self._times]
        return series, np.bincount(self._cells, rest) / np.sqrt(np.maximum(self._sizes, 1))

    def _whitened(self, rest: Floats) -> float:
        """Return the sum of squares that an AR(1) within each entity leaves."""
        follows = np.append(False, self._whose[1:] == self._whose[:-1])
        previous = np.roll(rest, 1) * follows
        slope = float(np.clip(rest @ previous / max(previous @ previous, 1e-300), -0.999, 0.999))
        whitened = np.where(follows, rest - slope * previous, rest * math.sqrt(1 - slope**2))
        return float(whitened @ whitened)

    def _loadings(self, rest: Floats) -> Floats:
        """Return the entities' loadings on the leading factors, by subspace iteration."""
        matrix = sparse.csr_array((rest, (self._whose, self._when)))
        if min(matrix.shape) <= _FACTORS:
            return np.zeros((0, matrix.shape[0]))
        shocks = np.random.default_rng(0).normal(size=(matrix.shape[1], _FACTORS))
        for _ in range(10):
            loadings = np.linalg.qr(matrix @ shocks)[0]
            shocks = matrix.T @ loadings
        return np.asarray((loadings @ np.linalg.svd(shocks, full_matrices=False)[2].T).T)


def _relative_variances(weights: Floats, owners: Ints, residuals: Floats) -> Floats:
    """Return each entity's variance over the median one, drawn towards it if it has few rows."""
    sums, counts = np.bincount(owners, weights * residuals**2), np.bincount(owners, weights > 0)
    variances = sums[sums > 0] / counts[sums > 0]
    typical = max(float(np.median(variances)), 1e-6 * variances.max()) if len(variances) else 1.0
    return np.asarray((sums / typical + 4) / (counts + 4))


def _innovations(series: Floats) -> float:
    """Return the sum of squares that an AR(1) with a slope of at least 0 leaves."""
    whitened, slope = whiten(series, np.arange(len(series)))
    return float(whitened @ whitened if slope > 0 else series @ series)
