"""Least-squares costs of runs of rows, by square-root-free Givens rotations.

A *factor* stands for any number of weighted rows ``[x, y]``. It is a square array whose
diagonal holds weights ``d`` and whose upper triangle holds a unit triangular ``R``, with
``R' diag(d) R`` equal to the rows' cross-products. Its last weight is the residual sum of
squares. No cross-product is ever formed, so a trend in a short window keeps its digits.
"""

from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step

LANES = 128
"""Segments that are updated together: their factors stay in the first-level cache."""

COLLINEAR = 1e-10
"""A column is redundant where the others leave less than this share of its length."""

_TINY = 1e-120  # the reciprocals of smaller pivots could overflow


class Blocks(NamedTuple):
    """Consecutive runs of rows: block ``b`` is ``rows[edges[b]:edges[b + 1]]``."""

    rows: Floats
    weights: Floats
    edges: Ints


class Paths(NamedTuple):
    """The tables of the dynamic programme over cells, with one row per number of regimes.

    Block ``2 c`` lies inside cell ``c``, and block ``2 c + 1`` between it and the next.

    Attributes
    ----------
    earliest, eligible
        A regime that ends in cell ``c`` starts in a cell of ``earliest[c]:eligible[c]``.
    inside
        ``inside[r, c]`` is a lower bound on the cost of block ``2 c`` if it holds ``r + 1``
        breaks.
    leave
        ``leave[j, c]`` is the least cost up to the end of cell ``c``, if break ``j`` is the
        last one in it.
    """

    earliest: Ints
    eligible: Ints
    inside: Floats
    leave: Floats


@step
def rotation(
    pivot: float, length: float, weight: float, value: float
) -> tuple[float, float, float]:
    """Return the new pivot, and the shares of the factor's row and of the new row in it."""
    total = pivot + weight * value * value
    independent = total > COLLINEAR * COLLINEAR * length + _TINY
    inverse = 1.0 / total
    return (
        total if independent else pivot,
        pivot * inverse if independent else 1.0,
        weight * value * inverse if independent else 0.0,
    )


@step
def absorb(factor: Floats, lengths: Floats, rest: Floats, blocks: Blocks, block: int) -> None:
    """Add a block's rows to a factor; ``lengths`` are the columns' sums of squares."""
    rows, last = blocks.rows, len(rest) - 1
    for row in range(blocks.edges[block], blocks.edges[block + 1]):
        weight = blocks.weights[row]
        for i in range(last + 1):
            rest[i] = rows[row, i]
            lengths[i] += weight * rest[i] * rest[i]
        for i in range(last):
            value = rest[i]
            factor[i, i], keep, take = rotation(factor[i, i], lengths[i], weight, value)
            weight *= keep
            for j in range(np.uint64(i + 1), np.uint64(last + 1)):
                old, new = factor[i, j], rest[j]
                factor[i, j] = keep * old + take * new
                rest[j] = new - value * old
        factor[last, last] += weight * rest[last] * rest[last]


@kernel
def compress(blocks: Blocks, short: Blocks, work: Floats) -> None:
    """Write each block into ``short``: as it is if it fits, else as the rows of its factor.

    ``work`` has two more rows than a factor.
    """
    width = blocks.rows.shape[1]
    for block in range(len(blocks.edges) - 1):
        source, target = blocks.edges[block], short.edges[block]
        size = short.edges[block + 1] - target
        if size == blocks.edges[block + 1] - source:
            for i in range(size):
                short.weights[target + i] = blocks.weights[source + i]
                for j in range(width):
                    short.rows[target + i, j] = blocks.rows[source + i, j]
            continue
        for i in range(width + 1):
            for j in range(width):
                work[i, j] = 0.0
        absorb(work, work[width], work[width + 1], blocks, block)
        for i in range(width):
            short.weights[target + i] = work[i, i]
            for j in range(width):
                short.rows[target + i, j] = 1.0 if i == j else work[i, j]


@kernel
def accumulate(blocks: Blocks, first: int, stride: int, work: Floats, costs: Floats) -> None:
    """Add blocks ``first, first + stride, ...`` to the factor in ``work``, noting each cost."""
    width = blocks.rows.shape[1]
    lengths, rest = work[width], work[width + 1]
    for count in range(len(costs)):
        absorb(work, lengths, rest, blocks, first + count * stride)
        costs[count] = work[width - 1, width - 1]


