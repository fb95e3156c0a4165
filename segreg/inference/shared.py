"""The covariance of least-squares coefficients when some are the same in all regimes."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from segreg.inference.covariance import DEFAULT, Estimator, Spread
from segreg.inference.regimes import Regime, split_regimes
from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Candidate, Problem, Solution
from segreg.search.least_squares import LeastSquares


def joint_regime(problem: Problem, solution: Solution, times: Ints, span: Floats) -> Regime:
    """Return the one regression that holds all regimes, on the columns of ``span``."""
    x = np.empty((len(problem.y), span.shape[1]))
    for rows, block in zip(solution.members(), span.reshape(*solution.coef.shape, -1), strict=True):
        x[rows] = problem.x[rows] @ block
    one = replace(solution, claim=Candidate(0 * solution.labels, np.zeros((1, x.shape[1])), 0))
    return split_regimes(replace(problem, x=x), one, times)[0]


def joint_spread(
    problem: Problem, solution: Solution, times: Ints, span: Floats, estimator: Estimator
) -> Spread:
    """Return the covariance of all k q coefficients, which lie in the columns of ``span``.

    A named ``cov_type`` is statsmodels' on the one regression that holds all regimes. The
    default sees that regression as a weighted mean of the regimes' own, whose covariances it
    knows how to estimate from few rows.
    """
    k, q = solution.coef.shape
    if estimator.name != DEFAULT:
        regime = joint_regime(problem, solution, times, span)
        spread = estimator.estimate([regime], problem.resolution)[0]
        return replace(spread, covariance=span @ spread.covariance @ span.T)
    regimes = split_regimes(problem, solution, times)
    spreads = estimator.estimate(regimes, problem.resolution)
    for spread in spreads:
        if spread.reason:
            return Spread.unknown(k * q, spread.reason)
    factor = linalg.block_diag(*(regime.fit.factor[:, :-1] for regime in regimes))
    mean = span @ np.linalg.pinv(factor @ span, rcond=1e-11) @ factor
    covariance = mean @ linalg.block_diag(*(spread.covariance for spread in spreads)) @ mean.T
    return Spread(covariance, min(spread.df for spread in spreads))


def is_unbound(
    problem: Problem, solution: Solution, fits: list[LeastSquares], span: Floats
) -> bool:
    """Return whether least squares within ``span`` could not improve on a solution."""
    factor = linalg.block_diag(*(fit.factor[:, :-1] for fit in fits))
    misses = np.concatenate([fit.factor[:, -1] for fit in fits]) - factor @ solution.coef.ravel()
    gain = factor @ span @ np.linalg.lstsq(factor @ span, misses, rcond=1e-11)[0]
    return bool(gain @ gain <= 1e-8 * solution.objective + problem.floor)
