"""Lower bounds on the loss of continuous fits whose knots lie in given cells.

A knot between two points is a pair of bends of one sign at those points. Letting the curve bend
with that sign at *every* point of the knot's cell gives a convex problem, which Lawson and
Hanson's active-set method solves. Where a cell has no sign, its inner points are left out.

The curve is held as its heights at its *vertices*, the points where it bends, which keeps the
normal equations well conditioned. Constraints enter as steep penalties, which can only lower the
loss, and an inequality's slack is one more variable that must not be negative.
"""

from typing import NamedTuple

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step
from segreg.kernels.moments import Memo, Points, moments

FIRST, LAST, SIGN, LOW, HIGH = range(5)
"""The rows of a box: each cell's ends and sign, and the outermost points at which it bends."""

_POINT, _CELL, _FRESH = range(3)
_FREE, _HOLLOW = -1, -2  # in place of a cell: any bend is allowed; and no points follow
_IDLE, _SLACK, _RELEASED, _TIGHT = range(4)
_STEEPNESS = 1e7
_MOST_ROUNDS = 60


class Rules(NamedTuple):
    """``rows @ [intercept, slope, shared, -1] >= 0`` for one regime each, or ``== 0``."""

    rows: Floats
    regimes: Ints
    equal: Ints


class Work(NamedTuple):
    """The state of one active-set solve.

    Attributes
    ----------
    vertices, held, bends
        Each vertex's point, cell and whether it is new; the size of its bend in the last
        feasible curve; and in the latest solution.
    state, steepness, slack, excess
        The same for each rule.
    gram, factor, solution
        The normal equations over the heights and the columns of ``values``, without and with
        the penalties; and their solution, which ends in -1.
    """

    vertices: Ints
    entering: Ints
    held: Floats
    bends: Floats
    state: Ints
    steepness: Floats
    slack: Floats
    excess: Floats
    gram: Floats
    factor: Floats
    solution: Floats


@step
def _insert(work: Work, count: int, point: int, cell: int) -> None:
    vertices, i = work.vertices, count
    while vertices[i - 1, _POINT] > point:
        work.held[i] = work.held[i - 1]
        for column in range(3):
            vertices[i, column] = vertices[i - 1, column]
        i -= 1
    vertices[i, _POINT], vertices[i, _CELL], vertices[i, _FRESH] = point, cell, 1
    work.held[i] = 0.0


@step
def _begin(points: Points, box: Ints, work: Work) -> int:
    """Set up the vertices of a box, from the bends of an earlier solve; return their number."""
    vertices, count = work.vertices, 1
    vertices[0, _POINT], vertices[0, _CELL] = 0, _FREE
    for cell in range(box.shape[1]):
        first, last, signed = box[FIRST, cell], box[LAST, cell], box[SIGN, cell] != 0
        for side in range(2):
            point = min(max(box[LOW + side, cell], first), last) if signed else box[side, cell]
            if point > vertices[count - 1, _POINT]:
                if side == 1 and not signed:
                    vertices[count - 1, _CELL] = _HOLLOW
                vertices[count, _POINT], vertices[count, _CELL] = point, cell if signed else _FREE
                work.held[count] = 0.0
                count += 1
    vertices[count, _POINT], vertices[count, _CELL] = len(points.places) - 1, _FREE
    return count + 1


@step
def _core(points: Points, box: Ints, regime: int) -> tuple[int, int]:
    """Return the points between which the curve is this regime's line, wherever the knots are."""
    first = box[LAST, regime - 1] if regime > 0 else 0
    return first, box[FIRST, regime] if regime < box.shape[1] else len(points.places) - 1


@step
def _begin_rules(points: Points, memo: Memo, rules: Rules, box: Ints, work: Work) -> None:
    for rule in range(len(rules.regimes)):
        first, last = _core(points, box, rules.regimes[rule])
        level, tilt = rules.rows[rule, 0], rules.rows[rule, 1]
        work.state[rule], work.slack[rule] = _TIGHT if rules.equal[rule] else _SLACK, 0.0
        if level == 0.0 and tilt == 0.0:
            first, last = 0, len(points.places) - 1
        if first >= last:
            work.state[rule] = _IDLE
            continue
        ahead = (tilt - level * points.places[first]) / (points.places[last] - points.places[first])
        size = (level - ahead) * (level - ahead) + ahead * ahead
        for j in range(2, rules.rows.shape[1] - 1):
            size += rules.rows[rule, j] * rules.rows[rule, j]
        weight = memo.moments[moments(points, memo, first, last + 1), 0, 0]
        work.steepness[rule] = _STEEPNESS * weight / size


@step
def _stop(work: Work, count: int, piece: int) -> int:
    """Return the end of the points that count towards the piece after a vertex."""
    if work.vertices[piece, _CELL] == _HOLLOW:
        return work.vertices[piece, _POINT] + 1
    return work.vertices[piece + 1, _POINT] + (piece == count - 2)


