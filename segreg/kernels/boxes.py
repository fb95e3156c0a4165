"""Exact pricing under squares, by branch and bound on boxes of coefficients.

In a small box most units are surely in the best set or surely out of it. Once few are in
doubt, every set of those is fitted, which ends the search there.
"""

from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step
from segreg.kernels.pricing import Choice, Harvest, Market, choose, keep
from segreg.kernels.squares import Blocks, absorb

_FEW = 7


class Boxes(NamedTuple):
    """A depth-first search through boxes of coefficients.

    Attributes
    ----------
    centres, halves, depths
        The stack of open boxes.
    dropped
        The depth of the box in which each unit was found to be of no use.
    central, lowest, lines
        Each unit's net at the centre, its least net in the box, and a linear function below
        its net: the height at the centre, then the rise towards each face.
    effects
        How much each side of the box moves the residuals.
    record
        The best value found, and the least bound of the boxes that were too small to split.
    """

    centres: Floats
    halves: Floats
    depths: Ints
    dropped: Ints
    central: Floats
    lowest: Floats
    lines: Floats
    effects: Floats
    record: Floats


class Subsets(NamedTuple):
    """Work space for trying every set of some units, with one level per unit in the set.

    Attributes
    ----------
    resume
        The place in ``order`` after each level's unit.
    totals
        Each level's prizes, least nets and rows.
    tails
        The most that the units from each place on can gain.
    """

    blocks: Blocks
    order: Ints
    resume: Ints
    factors: Floats
    totals: Floats
    tails: Floats
    plane: Floats


@step
def _underestimate(market: Market, boxes: Boxes, top: int, unit: int) -> float:
    """Fill in one unit's line for the top box, and return the line's lowest point.

    Each square gives way to its tangent at the residual nearest 0. The error then shrinks
    with the square of the box's size.
    """
    x, lines, size = market.x, boxes.lines, market.x.shape[1]
    central = height = lowest = -market.prizes[unit]
    for j in range(size):
        lines[unit, j + 1] = 0.0
    for row in range(np.uint64(market.edges[unit]), np.uint64(market.edges[unit + 1])):
        miss, reach, weight = market.y[row], 0.0, market.above[row]
        for j in range(size):
            miss -= x[row, j] * boxes.centres[top, j]
            reach += abs(x[row, j]) * boxes.halves[top, j]
        nearest = miss - min(max(miss, -reach), reach)
        central += weight * miss * miss
        height += weight * nearest * (2 * miss - nearest)
        lowest += weight * nearest * nearest
        for j in range(size):
            move = x[row, j] * boxes.halves[top, j]
            lines[unit, j + 1] -= 2 * weight * nearest * move
            boxes.effects[j] += weight * move * move
    boxes.central[unit], boxes.lowest[unit], lines[unit, 0] = central, lowest, height
    return lowest


@step
def _corner_bound(market: Market, boxes: Boxes, choice: Choice, depth: int, enough: float) -> float:
    """Return ``enough`` if nothing in the box is below it, else some corner's lower value.

    The least of linear functions is concave, so its lowest point in a box is a corner.
    """
    size = market.x.shape[1]
    for corner in range(1 << size):
        hope = 0.0
        for unit in range(len(choice.nets)):
            net = np.inf
            if boxes.dropped[unit] > depth:
                net = boxes.lines[unit, 0]
                for j in range(size):
                    net += boxes.lines[unit, j + 1] * (2 * (corner >> j & 1) - 1)
            choice.nets[unit] = net
            hope += min(net, 0.0)
        choice.work[0] += len(choice.nets)
        if hope < enough:
            bound = choose(market, choice, enough)[0]
            if bound < enough:
                return bound
    return enough


@step
def _line_up(boxes: Boxes, subsets: Subsets, depth: int, slack: float) -> tuple[int, int]:
    """List the units that a better set must hold, then those that it may; count both and these."""
    count = doubtful = 0
    for sure in (True, False):
        for unit in range(len(boxes.lowest)):
            lowest = boxes.lowest[unit]
            if boxes.dropped[unit] > depth and lowest < slack and (lowest <= -slack) == sure:
                subsets.order[count] = unit
                count, doubtful = count + 1, doubtful + (not sure)
    subsets.tails[count] = 0.0
    for place in range(count - 1, -1, -1):
        gain = min(boxes.lowest[subsets.order[place]], 0.0)
        subsets.tails[place] = subsets.tails[place + 1] + gain
    return count, doubtful


