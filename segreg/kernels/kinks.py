"""Lower bounds on the loss of continuous fits whose knots lie in given cells.

A knot between two points is a pair of bends of one sign at those points. Letting the curve bend
with that sign at *every* point of the knot's cell gives a convex problem, which Lawson and
Hanson's active-set method solves. An inequality's slack is one more variable that must not be
negative. Where a cell has no sign, its inner points are left out.
"""

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.curves import (
    CELL,
    FIRST,
    FREE,
    FRESH,
    HIGH,
    HOLLOW,
    IDLE,
    LAST,
    LOW,
    POINT,
    RELEASED,
    SIGN,
    SLACK,
    TIGHT,
    Rules,
    Work,
    assemble,
    core_of,
    loss_of,
    residual_at,
    slope_of,
    solve,
    write_rule,
)
from segreg.kernels.jit import kernel, step
from segreg.kernels.moments import Memo, Points, moments

_STEEPNESS = 1e7
_MOST_ROUNDS = 60


@step
def _insert(work: Work, count: int, point: int, cell: int) -> None:
    vertices, i = work.vertices, count
    while vertices[i - 1, POINT] > point:
        work.held[i] = work.held[i - 1]
        for column in range(3):
            vertices[i, column] = vertices[i - 1, column]
        i -= 1
    vertices[i, POINT], vertices[i, CELL], vertices[i, FRESH] = point, cell, 1
    work.held[i] = 0.0


@step
def _begin(points: Points, box: Ints, work: Work) -> int:
    """Set up the vertices of a box, from the bends of an earlier solve; return their number."""
    vertices, count = work.vertices, 1
    vertices[0, POINT], vertices[0, CELL] = 0, FREE
    for cell in range(box.shape[1]):
        first, last, signed = box[FIRST, cell], box[LAST, cell], box[SIGN, cell] != 0
        for side in range(2):
            point = min(max(box[LOW + side, cell], first), last) if signed else box[side, cell]
            if point > vertices[count - 1, POINT]:
                if side == 1 and not signed:
                    vertices[count - 1, CELL] = HOLLOW
                vertices[count, POINT], vertices[count, CELL] = point, cell if signed else FREE
                work.held[count] = 0.0
                count += 1
    vertices[count, POINT], vertices[count, CELL] = len(points.places) - 1, FREE
    return count + 1


@step
def _begin_rules(points: Points, memo: Memo, rules: Rules, box: Ints, work: Work) -> None:
    for rule in range(len(rules.regimes)):
        first, last = core_of(points, box, rules.regimes[rule])
        level, tilt = rules.rows[rule, 0], rules.rows[rule, 1]
        work.state[rule], work.slack[rule] = TIGHT if rules.equal[rule] else SLACK, 0.0
        if level == 0.0 and tilt == 0.0:
            first, last = 0, len(points.places) - 1
        if first >= last:
            work.state[rule] = IDLE
            continue
        ahead = (tilt - level * points.places[first]) / (points.places[last] - points.places[first])
        size = (level - ahead) * (level - ahead) + ahead * ahead
        for j in range(2, rules.rows.shape[1] - 1):
            size += rules.rows[rule, j] * rules.rows[rule, j]
        weight = memo.moments[moments(points, memo, first, last + 1), 0, 0]
        work.steepness[rule] = _STEEPNESS * weight / size


@step
def _advance(points: Points, box: Ints, work: Work, count: int) -> int:
    """Move towards the solution until a sign blocks the way, and drop what blocks it.

    Return how many vertices are left, or 0 if the solution was reached.
    """
    vertices, held, bends, share = work.vertices, work.held, work.bends, 2.0
    for i in range(count):
        bends[i] = 0.0
        if vertices[i, CELL] >= 0:
            turn = slope_of(points, work, i) - slope_of(points, work, i - 1)
            bends[i] = box[SIGN, vertices[i, CELL]] * turn
            if bends[i] < 0.0:
                share = min(share, held[i] / (held[i] - bends[i]))
    for rule in range(len(work.state)):
        if IDLE < work.state[rule] < TIGHT and work.excess[rule] < 0.0:
            share = min(share, work.slack[rule] / (work.slack[rule] - work.excess[rule]))
    move, kept = min(share, 1.0), 0
    for rule in range(len(work.state)):
        slack, excess = work.slack[rule], work.excess[rule]
        if IDLE < work.state[rule] < TIGHT:
            work.slack[rule] = max(slack + move * (excess - slack), 0.0)
            if excess < 0.0 and slack / (slack - excess) <= share:
                work.state[rule], work.slack[rule] = TIGHT, 0.0
    for i in range(count):
        if not (bends[i] < 0.0 and held[i] / (held[i] - bends[i]) <= share):
            held[kept] = max(held[i] + move * (bends[i] - held[i]), 0.0)
            for column in range(3):
                vertices[kept, column] = vertices[i, column]
            kept += 1
    return kept if share <= 1.0 else 0


