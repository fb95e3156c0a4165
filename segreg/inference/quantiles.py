"""Covariances of quantile regressions, given the breaks. docs/robust.md gives the formulas."""

import math
from dataclasses import replace

import numpy as np
from scipy import special, stats

from segreg.inference.covariance import Estimator, Spread
from segreg.inference.regimes import Regime
from segreg.kernels.arrays import Floats
from segreg.problem.problem import Problem

FEWEST_BEYOND = 5
"""The rows that a regime needs on each side of its fit, besides those that it passes through."""

_NORMAL_IQR = 1.349
_TIED = 1e-9
_WIDTH = 0.3  # a normal kernel's deviation, as a share of a uniform kernel's whole width


def bandwidth(tau: float, rows: float) -> float:
    """Return Hall and Sheather's half-width, as a share of the rows, for a density at ``tau``."""
    z = special.ndtri(tau)
    shape = 1.5 * math.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1)
    return min((1.96**2 * shape / rows) ** (1 / 3), 0.9 * min(tau, 1 - tau))


def quantile_spreads(problem: Problem, regimes: list[Regime], estimator: Estimator) -> list[Spread]:
    """Return each regime's sandwich covariance, or the reason that it has none."""
    q, tau, spreads, parts = problem.x.shape[1], problem.loss.tilt or 0.5, {}, {}
    for j, regime in enumerate(regimes):
        roots = np.sqrt(problem.weights[regime.rows])
        residuals = regime.residuals / roots
        sizes = np.abs(residuals)
        through = sizes <= _TIED * np.median(sizes if len(sizes) else 0.0) + 64 * problem.resolution
        if reason := _why_none(regime, through, tau):
            spreads[j] = Spread.unknown(q, reason)
        else:
            parts[j] = (*_density(regime, residuals, through, tau), roots, residuals, through)
    # Signs forget their past more slowly than an AR(1) does, but ranks nearly follow one.
    split = [_split_signs(*part[2:], tau) for part in parts.values()]
    smooth, rest = (
        estimator.estimate(
            [replace(regimes[j], residuals=each[i]) for j, each in zip(parts, split, strict=True)],
            0.0,
        )
        if parts
        else []
        for i in (0, 1)
    )
    for j, first, second in zip(parts, smooth, rest, strict=True):
        (density, noise), fit = parts[j][:2], regimes[j].fit
        if first.reason or second.reason:
            spreads[j] = first if first.reason else second
            continue
        bread = fit.root @ np.linalg.solve(density, fit.factor[fit.identified, :-1])
        covariance = bread @ (first.covariance + second.covariance) @ bread.T
        spreads[j] = Spread(covariance, max(1 / (1 / first.df + noise), 1.0))
    return [spreads[j] for j in range(len(regimes))]


def _why_none(regime: Regime, through: np.ndarray, tau: float) -> str | None:
    rows, rank = regime.basis.shape
    if rank == 0 or regime.spare * min(tau, 1 - tau) < FEWEST_BEYOND - 1e-9:
        needed = math.ceil(FEWEST_BEYOND / min(tau, 1 - tau) - 1e-9) + rank
        return f"this quantile needs {needed} rows"
    if through.all():
        return "the fit is exact"
    if np.count_nonzero(through) - rank > max(bandwidth(tau, rows) * rows / 2, 2):
        return "too many rows lie exactly on the fit, as with counts or rounded values"
    return None


def _density(
    regime: Regime, residuals: Floats, through: np.ndarray, tau: float
) -> tuple[Floats, float]:
    """Return Powell's estimate of the loss's curvature, and what its noise adds to 1 / df."""
    share, others = bandwidth(tau, regime.spare), np.sort(residuals[~through])
    low, high, first, third = np.quantile(others, [tau - share, tau + share, 0.25, 0.75])
    normal = (third - first) / _NORMAL_IQR * np.diff(special.ndtri([tau - share, tau + share]))[0]
    width = _WIDTH * min(high - low, 2 * normal or np.inf) or np.abs(others).min()
    # A row that the fit passes through is there by choice, and would inflate the density.
    heights = np.exp(-0.5 * np.minimum((residuals / width) ** 2, 100.0))
    tied = max(np.count_nonzero(through) - regime.basis.shape[1], 0) / max(through.sum(), 1)
    heights[through] = tied
    mean = heights.sum() / regime.spare
    # Where few rows are near the fit, the curvature leans on that of equal densities.
    prior = regime.basis.shape[1] / heights.sum()
    heights = (heights * len(heights) / regime.spare + prior * mean) / (1 + prior)
    curvature = (regime.basis.T * heights) @ regime.basis / (width * math.sqrt(2 * math.pi))
    spread = heights - heights.mean()
    return curvature, float(spread @ spread) * ((1 + prior) / heights.sum()) ** 2


def _split_signs(
    roots: Floats, residuals: Floats, through: np.ndarray, tau: float
) -> tuple[Floats, Floats]:
    """Return the part of the loss's slopes that the rows' ranks explain, and the rest."""
    slopes = np.where(through, 0.0, tau - (residuals < 0))
    slopes *= math.sqrt(tau * (1 - tau) / np.mean(slopes**2))
    ranks = stats.rankdata(np.where(through, 0.0, residuals))
    ranks -= ranks.mean()
    smooth = ranks * (ranks @ slopes) / (ranks @ ranks)
    return roots * smooth, roots * (slopes - smooth)
