"""Cells: intervals of the positions at which a break may still lie."""

from dataclasses import dataclass

import numpy as np

from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.problem.structures import Segments


@dataclass(frozen=True, eq=False)
class Cells:
    """Sorted, disjoint intervals ``low[c] <= unit <= high[c]``.

    The first and last cells are the two ends of the data, and hold no break.
    """

    low: Ints
    high: Ints

    @classmethod
    def everything(cls, units: int) -> "Cells":
        """Return one cell with all possible breaks, between the two ends."""
        if units == 1:
            return cls.at(np.arange(0), units)
        return cls(np.array([0, 1, units]), np.array([0, units - 1, units]))

    @classmethod
    def at(cls, positions: Ints, units: int) -> "Cells":
        """Return a cell for each of these positions that lies within the data."""
        points = np.unique(np.append(positions.clip(0, units), [0, units]))
        return cls(points, points)

    def __len__(self) -> int:
        return len(self.low)

    @property
    def sizes(self) -> Ints:
        """The number of positions in each cell."""
        return self.high - self.low + 1

    @property
    def middles(self) -> Ints:
        """A central position of each cell."""
        return (self.low + self.high) // 2

    def keep(self, alive: Bools) -> "Cells":
        """Return the cells that are alive, and the two ends."""
        alive = np.concatenate(([True], alive[1:-1], [True]))
        return Cells(self.low[alive], self.high[alive])

    def split(self, size: int | Ints) -> "Cells":
        """Return the same positions in cells of at most ``size``."""
        sizes = self.sizes
        parts = -(-sizes // size)
        parent = np.repeat(np.arange(len(self)), parts)
        part = np.arange(len(parent)) - (parts.cumsum() - parts)[parent]
        low, sizes, parts = self.low[parent], sizes[parent], parts[parent]
        return Cells(low + part * sizes // parts, low + (part + 1) * sizes // parts - 1)

    def room(self, segments: Segments, k: int) -> Floats:
        """Return a table whose row r is 0 where a cell can hold r + 1 breaks, else infinite."""
        room, position = [np.zeros(len(self))], self.low
        room[0][[0, -1]] = np.inf
        while len(room) < k - 1:
            position = segments.reach[np.minimum(position, segments.units)]
            if not (position <= self.high).any():
                break
            room.append(np.where(position <= self.high, 0.0, np.inf))
        return np.array(room)

    def partners(self, segments: Segments) -> tuple[Ints, Ints]:
        """Return how many cells can start a regime that ends in each, and end one that starts."""
        reach, order = segments.reach[self.low], np.arange(len(self))
        eligible = np.searchsorted(reach, self.high, side="right")
        following = len(self) - np.searchsorted(self.high, reach)
        return np.minimum(eligible, order), np.minimum(following, order[::-1])
