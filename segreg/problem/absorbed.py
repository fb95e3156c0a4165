"""Least squares with a few coefficients per entity, which never become dummies."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from segreg.kernels.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from segreg.kernels.entities import Owned

_COLLINEAR = 1e-8


@dataclass(frozen=True, eq=False)
class Absorbed:
    """One weighted fit of rows ``[own columns, common columns, y]``.

    Attributes
    ----------
    own, common
        The rows of a unit triangular factor: shapes (entities, p, width) and (width - p, width).
    own_pivots, common_pivots
        Their weights. A column that the earlier ones explain has pivot 0.
    """

    own: Floats
    own_pivots: Floats
    common: Floats
    common_pivots: Floats

    @classmethod
    def of(cls, rows: Floats, weights: Floats, owners: Ints, entities: int, p: int) -> "Absorbed":
        """Fit the last column, with the first ``p`` coefficients apart for each entity."""
        from segreg.kernels.entities import Owned, absorb

        width = rows.shape[1]
        own, common = np.zeros((entities, p, width + 1)), np.zeros((width - p, width + 1))
        data = Owned(np.ascontiguousarray(rows), weights.copy(), owners.copy())
        absorb(data, own, common, np.empty(width))
        first, rest = np.arange(p), np.arange(width - p)
        own_pivots, common_pivots = own[:, first, first], common[rest, p + rest]
        own[:, first, first] = common[rest, p + rest] = 1.0
        return cls(own[:, :, :-1], own_pivots, common[:, :-1], common_pivots)

    @property
    def p(self) -> int:
        """The number of columns in which each entity has its own coefficient."""
        return self.own.shape[1]

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals."""
        return float(self.common_pivots[-1])

    @property
    def rank(self) -> int:
        """The number of coefficients that the rows identify, with those of all entities."""
        return int(np.count_nonzero(self.own_pivots) + np.count_nonzero(self.common_pivots[:-1]))

    @cached_property
    def common_coef(self) -> Floats:
        """The common coefficients, with 0 for those that are not identified."""
        return np.asarray(
            np.linalg.solve(self.common[:-1, self.p : -1], self.common[:-1, -1]), float
        )

    @cached_property
    def own_coef(self) -> Floats:
        """The (entities, p) own coefficients, with 0 for those that are not identified."""
        coef = self.own[:, :, -1] - self.own[:, :, self.p : -1] @ self.common_coef
        for i in reversed(range(self.p)):
            coef[:, :i] -= self.own[:, :i, i] * coef[:, i, None]
        return coef

    def stand_ins(self) -> "Owned":
        """Return a few rows per entity that have the same cross-products as all."""
        from segreg.kernels.entities import Owned

        rows = np.vstack([self.own.reshape(-1, self.common.shape[1]), self.common])
        weights = np.append(self.own_pivots, self.common_pivots)
        owners = np.append(np.repeat(np.arange(len(self.own)), self.p), [0] * len(self.common))
        return Owned(rows[weights > 0], weights[weights > 0], owners[weights > 0])

    def without_own(self, rows: Floats, owners: Ints) -> Floats:
        """Return rows with each column less what the own columns before it explain."""
        rest = rows.copy()
        for i in range(self.p):
            rest[:, i + 1 :] -= rest[:, i, None] * self.own[:, i, i + 1 :].take(owners, axis=0)
        return rest

    def without_common(self, rows: Floats) -> Floats:
        """Do the same for the common columns, to rows that hold only those and y."""
        return rows @ np.linalg.inv(self.common[:, self.p :])

    def predict(self, rows: Floats, owners: Ints) -> Floats:
        """Return fitted values, or NaN where a row needs a coefficient that is not identified."""
        rest = self.without_own(rows, owners)
        rest[:, self.p :] = self.without_common(rest[:, self.p :])
        unknown: Bools = np.zeros(rest.shape, bool)
        unknown[:, : self.p] = self.own_pivots[owners] == 0
        unknown[:, self.p : -1] = self.common_pivots[:-1] == 0
        unseen = unknown & (np.abs(rest) > _COLLINEAR * np.abs(rows).max(axis=1, keepdims=True))
        return np.where(unseen.any(axis=1), np.nan, rows[:, -1] - rest[:, -1])


def orthonormal(columns: Floats, weights: Floats, codes: Ints, most: int | None = None) -> Floats:
    """Return up to ``most`` rows that span the rows ``columns`` within each group.

    They include the root of the weights, and in each group are orthonormal or else zero.
    """
    basis: list[Floats] = []
    for column in columns:
        rest = column * np.sqrt(weights)
        before = np.bincount(codes, rest * rest)
        for _ in range(2):  # a second pass restores what cancellation took
            for known in basis:
                rest -= known * np.bincount(codes, known * rest)[codes]
            after = np.bincount(codes, rest * rest)
            if (after >= 1e-4 * before).all():
                break
        if (independent := after > 1e-24 * before).any():
            basis.append(rest / np.sqrt(np.where(independent, after, np.inf))[codes])
        if len(basis) == most:
            break
    return np.reshape(basis, (len(basis), len(codes)))
