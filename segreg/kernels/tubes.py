"""Depth-first search for k tubes that are narrower than a target, with no big-M.

A node keeps a Chebyshev fit of the rows that each cluster has been given. It branches on a
row that no tube reaches, and a child is pruned when a dual bound, recomputed from its basic
rows, meets the target. Nodes scan a small working set; all rows are scanned only when that
is covered, and those left outside join it.

Under a norm the rows come in several views, and a cluster's first row also branches on its view.
"""

from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step
from segreg.kernels.simplex import leaving, pivot, reset

ROWS, DEPTH, WORK, SPARE, RANDOM = range(5)
TARGET, BEST, UNRESOLVED, GAP, SHARE = range(5)
ROW, NEXT, COUNT, SAVED, CHILDREN = range(5)
BLOCK = 512
_VIEW = 32  # a child is its cluster, plus its view shifted by this many bits
_CLUSTER = (1 << _VIEW) - 1


class Tree(NamedTuple):
    """A search that can be resumed. Cluster k holds the outliers.

    Attributes
    ----------
    table, working, known
        All rows and the working set in each view, with one ``[x, y]`` per column; which rows
        have joined.
    rounding
        By how much a residual can be wrong in each view.
    tableaus, residuals, views, slots
        Stacks of fits, of their residuals and of their views, and each cluster's place in them.
    members, sizes
        The working rows that each cluster has been given.
    frames
        For each depth: the row, the next child, their number, the slot replaced, the children.
    counts, levels
        Whole and real numbers, indexed by this module's constants. No split that the search
        has left behind is narrower than ``levels[TARGET]`` or ``levels[UNRESOLVED]``.
    best, best_views
        The coefficients that reached ``levels[BEST]``.
    """

    table: Floats
    working: Floats
    known: Ints
    rounding: Floats
    tableaus: Floats
    residuals: Floats
    views: Ints
    slots: Ints
    members: Ints
    sizes: Ints
    frames: Ints
    counts: Ints
    levels: Floats
    best: Floats
    best_views: Ints
    scratch: Floats


@step
def _misses(coef: Floats, table: Floats, first: int, stop: int, out: Floats) -> None:
    last, count = len(table) - 1, np.uint64(stop - first)
    column = table[last, first:stop]
    for i in range(count):
        out[i] = column[i]
    for j in range(last):
        column, factor = table[j, first:stop], coef[j]
        for i in range(count):
            out[i] -= factor * column[i]


@step
def _largest(values: Floats, count: int) -> int:
    """Return the place of the largest of some non-negative values."""
    bits = np.int64(0)  # they sort like their bits, and only an integer maximum vectorises
    for i in range(np.uint64(count)):
        bits = max(bits, np.float64(values[i]).view(np.int64))
    place = 0
    while np.float64(values[place]).view(np.int64) < bits:
        place += 1
    return place


@step
def _nearer(nearest: Floats, misses: Floats, count: int, first: bool) -> None:
    for i in range(np.uint64(count)):
        distance = abs(misses[i])
        nearest[i] = distance if first or distance < nearest[i] else nearest[i]


@step
def _signed_row(working: Floats, row: int, sign: float, out: Floats) -> None:
    for j in range(len(out) - 1):
        out[j] = sign * working[j, row]
    out[len(out) - 1] = 1.0


@step
def _dual_bound(tableau: Floats, working: Floats) -> float:
    """Return a width that the basic rows alone prove, however far the tableau has drifted."""
    size = tableau.shape[1]
    bound, total = 0.0, 1e-300
    for j in range(size):
        balance = 0.0
        for slot in range(size):
            number = int(tableau[size + 2, slot]) - size
            if number >= 0:
                weight = max(tableau[slot, size - 1], 0.0)
                balance += weight * (1 - 2 * (number & 1)) * working[j, number >> 1]
                total += weight * (j == 0)
        if j == size - 1:
            bound += balance
        elif abs(balance) > 1e-8 * total:
            return 0.0
        else:
            bound -= abs(balance) * (1 + abs(tableau[size, j]))
    return bound / total


