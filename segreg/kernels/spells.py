"""Regimes that come back: the cheapest spells for given costs, and a tree of all spells."""

from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step
from segreg.kernels.squares import Blocks, accumulate


class Costs(NamedTuple):
    """What spells cost, and work space with one entry per regime.

    Attributes
    ----------
    totals
        ``totals[u, j]`` is the cost of the units before ``u`` in regime ``j``.
    eligible
        A spell that ends before unit ``u`` can start at the first ``eligible[u]`` units.
    """

    totals: Floats
    eligible: Ints
    entry: Floats
    entered: Ints


@kernel
def add_spell(costs: Costs, before: Floats, price: float, after: Floats, starts: Ints) -> None:
    """Set ``after[u]`` to the least of ``before[start] + price`` and one spell up to ``u``.

    ``starts[u]`` is that spell's first unit. If ``after`` is ``before``, spells follow each
    other any number of times.
    """
    totals, eligible, entry, entered = costs
    for j in range(len(entry)):
        entry[j], entered[j] = np.inf, 0
    opened = 0
    for end in range(1, len(eligible)):
        while opened < eligible[end]:
            for j in range(len(entry)):
                offer = before[opened] - totals[opened, j]
                if offer < entry[j]:
                    entry[j], entered[j] = offer, opened
            opened += 1
        least, start = np.inf, 0
        for j in range(len(entry)):
            if entry[j] + totals[end, j] < least:
                least, start = entry[j] + totals[end, j], entered[j]
        after[end], starts[end] = least + price, start


@kernel
def trace(starts: Ints, layer: int, edges: Ints) -> int:
    """Write the edges of the spells backwards, and return how many there are.

    The last spell is in this ``layer`` of ``starts``. Earlier ones step down, as far as layer 0.
    """
    edges[0], count = starts.shape[1] - 1, 1
    while edges[count - 1] > 0:
        edges[count] = starts[layer, edges[count - 1]]
        layer, count = max(layer - 1, 0), count + 1
    return count


class Tree(NamedTuple):
    """The positions at which spells may end; block ``2 p + 1`` follows position ``p``.

    Attributes
    ----------
    rest
        ``rest[d, p]`` is a lower bound on the cost of the rows after spell ``d`` if that ends at
        position ``p``. It is infinite from ``horizon[d] + 1`` on.
    symmetric
        Whether regimes may be taken to appear in the order of their numbers.
    """

    blocks: Blocks
    eligible: Ints
    rest: Floats
    horizon: Ints
    k: int
    symmetric: bool


class Path(NamedTuple):
    """The spells of a depth-first search. Spell ``d`` runs from ``edges[d]`` to ``edges[d + 1]``.

    Attributes
    ----------
    factors, others, used
        Up to the end of each spell: the factor of its regime's rows, the cost of the other
        regimes, and the number of regimes that have appeared.
    state
        The depth, which is -1 once the tree is exhausted, and the steps left.
    """

    edges: Ints
    regimes: Ints
    factors: Floats
    others: Floats
    used: Ints
    state: Ints
    cost: Floats


@step
def _next_regime(tree: Tree, path: Path, depth: int) -> bool:
    """Restart a spell, empty, in its next regime, and return whether there was one."""
    regimes, factors, last = path.regimes, path.factors, path.factors.shape[2] - 1
    used = path.used[depth - 1] if depth else 0
    regimes[depth] += 1
    if depth and regimes[depth] == regimes[depth - 1]:
        regimes[depth] += 1
    if regimes[depth] >= tree.k or (tree.symmetric and regimes[depth] > used):
        return False
    earlier = depth - 1
    while earlier >= 0 and regimes[earlier] != regimes[depth]:
        earlier -= 1
    for i in range(factors.shape[1]):
        for j in range(factors.shape[2]):
            factors[depth, i, j] = factors[earlier, i, j] if earlier >= 0 else 0.0
    so_far = path.others[depth - 1] + factors[depth - 1, last, last] if depth else 0.0
    path.others[depth] = so_far - factors[depth, last, last]
    path.used[depth], path.edges[depth + 1] = used + (earlier < 0), path.edges[depth]
    return True


@kernel
def next_leaf(tree: Tree, path: Path, cutoff: float) -> bool:
    """Search on, and return True at spells whose least-squares cost is below ``cutoff``.

    More rows never lower a regime's cost, so the spells so far and ``rest`` bound a subtree.
    """
    edges, state, final = path.edges, path.state, len(tree.eligible) - 1
    while state[0] >= 0 and state[1] > 0:
        depth = state[0]
        state[1] -= 1
        if edges[depth + 1] >= tree.horizon[depth]:
            state[0] -= not _next_regime(tree, path, depth)
            continue
        accumulate(tree.blocks, 2 * edges[depth + 1] + 1, 1, path.factors[depth], path.cost)
        edges[depth + 1] += 1
        end, cost = edges[depth + 1], path.others[depth] + path.cost[0]
        if cost >= cutoff:
            edges[depth + 1] = final
        elif edges[depth] < tree.eligible[end] and cost + tree.rest[depth, end] < cutoff:
            missing = tree.k - path.used[depth]
            if end == final and missing == 0:
                return True
            if end < final and depth + missing < len(path.regimes):
                state[0], path.regimes[depth + 1], edges[depth + 2] = depth + 1, -1, final
    return False