@step
def _assemble(points: Points, memo: Memo, work: Work, count: int) -> None:
    gram, width = work.gram, points.values.shape[1]
    for i in range(count + width):
        for j in range(i, count + width):
            gram[i, j] = points.within[i - count, j - count] if i >= count else 0.0
    for i in range(count - 1):
        first = work.vertices[i, _POINT]
        sums = memo.moments[moments(points, memo, first, _stop(work, count, i))]
        scale = 1 / (points.places[work.vertices[i + 1, _POINT]] - points.places[first])
        linear, square = sums[0, 1] * scale, sums[1, 1] * scale * scale
        gram[i, i] += sums[0, 0] - 2 * linear + square
        gram[i, i + 1] += linear - square
        gram[i + 1, i + 1] += square
        for a in range(width):
            gram[i, count + a] += sums[0, 2 + a] - sums[1, 2 + a] * scale
            gram[i + 1, count + a] += sums[1, 2 + a] * scale
            for b in range(a, width):
                gram[count + a, count + b] += sums[2 + a, 2 + b]


@kernel
def _write_rule(points: Points, rules: Rules, box: Ints, work: Work, count: int, rule: int) -> int:
    """Write a rule over the unknowns into the last row of ``factor``; return its regime's piece."""
    row, vertices, piece = work.factor[-1], work.vertices, 0
    first = _core(points, box, rules.regimes[rule])[0]
    while vertices[piece + 1, _POINT] <= first:
        piece += 1
    for j in range(count + points.values.shape[1]):
        row[j] = rules.rows[rule, 2 + j - count] if j >= count else 0.0
    start, end = points.places[vertices[piece, _POINT]], points.places[vertices[piece + 1, _POINT]]
    row[piece + 1] = (rules.rows[rule, 1] - rules.rows[rule, 0] * start) / (end - start)
    row[piece] = rules.rows[rule, 0] - row[piece + 1]
    return piece


@step
def _solve(points: Points, rules: Rules, box: Ints, work: Work, count: int) -> None:
    """Solve the penalised normal equations. A redundant column gets the coefficient 0."""
    factor, solution, size = work.factor, work.solution, count + points.values.shape[1]
    for i in range(size):
        for j in range(i, size):
            factor[i, j] = work.gram[i, j]
    for rule in range(len(rules.regimes)):
        if work.state[rule] == _TIGHT:
            _write_rule(points, rules, box, work, count, rule)
            for i in range(size):
                for j in range(i, size):
                    factor[i, j] += work.steepness[rule] * factor[-1, i] * factor[-1, j]
    for i in range(size - 1):
        factor[i, i] = 1 / factor[i, i] if factor[i, i] > 1e-13 * work.gram[i, i] else 0.0
        for row in range(i + 1, size - 1):
            share = factor[i, row] * factor[i, i]
            if share != 0.0:
                for j in range(row, size):
                    factor[row, j] -= share * factor[i, j]
    solution[size - 1] = -1.0
    for i in range(size - 2, -1, -1):
        rest = 0.0
        for j in range(i + 1, size):
            rest -= factor[i, j] * solution[j]
        solution[i] = rest * factor[i, i]
    for rule in range(len(rules.regimes)):
        work.excess[rule] = 0.0
        if work.state[rule] != _IDLE:
            _write_rule(points, rules, box, work, count, rule)
            for j in range(size):
                work.excess[rule] += factor[-1, j] * solution[j]


@step
def _slope(points: Points, work: Work, piece: int) -> float:
    start, end = work.vertices[piece, _POINT], work.vertices[piece + 1, _POINT]
    rise = work.solution[piece + 1] - work.solution[piece]
    return rise / (points.places[end] - points.places[start])


@step
def _advance(points: Points, box: Ints, work: Work, count: int) -> int:
    """Move towards the solution until a sign blocks the way, and drop what blocks it.

    Return how many vertices are left, or 0 if the solution was reached.
    """
    vertices, held, bends, share = work.vertices, work.held, work.bends, 2.0
    for i in range(count):
        bends[i] = 0.0
        if vertices[i, _CELL] >= 0:
            turn = _slope(points, work, i) - _slope(points, work, i - 1)
            bends[i] = box[SIGN, vertices[i, _CELL]] * turn
            if bends[i] < 0.0:
                share = min(share, held[i] / (held[i] - bends[i]))
    for rule in range(len(work.state)):
        if _IDLE < work.state[rule] < _TIGHT and work.excess[rule] < 0.0:
            share = min(share, work.slack[rule] / (work.slack[rule] - work.excess[rule]))
    move, kept = min(share, 1.0), 0
    for rule in range(len(work.state)):
        slack, excess = work.slack[rule], work.excess[rule]
        if _IDLE < work.state[rule] < _TIGHT:
            work.slack[rule] = max(slack + move * (excess - slack), 0.0)
            if excess < 0.0 and slack / (slack - excess) <= share:
                work.state[rule], work.slack[rule] = _TIGHT, 0.0
    for i in range(count):
        if not (bends[i] < 0.0 and held[i] / (held[i] - bends[i]) <= share):
            held[kept] = max(held[i] + move * (bends[i] - held[i]), 0.0)
            for column in range(3):
                vertices[kept, column] = vertices[i, column]
            kept += 1
    return kept if share <= 1.0 else 0


