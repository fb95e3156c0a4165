"""Each regime's rows in the orthonormal form that covariances and criteria are built from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segreg.inference.influence import Influence
from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Problem, Solution
from segreg.search.least_squares import LeastSquares


@dataclass(frozen=True, eq=False)
class Regime:
    """The rows of one regime that have weight, times the root of that weight.

    Attributes
    ----------
    basis
        Shape (rows, rank): orthonormal columns that span x.
    times
        Each row's rank in time.
    """

    rows: Ints
    fit: LeastSquares
    basis: Floats
    residuals: Floats
    times: Ints

    @property
    def spare(self) -> int:
        """The residual degrees of freedom."""
        return self.basis.shape[0] - self.basis.shape[1]

    @property
    def variance(self) -> float:
        """The variance of an error of weight 1, or NaN if the rows cannot tell."""
        return float(self.residuals @ self.residuals) / self.spare if self.spare > 0 else np.nan

    @cached_property
    def leverage(self) -> Floats:
        """How much of its own error each row's fitted value takes in."""
        return np.asarray(np.einsum("ij,ij->i", self.basis, self.basis))

    def unshrunk(self, residuals: Floats) -> Floats:
        """Undo the fit's pull on residuals. A row that is fitted exactly gets a typical one."""
        room = 1 - self.leverage
        typical = np.sqrt(residuals @ residuals / max(self.spare, 1))
        return np.where(room > 1e-8, residuals / np.sqrt(np.maximum(room, 1e-8)), typical)

    def influence(self, groups: Ints) -> Influence:
        """Return the rows' influence on the basis's coefficients; ``groups`` are of all rows."""
        return Influence(self.basis.T, self.residuals, groups[self.rows], self.times, self.spare)

    def scores(self, errors: Floats) -> Floats:
        """Return each date's pull on the basis's coefficients, in time order."""
        scores = self.basis * errors[:, None]
        if (self.times[1:] > self.times[:-1]).all():
            return scores
        order = np.argsort(self.times, kind="stable")
        firsts = np.flatnonzero(np.diff(self.times[order], prepend=-1))
        return np.add.reduceat(scores[order], firsts)


def split_regimes(problem: Problem, solution: Solution, times: Ints) -> list[Regime]:
    """Return the regimes of a solution."""
    regimes = []
    for members in solution.members():
        rows = members[problem.weights[members] > 0]
        x, weights = problem.x.take(rows, axis=0), problem.weights[rows]
        fit, roots = LeastSquares.of(x, problem.y[rows], weights), np.sqrt(weights)
        basis = (x @ fit.root) * roots[:, None]
        regimes.append(Regime(rows, fit, basis, solution.residuals[rows] * roots, times[rows]))
    return regimes
