"""Cross-products of any run of points along an axis, in logarithmic time.

The *moments* of a run are the upper triangle of the weighted cross-products of ``[1, d, values]``,
where ``d`` is the distance from the run's first point. Runs are only ever added, never
subtracted, so a short run of a long series keeps its digits.
"""

from typing import NamedTuple

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step


class Points(NamedTuple):
    """Weighted points at increasing ``places``; the last column of ``values`` is the response.

    Attributes
    ----------
    scatter, within
        Rows that stand for what the data differs from its points by, and their cross-products.
    tree
        A binary heap of moments, whose second half holds one ``page`` of points each.
    """

    places: Floats
    weights: Floats
    values: Floats
    scatter: Floats
    within: Floats
    page: int
    tree: Floats


class Memo(NamedTuple):
    """The moments of recent runs; a key of -1 marks an empty slot."""

    keys: Ints
    moments: Floats


@step
def _add_point(points: Points, point: int, origin: float, total: Floats) -> None:
    weight, distance = points.weights[point], points.places[point] - origin
    total[0, 0] += weight
    total[0, 1] += weight * distance
    total[1, 1] += weight * distance * distance
    for i in range(2, len(total)):
        load = weight * points.values[point, i - 2]
        total[0, i] += load
        total[1, i] += load * distance
        for j in range(i, len(total)):
            total[i, j] += load * points.values[point, j - 2]


@step
def _add_run(tree: Floats, node: int, shift: float, total: Floats) -> None:
    """Add the moments of a run that starts ``shift`` after the origin of ``total``."""
    for i in range(len(total)):
        for j in range(i, len(total)):
            total[i, j] += tree[node, i, j]
    total[1, 1] += shift * (2 * tree[node, 0, 1] + shift * tree[node, 0, 0])
    total[0, 1] += shift * tree[node, 0, 0]
    for j in range(2, len(total)):
        total[1, j] += shift * tree[node, 0, j]


@kernel
def plant(points: Points, first: int, stop: int) -> None:
    """Fill the nodes ``first:stop`` of a zeroed tree, whose later nodes must be ready."""
    tree, leaves, count = points.tree, len(points.tree) // 2, len(points.places)
    for node in range(stop - 1, first - 1, -1):
        leaf, size = node, points.page
        while leaf < leaves:
            leaf, size = 2 * leaf, 2 * size
        start = (leaf - leaves) * points.page
        if node >= leaves:
            for point in range(start, min(start + size, count)):
                _add_point(points, point, points.places[start], tree[node])
            continue
        for side in range(2):
            middle = start + side * size // 2
            if middle < count:
                shift = points.places[middle] - points.places[start]
                _add_run(tree, 2 * node + side, shift, tree[node])


@kernel
def moments(points: Points, memo: Memo, first: int, stop: int) -> int:
    """Return the slot of ``memo`` that holds the moments of ``first:stop`` until the next call."""
    key, slot = first * (len(points.places) + 1) + stop, (31 * first + 17 * stop) % len(memo.keys)
    if memo.keys[slot] == key:
        return slot
    memo.keys[slot] = key
    total, origin, page = memo.moments[slot], points.places[first], points.page
    for i in range(len(total)):
        for j in range(len(total)):
            total[i, j] = 0.0
    point = first
    while point < stop:
        if point % page or point + page > stop:
            _add_point(points, point, origin, total)
            point += 1
            continue
        node, size = len(points.tree) // 2 + point // page, page
        while node % 2 == 0 and point + 2 * size <= stop:
            node, size = node // 2, 2 * size
        _add_run(points.tree, node, points.places[point] - origin, total)
        point += size
    return slot
