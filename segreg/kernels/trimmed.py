"""Least trimmed squares on segments, by branching on each row in turn: keep it or drop it.

The rows from each start to the end are solved, from the last start to the first. Fitting the
rows that are still undecided on their own cannot raise the cost, so later starts bound earlier.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.kernels.jit import kernel, step
from segreg.kernels.squares import Blocks, accumulate


class Tails(NamedTuple):
    """The least costs of the rows from each one on; entry ``[row, r, t]`` drops at most t rows.

    No entry exceeds the cost of the best split known.

    Attributes
    ----------
    whole
        Exactly r regimes, the first of which starts at the row.
    rest
        The rest of a regime that began earlier, and then r more.
    reach, possible
        The earliest end of a regime that starts at a row, and whether r more can follow it.
    ends, kept
        The end and the kept rows of the first regime of ``whole``.
    """

    whole: Floats
    rest: Floats
    reach: Ints
    possible: Bools
    ends: Ints
    kept: NDArray[np.uint8]


class Path(NamedTuple):
    """The branch under way: at each row, the factor and the drops so far, and what was tried."""

    factors: Floats
    drops: Ints
    tried: Ints
    cost: Floats


@step
def _visit(tails: Tails, path: Path, start: int, row: int) -> bool:
    """End the regime before ``row``; return whether going on could improve any entry."""
    last = path.factors.shape[2] - 1
    cost, drops, promising = path.factors[row, last, last], path.drops[row], row == start
    for r in range(tails.rest.shape[1]):
        possible = tails.possible[start, r]
        for t in range(drops, tails.rest.shape[2]):
            total = cost + tails.whole[row, r, t - drops]
            goal = tails.rest[start, r, t] = min(tails.rest[start, r, t], total)
            if possible:
                if row >= tails.reach[start] and total < tails.whole[start, r + 1, t]:
                    tails.whole[start, r + 1, t], tails.ends[start, r + 1, t] = total, row
                    for each in range(start, row):
                        tails.kept[start, r + 1, t, each] = path.drops[each + 1] == path.drops[each]
                goal = tails.whole[start, r + 1, t]
            promising |= cost + tails.rest[row, r, t - drops] < goal
    return promising


@kernel
def explore(
    blocks: Blocks, tails: Tails, path: Path, start: int, row: int, nodes: int
) -> tuple[int, int, int]:
    """Go on for at most so many nodes; return the start and row reached, and the nodes left.

    All is solved once the start is -1. Each block is one row.
    """
    n, factors = len(blocks.rows), path.factors
    while row >= 0 and nodes > 0:
        start = min(start, row)
        tried = path.tried[row]
        path.tried[row] += 1
        if tried == 0:
            nodes -= 1
            if not _visit(tails, path, start, row) or row == n:
                row -= 1
                continue
        if path.drops[row] + tried >= tails.rest.shape[2] or tried == 2:
            row -= 1
            continue
        for i in range(factors.shape[1]):
            for j in range(factors.shape[2]):
                factors[row + 1, i, j] = factors[row, i, j]
        if tried == 0:
            accumulate(blocks, row, 1, factors[row + 1], path.cost)
        path.drops[row + 1], path.tried[row + 1] = path.drops[row] + tried, 0
        row += 1
    return min(start, row), row, nodes
