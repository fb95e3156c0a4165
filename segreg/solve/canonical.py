"""One way to write a fit, among those that say the same."""

from dataclasses import replace

import numpy as np

from segreg.kernels.arrays import Bools, Floats
from segreg.problem.continuous import Continuous
from segreg.problem.effects import EffectsProblem
from segreg.problem.problem import Candidate, Problem, members
from segreg.problem.spells import Spells
from segreg.search.least_squares import LeastSquares
from segreg.search.units import place_weightless


def undetermined(problem: Problem, regime: int, fit: LeastSquares) -> tuple[Bools, Floats]:
    """Return the coefficients that neither a regime's rows nor any constraint bears on.

    With them come the (q, count) directions in which they can move.
    """
    q, directions = len(fit.identified), fit.null_space
    idle = problem.edits is None and problem.norm is None and not problem.needs_nearest
    loose = np.full(directions.shape[1], idle)
    if problem.restrictions is not None:
        block = problem.restrictions.matrix[:, regime * q : (regime + 1) * q]
        loose &= np.abs(block @ directions).max(axis=0) < 1e-9
    return np.isin(np.arange(q), np.flatnonzero(~fit.identified)[loose]), directions[:, loose]


def canonical(problem: Problem, candidate: Candidate) -> Candidate:
    """Set undetermined coefficients to 0, and number clusters from the lowest to the highest.

    A cluster's height is its fitted value at the mean of the regressors. Under a norm, where
    a plane may have no such value, it is the mean of its responses.
    """
    if isinstance(problem.structure, Continuous):  # whose regimes cannot move one by one
        return candidate
    if isinstance(problem, EffectsProblem):  # its search has written the fit that way
        return candidate
    labels, coef = candidate.labels, candidate.coef.copy()
    for regime, rows in enumerate(members(labels, len(coef))):
        fit = LeastSquares.of(problem.x.take(rows, axis=0), problem.y[rows], problem.weights[rows])
        unknown, directions = undetermined(problem, regime, fit)
        coef[regime] -= directions @ coef[regime, unknown]
    labels = place_weightless(problem, labels, coef)
    if problem.is_symmetric(len(coef)):
        heights = coef @ problem.x.mean(axis=0)
        if problem.norm is not None:
            heights = np.bincount(labels, problem.y) / np.bincount(labels)
        order = np.lexsort((*coef.round(9).T, heights.round(9)))
        if isinstance(problem.structure, Spells):  # these count in order of first appearance
            order = np.argsort(np.unique(labels, return_index=True)[1])
        labels, coef = np.argsort(order)[labels], coef[order]
    return replace(candidate, labels=labels, coef=coef)
