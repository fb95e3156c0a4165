"""The regimes of many responses, each with its own breaks, fitted in one pass."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segreg.inference.sample import Sample
from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.squares import COLLINEAR


@dataclass(frozen=True, eq=False)
class Runs:
    """Consecutive runs, none of them empty, along the last axis of an array."""

    sizes: Ints

    @cached_property
    def starts(self) -> Ints:
        """Where each run begins."""
        return self.sizes.cumsum() - self.sizes

    def sums(self, values: Floats) -> Floats:
        """Return the sum of each run."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def spread(self, values: Floats) -> Floats:
        """Repeat one value per run over the run."""
        return np.repeat(values, self.sizes, axis=-1)

    def gram(self, values: Floats) -> Floats:
        """Return the (runs, q, q) cross-products of q rows of values."""
        products = np.empty((len(self.sizes), len(values), len(values)))
        for i, row in enumerate(values):
            products[:, i, i:] = products[:, i:, i] = self.sums(values[i:] * row).T
        return products


@dataclass(frozen=True, eq=False)
class Stack:
    """The rows of all responses end to end, with one run for each regime of each response.

    Attributes
    ----------
    basis, residuals
        Shapes (q, rows) and (rows,). The basis is orthonormal in each regime, with zeros for
        what the regime does not identify.
    factors, coef
        Shapes (regimes, q, q) and (regimes, q): x and the fitted values in that basis.
    """

    sample: Sample
    draws: int
    runs: Runs
    basis: Floats
    residuals: Floats
    factors: Floats
    coef: Floats

    @classmethod
    def of(cls, sample: Sample, y: Floats, edges: Ints) -> "Stack":
        """Fit each row of ``y`` between its row of ``edges``, by modified Gram-Schmidt."""
        runs, q = Runs(np.diff(edges).ravel()), sample.problem.x.shape[1]
        rest = np.empty((q + 1, *y.shape))
        rest[:q], rest[q] = sample.problem.x.T[:, None], y
        rest = rest.reshape(q + 1, -1)
        noise = COLLINEAR * np.sqrt(runs.sums(rest[:q] ** 2))
        factors = np.zeros((len(runs.sizes), q, q + 1))
        for i in range(q):
            length = np.sqrt(runs.sums(rest[i] ** 2))
            length[length <= noise[i]] = 0.0
            rest[i] *= runs.spread(1 / np.where(length > 0, length, np.inf))
            factors[:, i, i] = length
            for j in range(i + 1, q + 1):
                factors[:, i, j] = runs.sums(rest[j] * rest[i])
                rest[j] -= runs.spread(factors[:, i, j]) * rest[i]
        return cls(sample, len(y), runs, rest[:q], rest[q], factors[:, :, :q], factors[:, :, q])

    @cached_property
    def ssr(self) -> Floats:
        """Each regime's residual sum of squares."""
        return self.runs.sums(self.residuals**2)

    @cached_property
    def ranks(self) -> Ints:
        """How many coefficients each regime identifies."""
        return np.count_nonzero(np.diagonal(self.factors, 0, 1, 2), axis=1)

    def pool(self, values: np.ndarray) -> Floats:
        """Return, for each regime, the sum of values over all regimes of its response."""
        grouped = values.reshape(*values.shape[:-1], self.draws, -1)
        return np.repeat(grouped.sum(axis=-1), grouped.shape[-1], axis=-1)

    def scores(self, errors: Floats) -> tuple[Floats, Runs]:
        """Return each date's pull on the coefficients, in time order within each regime."""
        scores, sample = self.basis * errors, self.sample
        if sample.in_time and sample.dates == sample.n:
            return scores, self.runs
        regimes = np.repeat(np.arange(len(self.runs.sizes)), self.runs.sizes)
        keys = regimes * sample.dates + np.tile(sample.times, self.draws)
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        summed = np.add.reduceat(scores.take(order, axis=1), firsts, axis=1)
        return summed, Runs(np.bincount(regimes[firsts]))

    def wald(self, covariances: Floats) -> Floats:
        """Return each response's Wald statistic for equal coefficients in all regimes.

        It is the least distance of the regimes' estimates from common ones, which stays defined
        where a regime does not identify a coefficient.
        """
        rounding, q = self.sample.problem.resolution**2, self.coef.shape[1]
        exact = self.ssr <= rounding * self.runs.sizes
        tiny = np.maximum(1e-8 * self.pool(self.ssr) / self.sample.n, max(rounding, 1e-100))
        covariances = np.where(exact[:, None, None], tiny[:, None, None] * np.eye(q), covariances)
        precision = inverse(covariances)
        # A row that is fitted exactly leaves a direction with no variance. Only that one is freed.
        singular = np.count_nonzero(np.diagonal(precision, 0, 1, 2), axis=1) < self.ranks
        if singular.any():
            precision[singular] = np.linalg.pinv(covariances[singular], 1e-12, hermitian=True)
        precision = precision.reshape(self.draws, -1, q, q)
        design = (self.factors @ self.sample.fit.root).reshape(*precision.shape[:3], -1)
        coef, weighted = self.coef.reshape(self.draws, -1, q, 1), design.mT @ precision
        common = inverse((weighted @ design).sum(axis=1)) @ (weighted @ coef).sum(axis=1)
        misses = coef - design @ common[:, None]
        statistic = np.maximum((misses * (precision @ misses)).sum(axis=(1, 2, 3)), 0.0)
        return np.where(exact.reshape(self.draws, -1).all(1) & (statistic > 0), np.inf, statistic)


def inverse(matrices: Floats) -> Floats:
    """Invert positive semi-definite matrices, leaving out columns that earlier ones explain."""
    swept = matrices.transpose(1, 2, 0).copy()
    least = 1e-13 * np.diagonal(swept).max(axis=1, initial=0.0)
    for i in range(len(swept)):
        scale = 1 / np.where(swept[i, i] > least, swept[i, i], np.inf)
        column = swept[i] * scale
        swept -= column[:, None] * swept[i]
        swept[i], swept[:, i], swept[i, i] = column, column, -scale
    return -swept.transpose(2, 0, 1)
