"""Pricing: the plane and the set of units whose loss, less their prizes, is least.

A unit's *net* is its loss from a plane less its prize. For one plane the best set is a small
choice among nets. Here planes come from a list; ``kernels.boxes`` searches them all.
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
def choose(market: Market, choice: Choice, cutoff: float) -> tuple[float, float]:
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
def keep(harvest: Harvest, members: Bools, plane: Floats, value: float) -> None:
    """Store a set and its plane, unless their slot holds a better one."""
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
            bound, value = choose(market, choice, cutoff)
            least = min(least, bound)
            if value < cutoff:
                keep(harvest, choice.best, planes[number], value)
    return least
