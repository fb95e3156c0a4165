"""Shocks that the rows of one date have in common."""

import numpy as np

from segreg.inference.regimes import Regime
from segreg.kernels.arrays import Floats


def design_effect(regimes: list[Regime], errors: list[Floats]) -> float:
    """Return how much shocks that a date's rows share inflate the coefficients' variance.

    The coefficients that they inflate most count most, since those make the false breaks.
    """
    together, apart = np.zeros((2, len(regimes[0].fit.identified)))
    for regime, each in zip(regimes, errors, strict=True):
        together[regime.fit.identified] += len(each) * np.square(regime.scores(each)).sum(axis=0)
        apart[regime.fit.identified] += len(each) * (each**2 @ regime.basis**2)
    ratios = np.maximum(together[apart > 0] / apart[apart > 0], 1.0)
    return float(ratios @ ratios / ratios.sum()) if len(ratios) else 1.0
