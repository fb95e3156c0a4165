"""Least squares in which each entity has coefficients of its own in the first columns.

A row is rotated into its entity's part of the factor, and what is left of it into the part
that all entities have in common. That is the factor of the regression on dummies, without the
zeros. ``kernels.squares`` describes factors.
"""

from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step
from segreg.kernels.squares import rotation

STARTS = 32
"""Segments that are updated together. All entities' factors for them should stay in cache."""


class Owned(NamedTuple):
    """Weighted rows ``[own columns, common columns, y]``, and the entity of each."""

    rows: Floats
    weights: Floats
    owners: Ints


@step
def _rotate(
    part: Floats, first: int, count: int, row: Floats, rest: Floats, weight: float, full: float
) -> float:
    """Rotate ``rest`` into rows that have their pivots from column ``first`` on."""
    width = len(rest)
    for i in range(first, first + count):
        part[i - first, width] += full * row[i] * row[i]
        value = rest[i]
        if value == 0.0 or weight == 0.0:
            continue
        pivot, keep, take = rotation(part[i - first, i], part[i - first, width], weight, value)
        part[i - first, i] = pivot
        weight *= keep
        for j in range(np.uint64(i + 1), np.uint64(width)):
            old, new = part[i - first, j], rest[j]
            part[i - first, j] = keep * old + take * new
            rest[j] = new - value * old
    return weight


@kernel
def absorb(data: Owned, own: Floats, common: Floats, rest: Floats) -> None:
    """Add rows to a factor, whose last column holds each pivot column's sum of squares.

    ``own`` has shape (entities, p, width + 1), and ``common`` (width - p, width + 1).
    """
    p, width = own.shape[1], len(rest)
    for r in range(len(data.rows)):
        row, full = data.rows[r], data.weights[r]
        for j in range(width):
            rest[j] = row[j]
        weight = _rotate(own[data.owners[r]], 0, p, row, rest, full, full)
        weight = _rotate(common, p, width - 1 - p, row, rest, weight, full)
        common[width - 1 - p, width - 1] += weight * rest[width - 1] * rest[width - 1]


@step
def _rotate_lanes(tile: Floats, first: int, stop: int, row: Floats, work: Floats) -> None:
    """Rotate ``work`` into columns ``first:stop``, each stored as length, pivot and the rest."""
    width, slot = len(row), 0
    weight, keep, take, full = width, width + 1, width + 2, width + 3
    for i in range(first, stop):
        square = row[i] * row[i]
        for lane in range(STARTS):
            length, left = tile[slot, lane] + square * work[full, lane], work[weight, lane]
            pivot, kept, taken = rotation(tile[slot + 1, lane], length, left, work[i, lane])
            tile[slot, lane], tile[slot + 1, lane] = length, pivot
            work[weight, lane], work[keep, lane], work[take, lane] = left * kept, kept, taken
        for j in range(i + 1, width):
            entry = slot + 1 + j - i
            for lane in range(STARTS):
                old, new, value = tile[entry, lane], work[j, lane], work[i, lane]
                tile[entry, lane] = work[keep, lane] * old + work[take, lane] * new
                work[j, lane] = new - value * old
        slot += width + 1 - i


@kernel
def extend(
    data: Owned,
    p: int,
    starts: Ints,
    ends: Ints,
    own: Floats,
    common: Floats,
    work: Floats,
    costs: Floats,
) -> None:
    """Add the rows ``ends[0]:ends[-1]`` to the segments that begin at the rows ``starts``.

    ``costs[e, lane]`` becomes the loss of the rows ``starts[lane]:ends[e + 1]``. The last row
    of ``common`` holds the losses so far.
    """
    width, loss = data.rows.shape[1], len(common) - 1
    for e in range(len(ends) - 1):
        for r in range(ends[e], ends[e + 1]):
            row, weight = data.rows[r], data.weights[r]
            for j in range(width):
                value = row[j]
                for lane in range(STARTS):
                    work[j, lane] = value
            for lane in range(STARTS):
                begun = weight if starts[lane] <= r else 0.0
                work[width, lane], work[width + 3, lane] = begun, begun
            _rotate_lanes(own[data.owners[r]], 0, p, row, work)
            _rotate_lanes(common, p, width - 1, row, work)
            for lane in range(STARTS):
                left = work[width - 1, lane]
                common[loss, lane] += work[width, lane] * left * left
        for lane in range(STARTS):
            costs[e, lane] = common[loss, lane]
