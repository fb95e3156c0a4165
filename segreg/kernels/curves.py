"""Least squares for a curve that may bend at given points.

The curve is held as its heights at those *vertices*, which keeps the normal equations well
conditioned. Constraints enter as steep penalties, which can only lower the loss.
"""

from typing import NamedTuple

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import step
from segreg.kernels.moments import Memo, Points, moments

FIRST, LAST, SIGN, LOW, HIGH = range(5)
"""The rows of a box: each cell's ends and sign, and the outermost points at which it bends."""

POINT, CELL, FRESH = range(3)
FREE, HOLLOW = -1, -2  # in place of a cell: any bend is allowed; and no points follow
IDLE, SLACK, RELEASED, TIGHT = range(4)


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
def core_of(points: Points, box: Ints, regime: int) -> tuple[int, int]:
    """Return the points between which the curve is this regime's line, wherever the knots are."""
    first = box[LAST, regime - 1] if regime > 0 else 0
    return first, box[FIRST, regime] if regime < box.shape[1] else len(points.places) - 1


@step
def _stop(work: Work, count: int, piece: int) -> int:
    """Return the end of the points that count towards the piece after a vertex."""
    if work.vertices[piece, CELL] == HOLLOW:
        return work.vertices[piece, POINT] + 1
    return work.vertices[piece + 1, POINT] + (piece == count - 2)


@step
def assemble(points: Points, memo: Memo, work: Work, count: int) -> None:
    """Write the normal equations of the first ``count`` vertices."""
    gram, width = work.gram, points.values.shape[1]
    for i in range(count + width):
        for j in range(i, count + width):
            gram[i, j] = points.within[i - count, j - count] if i >= count else 0.0
    for i in range(count - 1):
        first = work.vertices[i, POINT]
        sums = memo.moments[moments(points, memo, first, _stop(work, count, i))]
        scale = 1 / (points.places[work.vertices[i + 1, POINT]] - points.places[first])
        linear, square = sums[0, 1] * scale, sums[1, 1] * scale * scale
        gram[i, i] += sums[0, 0] - 2 * linear + square
        gram[i, i + 1] += linear - square
        gram[i + 1, i + 1] += square
        for a in range(width):
            gram[i, count + a] += sums[0, 2 + a] - sums[1, 2 + a] * scale
            gram[i + 1, count + a] += sums[1, 2 + a] * scale
            for b in range(a, width):
                gram[count + a, count + b] += sums[2 + a, 2 + b]


@step
def write_rule(points: Points, rules: Rules, box: Ints, work: Work, count: int, rule: int) -> int:
    """Write a rule over the unknowns into the last row of ``factor``; return its regime's piece."""
    row, vertices, piece = work.factor[-1], work.vertices, 0
    first = core_of(points, box, rules.regimes[rule])[0]
    while vertices[piece + 1, POINT] <= first:
        piece += 1
    for j in range(count + points.values.shape[1]):
        row[j] = rules.rows[rule, 2 + j - count] if j >= count else 0.0
    start, end = points.places[vertices[piece, POINT]], points.places[vertices[piece + 1, POINT]]
    row[piece + 1] = (rules.rows[rule, 1] - rules.rows[rule, 0] * start) / (end - start)
    row[piece] = rules.rows[rule, 0] - row[piece + 1]
    return piece


@step
def solve(points: Points, rules: Rules, box: Ints, work: Work, count: int) -> None:
    """Solve the penalised normal equations. A redundant column gets the coefficient 0."""
    factor, solution, size = work.factor, work.solution, count + points.values.shape[1]
    for i in range(size):
        for j in range(i, size):
            factor[i, j] = work.gram[i, j]
    for rule in range(len(rules.regimes)):
        if work.state[rule] == TIGHT:
            write_rule(points, rules, box, work, count, rule)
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
        if work.state[rule] != IDLE:
            write_rule(points, rules, box, work, count, rule)
            for j in range(size):
                work.excess[rule] += factor[-1, j] * solution[j]


@step
def slope_of(points: Points, work: Work, piece: int) -> float:
    """Return the solution's slope after a vertex."""
    start, end = work.vertices[piece, POINT], work.vertices[piece + 1, POINT]
    rise = work.solution[piece + 1] - work.solution[piece]
    return rise / (points.places[end] - points.places[start])


@step
def residual_at(points: Points, work: Work, count: int, point: int, height: float) -> float:
    """Return a point's residual, given the curve's height there."""
    for j in range(points.values.shape[1]):
        height += points.values[point, j] * work.solution[count + j]
    return -height


@step
def loss_of(points: Points, work: Work, count: int) -> float:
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
            start, slope = work.vertices[i, POINT], slope_of(points, work, i)
            for point in range(start, _stop(work, count, i)):
                height = solution[i] + slope * (points.places[point] - points.places[start])
                miss = residual_at(points, work, count, point, height)
                loss += points.weights[point] * miss * miss
    for rule in range(len(work.state)):
        if work.state[rule] == TIGHT:
            loss += work.steepness[rule] * work.excess[rule] * work.excess[rule]
    return loss
