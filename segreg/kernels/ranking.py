"""Ordered sums of values, which are sorted only as far as the rank weights differ."""

from typing import NamedTuple

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import step


class Ranking(NamedTuple):
    """A weight for each rank, from the smallest value up.

    Attributes
    ----------
    runs
        The number of changes of weight up to each rank.
    pending
        Work space for the stretches that are still to be split.
    """

    ranks: Floats
    runs: Ints
    pending: Ints


@step
def ordered_sum(ranking: Ranking, values: Floats, order: Ints) -> float:
    """Return the ordered sum, and permute ``order`` so that row ``order[i]`` has weight i.

    An order that was right for similar values makes this quick.
    """
    runs, pending = ranking.runs, ranking.pending
    low, high, waiting = 0, len(order) - 1, 0
    while runs[low] != runs[high] or waiting > 0:
        if runs[low] == runs[high]:
            waiting -= 2
            low, high = pending[waiting], pending[waiting + 1]
            continue
        split, i, j = values[order[(low + high) // 2]], low - 1, high + 1
        while True:
            i, j = i + 1, j - 1
            while values[order[i]] < split:
                i += 1
            while values[order[j]] > split:
                j -= 1
            if i >= j:
                break
            order[i], order[j] = order[j], order[i]
        pending[waiting], pending[waiting + 1] = j + 1, high
        waiting += 2 * (runs[j + 1] != runs[high])
        high = j
    total = 0.0
    for i in range(len(order)):
        total += ranking.ranks[i] * values[order[i]]
    return total