@step
def _join(market: Market, boxes: Boxes, subsets: Subsets, level: int, unit: int) -> None:
    """Make the next level from this one and a unit."""
    factor, totals, width = subsets.factors[level + 1], subsets.totals, len(subsets.plane) + 1
    for i in range(width + 1):
        for j in range(width):
            factor[i, j] = subsets.factors[level, i, j]
    absorb(factor, factor[width], factor[width + 1], subsets.blocks, unit)
    totals[level + 1, 0] = totals[level, 0] + market.prizes[unit]
    totals[level + 1, 1] = totals[level, 1] + boxes.lowest[unit]
    totals[level + 1, 2] = totals[level, 2] + market.edges[unit + 1] - market.edges[unit]


@step
def _back_substitute(factor: Floats, plane: Floats) -> None:
    size = len(plane)
    for i in range(size - 1, -1, -1):
        plane[i] = factor[i, size]
        for j in range(i + 1, size):
            plane[i] -= factor[i, j] * plane[j]


@kernel
def _exhaust(
    market: Market,
    boxes: Boxes,
    subsets: Subsets,
    count: int,
    enough: float,
    choice: Choice,
    harvest: Harvest,
) -> None:
    """Fit every set of the first ``count`` units in ``order`` that could be below ``enough``."""
    size, taken, totals, apart = len(subsets.plane), choice.taken, subsets.totals, market.apart
    for unit in range(len(taken)):
        taken[unit] = False
    level = place = 0
    while level >= 0:
        value = subsets.factors[level, size, size] - totals[level, 0]
        if place == count and value < enough and totals[level, 2] >= market.need:
            _back_substitute(subsets.factors[level], subsets.plane)
            keep(harvest, taken, subsets.plane, value)
            boxes.record[0] = enough = value
        if place == count or max(value, totals[level, 1]) + subsets.tails[place] >= enough:
            level -= 1
            if level >= 0:
                place = subsets.resume[level]
                taken[subsets.order[place - 1]] = False
            continue
        unit, place = subsets.order[place], place + 1
        taken[unit] = True
        for pair in range(len(apart)):
            if taken[apart[pair, 0]] and taken[apart[pair, 1]]:
                taken[unit] = False
        if taken[unit]:
            _join(market, boxes, subsets, level, unit)
            subsets.resume[level] = place
            level += 1
            choice.work[0] += 8 * size * size * (market.edges[unit + 1] - market.edges[unit])


@kernel
def search_boxes(
    market: Market,
    boxes: Boxes,
    subsets: Subsets,
    count: int,
    cutoff: float,
    tolerance: float,
    limit: int,
    choice: Choice,
    harvest: Harvest,
) -> int:
    """Work on a stack of ``count`` boxes until the work is at ``limit``; return how many are left.

    No plane outside the stack beats ``record[0] - tolerance`` and ``record[1]``. A new record
    ends the call too, for the caller to refit: halving alone would only creep towards the fit.
    """
    size, units, record = market.x.shape[1], len(market.prizes), boxes.record
    enough = record[0] - tolerance
    while count > 0 and choice.work[0] < limit and record[0] >= enough:
        top = count = count - 1
        depth, hope = boxes.depths[top], 0.0
        for j in range(size):
            boxes.effects[j] = 0.0
        for unit in range(units):
            if boxes.dropped[unit] >= depth:
                lowest = _underestimate(market, boxes, top, unit)
                useless = lowest >= 0 and market.need == 0
                boxes.dropped[unit] = depth if useless else len(boxes.depths)
                hope += min(lowest, 0.0)
                choice.work[0] += 3 * size * (market.edges[unit + 1] - market.edges[unit])
        choice.work[0] += units
        if hope >= enough or _corner_bound(market, boxes, choice, depth, enough) >= enough:
            continue
        listed, doubtful = _line_up(boxes, subsets, depth, enough - hope)
        if doubtful <= _FEW + size:
            _exhaust(market, boxes, subsets, listed, enough, choice, harvest)
            continue
        for unit in range(units):
            choice.nets[unit] = boxes.central[unit] if boxes.dropped[unit] > depth else np.inf
        value = choose(market, choice, cutoff)[1]
        if value < cutoff:
            keep(harvest, choice.best, boxes.centres[top], value)
            record[0] = min(record[0], value)
        if depth + 2 >= len(boxes.depths):
            record[1] = min(record[1], hope)
            continue
        widest = 0
        for j in range(size):
            widest = j if boxes.effects[j] > boxes.effects[widest] else widest
            boxes.centres[top + 1, j] = boxes.centres[top, j]
            boxes.halves[top + 1, j] = boxes.halves[top, j]
        half = boxes.halves[top, widest] / 2
        outward = half if boxes.centres[top, widest] > 0 else -half
        for side in range(2):  # the tamer half is searched first
            boxes.centres[top + side, widest] += outward * (1 - 2 * side)
            boxes.halves[top + side, widest], boxes.depths[top + side] = half, depth + 1
        count += 2
    return count
