"""Covariances of quantile regressions, given the breaks. docs/robust.md gives the formulas."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import ndimage, special

from segreg.inference.covariance import Estimator, Spread
from segreg.inference.regimes import Regime
from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.problem.problem import Problem

FEWEST_BEYOND = 5
"""The rows that a regime needs on each side of its fit, besides those that it passes through."""

_NORMAL_IQR = 1.349
_TIED = 1e-9
_WILD = 4.0  # in median steps from one row to the next: 3.8 deviations of normal errors
_WIDTH = 0.3  # a normal kernel's deviation, as a share of a uniform kernel's whole width


def bandwidth(tau: float, rows: float) -> float:
    """Return Hall and Sheather's half-width, as a share of the rows, for a density at ``tau``."""
    z = special.ndtri(tau)
    shape = 1.5 * math.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1)
    return min((1.96**2 * shape / rows) ** (1 / 3), 0.9 * min(tau, 1 - tau))


def tamed(residuals: Floats, times: Ints) -> Floats:
    """Replace lone wild values by their neighbours' median, and leave shifts of level alone."""
    order = np.argsort(times, kind="stable")
    series, tame = residuals[order], np.empty(len(times))
    local = ndimage.median_filter(series, 7, mode="mirror")
    limit = _WILD * np.median(np.abs(np.diff(series))) if len(series) > 1 else 0.0
    tame[order] = np.where(np.abs(series - local) > limit, local, series)
    return tame


def quantile_spreads(problem: Problem, regimes: list[Regime], estimator: Estimator) -> list[Spread]:
    """Return each regime's sandwich covariance, or the reason that it has none."""
    q, tau = problem.x.shape[1], problem.loss.tau
    spreads, densities, smooth, rough = {}, {}, [], []
    for j, regime in enumerate(regimes):
        roots = np.sqrt(problem.weights[regime.rows])
        residuals = regime.residuals / roots
        sizes = np.abs(residuals)
        through = sizes <= _TIED * np.median(sizes if len(sizes) else 0.0) + 64 * problem.resolution
        if reason := _why_none(regime, through, tau):
            spreads[j] = Spread.unknown(q, reason)
            continue
        densities[j] = _density(regime, residuals, through, tau)
        ranked, rest = _split_slopes(np.where(through, 0.0, residuals), regime.times, tau)
        smooth.append(replace(regime, residuals=roots * ranked))
        rough.append(replace(regime, residuals=roots * rest))
    # As least-squares residuals, the slopes give the middle of the sandwich.
    middles = [estimator.estimate(each, 0.0) if each else [] for each in (smooth, rough)]
    for (j, (density, noise)), first, second in zip(densities.items(), *middles, strict=True):
        fit = regimes[j].fit
        bread = fit.root @ np.linalg.solve(density, fit.factor[fit.identified, :-1])
        covariance = bread @ (first.covariance + second.covariance) @ bread.T
        df = float(np.maximum(1 / (1 / first.df + noise), 1.0))
        spreads[j] = Spread(covariance, df, first.reason or second.reason)
    return [spreads[j] for j in range(len(regimes))]


def _why_none(regime: Regime, through: Bools, tau: float) -> str | None:
    rows, rank = regime.basis.shape
    if rank == 0 or regime.spare * min(tau, 1 - tau) < FEWEST_BEYOND - 1e-9:
        needed = math.ceil(FEWEST_BEYOND / min(tau, 1 - tau) - 1e-9) + rank
        return f"this quantile needs {needed} rows"
    if through.all():
        return "the fit is exact"
    if np.count_nonzero(through) - rank > max(bandwidth(tau, rows) * rows / 2, 2):
        return "too many rows lie exactly on the fit, as with counts or rounded values"
    return None


def _density(regime: Regime, residuals: Floats, through: Bools, tau: float) -> tuple[Floats, float]:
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


def _split_slopes(residuals: Floats, times: Ints, tau: float) -> tuple[Floats, Floats]:
    """Return the part of the loss's slopes that the rows' ranks explain, and the rest.

    Signs forget their past more slowly than an AR(1) does, but ranks nearly follow one, once
    outliers are out of the way.
    """
    slopes = (tau - (residuals < 0)) * (residuals != 0)
    slopes *= math.sqrt(tau * (1 - tau) / np.mean(slopes**2))
    ranks = pd.Series(tamed(residuals, times)).rank().to_numpy(copy=True)
    ranks -= ranks.mean()
    ranked = ranks * (ranks @ slopes) / (ranks @ ranks or 1.0)
    return ranked, slopes - ranked
