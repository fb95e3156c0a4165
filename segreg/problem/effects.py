"""Panels in which each entity has coefficients of its own."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.problem.absorbed import Absorbed
from segreg.problem.problem import Problem


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each regime's terms stand among the own and the common columns of one regression.

    Attributes
    ----------
    own, common
        Shape (k, q), with -1 where a term has no such column.
    """

    own: Ints
    common: Ints

    @property
    def p(self) -> int:
        """The number of own columns."""
        return int(self.own.max()) + 1

    def rows(self, x: Floats, y: Floats, labels: Ints) -> Floats:
        """Return the rows ``[own columns, common columns, y]``."""
        p, each = self.p, np.arange(len(y))
        rows = np.zeros((len(y), p + self.common.max() + 2))
        for places, offset in ((self.own, 0), (self.common, p)):
            for term in np.flatnonzero((places >= 0).any(axis=0)):
                # A place of -1 lands on y, which is written last.
                columns = np.where(places[:, term] < 0, -1, offset + places[:, term])
                rows[each, columns[labels]] = x[:, term]
        rows[:, -1] = y
        return rows

    def shares(self, fit: Absorbed) -> Floats:
        """Return each entity's share in the mean of each own column.

        A regime's means are all over the same entities: those that identify all its columns.
        """
        known, shares = fit.own_pivots > 0, np.zeros_like(fit.own_pivots)
        fixed = (self.own == self.own[0]).all(axis=0)
        for places in (self.own[0, fixed], *self.own[:, ~fixed]):
            live = [column for column in places if column >= 0 and known[:, column].any()]
            complete = np.asarray(known[:, live].all(axis=1))
            shares[:, live] = complete[:, None] / max(complete.sum(), 1)
        return shares

    def spread(self, own: np.ndarray, common: np.ndarray) -> Floats:
        """Return, for each regime and term, the sum of its values along the last axes."""
        parts = (
            np.concatenate([values, np.zeros((*values.shape[:-1], 1))], axis=-1)[..., places]
            for values, places in ((own, self.own), (common, self.common))
        )
        return next(parts) + next(parts)

    def coef(self, fit: Absorbed) -> Floats:
        """Return the (k, q) coefficients, with the mean of those that differ between entities."""
        return self.spread((self.shares(fit) * fit.own_coef).sum(axis=0), fit.common_coef)


@dataclass(frozen=True, eq=False)
class Effects:
    """Which coefficients differ between entities, and which between regimes.

    Attributes
    ----------
    owners
        Each row's entity, numbered from 0 with none empty.
    own
        The terms in which each entity has its own coefficient.
    fixed
        Those of them in which it keeps its distance from the others in all regimes.
    shared
        The terms whose coefficients are the same in all regimes.
    """

    owners: Ints
    own: Bools
    fixed: Bools
    shared: Bools

    @property
    def entities(self) -> int:
        """The number of entities."""
        return int(self.owners.max()) + 1

    @property
    def free(self) -> Bools:
        """The terms in which each entity has its own coefficient in each regime."""
        return self.own & ~self.fixed

    def layout(self, k: int) -> Layout:
        """Return the columns of the regression with ``k`` regimes."""
        return _layout(k, *(tuple(each) for each in (self.own, self.fixed, self.shared)))

    def count(self, k: int) -> int:
        """Return the number of coefficients of ``k`` regimes that hold all entities."""
        layout = self.layout(k)
        return self.entities * layout.p + int(layout.common.max()) + 1


@lru_cache(maxsize=64)
def _layout(
    k: int, own: tuple[bool, ...], fixed: tuple[bool, ...], shared: tuple[bool, ...]
) -> Layout:
    apart, common = np.full((2, k, len(own)), -1)
    for term, regimes in enumerate([np.arange(k)] * len(own)):
        if own[term]:
            apart[:, term] = apart.max() + 1 + regimes * (not fixed[term])
        if not own[term]:
            common[:, term] = common.max() + 1 + regimes * (not shared[term])
        elif fixed[term] and not shared[term]:  # all entities move together, from the first regime
            common[1:, term] = common.max() + regimes[1:]
    return Layout(apart, common)


@dataclass(frozen=True, eq=False)
class EffectsProblem(Problem):
    """Least-squares segments with entity effects.

    A fit's coefficients are the common ones and the means over entities. Each entity's
    deviations from them are the best for those coefficients, and are found when needed.
    """

    effects: Effects = field(kw_only=True)

    @property
    def is_free(self) -> bool:
        """False, since a regime is more than its coefficients."""
        return False

    def fit(self, labels: Ints, k: int) -> tuple[Absorbed, Floats]:
        """Return the least-squares fit of these regimes, and the rows that it was made from."""
        effects, layout = self.effects, self.effects.layout(k)
        rows = layout.rows(self.x, self.y, labels)
        return Absorbed.of(rows, self.weights, effects.owners, effects.entities, layout.p), rows

    def residuals(self, labels: Ints, coef: Floats) -> Floats:
        """Return each row's residual from its own regime and entity."""
        effects, rest = self.effects, super().residuals(labels, coef)
        layout, owners, count = effects.layout(len(coef)), effects.owners, effects.entities
        if not effects.fixed.any():  # an entity in another regime is as good as another entity
            layout, owners, count = effects.layout(1), owners + count * labels, count * len(coef)
            labels = np.zeros_like(labels)
        rows = Layout(layout.own, np.full_like(layout.own, -1)).rows(self.x, rest, labels)
        own = Absorbed.of(rows, self.weights, owners, count, layout.p).own_coef
        return rest - np.einsum("ij,ij->i", rows[:, :-1], own.take(owners, axis=0))
