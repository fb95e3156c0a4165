"""Repetitive branch and bound: units go to clusters one at a time, depth first.

Each *stage* solves the problem on the units from some ``first`` on, with some number of them
left out. An additive loss is at least the loss of the units placed so far plus the optimum of
the rest, which an earlier stage has found.

A cluster keeps one fit per number of units that it holds, so taking a unit back costs nothing.
It keeps them in several views, and costs the least of them. Label k leaves a unit out.
"""

from typing import NamedTuple

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step
from segreg.kernels.quantile import Crossings, Vertex, descend
from segreg.kernels.squares import Blocks, accumulate

STAGE, UNIT, WORK = range(3)
CAP, TARGET, SLACK, GAP = range(4)
FIRST, SPARE, MIN_SIZE = range(3)
BETWEEN_STAGES = -2


class Tree(NamedTuple):
    """A search that can be resumed.

    Attributes
    ----------
    blocks, sizes
        Block ``view * units + unit`` stands for ``sizes[unit]`` rows.
    stages
        Each one's first unit, the units that it may leave out, and its least size of a cluster.
    bounds
        ``bounds[first, spare]`` is at most the optimum of that stage.
    best
        The best labels so far, for each number of units left out.
    labels, totals
        The path, with -1 past its end, and its loss before each unit.
    held, filled, costs
        The units and rows under each label, and a cluster's loss with each number of units.
    levels
        A loss of no interest, the loss to get below, and the absolute and relative tolerance.
    """

    blocks: Blocks
    sizes: Ints
    stages: Ints
    bounds: Floats
    best: Ints
    labels: Ints
    totals: Floats
    held: Ints
    filled: Ints
    costs: Floats
    counts: Ints
    levels: Floats


class Factors(NamedTuple):
    """Least-squares fits, by cluster, number of units and view."""

    work: Floats
    cost: Floats


class Vertices(NamedTuple):
    """Quantile fits by cluster, number of units and view, and each cluster's rows.

    Attributes
    ----------
    fits
        The q directions of a vertex, then its coefficients and its gradient.
    rows
        Its residuals and its sides.
    """

    tau: float
    x: Floats
    weights: Floats
    fits: Floats
    rows: Floats
    basis: Ints
    crossings: Crossings


@step
def _add_squares(tree: Tree, factors: Factors, cluster: int, view: int, block: int) -> float:
    """Return the cluster's sum of squares with one more block."""
    work, held = factors.work, tree.held[cluster]
    width, edges = work.shape[-1], tree.blocks.edges
    for i in range(width + 1):
        for j in range(width):
            work[cluster, held + 1, view, i, j] = work[cluster, held, view, i, j]
    accumulate(tree.blocks, block, 1, work[cluster, held + 1, view], factors.cost)
    tree.counts[WORK] += (edges[block + 1] - edges[block]) * (20 + 2 * width * width)
    return factors.cost[0]


@step
def _add_quantile(tree: Tree, vertices: Vertices, cluster: int, view: int, block: int) -> float:
    """Return the cluster's tilted loss with one more block, or 0 if the simplex method stalls."""
    held, count, blocks, tau = tree.held[cluster], tree.filled[cluster], tree.blocks, vertices.tau
    x, weights, q = vertices.x[cluster, view], vertices.weights[cluster], vertices.x.shape[-1]
    fit, rows = vertices.fits[cluster, held + 1, view], vertices.rows[cluster, held + 1, view]
    for j in range(q):
        vertices.basis[cluster, held + 1, view, j] = vertices.basis[cluster, held, view, j]
        for i in range(q + 2):
            fit[i, j] = vertices.fits[cluster, held, view, i, j]
    for i in range(2):
        for j in range(count):
            rows[i, j] = vertices.rows[cluster, held, view, i, j]
    for row in range(blocks.edges[block], blocks.edges[block + 1]):
        residual, weights[count] = blocks.rows[row, q], blocks.weights[row]
        for j in range(q):
            x[count, j] = blocks.rows[row, j]
            residual -= x[count, j] * fit[q, j]
        rows[0, count], rows[1, count] = residual, 1.0 if residual > 0 else -1.0
        for j in range(q):
            fit[q + 1, j] -= weights[count] * (tau - (residual <= 0)) * x[count, j]
        count += 1
    basis, limit = vertices.basis[cluster, held + 1, view], 50 + 20 * q
    vertex = Vertex(fit[q], rows[0], basis, fit[:q], rows[1], fit[q + 1])
    moves = descend(x[:count], weights, tau, vertex, vertices.crossings, limit)
    tree.counts[WORK] += 40 + 10 * q + count + moves * (60 + count * (6 + q))
    cost = 0.0
    for j in range(count):
        cost += weights[j] * max(tau * rows[0, j], (tau - 1) * rows[0, j])
    return cost if moves < limit else 0.0