@step
def _steepest(
    points: Points, memo: Memo, rules: Rules, box: Ints, work: Work, count: int, at: tuple[int, int]
) -> int:
    """Return the point of a (piece, cell) where a new bend lowers the loss fastest, or -1."""
    (piece, cell), places = at, points.places
    start, end = work.vertices[piece, POINT], work.vertices[piece + 1, POINT]
    first, last = max(box[FIRST, cell], start + 1), min(box[LAST, cell], end - 1)
    if first > last:
        return -1
    height, slope = work.solution[piece], slope_of(points, work, piece)
    length = places[end] - places[start]
    # The residuals before a point, and those after it, each times its distance from its vertex.
    before = after = weight = 0.0
    for whole in range(2):
        sums = memo.moments[moments(points, memo, start, end if whole else first)]
        plain = -height * sums[0, 0] - slope * sums[0, 1]
        levered = -height * sums[0, 1] - slope * sums[1, 1]
        for j in range(points.values.shape[1]):
            plain -= sums[0, 2 + j] * work.solution[count + j]
            levered -= sums[1, 2 + j] * work.solution[count + j]
        before += (1 - whole) * levered
        after += (2 * whole - 1) * (length * plain - levered)
        weight = sums[0, 0]
    for rule in range(len(rules.regimes)):
        if work.state[rule] == TIGHT and write_rule(points, rules, box, work, count, rule) == piece:
            pull = -work.steepness[rule] * work.excess[rule]
            if rules.regimes[rule] <= cell:
                before += pull * (rules.rows[rule, 1] - rules.rows[rule, 0] * places[start])
            else:
                after += pull * (rules.rows[rule, 0] * places[end] - rules.rows[rule, 1])
    best, found, sign = 0.0, -1, box[SIGN, cell]
    for point in range(first, last + 1):
        near, far = places[point] - places[start], places[end] - places[point]
        miss = residual_at(points, work, count, point, height + slope * near)
        load = points.weights[point] * miss
        before, after = before + load * near, after - load * far
        gain = -sign * (far * before + near * after) - 1e-14 * weight * near * far
        if gain > best:
            best, found = gain, point
    return found


@step
def _describe(points: Points, box: Ints, work: Work, count: int, shape: Floats) -> None:
    """Note where each cell bends, the one knot that would replace that, and how far off it is."""
    vertices, places = work.vertices, points.places
    for cell in range(box.shape[1]):
        low, high, total, moment = -1, -1, 0.0, 0.0
        for i in range(count):
            if vertices[i, CELL] == cell and work.bends[i] > 0.0:
                high = vertices[i, POINT]
                low = high if low < 0 else low
                total += work.bends[i]
                moment += work.bends[i] * (places[high] - places[low])
        if low < 0:
            low = high = (box[FIRST, cell] + box[LAST, cell]) // 2
        knot = min(places[low] + (moment / total if total > 0 else 0.0), places[high])
        box[LOW, cell], box[HIGH, cell], shape[0, cell], shape[1, cell] = low, high, knot, 0.0
        for i in range(count):
            if vertices[i, CELL] == cell:
                shape[1, cell] += work.bends[i] * max(places[vertices[i, POINT]] - knot, 0.0)


@step
def _was_gain(work: Work, count: int) -> bool:
    """Return whether anything that the last round let in has stayed, and count it as old."""
    stayed = False
    for i in range(count):
        stayed |= work.vertices[i, FRESH] == 1
        work.vertices[i, FRESH] = 0
    for rule in range(len(work.state)):
        if work.state[rule] == RELEASED:
            work.state[rule], stayed = SLACK, True
    return stayed


@step
def _admit(points: Points, memo: Memo, rules: Rules, box: Ints, work: Work, count: int) -> int:
    """Let in the bends and slacks that lower the loss.

    Return the new number of vertices, 0 if the curve is optimal, or -1 if there is no room.
    """
    found, released = 0, False
    for piece in range(count - 1):
        for cell in range(box.shape[1]):
            if box[SIGN, cell] != 0:
                point = _steepest(points, memo, rules, box, work, count, (piece, cell))
                if point >= 0:
                    if count + found == len(work.held):
                        return -1
                    work.entering[found, POINT], work.entering[found, CELL] = point, cell
                    found += 1
    for i in range(found):
        _insert(work, count + i, work.entering[i, POINT], work.entering[i, CELL])
    for rule in range(len(work.state)):
        if work.state[rule] == TIGHT and not rules.equal[rule] and work.excess[rule] > 0.0:
            work.state[rule], released = RELEASED, True
    return count + found if found or released else 0


@kernel
def relax(
    points: Points,
    memo: Memo,
    rules: Rules,
    work: Work,
    boxes: Ints,
    losses: Floats,
    shapes: Floats,
) -> None:
    """Find each box's least loss, or -1 if its curve needs more vertices than ``work`` holds.

    A cell with a sign must not touch another. ``shapes`` gets each cell's knot and error.
    """
    for index in range(len(boxes)):
        box, losses[index] = boxes[index], -1.0
        count = left = _begin(points, box, work)
        _begin_rules(points, memo, rules, box, work)
        for rounds in range(_MOST_ROUNDS):
            while left > 0:
                count = left
                assemble(points, memo, work, count)
                solve(points, rules, box, work, count)
                left = _advance(points, box, work, count)
            _describe(points, box, work, count, shapes[index])
            if _was_gain(work, count) or rounds == 0:
                left = _admit(points, memo, rules, box, work, count)
            if left == 0:
                losses[index] = loss_of(points, work, count)
            if left <= 0:
                break