@step
def _settle(tree: Tree, cluster: int) -> bool:
    """Refit a cluster in its slot, and return whether it is still narrower than the target."""
    view = tree.views[tree.slots[cluster]]
    working, rows, target = tree.working[view], tree.counts[ROWS], tree.levels[TARGET]
    tableau, misses = tree.tableaus[tree.slots[cluster]], tree.residuals[tree.slots[cluster]]
    size, members = len(working), tree.members[cluster]
    point, entering, rates = tableau[size], tree.scratch[1, :size], tree.scratch[2, :size]
    for _ in range(2):  # the second time from cold
        for _ in range(40 * size):
            if point[size - 1] >= target:
                if _dual_bound(tableau, working) >= target * (1 - 1e-8):
                    return False
                break
            _misses(point, working, 0, rows, misses)
            tree.counts[WORK] += 40 + size * (2 * size + rows // 10) + tree.sizes[cluster]
            worst, reach = -1, point[size - 1] + 1e-8 * target + tree.rounding[view]
            for i in range(tree.sizes[cluster]):
                if abs(misses[members[i]]) > reach:
                    worst, reach = members[i], abs(misses[members[i]])
            if worst < 0:
                return True
            below = misses[worst] < 0
            _signed_row(working, worst, -1.0 if below else 1.0, entering)
            slot = leaving(tableau, entering, rates)
            if slot < 0:
                break
            pivot(tableau, slot, rates, reach - point[size - 1], size + 2 * worst + below)
        reset(tableau)
    tree.levels[UNRESOLVED] = 0.0  # set aside, and never counted as pruned
    return False


@step
def _scan_all(tree: Tree, width: float) -> bool:
    """Add rows outside the tubes to the working set, or else record a new best.

    Return whether the search can go on from this node.
    """
    table, working, counts, levels = tree.table, tree.working, tree.counts, tree.levels
    (views, size, n), k, before = table.shape, len(tree.slots), counts[ROWS]
    nearest, misses = tree.scratch[0], tree.scratch[1]
    stretch = BLOCK * (n // (6 * BLOCK) + 1)
    for begin in range(0, n, stretch):
        worst, reach = -1, 0.0
        for first in range(begin, min(begin + stretch, n), BLOCK):
            count = min(BLOCK, n - first)
            for j in range(k):
                seen = table[tree.views[tree.slots[j]]]
                _misses(tree.tableaus[tree.slots[j], size], seen, first, first + count, misses)
                _nearer(nearest, misses, count, j == 0)
            known = tree.known[first:]
            for i in range(np.uint64(count)):
                nearest[i] = 0.0 if known[i] else nearest[i]
            place = _largest(nearest, count)
            if nearest[place] > reach:
                worst, reach = first + place, nearest[place]
        width = max(width, reach)
        if reach >= levels[TARGET] and worst >= 0 and counts[ROWS] < working.shape[2]:
            for view in range(views):
                for j in range(size):
                    working[view, j, counts[ROWS]] = table[view, j, worst]
            tree.known[worst], counts[ROWS] = 1, counts[ROWS] + 1
    counts[WORK] += n * k * (size + 4) // 6
    for slot in range(k + counts[DEPTH]):
        point, seen = tree.tableaus[slot, size], working[tree.views[slot]]
        _misses(point, seen, before, counts[ROWS], tree.residuals[slot, before:])
    if width >= levels[TARGET]:
        if counts[ROWS] == before:
            levels[UNRESOLVED] = 0.0
        return counts[ROWS] > before
    levels[BEST], levels[TARGET] = width, width * (1 - levels[GAP]) - 1e-13
    for j in range(k):
        tree.best_views[j] = tree.views[tree.slots[j]]
        for i in range(size - 1):
            tree.best[j, i] = tree.tableaus[tree.slots[j], size, i]
    return True


@step
def _insert(frame: Ints, distances: Floats, cluster: int, view: int, miss: float) -> None:
    """Add a child, and keep the children in the order of their ``distances`` from the row."""
    place = frame[COUNT]
    while place > 0 and distances[place - 1] > abs(miss):
        distances[place] = distances[place - 1]
        frame[CHILDREN + place] = frame[CHILDREN + place - 1]
        place -= 1
    distances[place], frame[CHILDREN + place] = abs(miss), cluster + (view << _VIEW)
    frame[COUNT] += 1


@step
def _expand(tree: Tree) -> None:
    """Give the current node a row to branch on and its children, nearest cluster first."""
    counts, k, nearest = tree.counts, len(tree.slots), tree.scratch[0]
    views, size, _ = tree.working.shape
    frame = tree.frames[counts[DEPTH]]
    frame[NEXT] = frame[COUNT] = 0
    while True:
        limit = tree.levels[TARGET] * (1 - 2e-8) - 1e-14  # a fit's own rows may lie that far out
        for j in range(k):
            tableau = tree.tableaus[tree.slots[j]]
            if tableau[size, size - 1] >= limit:  # the target has fallen since it was fitted
                if _dual_bound(tableau, tree.working[tree.views[tree.slots[j]]]) < limit * (
                    1 - 1e-8
                ):
                    tree.levels[UNRESOLVED] = 0.0
                return
            _nearer(nearest, tree.residuals[tree.slots[j]], counts[ROWS], j == 0)
        for i in range(tree.sizes[k]):
            nearest[tree.members[k, i]] = 0.0
        counts[WORK] += 80 + counts[ROWS] * (k + 2) // 5
        row = _largest(nearest, counts[ROWS])
        if nearest[row] >= tree.levels[TARGET]:
            break
        if not _scan_all(tree, nearest[row]):
            return
    if counts[DEPTH] + 1 == len(tree.frames):
        tree.levels[UNRESOLVED] = 0.0
        return
    frame[ROW] = row
    distances, slots = tree.scratch[1], tree.slots
    for j in range(k):
        if tree.sizes[j] > 0:
            _insert(frame, distances, j, tree.views[slots[j]], tree.residuals[slots[j], row])
        else:
            for view in range(views):
                _insert(frame, distances, j, view, tree.working[view, size - 1, row])
            views = 0  # empty clusters are all alike
    if tree.sizes[k] < counts[SPARE]:
        frame[CHILDREN + frame[COUNT]], frame[COUNT] = k, frame[COUNT] + 1


@kernel
def explore(tree: Tree, work: int) -> bool:
    """Search on for about ``work``, and return whether the tree is exhausted.

    At depth -1 it starts from the rows that ``members`` gives each cluster.
    """
    counts, k, limit = tree.counts, len(tree.slots), tree.counts[WORK] + work
    fresh = counts[DEPTH] < 0
    counts[DEPTH], cluster = max(counts[DEPTH], 0), 0
    while fresh or counts[WORK] < limit:
        frame = tree.frames[counts[DEPTH]]
        if fresh:
            tree.slots[cluster] = cluster
            reset(tree.tableaus[cluster])
        elif frame[NEXT] < frame[COUNT]:
            child, frame[NEXT] = frame[CHILDREN + frame[NEXT]], frame[NEXT] + 1
            cluster, tree.views[k + counts[DEPTH]] = child & _CLUSTER, child >> _VIEW
            tree.members[cluster, tree.sizes[cluster]] = frame[ROW]
            tree.sizes[cluster] += 1
            if cluster < k:
                frame[SAVED], tree.slots[cluster] = tree.slots[cluster], k + counts[DEPTH]
                source, copy = tree.tableaus[frame[SAVED]], tree.tableaus[k + counts[DEPTH]]
                for i in range(source.shape[0]):
                    for j in range(source.shape[1]):
                        copy[i, j] = source[i, j]
            counts[DEPTH] += 1
        elif counts[DEPTH] == 0:
            return True
        else:
            counts[DEPTH] -= 1
            frame = tree.frames[counts[DEPTH]]
            cluster = frame[CHILDREN + frame[NEXT] - 1] & _CLUSTER
            tree.sizes[cluster] -= 1
            if cluster < k:
                tree.slots[cluster] = frame[SAVED]
            continue
        if not (cluster == k or _settle(tree, cluster)):
            tree.frames[counts[DEPTH], NEXT] = tree.frames[counts[DEPTH], COUNT] = 0
            fresh = False
        elif fresh and cluster < k - 1:
            cluster += 1
        else:
            fresh = False
            _expand(tree)
    return False


@step
def _uniform(counts: Ints) -> float:
    counts[RANDOM] = counts[RANDOM] * 6364136223846793005 + 1442695040888963407
    return ((counts[RANDOM] >> 33) & 0x7FFFFFFF) / 2.0**31


@kernel
def pin_rows(tree: Tree, share: float, doubt: float) -> None:
    """Start again with about ``share`` of the working rows held in their nearest tube.

    Rows that a second tube misses by less than ``doubt`` times the width stay free.
    """
    k, rows, width = len(tree.slots), tree.counts[ROWS], tree.levels[BEST]
    for j in range(k):
        tree.views[j] = tree.best_views[j]
        _misses(tree.best[j], tree.working[tree.views[j]], 0, rows, tree.residuals[j])
    for j in range(k + 1):
        tree.sizes[j] = 0
    for row in range(rows):
        cluster, nearest, second = 0, 1e300, 1e300
        for j in range(k):
            distance = abs(tree.residuals[j, row])
            second = min(second, max(distance, nearest))
            if distance < nearest:
                cluster, nearest = j, distance
        cluster = k if nearest > width * (1 + 1e-9) else cluster
        clear = cluster == k or second > width * (1 + doubt * _uniform(tree.counts))
        room = cluster < k or tree.sizes[k] < tree.counts[SPARE]
        if clear and room and _uniform(tree.counts) < share:
            tree.members[cluster, tree.sizes[cluster]] = row
            tree.sizes[cluster] += 1
    tree.counts[DEPTH] = -1
    tree.counts[WORK] += 6000 + rows * k * (4 + tree.working.shape[1] // 8)


@kernel
def wander(tree: Tree, work: int, each: int, left: int, patience: int) -> int:
    """Search neighbourhoods of the best tubes until ``patience`` fail; return how many are left."""
    limit, share = tree.counts[WORK] + work, tree.levels[SHARE]
    while left > 0 and tree.counts[WORK] < limit and tree.levels[TARGET] > 0:
        before = tree.levels[BEST]
        pin_rows(tree, share**0.5, 3 * (1 - share) * _uniform(tree.counts))
        # Neighbourhoods grow while they are exhausted, and shrink while they are not.
        exhausted = explore(tree, each)
        share = min(max(share * (0.95 if exhausted else 1.05), 0.02), 0.98)
        left = patience if tree.levels[BEST] < before * (1 - 3e-4) else left - 1
    tree.levels[SHARE] = share
    return left
