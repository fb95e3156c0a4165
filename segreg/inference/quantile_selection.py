"""Criteria for the number of regimes under the absolute and quantile losses.

docs/robust.md gives the formulas.
"""

import math
from dataclasses import dataclass

import numpy as np

from segreg.inference.quantiles import bandwidth, tamed
from segreg.inference.regimes import split_regimes
from segreg.inference.sample import whiten
from segreg.inference.shocks import design_effect
from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Problem, Solution
from segreg.search.linear import quantile_fit


@dataclass(frozen=True)
class Evidence:
    """What the "auto" criterion needs from one fit, with serial correlation taken out.

    Attributes
    ----------
    loss
        In the units of the problem's loss; infinite if a regime is too short to have a row on
        each side of its quantile, since its fit then merely follows its extreme rows.
    scale
        What a needless coefficient saves of the loss on average, times 2.
    noise
        By how much an average regime's coefficients are noisier than that, and at least 1.
    """

    loss: float
    scale: float
    noise: float
    correlation: float

    @classmethod
    def of(cls, problem: Problem, solution: Solution, times: Ints) -> "Evidence":
        """Refit each regime after taking out what the previous date's residuals predict."""
        tau, factor = problem.loss.tilt or 0.5, 2 if problem.loss.tilt is None else 1
        regimes, labels = split_regimes(problem, solution, times), solution.labels
        exact, spare = solution.objective <= 16 * problem.floor, min(r.spare for r in regimes)
        if solution.k > 1 and spare * (1.0 if exact else min(tau, 1 - tau)) < 1 - 1e-9:
            return cls(math.inf, 0.0, 1.0, 0.0)
        if exact:
            return cls(0.0, 16 * problem.floor, 1.0, 0.0)
        tame = tamed(solution.residuals * (problem.weights > 0), times)
        tame -= (np.bincount(labels, tame) / np.bincount(labels))[labels]
        whitened, correlation = whiten(tame, times)
        errors, loss, free = solution.residuals - (tame - whitened), 0.0, []
        for regime in regimes:
            x, weights = problem.x[regime.rows], problem.weights[regime.rows]
            plane = quantile_fit(x, errors[regime.rows], weights, tau, None)
            errors[regime.rows] -= x @ plane.coef
            loss += plane.value
            # The rows that a fit passes through say nothing about the errors.
            free.append(np.argsort(np.abs(errors[regime.rows]))[regime.basis.shape[1] :])
        rows = np.concatenate([r.rows[each] for r, each in zip(regimes, free, strict=True)])
        if len(rows) == 0:
            return cls(factor * loss, math.inf, 1.0, correlation)
        sizes = np.abs(errors - np.median(errors[rows]))
        typical = np.average(_capped(sizes[rows]) * problem.weights[rows]) or math.inf
        noise = np.ones(len(regimes))
        for j, (regime, each) in enumerate(zip(regimes, free, strict=True)):
            if (leverage := regime.leverage[each]).any():
                own = _capped(sizes[regime.rows[each]]) * problem.weights[regime.rows[each]]
                noise[j] = max(np.average(own, weights=leverage) / typical, 1.0)
        if times.max() + 1 < len(times):
            slopes = (tau - (errors < 0)) * np.sqrt(problem.weights)
            noise *= design_effect(regimes, [slopes[regime.rows] for regime in regimes])
        scale, weights = _scale(errors[rows], tau), problem.weights[rows]
        scale = max(scale, sum(_step(solution.residuals[r.rows], tau) for r in regimes) / len(rows))
        scale = max(factor * scale * (weights @ weights) / weights.sum(), 16 * problem.floor)
        return cls(factor * loss, float(scale), float(noise.mean()), correlation)


def _capped(sizes: Floats) -> Floats:
    return np.minimum(sizes, np.quantile(sizes, 0.8) or np.inf)


def _step(residuals: Floats, tau: float) -> float:
    """Return a regime's rows times its scale, if its quantile lies at a gap between tied values.

    The density is 0 there, and what a break saves by chance grows with the root of the rows.
    """
    rows, values = len(residuals), np.sort(residuals)
    if rows < 2 or 2 * np.count_nonzero(np.diff(values) > 1e-9 * np.abs(values).mean()) > rows:
        return 0.0
    deviation = math.sqrt(rows * tau * (1 - tau))
    ranks = np.clip(rows * tau + np.array([-3, 3]) * deviation, 0, rows - 1).astype(int)
    return rows * float(np.diff(values[ranks[0] : ranks[1] + 1]).max(initial=0.0)) * deviation / 3


def _scale(errors: Floats, tau: float) -> float:
    """Return ``tau (1 - tau)`` over the errors' density at their quantile."""
    share = bandwidth(tau, len(errors))
    low, high, least, most = np.quantile(errors, [tau - share, tau + share, 0.1, 0.9])
    # Tied values would make the density infinite, so it is capped by the errors' whole spread.
    inner = errors.clip(min(least, low), max(most, high)) if most > least else errors
    mean = float(np.mean(inner * (tau - (inner < 0))))
    return max(tau * (1 - tau) * (high - low) / (2 * share), 1.5 * mean)
