"""Descent for clusters under squares or a quantile's loss: alternation, then single exchanges.

Regressors are orthonormal over all rows, so cross-products are accurate enough to steer a
search. Moving a unit updates them, and only clusters that changed are fitted again.
"""

from typing import NamedTuple

import numpy as np

from segreg.kernels import quantile
from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import passage, routine, step
from segreg.kernels.quantile import Crossings, Vertex, dot, turning_point

HUGE = 1e300
_BLOCK = 512  # rows whose residuals stay in the first-level cache
_RIDGE = 1e-13  # per row: above the rounding in the cross-products, which are updated often
_HOPE = 40.0  # a descent is given up if this many steps like its last would not reach the target


class Table(NamedTuple):
    """Weighted rows ``[x, y]``, held both ways round. Unit ``u`` is ``edges[u]:edges[u + 1]``.

    Attributes
    ----------
    sizes, lengths
        What each unit counts towards ``min_size``, and the sum of squares of its x.
    tau
        The quantile, or 0 for squares.
    """

    rows: Floats
    columns: Floats
    edges: Ints
    sizes: Floats
    lengths: Floats
    min_size: float
    tau: float


class State(NamedTuple):
    """Labels, which are allowed at all times, and what is known about their clusters.

    Attributes
    ----------
    wanted, counts
        Proposed labels, and the clusters' sizes under them.
    moments, factors
        The lower triangles of each cluster's cross-products, and of their LDL' factors.
    stale
        Whether a cluster's coefficients and costs are out of date.
    costs
        Shape (k, units): each unit's loss in each cluster.
    spare
        Three rows of work space for coefficients.
    work
        One number: the work done so far.
    """

    labels: Ints
    wanted: Ints
    sizes: Floats
    counts: Floats
    moments: Floats
    factors: Floats
    coef: Floats
    losses: Floats
    stale: Ints
    costs: Floats
    spare: Floats
    work: Floats


class Scratch(NamedTuple):
    """Work space for one cluster's quantile fit: its x, and six ``lines`` of a value per row."""

    x: Floats
    lines: Floats
    rows: Ints
    basis: Ints
    directions: Floats


@step
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy a vector."""
    for i in range(len(target)):
        target[i] = source[i]


@step
def _total(values: Floats) -> float:
    """Return a sum, in four parts that do not wait for each other."""
    a = b = c = d = 0.0
    for i in range(len(values) // 4):
        a, b = a + values[4 * i], b + values[4 * i + 1]
        c, d = c + values[4 * i + 2], d + values[4 * i + 3]
    for i in range(len(values) // 4 * 4, len(values)):
        a += values[i]
    return a + b + c + d


@step
def add_unit(table: Table, unit: int, sign: float, moments: Floats) -> None:
    """Add a unit's rows to cross-products, or take them out."""
    for row in range(table.edges[unit], table.edges[unit + 1]):
        values = table.rows[row]
        for i in range(len(values)):
            line, value = moments[i], sign * values[i]
            for j in range(i + 1):
                line[j] += value * values[j]


@routine
def solve(moments: Floats, rows: int, factor: Floats, coef: Floats) -> float:
    """Factor cross-products, write their least-squares ``coef``, and return its loss."""
    q, ridge = len(coef), _RIDGE * rows
    for i in range(q + 1):
        pivot = moments[i, i] + ridge
        for j in range(i):
            entry = moments[i, j]
            for m in range(j):
                entry -= factor[m, i] * factor[j, m]
            factor[j, i], factor[i, j] = entry, entry / factor[j, j]
            pivot -= entry * factor[i, j]
        factor[i, i] = max(pivot, ridge)
    for i in range(q - 1, -1, -1):
        value = factor[q, i]
        for j in range(i + 1, q):
            value -= factor[j, i] * coef[j]
        coef[i] = value
    return factor[q, q]


@routine
def move(table: Table, state: State, unit: int, target: int) -> None:
    """Give a unit to a cluster, from its own or from none (-1)."""
    source, size = state.labels[unit], table.sizes[unit]
    if source >= 0:
        add_unit(table, unit, -1.0, state.moments[source])
        state.sizes[source] -= size
        state.stale[source] = 1
    add_unit(table, unit, 1.0, state.moments[target])
    state.sizes[target] += size
    state.labels[unit], state.stale[target] = target, 1
    state.work[0] += (table.edges[unit + 1] - table.edges[unit]) * (20 + state.moments[0].size)


@routine
def accept(table: Table, state: State) -> None:
    """Take the wanted labels."""
    for unit in range(len(state.labels)):
        if state.wanted[unit] != state.labels[unit]:
            move(table, state, unit, state.wanted[unit])


