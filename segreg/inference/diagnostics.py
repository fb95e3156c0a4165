"""Descriptions of a fit's residuals."""

import math

import numpy as np

from segreg.inference.regimes import Regime
from segreg.kernels.arrays import Floats


def describe_residuals(regimes: list[Regime]) -> dict[str, float]:
    """Return measures of serial correlation, shape and unequal spread; the fit must not be exact.

    Serial correlation is that of each date's mean residual, in the order of time.
    """
    errors = np.concatenate([regime.residuals for regime in regimes])
    times = np.concatenate([regime.times for regime in regimes])
    counts = np.bincount(times)
    means = np.bincount(times, errors)[counts > 0] / counts[counts > 0]
    centred = errors - errors.mean()
    squares, steps = centred * centred, np.diff(means)
    variances = [regime.variance for regime in regimes if regime.spare > 0]
    total = means @ means if means @ means > 1e-20 * squares.sum() else 0.0
    return {
        "Durbin-Watson": _ratio(steps @ steps, total),
        "AR(1)": _ratio(means[1:] @ means[:-1], total),
        "skew": _ratio(np.mean(squares * centred), squares.mean() ** 1.5),
        "kurtosis": _ratio(np.mean(squares * squares), squares.mean() ** 2),
        "max/min sd": math.sqrt(_ratio(max(variances), min(variances))),
    }


def _ratio(top: Floats | float, bottom: Floats | float) -> float:
    return float(top / bottom) if bottom > 0 else math.nan
