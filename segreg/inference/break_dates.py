"""Bai's confidence intervals for the dates of breaks. See docs/inference-formulas.md."""

import math

import numpy as np
from scipy import special

from segreg.inference.regimes import Regime
from segreg.kernels.arrays import Floats
from segreg.problem.problem import Problem

MOMENTS = ("local", "regime", "pooled")


def margins(
    problem: Problem,
    pair: list[Regime],
    covariances: list[Floats],
    moments: str,
    alpha: float,
) -> tuple[float, float]:
    """Return how many rows before and after its estimate the break between two regimes may lie.

    Each row's evidence is the loss that it would add, without noise, in the wrong regime.
    """
    change = pair[1].fit.coef - pair[0].fit.coef
    evidence, variances = [], []
    for j, (regime, covariance) in enumerate(zip(pair, covariances, strict=True)):
        span = slice(regime.rows[0], regime.rows[-1] + 1)
        x = problem.x[span] * np.sqrt(problem.weights[span, None])
        jumps, free = x @ change, x @ pair[1 - j].fit.null_space
        if free.size:  # the other regime would fit these directions at no cost
            jumps -= free @ np.linalg.lstsq(free, jumps, rcond=1e-10)[0]
        squares, pull = jumps**2, x.T @ jumps
        if squares.mean() <= 4 * problem.resolution**2 or np.isnan(covariance).any():
            return math.inf, math.inf
        evidence.append(squares if j else squares[::-1])
        variances.append(max(float(pull @ covariance @ pull / squares.sum()), 0.0))
    # A true date before the estimate means that the estimate overshot into the later regime.
    earlier, later = variances
    losses = _quantile(alpha / 2, later, earlier), _quantile(alpha / 2, earlier, later)
    if moments == "local":
        return _rows(evidence[0], losses[0]), _rows(evidence[1], losses[1])
    rates = [each.mean() for each in evidence]
    if moments == "pooled":
        rates = [np.mean(problem.weights * (problem.x @ change) ** 2)] * 2
    return math.ceil(losses[0] / rates[1]), math.ceil(losses[1] / rates[0])


def _rows(evidence: Floats, loss: float) -> int:
    """Return how many rows it takes to add up to ``loss``; beyond the last, at their mean."""
    totals = evidence.cumsum()
    if loss > totals[-1]:
        return math.ceil(loss / evidence.mean())
    return int(np.searchsorted(totals, loss)) + (loss > 0)


def tail(x: float, ratio: float) -> float:
    """Return the probability that the estimate falls over ``x`` to one side of the true date.

    ``x`` is in units of evidence over that side's variance, and ``ratio`` is that variance over
    the other side's.
    """
    root, both = math.sqrt(x), ratio * (1 + ratio)
    far = special.erfcx((0.5 + ratio) * root / math.sqrt(2)) * (1 + 2 * ratio) / both
    near = special.erfcx(root / math.sqrt(8)) * ((1 + 2 * ratio) ** 2 / both - 2 + x / 2)
    return float(math.exp(-x / 8) * ((near - far) / 2 - root / math.sqrt(2 * math.pi)))


def _quantile(probability: float, variance: float, other: float) -> float:
    """Return the evidence by which the estimate overshoots into the side with ``variance``."""
    if variance == 0:
        return 0.0
    ratio, low, high = min(max(variance / max(other, 1e-300), 1e-6), 1e6), 0.0, 6000.0
    if tail(0.0, ratio) <= probability:
        return 0.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if tail(middle, ratio) > probability else (low, middle)
    return high * variance