@passage
def _fit_quantile(table: Table, state: State, scratch: Scratch, j: int) -> float:
    """Move a cluster's coefficients to the best ones, and return their loss."""
    coef, gradient, lines, tau = state.coef[j], state.spare[2], scratch.lines, table.tau
    q, count, share = len(coef), 0, 1 / len(table.rows)
    for i in range(q):
        gradient[i], scratch.basis[i] = 0.0, -1
        for m in range(q):
            scratch.directions[i, m] = i == m
    for unit in range(len(state.labels)):
        if state.labels[unit] == j:
            for row in range(table.edges[unit], table.edges[unit + 1]):
                residual = table.rows[row, q] - dot(coef, table.rows[row])
                lines[0, count], lines[1, count] = residual, 1.0 - 2.0 * (residual < 0)
                lines[2, count] = share
                for i in range(q):
                    scratch.x[count, i] = table.rows[row, i]
                    gradient[i] -= share * (tau - (residual < 0)) * table.rows[row, i]
                count += 1
    vertex = Vertex(coef, lines[0], scratch.basis, scratch.directions, lines[1], gradient)
    crossings = Crossings(lines[3], lines[4], lines[5], scratch.rows)
    moves = quantile.descend(scratch.x[:count], lines[2], tau, vertex, crossings, 20 + 10 * q)
    state.work[0] += len(state.labels) + (moves + 1) * (count * (5 + 0.5 * q) + 3 * q * q + 60)
    loss = 0.0
    for row in range(count):
        loss += lines[0, row] * (tau - (lines[0, row] < 0))
    return loss


@routine
def _refit(table: Table, state: State, scratch: Scratch, j: int) -> None:
    coef = state.coef[j] if table.tau == 0 else state.spare[2]
    state.losses[j] = solve(state.moments[j], len(table.rows), state.factors[j], coef)
    state.work[0] += 60 + len(coef) ** 2 * (4 + 0.1 * len(coef))
    if table.tau > 0:
        state.losses[j] = _fit_quantile(table, state, scratch, j)


@routine
def price(table: Table, state: State, scratch: Scratch, j: int) -> None:
    """Work out each unit's loss in one cluster."""
    coef, n, tau = state.coef[j], len(table.rows), table.tau
    grouped = len(state.labels) < n
    costs = scratch.lines[0] if grouped else state.costs[j]
    for first in range(0, n, _BLOCK):
        block = costs[first : first + _BLOCK]
        copy(table.columns[len(coef)][first:], block)
        for i in range(0, len(coef), 2):  # two columns a pass, which halves the stores
            m = min(i + 1, len(coef) - 1)
            one, two = table.columns[i][first:], table.columns[m][first:]
            slopes = (coef[i], coef[m] * (m > i))
            for row in range(len(block)):
                block[row] = block[row] - slopes[0] * one[row] - slopes[1] * two[row]
        for row in range(len(block)):
            block[row] *= block[row] if tau == 0 else tau - (block[row] < 0)
    for unit in range(len(state.labels) * grouped):
        total = 0.0
        for row in range(table.edges[unit], table.edges[unit + 1]):
            total += costs[row]
        state.costs[j, unit] = total
    state.work[0] += 40 + n * (0.3 + 0.12 * len(coef) + grouped)


@passage
def _fill(table: Table, state: State, scratch: Scratch, small: int) -> float:
    """Want for a small cluster the units that cost least per row; return their extra cost."""
    wanted, counts, costs, extra = state.wanted, state.counts, state.costs, 0.0
    offers = Crossings(scratch.lines[3], scratch.lines[4], scratch.lines[5], scratch.rows)
    while counts[small] < table.min_size:
        count = 0
        for unit in range(len(wanted)):
            size, own = table.sizes[unit], wanted[unit]
            offers.steps[count] = (costs[small, unit] - costs[own, unit]) / size
            offers.jumps[count], offers.rows[count] = size, unit
            count += counts[own] - size >= table.min_size
        state.work[0] += 10 * len(wanted)
        if count == 0:
            return HUGE
        for place in range(turning_point(offers, count, table.min_size - counts[small]) + 1):
            unit = offers.rows[place]
            size, own = table.sizes[unit], wanted[unit]
            if counts[own] - size >= table.min_size:
                extra += costs[small, unit] - costs[own, unit]
                counts[own] -= size
                counts[small] += size
                wanted[unit] = small
    return extra


