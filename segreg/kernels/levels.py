"""The dynamic programme for constant regimes under a quantile loss, on a list of levels."""

from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step


class Series(NamedTuple):
    """Rows, and the positions at which regimes may meet.

    Position ``p`` lies before row ``edges[p]``. A regime that ends there starts at one of the
    first ``eligible[p]`` positions.
    """

    y: Floats
    weights: Floats
    edges: Ints
    eligible: Ints


class Lanes(NamedTuple):
    """The levels that a regime may take, and the state of a pass.

    Attributes
    ----------
    sides
        A row counts as above a lane's level if it is above this value.
    ahead, behind
        The cost of all rows up to the current position, and up to the last eligible start.
    entries
        ``entries[j]`` is the least cost of j regimes up to an eligible start, less ``behind``.
    misses
        By how much the best split that uses the lane has exceeded its room, at least.
    """

    levels: Floats
    sides: Floats
    ahead: Floats
    behind: Floats
    entries: Floats
    misses: Floats


@step
def _add_rows(series: Series, position: int, tau: float, lanes: Lanes, sums: Floats) -> None:
    """Add the cost of the rows between a position and the one before it."""
    for row in range(series.edges[max(position - 1, 0)], series.edges[position]):
        y, weight = series.y[row], series.weights[row]
        above, below = weight * tau, weight * (tau - 1)
        for lane in range(len(sums)):
            sums[lane] += (above if y > lanes.sides[lane] else below) * (y - lanes.levels[lane])


@kernel
def advance(
    series: Series, tau: float, lanes: Lanes, first: int, stop: int, best: Floats, room: Floats
) -> None:
    """Fill ``best[j, first:stop]``, the least cost of j regimes up to each position.

    ``room[j, p]`` is the most that they may cost for a split through there to matter.
    """
    ahead, behind, entries, misses = lanes.ahead, lanes.behind, lanes.entries, lanes.misses
    for position in range(first, stop):
        _add_rows(series, position, tau, lanes, ahead)
        for start in range(series.eligible[position - 1], series.eligible[position]):
            _add_rows(series, start, tau, lanes, behind)
            for j in range(len(entries)):
                before = best[j, start]
                if before < np.inf:
                    for lane in range(len(ahead)):
                        entries[j, lane] = min(entries[j, lane], before - behind[lane])
        for j in range(len(entries)):
            spare = room[j + 1, position]
            if spare < 0:
                continue
            # Floats sort like their bits, and only an integer minimum vectorises. A negative
            # cost comes first too, and counts as 0.
            bits = np.float64(np.inf).view(np.int64)
            for lane in range(len(ahead)):
                cost = entries[j, lane] + ahead[lane]
                misses[lane] = min(misses[lane], cost - spare)
                bits = min(bits, np.float64(cost).view(np.int64))
            best[j + 1, position] = np.int64(max(bits, np.int64(0))).view(np.float64)
