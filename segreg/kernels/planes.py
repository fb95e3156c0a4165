"""Branch and bound on the planes themselves: a node gives each of k planes a cone.

A node has three bounds, from the cheapest to the sharpest.

- The loss of each unit's least cost in any cone.
- The loss of each unit's lowest tangent, with the ranks held as they are at the centres. That is
  concave in the planes, so it is least at some choice of vertices. Its error is of second order.
- Where the units know their planes the loss is convex, and cutting planes find its least value.
"""

from typing import NamedTuple

from segreg.kernels import simplex
from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.cones import CEILING, FLOOR, MIDDLE, Cone, Rows, cost, measure, seminorm
from segreg.kernels.jit import kernel, step
from segreg.kernels.ranking import Ranking, ordered_sum

NODES, WORK = range(2)
BEST, TARGET, UNRESOLVED, MARGIN, TYPICAL = range(5)
ADDITIVE, RISING, FALLING, ONE_RANK = range(4)
_NEARLY = 0.997  # of the target: a bound from which cutting planes are worth their cost
_FLOORS, _MIDDLES, _VALUES, _SHARES, ONES = range(5)


class Tree(NamedTuple):
    """A depth-first search that can be resumed.

    Attributes
    ----------
    shape
        How the weights of the ranks run.
    nodes, spans
        The stack. A cone's span is its stretch of [0, 1] among all cones of its depth; planes
        are alike, so only nodes whose spans can ascend are kept.
    fences
        A cone with ``fence @ edge > 0`` for all its edges is of no use.
    levels
        The least loss seen, the loss to get below, the least bound of a node that is too small
        to split, the share by which the target falls below a loss that beats it, and a typical
        distance. Without that margin the search would creep downhill in tiny steps.
    lines, orders
        Work space with one number per row, and an order of the rows for the first three lines.
    lowest, picks
        The lowest tangents of the first planes, at the vertices picked for them.
    """

    shape: int
    nodes: Floats
    spans: Floats
    fences: Floats
    best: Floats
    counts: Ints
    levels: Floats
    lines: Floats
    orders: Ints
    lowest: Floats
    picks: Ints


class Cuts(NamedTuple):
    """A linear programme in the shares of each cone's vertices but the first, and a height."""

    rows: Floats
    rhs: Floats
    tableau: Floats
    rates: Floats
    point: Floats
    owners: Ints