@step
def _rise(
    tree: Tree, factors: Factors | None, vertices: Vertices | None, unit: int, label: int
) -> float:
    """Return what a unit adds to the loss under a label, and have its fit ready."""
    if label == len(tree.costs):
        return 0.0
    units, held, cost = len(tree.sizes), tree.held[label], 1e300
    for view in range((len(tree.blocks.edges) - 1) // units):
        if factors is not None:
            cost = min(cost, _add_squares(tree, factors, label, view, view * units + unit))
        if vertices is not None:
            cost = min(cost, _add_quantile(tree, vertices, label, view, view * units + unit))
    tree.costs[label, held + 1] = max(cost, tree.costs[label, held])
    return tree.costs[label, held + 1] - tree.costs[label, held]


@step
def _count(tree: Tree, unit: int, label: int, sign: int) -> None:
    tree.held[label] += sign
    tree.filled[label] += sign * tree.sizes[unit]


@step
def _can_fill(tree: Tree, unit: int, min_size: int) -> bool:
    """Return whether the rows left out, and those from ``unit`` on, can fill every cluster."""
    if min_size == 0:
        return True
    k = len(tree.costs)
    room = tree.filled[k]
    for later in range(unit, len(tree.sizes)):
        room += tree.sizes[later]
    for cluster in range(k):
        room -= max(min_size - tree.filled[cluster], 0)
    return room >= 0


@step
def _aim(tree: Tree, value: float) -> None:
    levels = tree.levels
    gap = levels[GAP] if tree.counts[STAGE] == len(tree.stages) - 1 else 0.0
    levels[TARGET] = min(levels[TARGET], value * (1 - max(gap, 1e-9)) - levels[SLACK])


@step
def _begin(tree: Tree, factors: Factors | None, vertices: Vertices | None) -> None:
    """Start a stage with the labels of an earlier one, and new units where they cost least."""
    stage, k, units = tree.stages[tree.counts[STAGE]], len(tree.costs), len(tree.sizes)
    best, total = tree.best[stage[SPARE]], 0.0
    for unit in range(units - 1, stage[FIRST] - 1, -1):
        known, least = best[unit], 1e300
        for label in range(k + (tree.held[k] < stage[SPARE] or known == k)):
            if known < 0 or label == known:
                rise = _rise(tree, factors, vertices, unit, label)
                if rise < least:
                    best[unit], least = label, rise
        total += least
        _count(tree, unit, best[unit], 1)
    tree.levels[TARGET] = 1e300
    if _can_fill(tree, units, stage[MIN_SIZE]):
        _aim(tree, total)
    for label in range(k + 1):
        tree.held[label], tree.filled[label] = 0, 0
    tree.counts[UNIT], tree.totals[stage[FIRST]] = stage[FIRST], 0.0


@step
def _explore(tree: Tree, factors: Factors | None, vertices: Vertices | None, limit: int) -> bool:
    """Search the stage until the work reaches ``limit``; return whether it is exhausted."""
    stage, k, units = tree.stages[tree.counts[STAGE]], len(tree.costs), len(tree.sizes)
    first, spare, min_size = stage[FIRST], stage[SPARE], stage[MIN_SIZE]
    unit, labels, held = tree.counts[UNIT], tree.labels, tree.held
    while unit >= first and tree.counts[WORK] < limit:
        label = labels[unit] + 1
        if label > 0:
            _count(tree, unit, label - 1, -1)
            if label < k and held[label - 1] == 0:  # empty clusters are all alike
                label = k
        if label >= k + (held[k] < spare):
            labels[unit] = -1
            unit -= 1
            continue
        labels[unit] = label
        total = tree.totals[unit] + _rise(tree, factors, vertices, unit, label)
        _count(tree, unit, label, 1)
        tree.counts[WORK] += 8
        bound = total + tree.bounds[unit + 1, spare - held[k]]
        if bound >= tree.levels[TARGET] or not _can_fill(tree, unit + 1, min_size):
            continue
        if unit + 1 < units:
            unit += 1
            tree.totals[unit] = total
        else:
            _aim(tree, total)
            for each in range(first, units):
                tree.best[spare, each] = labels[each]
    tree.counts[UNIT] = unit
    return unit < first


@kernel
def solve(
    tree: Tree, factors: Factors | None, vertices: Vertices | None, spent: Ints, work: int
) -> None:
    """Do about ``work`` more, and note in ``spent`` the total at the end of each stage."""
    counts, limit = tree.counts, tree.counts[WORK] + work
    while counts[STAGE] < len(tree.stages) and counts[WORK] < limit:
        if counts[UNIT] == BETWEEN_STAGES:
            _begin(tree, factors, vertices)
        _aim(tree, tree.levels[CAP])
        if _explore(tree, factors, vertices, limit):
            stage = tree.stages[counts[STAGE]]
            for first in range(stage[FIRST] + 1):  # more units never cost less
                known = tree.bounds[first, stage[SPARE]]
                tree.bounds[first, stage[SPARE]] = max(known, tree.levels[TARGET])
            spent[counts[STAGE]] = counts[WORK]
            counts[STAGE], counts[UNIT] = counts[STAGE] + 1, BETWEEN_STAGES