@step
def absorb_in_lanes(tile: Floats, work: Floats, blocks: Blocks, row: int) -> None:
    """Add one row to ``LANES`` factors at once.

    For each column of x, ``tile`` holds its length, its pivot and the rest of its row of
    ``R``; the residual sums of squares come last.
    """
    rows, last = blocks.rows, blocks.rows.shape[1] - 1
    weight, keep, take = last + 1, last + 2, last + 3
    row_weight = blocks.weights[row]
    for j in range(last + 2):
        value = rows[row, j] if j <= last else row_weight
        for lane in range(LANES):
            work[j, lane] = value
    slot, started = 0, False
    for i in range(last):
        started = started or rows[row, i] != 0.0  # the rows of a factor begin with zeros
        if started:
            square = row_weight * rows[row, i] * rows[row, i]
            for lane in range(LANES):
                length = tile[slot, lane] + square
                left = work[weight, lane]
                pivot, kept, taken = rotation(tile[slot + 1, lane], length, left, work[i, lane])
                tile[slot, lane], tile[slot + 1, lane] = length, pivot
                work[weight, lane], work[keep, lane], work[take, lane] = left * kept, kept, taken
            for j in range(i + 1, last + 1):
                entry = slot + 1 + j - i
                for lane in range(LANES):
                    old, new = tile[entry, lane], work[j, lane]
                    value = work[i, lane]
                    tile[entry, lane] = work[keep, lane] * old + work[take, lane] * new
                    work[j, lane] = new - value * old
        slot += last - i + 2
    for lane in range(LANES):
        tile[slot, lane] += work[weight, lane] * work[last, lane] * work[last, lane]


@step
def cheapest(leave: Floats, costs: Floats, first: int, stop: int, best: float) -> float:
    """Return the least of ``best`` and ``leave + costs`` over the lanes ``first:stop``."""
    # Non-negative floats sort like their bits, and only an integer minimum vectorises.
    bits = np.float64(best).view(np.int64)
    for lane in range(np.uint64(first), np.uint64(stop)):
        bits = min(bits, np.float64(leave[lane] + costs[lane]).view(np.int64))
    return np.int64(bits).view(np.float64)


@kernel
def sweep(
    blocks: Blocks,
    paths: Paths,
    tiles: Floats,
    chosen: Ints,
    base: int,
    arrive: Floats,
    work: Floats,
) -> None:
    """Extend the segments that start in the ``chosen`` tiles over the cells from ``base`` on.

    Lane ``l`` of tile ``t`` is the factor of the rows since cell ``t * LANES + l``.
    ``arrive[j, c - base]`` falls to the least cost up to the start of cell ``c``, if break
    ``j`` is the first one in it. A tile completes ``paths.leave`` for its own cells, so all
    earlier tiles must have passed them before it does.
    """
    leave, inside, cost = paths.leave, paths.inside, tiles.shape[1] - 1
    for index in chosen:
        tile, offset = tiles[index], index * LANES
        for cell in range(max(base, offset), base + arrive.shape[1]):
            first = max(paths.earliest[cell] - offset, 0)
            if first >= LANES:
                break
            stop = max(min(paths.eligible[cell] - offset, LANES), 0)
            column, own = cell - base, cell - offset < LANES
            for j in range(1, len(leave)):
                starts = leave[j - 1, offset:]
                arrive[j, column] = cheapest(starts, tile[cost], first, stop, arrive[j, column])
            for block in range(2 * cell, 2 * cell + 2):
                for row in range(blocks.edges[block], blocks.edges[block + 1]):
                    absorb_in_lanes(tile, work, blocks, row)
                if own and block == 2 * cell:
                    for slot in range(cost + 1):
                        tile[slot, cell - offset] = 0.0
            if own:
                for j in range(len(leave)):
                    for extra in range(min(j + 1, len(inside))):
                        through = arrive[j - extra, column] + inside[extra, cell]
                        leave[j, cell] = min(leave[j, cell], through)
