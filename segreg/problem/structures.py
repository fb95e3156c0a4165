"""Structures: which ways of splitting the rows are allowed."""

from dataclasses import dataclass

import numpy as np

from segreg.kernels.arrays import Ints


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
    """

    cuts: Ints
    reach: Ints

    @classmethod
    def at(cls, cuts: Ints) -> "Segments":
        """Return the structure whose units are already regimes."""
        return cls(cuts, np.arange(1, len(cuts) + 1))

    @property
    def units(self) -> int:
        """The number of units."""
        return len(self.cuts) - 1

    def capacity(self, limit: int) -> int:
        """Return how many regimes fit, counting no further than ``limit``."""
        count, start = 0, 0
        while count < limit and self.reach[start] <= self.units:
            count, start = count + 1, self.reach[start]
        return count

    def even_split(self, k: int) -> Ints:
        """Return allowed breaks, as units, that make ``k`` regimes of about equal length."""
        latest = [self.units]
        for _ in range(k - 1):
            latest.append(int(np.searchsorted(self.reach, latest[-1], side="right")) - 1)
        breaks = [0]
        for j in range(1, k):
            breaks.append(min(max(j * self.units // k, self.reach[breaks[-1]]), latest[k - j]))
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