@routine
def propose(table: Table, state: State, scratch: Scratch) -> tuple[float, float]:
    """Want the cheapest allowed labels; return the present loss, and what they would save."""
    wanted, least, k = state.wanted, scratch.lines[0], len(state.coef)
    for unit in range(len(wanted)):
        least[unit] = HUGE
    for j in range(k):
        costs = state.costs[j]
        for unit in range(len(wanted)):
            cost, low, label = costs[unit], least[unit], wanted[unit]
            wanted[unit], least[unit] = label + (j - label) * (cost < low), min(cost, low)
    copy(state.sizes, state.counts)
    saving = 0.0
    for unit in range(len(wanted)):
        own = state.labels[unit]
        if wanted[unit] != own:
            saving += state.costs[own, unit] - least[unit]
            state.counts[own] -= table.sizes[unit]
            state.counts[wanted[unit]] += table.sizes[unit]
    state.work[0] += 60 + len(wanted) * (1.3 + 0.25 * k)
    loss = saving + _total(least[: len(wanted)])
    for j in range(k):
        saving -= _fill(table, state, scratch, j)
    return loss, saving


@routine
def _leverage(table: Table, state: State, unit: int, j: int) -> float:
    """Return the sum of the leverages of a unit's rows in a cluster."""
    factor, solved, total = state.factors[j], state.spare[2], 0.0
    for row in range(table.edges[unit], table.edges[unit + 1]):
        for i in range(len(solved)):
            value = table.rows[row, i]
            for m in range(i):
                value -= factor[i, m] * solved[m]
            solved[i] = value
            total += value * value / factor[i, i]
        state.work[0] += 10 + 0.5 * factor.size
    return total


@step
def _may_pay(own: float, other: float, leaving: float, joining: float, slack: float) -> bool:
    """Judge a move by its costs and leverages; for one row under squares, exactly."""
    return other * (1 - leaving) < own * (1 + joining) + slack * (leaving + joining)


@passage
def _try_move(table: Table, state: State, scratch: Scratch, unit: int, target: int) -> bool:
    """Move a unit and refit both clusters, and undo that unless the loss falls."""
    pair = (state.labels[unit], target)
    before = (state.losses[pair[0]], state.losses[target])
    move(table, state, unit, target)
    for side in range(2):
        copy(state.coef[pair[side]], state.spare[side])
        _refit(table, state, scratch, pair[side])
    if state.losses[pair[0]] + state.losses[target] < (before[0] + before[1]) * (1 - 1e-11):
        return True
    move(table, state, unit, pair[0])
    for side in range(2):
        j = pair[side]
        solve(state.moments[j], len(table.rows), state.factors[j], state.coef[j])
        copy(state.spare[side], state.coef[j])
        state.losses[j] = before[side]
    return False


@passage
def _exchange(table: Table, state: State, scratch: Scratch, loss: float, limit: float) -> bool:
    """Move the single units that pay once both clusters are refitted; return whether any did."""
    (k, q), reach, moved = state.coef.shape, state.counts, False
    slack = 0.5 * loss / len(table.rows) * (table.tau > 0)
    for j in range(k):  # a unit's leverage is seldom above its length times this
        reach[j] = 0.0
        for i in range(q):
            reach[j] = max(reach[j], 2 / state.factors[j, i, i])
    state.work[0] += 2 * state.costs.size
    for unit in range(len(state.labels)):
        own, length = state.labels[unit], table.lengths[unit]
        if state.sizes[own] - table.sizes[unit] < table.min_size or state.work[0] > limit:
            continue
        for j in range(k):
            here, there = state.costs[own, unit], state.costs[j, unit]
            if j == own or not _may_pay(here, there, length * reach[own], length * reach[j], slack):
                continue
            leaving, joining = _leverage(table, state, unit, own), _leverage(table, state, unit, j)
            if _may_pay(here, there, leaving, joining, slack) and _try_move(
                table, state, scratch, unit, j
            ):
                moved = True
                break
    return moved


@passage
def descend(table: Table, state: State, scratch: Scratch, target: float, limit: float) -> float:
    """Lower the loss and return it. Stop once ``target`` is out of reach or work hits ``limit``."""
    before = HUGE
    near = target * (1 + (3.0 if table.tau == 0 else 0.3) * state.coef.size / len(state.labels))
    while True:
        for j in range(len(state.coef)):
            if state.stale[j]:
                _refit(table, state, scratch, j)
                price(table, state, scratch, j)
                state.stale[j] = 0
        loss, saving = propose(table, state, scratch)
        if loss >= before or loss - near > _HOPE * (before - loss) or state.work[0] > limit:
            return loss
        before = loss
        if saving > 1e-13 * loss:
            accept(table, state)
        elif (
            loss > near
            or abs(loss - target) < 1e-10 * loss
            or not _exchange(table, state, scratch, loss, limit)
        ):
            return loss
