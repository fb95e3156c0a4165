"""Pricing: the plane and the set of units whose loss, less their prizes, is least.

A unit's *net* is its loss from a plane less its prize. For one plane the best set is a small
choice among nets. Planes come from a list, or for squares from a search through boxes.
"""

from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.kernels.jit import kernel, step

_FREE, _OUT, _IN = 0, 1, 2
_MOST_CHOICES = 5000


class Market(NamedTuple):
    """Rows in the order of their units, and the sets of units that are allowed.

    Attributes
    ----------
    above, below
        A row's weight on each side of a plane.
    edges
        Unit ``u`` is the rows ``edges[u]:edges[u + 1]``.
    need, apart
        A set has at least ``need`` rows, and at most one unit of each pair in ``apart``.
    """

    x: Floats
    y: Floats
    above: Floats
    below: Floats
    squared: bool
    edges: Ints
    prizes: Floats
    need: int
    apart: Ints


class Choice(NamedTuple):
    """Work space for choosing among ``nets``; the answer is ``best``.

    Attributes
    ----------
    work
        One number: the units that have been looked at so far.
    """

    nets: Floats
    states: Ints
    path: Ints
    taken: Bools
    best: Bools
    work: Ints


class Harvest(NamedTuple):
    """The best plane and set in each slot. A set always falls in the same slot."""

    values: Floats
    planes: Floats
    members: Bools


class Boxes(NamedTuple):
    """A depth-first search through boxes of coefficients.

    Attributes
    ----------
    centres, halves, depths
        The stack of open boxes.
    dropped
        The depth of the box in which each unit was found to be of no use.
    central, lines
        Each unit's net at the centre, and a linear function below its net: the height at the
        centre, then the rise towards each face.
    record
        The best value found, and the least bound of the boxes that were too small to split.
    """

    centres: Floats
    halves: Floats
    depths: Ints
    dropped: Ints
    central: Floats
    lines: Floats
    effects: Floats
    record: Floats


@step
def _relax(market: Market, choice: Choice) -> tuple[float, int]:
    """Return a bound on the sets that agree with ``states``, and a unit to branch on.

    If there is none (-1), then ``taken`` is allowed and reaches the bound.
    """
    nets, states, taken, edges = choice.nets, choice.states, choice.taken, market.edges
    total, need, trouble = 0.0, market.need, -1
    for unit in range(len(nets)):
        taken[unit] = states[unit] == _IN or (states[unit] == _FREE and nets[unit] < 0)
        if taken[unit]:
            total, need = total + nets[unit], need - (edges[unit + 1] - edges[unit])
    choice.work[0] += len(nets) * (1 + max(need, 0)) + len(market.apart)
    while need > 0:
        cheapest, rate = -1, np.inf
        for unit in range(len(nets)):
            size = edges[unit + 1] - edges[unit]
            if nets[unit] < rate * size and states[unit] == _FREE and not taken[unit]:
                cheapest, rate = unit, nets[unit] / size
        if cheapest < 0:
            return np.inf, -1
        size = edges[cheapest + 1] - edges[cheapest]
        trouble = cheapest if size > need else -1
        total, need, taken[cheapest] = total + rate * min(size, need), need - size, True
    for pair in range(len(market.apart)):
        one, other = market.apart[pair, 0], market.apart[pair, 1]
        if taken[one] and taken[other]:
            if states[one] == _IN and states[other] == _IN:
                return np.inf, -1
            trouble = one if states[one] == _FREE else other
    return total, trouble


@kernel
def _choose(market: Market, choice: Choice, cutoff: float) -> tuple[float, float]:
    """Return a bound on the least total of an allowed set, and the total of ``best``.

    Both are at most ``cutoff``. They differ only if the choice is too hard to finish.
    """
    states, path = choice.states, choice.path
    depth, value, root = 0, cutoff, cutoff
    for count in range(_MOST_CHOICES):
        bound, trouble = _relax(market, choice)
        root = bound if count == 0 else root
        if bound < value and trouble >= 0:
            path[depth], states[trouble] = trouble, _OUT
            depth += 1
            continue
        if bound < value:
            value = bound
            for unit in range(len(states)):
                choice.best[unit] = choice.taken[unit]
        while depth > 0 and states[path[depth - 1]] == _IN:
            depth -= 1
            states[path[depth]] = _FREE
        if depth == 0:
            return value, value
        states[path[depth - 1]] = _IN
    for level in range(depth):
        states[path[level]] = _FREE
    return root, value


@step
def _keep(harvest: Harvest, members: Bools, plane: Floats, value: float) -> None:
    code = 0
    for unit in range(len(members)):
        code = (code * 31 + members[unit]) & 0xFFFFFFFF
    slot = code % len(harvest.values)
    if value < harvest.values[slot]:
        harvest.values[slot] = value
        for j in range(len(plane)):
            harvest.planes[slot, j] = plane[j]
        for unit in range(len(members)):
            harvest.members[slot, unit] = members[unit]


@kernel
def scan(market: Market, planes: Floats, cutoff: float, choice: Choice, harvest: Harvest) -> float:
    """Harvest the planes whose best sets are below ``cutoff``; return a bound on them all."""
    x, least = market.x, cutoff
    for number in range(len(planes)):
        hope = 0.0
        for unit in range(len(market.prizes)):
            net = -market.prizes[unit]
            for row in range(np.uint64(market.edges[unit]), np.uint64(market.edges[unit + 1])):
                miss = market.y[row]
                for j in range(x.shape[1]):
                    miss -= x[row, j] * planes[number, j]
                cost = max(market.above[row] * miss, -market.below[row] * miss)
                net += cost * abs(miss) if market.squared else cost
            choice.nets[unit] = net
            hope += min(net, 0.0)
        if hope < cutoff:
            bound, value = _choose(market, choice, cutoff)
            least = min(least, bound)
            if value < cutoff:
                _keep(harvest, choice.best, planes[number], value)
    return least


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
    boxes.central[unit], lines[unit, 0] = central, height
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
            bound = _choose(market, choice, enough)[0]
            if bound < enough:
                return bound
    return enough


@kernel
def search_boxes(
    market: Market,
    boxes: Boxes,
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
        for unit in range(units):
            choice.nets[unit] = boxes.central[unit] if boxes.dropped[unit] > depth else np.inf
        value = _choose(market, choice, cutoff)[1]
        if value < cutoff:
            _keep(harvest, choice.best, boxes.centres[top], value)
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