@step
def _residual(points: Points, work: Work, count: int, point: int, height: float) -> float:
    for j in range(points.values.shape[1]):
        height += points.values[point, j] * work.solution[count + j]
    return -height


@step
def _steepest(
    points: Points, memo: Memo, rules: Rules, box: Ints, work: Work, count: int, at: tuple[int, int]
) -> int:
    """Return the point of a (piece, cell) where a new bend lowers the loss fastest, or -1."""
    (piece, cell), places = at, points.places
    start, end = work.vertices[piece, _POINT], work.vertices[piece + 1, _POINT]
    first, last = max(box[FIRST, cell], start + 1), min(box[LAST, cell], end - 1)
    if first > last:
        return -1
    height, slope = work.solution[piece], _slope(points, work, piece)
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
        if (
            work.state[rule] == _TIGHT
            and _write_rule(points, rules, box, work, count, rule) == piece
        ):
            pull = -work.steepness[rule] * work.excess[rule]
            if rules.regimes[rule] <= cell:
                before += pull * (rules.rows[rule, 1] - rules.rows[rule, 0] * places[start])
            else:
                after += pull * (rules.rows[rule, 0] * places[end] - rules.rows[rule, 1])
    best, found, sign = 0.0, -1, box[SIGN, cell]
    for point in range(first, last + 1):
        near, far = places[point] - places[start], places[end] - places[point]
        load = points.weights[point] * _residual(points, work, count, point, height + slope * near)
        before, after = before + load * near, after - load * far
        gain = -sign * (far * before + near * after) - 1e-14 * weight * near * far
        if gain > best:
            best, found = gain, point
    return found


@step
def _loss(points: Points, work: Work, count: int) -> float:
    """Return the penalised loss of the solution."""
    solution, size, loss = work.solution, count + points.values.shape[1], 0.0
    for i in range(size):
        for j in range(i, size):
            loss += (1 + (j > i)) * work.gram[i, j] * solution[i] * solution[j]
    if loss < 1e-5 * work.gram[size - 1, size - 1]:  # too many digits have cancelled
        loss = 0.0
        for i in range(len(points.scatter)):
            miss = 0.0
            for j in range(size - count):
                miss += points.scatter[i, j] * solution[count + j]
            loss += miss * miss
        for i in range(count - 1):
            start, slope = work.vertices[i, _POINT], _slope(points, work, i)
            for point in range(start, _stop(work, count, i)):
                height = solution[i] + slope * (points.places[point] - points.places[start])
                miss = _residual(points, work, count, point, height)
                loss += points.weights[point] * miss * miss
    for rule in range(len(work.state)):
        if work.state[rule] == _TIGHT:
            loss += work.steepness[rule] * work.excess[rule] * work.excess[rule]
    return loss


@step
def _describe(points: Points, box: Ints, work: Work, count: int, shape: Floats) -> None:
    """Note where each cell bends, the one knot that would replace that, and how far off it is."""
    vertices, places = work.vertices, points.places
    for cell in range(box.shape[1]):
        low, high, total, moment = -1, -1, 0.0, 0.0
        for i in range(count):
            if vertices[i, _CELL] == cell and work.bends[i] > 0.0:
                high = vertices[i, _POINT]
                low = high if low < 0 else low
                total += work.bends[i]
                moment += work.bends[i] * (places[high] - places[low])
        if low < 0:
            low = high = (box[FIRST, cell] + box[LAST, cell]) // 2
        knot = min(places[low] + (moment / total if total > 0 else 0.0), places[high])
        box[LOW, cell], box[HIGH, cell], shape[0, cell], shape[1, cell] = low, high, knot, 0.0
        for i in range(count):
            if vertices[i, _CELL] == cell:
                shape[1, cell] += work.bends[i] * max(places[vertices[i, _POINT]] - knot, 0.0)


@step
def _was_gain(work: Work, count: int) -> bool:
    """Return whether anything that the last round let in has stayed, and count it as old."""
    stayed = False
    for i in range(count):
        stayed |= work.vertices[i, _FRESH] == 1
        work.vertices[i, _FRESH] = 0
    for rule in range(len(work.state)):
        if work.state[rule] == _RELEASED:
            work.state[rule], stayed = _SLACK, True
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
                    work.entering[found, _POINT], work.entering[found, _CELL] = point, cell
                    found += 1
    for i in range(found):
        _insert(work, count + i, work.entering[i, _POINT], work.entering[i, _CELL])
    for rule in range(len(work.state)):
        if work.state[rule] == _TIGHT and not rules.equal[rule] and work.excess[rule] > 0.0:
            work.state[rule], released = _RELEASED, True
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
                _assemble(points, memo, work, count)
                _solve(points, rules, box, work, count)
                left = _advance(points, box, work, count)
            _describe(points, box, work, count, shapes[index])
            if _was_gain(work, count) or rounds == 0:
                left = _admit(points, memo, rules, box, work, count)
            if left == 0:
                losses[index] = _loss(points, work, count)
            if left <= 0:
                break
