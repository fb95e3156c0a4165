"""Covariances for panels, from each row's influence on each coefficient."""

from dataclasses import dataclass

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.absorbed import Absorbed
from segreg.problem.effects import EffectsProblem, Layout

_LEAST_DF = 0.1


@dataclass(frozen=True, eq=False)
class Influence:
    """Coefficients as sums over the rows that have weight.

    Attributes
    ----------
    loadings, errors
        Shapes (coefficients, rows) and (rows,): an estimate misses by ``loadings @ errors``.
    spare
        The residual degrees of freedom.
    between
        Shape (entities, coefficients): each entity's pull on a mean over entities, by differing
        from it. None if no coefficient is such a mean.
    """

    loadings: Floats
    errors: Floats
    owners: Ints
    times: Ints
    spare: int
    between: Floats | None = None

    def pulls(self, codes: Ints, count: int = 0, *, corrected: bool = True) -> Floats:
        """Return the pull of each group of rows, with statsmodels' correction for few groups."""
        groups = int(np.count_nonzero(np.bincount(codes)))
        factor = groups / max(groups - 1, 1) * (len(codes) - 1) / self.spare if corrected else 1.0
        sums = [np.bincount(codes, each * self.errors, count) for each in self.loadings]
        return np.column_stack(sums) * factor**0.5

    def df(self, codes: Ints, combinations: Floats) -> Floats:
        """Return one less than the effective number of groups behind each combination.

        That is the number of equal groups whose variance estimate would be as noisy. It is
        NaN where one group decides, since the fit then takes up that group's error; but in a
        mean over entities, that error shows in their differences.
        """
        shares = np.array([np.bincount(codes, (row @ self.loadings) ** 2) for row in combinations])
        shares = shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
        df = 1 / np.maximum((shares**2).sum(axis=1), 1e-300) - 1
        if self.between is not None:
            df = np.where((self.between @ combinations.T).any(axis=0), np.maximum(df, 1), df)
        return np.where((df >= _LEAST_DF) & shares.any(axis=1), df, np.nan)


def effects_influence(
    problem: EffectsProblem, fit: Absorbed, rows: Floats, k: int, times: Ints
) -> Influence:
    """Return the influence on the common coefficients and on the means of the entities' own.

    ``fit`` and ``rows`` are those of ``problem.fit``. With the factor ``R' D R``, the estimate
    ``a' b`` has the loadings ``(X R^-1) D^-1 (a' R^-1)'``.
    """
    layout, p, used = problem.effects.layout(k), fit.p, problem.weights > 0
    owners, shares = problem.effects.owners[used], layout.shares(fit)
    basis = fit.without_own(rows[used], owners)
    basis[:, p:] = fit.without_common(basis[:, p:])
    basis *= np.sqrt(problem.weights[used])[:, None]
    own_pivots, common_pivots = (
        np.where(pivots > 0, pivots, np.inf) for pivots in (fit.own_pivots, fit.common_pivots[:-1])
    )
    everyone, loadings = np.arange(len(shares)), np.empty((layout.own.size, len(basis)))
    for i, (own, common) in enumerate(zip(layout.own.flat, layout.common.flat, strict=True)):
        wanted = np.zeros((len(shares), basis.shape[1]))
        wanted[:, own] = shares[:, own] * (own >= 0)
        wanted = fit.without_own(wanted, everyone)
        rest = wanted[:, p:].sum(axis=0)
        rest[common] += common >= 0
        loadings[i] = basis[:, p:-1] @ (fit.without_common(rest)[:-1] / common_pivots)
        if own >= 0:
            loadings[i] += np.einsum("ij,ij->i", basis[:, :p], (wanted[:, :p] / own_pivots)[owners])
    spare = len(basis) - fit.rank
    return Influence(loadings, basis[:, -1], owners, times[used], spare, _between(layout, fit))


def _between(layout: Layout, fit: Absorbed) -> Floats:
    shares = layout.shares(fit)
    counts = np.count_nonzero(shares, axis=0)
    pulls = shares * (fit.own_coef - (shares * fit.own_coef).sum(axis=0))
    pulls *= np.sqrt(counts / np.maximum(counts - 1, 1))
    return layout.spread(pulls, np.zeros((1, len(fit.common_coef)))).reshape(len(pulls), -1)
