"""Structures: which ways of splitting the rows are allowed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segreg.kernels.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Segments:
    """Regimes that are consecutive runs of units. A unit is a run of rows that stay together.

    Attributes
    ----------
    cuts
        Unit ``u`` is the rows ``cuts[u]:cuts[u + 1]``.
    reach
        A regime that starts at unit ``u`` is long enough if the next starts at ``reach[u]``
        or later. It never decreases, and exceeds ``units`` where too little data is left.
    given
        The values on the axis of breaks that the user gave, which may lie between two rows.
    """

    cuts: Ints
    reach: Ints
    given: tuple[object, ...] = ()

    @classmethod
    def at(cls, cuts: Ints) -> "Segments":
        """Return the structure whose units are already regimes."""
        return cls(cuts, np.arange(1, len(cuts) + 1))

    @property
    def units(self) -> int:
        """The number of units."""
        return len(self.cuts) - 1

    @cached_property
    def eligible(self) -> Ints:
        """A regime that ends before unit ``u`` can start at the first ``eligible[u]`` units."""
        return np.searchsorted(self.reach, np.arange(self.units + 1), side="right")

    def capacity(self, limit: int) -> int:
        """Return how many regimes fit, counting no further than ``limit``."""
        count, start = 0, 0
        while count < limit and self.reach[start] <= self.units:
            count, start = count + 1, self.reach[start]
        return count

    def even_split(self, k: int) -> Ints:
        """Return allowed breaks, as units, that make ``k`` regimes of about equal length."""
        return self.nearest_split(np.arange(1, k) * self.units // k)

    def nearest_split(self, wanted: Ints) -> Ints:
        """Return allowed breaks, as units, near these sorted ones."""
        k, latest = len(wanted) + 1, [self.units]
        for _ in range(k - 1):
            latest.append(int(np.searchsorted(self.reach, latest[-1], side="right")) - 1)
        breaks = [0]
        for j in range(1, k):
            breaks.append(min(max(wanted[j - 1], self.reach[breaks[-1]]), latest[k - j]))
        return np.array(breaks[1:], dtype=np.int64)

    def labels(self, breaks: Ints) -> Ints:
        """Return each row's regime, given the units at which new regimes start."""
        edges = self.cuts[np.concatenate(([0], breaks, [self.units]))]
        return np.repeat(np.arange(len(breaks) + 1), np.diff(edges))

    def edges(self, labels: Ints) -> Ints:
        """Return the unit at which each regime starts, and then the number of units."""
        return np.searchsorted(self.cuts, np.searchsorted(labels, np.arange(labels[-1] + 2)))

    def allows(self, labels: Ints, k: int) -> bool:
        """Return whether these labels make exactly ``k`` allowed regimes."""
        if labels[0] != 0 or labels[-1] != k - 1 or (labels[1:] < labels[:-1]).any():
            return False
        edges = self.edges(labels)
        long_enough = (self.reach[edges[:-1]] <= edges[1:]).all()
        return bool(long_enough) and np.array_equal(self.labels(edges[1:-1]), labels)

    def tight(self, labels: Ints) -> list[int]:
        """Return the regimes that could not be any shorter."""
        edges = self.edges(labels)
        return np.flatnonzero(self.reach[edges[:-1]] == edges[1:]).tolist()

    def cheapest(self, costs: Floats) -> Ints:
        """Return the allowed labels with the least total of ``costs``, which are (n, k)."""
        totals = np.vstack([np.zeros(costs.shape[1]), costs.cumsum(axis=0)])[self.cuts]
        eligible = self.eligible
        best, entries = np.where(eligible > 0, totals[:, 0], np.inf), []
        for total in totals.T[1:]:
            entries.append(best - total)
            best = total + np.append(np.inf, np.minimum.accumulate(entries[-1]))[eligible]
        path = [self.units]
        for entry in reversed(entries):
            path.append(int(entry[: eligible[path[-1]]].argmin()))
        return self.labels(np.array(path[:0:-1], dtype=np.int64))


@dataclass(frozen=True, eq=False)
class Clusters:
    """Regimes that are any sets of at least ``min_size`` rows.

    Attributes
    ----------
    groups
        Each row's unit, numbered from 0 with none empty, if rows are assigned together.
    """

    min_size: int = 1
    groups: Ints | None = None

    @property
    def is_plain(self) -> bool:
        """Whether each row may go to any regime, whatever the others do."""
        return self.min_size == 1 and self.groups is None

    def units(self, n: int) -> Ints:
        """Return the unit of each of the ``n`` rows."""
        return np.arange(n) if self.groups is None else self.groups

    def allows(self, labels: Ints, k: int) -> bool:
        """Return whether these labels make exactly ``k`` allowed regimes."""
        if self.groups is not None:
            of_group = np.empty(len(labels), np.int64)
            of_group[self.groups] = labels
            if (of_group[self.groups] != labels).any():
                return False
        sizes = np.bincount(labels, minlength=k)
        return len(sizes) == k and bool(sizes.min() >= self.min_size)

    def cheapest(self, costs: Floats) -> Ints:
        """Give each unit its cheapest regime, then fill small regimes at little extra cost.

        Groups of unequal sizes may defeat the filling, so ``allows`` has the last word.
        """
        rows, k = np.ones(len(costs)), costs.shape[1]
        if self.groups is not None:
            rows = np.bincount(self.groups).astype(float)
            costs = np.column_stack([np.bincount(self.groups, column) for column in costs.T])
        labels = costs.argmin(axis=1)
        sizes = np.bincount(labels, rows, k)
        for small in np.flatnonzero(sizes < self.min_size):
            extra = costs[:, small] - costs[np.arange(len(costs)), labels]
            order, spare = np.argsort(extra / rows, kind="stable"), np.zeros(len(costs), bool)
            for j, room in enumerate(sizes - self.min_size):
                own = order[(labels[order] == j) & (rows[order] <= room)]
                spare[own[rows[own].cumsum() <= room]] = True
            order = order[spare[order]]
            labels[order[rows[order].cumsum() - rows[order] < self.min_size - sizes[small]]] = small
            sizes = np.bincount(labels, rows, k)
        return labels if self.groups is None else labels[self.groups]
