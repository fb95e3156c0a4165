"""Hansen's likelihood-ratio intervals for thresholds. See docs/thresholds.md."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, optimize

from segreg.data.design import Design
from segreg.inference.regimes import Regime
from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.squares import Blocks, accumulate
from segreg.problem.problem import Problem
from segreg.search.least_squares import empty_factor

_DATE_NAMES = ("quarter", "month", "week", "day")
_FEWEST_NEIGHBOURS = 30
_SPARE_ROWS = 5
_MOST_CORRELATION = 0.98


def is_threshold(design: Design) -> bool:
    """Return whether regimes follow a variable that does not simply grow with time."""
    name = design.axis.name
    if not design.timed and name.lower() in _DATE_NAMES:
        return False
    if not design.timed and name in design.encoder.formula.regressors:
        return True  # even if the table, whose order then stands in for time, is sorted by it
    keys = design.axis.keys
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    latest, earliest = (each.reduceat(design.times, firsts) for each in (np.maximum, np.minimum))
    return bool((latest[:-1] >= earliest[1:]).any())


def critical_loss(alpha: float, variances: tuple[float, float]) -> float:
    """Return by how much the loss at the true threshold exceeds the least, with chance ``alpha``.

    On each side the largest gain is exponential, with twice that side's variance as its mean.
    With one variance, this is Hansen's -2 log(1 - sqrt(1 - alpha)) times it.
    """
    low, high = sorted(variances)
    ratio = max(low / high, 1e-9) if high > 0 else 1.0

    def excess(x: float) -> float:
        return math.expm1(-x / 2) * math.expm1(-x / 2 / ratio) - (1 - alpha)

    return high * float(optimize.brentq(excess, 0.0, 100.0))


@dataclass(frozen=True, eq=False)
class Threshold:
    """The threshold between two neighbouring regimes, with all others held where they are.

    Attributes
    ----------
    cuts
        The first row of each of their units, and then the row after the last.
    start
        The first row of the upper regime.
    """

    problem: Problem
    pair: list[Regime]
    cuts: Ints
    start: int

    def margins(self, alpha: float, cov_type: str) -> tuple[float, float]:
        """Return how many rows before and after its estimate the threshold may lie."""
        if len(self._losses) == 1 or not all(each.any() for each in self._jumps):
            return (0.0, 0.0) if len(self._losses) == 1 else (math.inf, math.inf)
        if cov_type == "nonrobust":
            rows = sum(len(regime.rows) for regime in self.pair)
            variance = sum(regime.fit.ssr for regime in self.pair) / rows
            return self._reach(critical_loss(alpha, (variance, variance)))
        critical = critical_loss(alpha, (self._variance(0), self._variance(1)))
        reach = self._reach(critical)
        for _ in range(0 if cov_type.startswith("HC") else 3):  # a wider interval correlates more
            reach = max(reach, self._reach(critical * self._design_effect(*reach)), key=sum)
        return reach

    def _reach(self, critical: float) -> tuple[float, float]:
        splits, losses = self.cuts[1:-1], self._losses
        own = losses[np.searchsorted(splits, self.start)]
        kept = splits[losses <= own * (1 + 1e-10) + critical + self.problem.floor]
        return float(self.start - kept[0]), float(kept[-1] - self.start)

    @cached_property
    def _losses(self) -> Floats:
        """The least loss of the two regimes for each place of the threshold."""
        problem, span, units = self.problem, slice(*self.cuts[[0, -1]]), len(self.cuts) - 1
        rows = np.ascontiguousarray(np.column_stack([problem.x[span], problem.y[span]]))
        blocks = Blocks(rows, problem.weights[span].copy(), self.cuts - self.cuts[0])
        below, above = np.empty((2, units - 1))
        accumulate(blocks, 0, 1, empty_factor(rows.shape[1]), below)
        accumulate(blocks, units - 1, -1, empty_factor(rows.shape[1]), above)
        return below + above[::-1]

    @cached_property
    def _jumps(self) -> list[Floats]:
        """By how much the other regime would miss each row of the two, without noise."""
        problem, change = self.problem, self.pair[1].fit.coef - self.pair[0].fit.coef
        jumps = [problem.x[r.rows] @ change * np.sqrt(problem.weights[r.rows]) for r in self.pair]
        return [each * (np.abs(each) > 2 * problem.resolution) for each in jumps]

    @cached_property
    def _errors(self) -> list[Floats]:
        return [regime.unshrunk(regime.residuals) for regime in self.pair]

    def _variance(self, side: int) -> float:
        """Return the errors' variance next to the threshold, weighted by the squared jump."""
        order = slice(None, None, 1 if side else -1)
        jumps, errors = self._jumps[side][order], self._errors[side][order]
        width = max(len(jumps) ** 0.8, _FEWEST_NEIGHBOURS)
        weights = jumps**2 * np.maximum(1 - (np.arange(len(jumps)) / width) ** 2, 1e-12)
        return float(np.average(errors**2, weights=weights))

    def _design_effect(self, before: float, after: float) -> float:
        """Return how much errors that are near in time inflate the variance within an interval.

        Rows next to a threshold are mostly far apart in time, but not in a panel or if the
        threshold variable moves slowly. Errors are taken as an AR(1) that a date's rows share,
        plus noise of their own.
        """
        rows, times = (
            np.concatenate([getattr(regime, name) for regime in self.pair])
            for name in ("rows", "times")
        )
        errors, jumps = np.concatenate(self._errors), np.concatenate(self._jumps)
        share, slope = _common_part(errors, times)
        margin = _SPARE_ROWS
        near = (rows >= self.start - before - margin) & (rows < self.start + after + margin)
        pulls, total = np.bincount(times, jumps * near), jumps[near] @ jumps[near]
        recursion = np.outer([1, -slope], np.ones(len(pulls)))  # each sum keeps slope of the last
        joint = pulls @ (2 * linalg.solve_banded((1, 0), recursion, pulls) - pulls)
        return max(1 + share * (joint / total - 1), 1.0) if total > 0 else 1.0


def _common_part(errors: Floats, times: Ints) -> tuple[float, float]:
    """Return the share of the errors' variance that is common to a date, and its AR(1) slope."""
    counts, sums, squares = np.bincount(times), np.bincount(times, errors), float(errors @ errors)
    variance, pairs = max(squares / len(errors), 1e-300), int(counts @ (counts - 1))
    serial = max(float(sums[1:] @ sums[:-1]) / max(int(counts[1:] @ counts[:-1]), 1) / variance, 0)
    share = max((float(sums @ sums) - squares) / pairs / variance, serial) if pairs else 1.0
    return min(share, 1.0), min(serial / share, _MOST_CORRELATION) if share > 0 else 0.0