@step
def _dot(left: Floats, right: Floats) -> float:
    """Return the inner product of arrays whose length is a multiple of 4."""
    a = b = c = d = 0.0
    for block in range(len(left) // 4):
        i = 4 * block
        a, b = a + left[i] * right[i], b + left[i + 1] * right[i + 1]
        c, d = c + left[i + 2] * right[i + 2], d + left[i + 3] * right[i + 3]
    return (a + b) + (c + d)


@step
def _loss(tree: Tree, ranking: Ranking, line: int) -> float:
    if tree.shape == ADDITIVE:
        return _dot(tree.lines[line], ranking.ranks)
    tree.counts[WORK] += tree.lines.shape[1] * (4 + min(ranking.runs[-1], 20))
    return ordered_sum(ranking, tree.lines[line], tree.orders[line])


@step
def _nearest(tree: Tree, cone: Cone, kind: int, line: int) -> None:
    least = tree.lines[line]
    for row in range(len(least)):
        least[row] = cone.costs[0, kind, row]
    for j in range(1, len(cone.costs)):
        for row in range(len(least)):
            least[row] = min(least[row], cone.costs[j, kind, row])


@step
def _tangent_bound(tree: Tree, cone: Cone, ranking: Ranking, enough: float) -> float:
    """Return the least loss of the tangents at any vertices, or 0 if it is below ``enough``."""
    k, picks, lowest, values = len(tree.picks), tree.picks, tree.lowest, tree.lines[_VALUES]
    shares = tree.lines[_SHARES] if tree.shape == RISING else ranking.ranks
    if tree.shape == RISING:
        for rank in range(len(shares)):
            shares[tree.orders[_MIDDLES, rank]] = ranking.ranks[rank]
    bound, j, picks[0] = 1e300, 0, -1
    while j >= 0:
        picks[j] += 1
        if picks[j] == cone.vertices[j]:
            j -= 1
            continue
        before, tangent = lowest[j], cone.tangents[j, picks[j]]
        after = lowest[j + 1] if j + 1 < k else values
        for row in range(len(after)):
            after[row] = min(before[row], tangent[row])
        tree.counts[WORK] += 10 + len(after) // 2
        if j + 1 < k:
            j += 1
            picks[j] = -1
            continue
        falling = tree.shape == FALLING
        bound = min(bound, _loss(tree, ranking, _VALUES) if falling else _dot(values, shares))
        if bound < enough:
            return 0.0
    return bound


@step
def _find_owners(cone: Cone, owners: Ints) -> None:
    """Note each row's plane if that is the nearest all over the cones, and else -1."""
    costs = cone.costs
    for row in range(len(owners)):
        own = 0
        for j in range(1, len(costs)):
            if costs[j, CEILING, row] < costs[own, CEILING, row]:
                own = j
        owners[row] = own
        for j in range(len(costs)):
            if j != own and costs[j, FLOOR, row] < costs[own, CEILING, row]:
                owners[row] = -1


@step
def _cut(
    tree: Tree, rows: Rows, cone: Cone, ranking: Ranking, cuts: Cuts, point: Floats, slopes: Floats
) -> float:
    """Return the loss at a point, with rows of no plane at their least cost, and its slopes."""
    q, values, rates = len(rows.table) - 1, tree.lines[_VALUES], tree.lines[_SHARES]
    for row in range(len(values)):
        j, values[row] = cuts.owners[row], tree.lines[_FLOORS, row]
        if j >= 0:
            first = residual = cone.residuals[j, 0, row]
            for i in range(q):
                residual += point[j * q + i] * (cone.residuals[j, i + 1, row] - first)
            values[row] = rows.weights[row] * cost(rows, residual)
            rates[row] = rows.power * values[row] / residual if residual != 0 else 0.0
    value = _loss(tree, ranking, _VALUES)
    for i in range(len(slopes)):
        slopes[i] = 0.0
    for rank in range(len(values)):
        row = tree.orders[_VALUES, rank]
        j = cuts.owners[row]
        for i in range(q * (j >= 0)):
            rise = cone.residuals[j, i + 1, row] - cone.residuals[j, 0, row]
            slopes[j * q + i] += ranking.ranks[rank] * rates[row] * rise
    tree.counts[WORK] += len(values) * (5 + 2 * q) + 10 * len(slopes) ** 2
    return value


@step
def _certified(cuts: Cuts, k: int, walls: int) -> float:
    """Return the least height of the basic cuts' blend, which no drift of the tableau can spoil."""
    size, blend, tableau = cuts.rows.shape[1], cuts.rates, cuts.tableau
    height, q = 0.0, (size - 1) // k
    for i in range(size):
        blend[i] = 0.0
    for slot in range(size):
        number, share = int(tableau[size + 2, slot]), max(tableau[slot, size - 1], 0.0)
        if number >= walls:
            height += share * cuts.rhs[number]
            for i in range(size):
                blend[i] += share * cuts.rows[number, i]
    for j in range(k):
        steepest = 0.0
        for i in range(q):
            steepest = max(steepest, blend[j * q + i])
        height -= steepest
    return height / max(blend[size - 1], 1e-9)


@step
def _is_cut_off(
    tree: Tree, rows: Rows, cone: Cone, ranking: Ranking, cuts: Cuts, unit: float
) -> bool:
    """Return whether cutting planes show that the loss is nowhere below the target.

    Heights are 1 at the target, and ``unit`` is the loss for each 1 more.
    """
    k, q, size = len(cone.vertices), len(rows.table) - 1, cuts.rows.shape[1]
    for j in range(k):
        if cone.vertices[j] <= q:
            return False
    _find_owners(cone, cuts.owners)
    simplex.reset(cuts.tableau)
    walls, point = size + k * (q + 1), cuts.point
    for i in range(size - 1):
        point[i] = 1 / (q + 1)
    for count in range(walls, len(cuts.rhs)):
        row = cuts.rows[count]
        height = (
            1 + (_cut(tree, rows, cone, ranking, cuts, point, row) - tree.levels[TARGET]) / unit
        )
        if height < 1:
            return False
        for i in range(size - 1):
            row[i] /= -unit
            height += row[i] * point[i]
        row[size - 1], cuts.rhs[count] = 1.0, height
        simplex.minimise(cuts.rows[: count + 1], cuts.rhs, cuts.tableau, cuts.rates, 10 * size)
        if _certified(cuts, k, walls) >= 1:
            return True
        for i in range(size - 1):
            point[i] = cuts.tableau[size, i]
    return False


@step
def _most_to_blame(tree: Tree, cone: Cone, ranking: Ranking) -> int:
    """Return the plane whose cone leaves most doubt about the costs that count."""
    floors, middles, low, high = tree.lines[_FLOORS], tree.lines[_MIDDLES], 0.0, 1e300
    if tree.shape != ADDITIVE:
        low, high = 1e300, 0.0
        for rank in range(len(floors)):
            if ranking.ranks[rank] > 0:
                low = min(low, floors[tree.orders[_FLOORS, rank]])
                high = max(high, middles[tree.orders[_MIDDLES, rank]])
    worst, most, doubts = 0, -1.0, tree.lines[_VALUES]
    for j in range(len(cone.costs) * (len(cone.costs) > 1)):
        own = cone.costs[j, FLOOR]
        for row in range(len(own)):
            doubts[row] = max(min(middles[row], high) - max(own[row], low), 0.0)
        doubt = _dot(doubts, tree.lines[ONES])
        if doubt > most:
            worst, most = j, doubt
    return worst


@step
def _is_wanted(tree: Tree, node: int, j: int) -> bool:
    """Return whether a node with a new cone for plane ``j`` keeps the order and the fences."""
    edges, spans = tree.nodes[node, j], tree.spans[node]
    for later in range(len(spans)):
        for earlier in range(later):
            start = spans[earlier, 0]
            if start >= spans[later, 1] and start > spans[later, 0]:
                return False
    for fence in range(len(tree.fences)):
        beyond = True
        for edge in range(len(edges)):
            side = 0.0
            for i in range(len(edges)):
                side += tree.fences[fence, i] * edges[edge, i]
            beyond = beyond and side > 0
        if beyond:
            return False
    return True


@step
def _longest_side(tree: Tree, rows: Rows, cone: Cone, j: int) -> tuple[int, int]:
    """Return the two edges of a cone between which the residuals change most.

    Each row's change is a share of its residuals, so that a few far rows cannot decide it.
    This depends on the cone alone, as the order of the spans requires.
    """
    edges, raw, scales, changes = cone.edges[j], cone.raw[j], cone.scratch[0], cone.scratch[1]
    least = (tree.levels[TYPICAL] * seminorm(rows, cone.centres[j])) ** 2 / len(edges) + 1e-290
    for row in range(len(scales)):
        scales[row] = least
    for a in range(len(edges)):
        for row in range(len(scales)):
            scales[row] += raw[a, row] ** 2
    for row in range(len(scales)):
        scales[row] = rows.weights[row] / scales[row]
    one, other, longest = 0, 0, -1.0
    for a in range(len(edges)):
        for b in range(a):
            for row in range(len(scales)):
                changes[row] = (raw[a, row] - raw[b, row]) ** 2
            length = _dot(changes, scales)
            if length > longest:
                one, other, longest = a, b, length
    tree.counts[WORK] += len(scales) * len(edges) ** 2 // 4
    return one, other


@step
def _split(tree: Tree, rows: Rows, cone: Cone, j: int) -> bool:
    """Replace the node just taken by the halves of cone ``j``, if that is not too small."""
    edges, size, top = cone.edges[j], cone.edges.shape[1], tree.counts[NODES]
    (one, other), widest = _longest_side(tree, rows, cone, j), 0.0
    for i in range(size):
        widest += (edges[one, i] - edges[other, i]) ** 2
    if widest < 1e-28 or top + 2 > len(tree.nodes):
        return False
    start, end, parent = tree.spans[top, j, 0], tree.spans[top, j, 1], top
    for half in range(2):
        for each in range(len(cone.edges)):
            for a in range(size):
                for i in range(size):
                    tree.nodes[top, each, a, i] = cone.edges[each, a, i]
            for i in range(2):
                tree.spans[top, each, i] = tree.spans[parent, each, i]
        for i in range(size):
            middle = (edges[one, i] + edges[other, i]) / (4 - widest) ** 0.5
            tree.nodes[top, j, other if half else one, i] = middle
        tree.spans[top, j, 0] = (start + end) / 2 if half else start
        tree.spans[top, j, 1] = end if half else (start + end) / 2
        top += _is_wanted(tree, top, j)
    tree.counts[NODES] = top
    return True


@step
def _take_node(tree: Tree, rows: Rows, cone: Cone) -> None:
    """Pop a node into ``cone``, and measure the planes that have changed."""
    tree.counts[NODES] -= 1
    node, (size, n) = tree.nodes[tree.counts[NODES]], rows.table.shape
    for j in range(len(node)):
        changed = False
        for edge in range(size):
            for i in range(size):
                changed |= cone.edges[j, edge, i] != node[j, edge, i]
                cone.edges[j, edge, i] = node[j, edge, i]
        if changed:
            measure(rows, cone, j)
            slow = 60 * (rows.power != 1 and rows.power != 2) + 5 * (rows.units[-1] < n - 1)
            tree.counts[WORK] += 50 * size + n * (1 + size * size // 4 + slow)
    tree.counts[WORK] += 100 + n * len(node) // 2


@kernel
def explore(tree: Tree, rows: Rows, cone: Cone, ranking: Ranking, cuts: Cuts, work: int) -> None:
    """Search until the stack is empty, or for about ``work``."""
    levels, limit = tree.levels, tree.counts[WORK] + work
    convex = tree.shape <= RISING and rows.units[-1] == len(rows.units) - 1
    kinked = convex and (tree.shape == RISING or rows.power < 2)
    while tree.counts[NODES] > 0 and tree.counts[WORK] < limit:
        _take_node(tree, rows, cone)
        _nearest(tree, cone, FLOOR, _FLOORS)
        bound = _loss(tree, ranking, _FLOORS)
        if bound >= levels[TARGET]:
            continue
        _nearest(tree, cone, MIDDLE, _MIDDLES)
        value = _loss(tree, ranking, _MIDDLES)
        if value < levels[BEST]:
            levels[BEST] = value
            if value < levels[TARGET]:
                levels[TARGET] = value * (1 - levels[MARGIN])
            for j in range(len(tree.best)):
                for i in range(tree.best.shape[1]):
                    tree.best[j, i] = cone.centres[j, i]
        nearly = levels[TARGET] * (_NEARLY if kinked else 1.0)
        if tree.shape != ONE_RANK:
            bound = max(bound, _tangent_bound(tree, cone, ranking, nearly))
        if bound >= levels[TARGET]:
            continue
        if bound >= nearly and _is_cut_off(tree, rows, cone, ranking, cuts, value - bound):
            continue
        if not _split(tree, rows, cone, _most_to_blame(tree, cone, ranking)):
            levels[TARGET] = levels[UNRESOLVED] = bound
