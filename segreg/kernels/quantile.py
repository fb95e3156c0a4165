"""Quantile regression by the simplex method, with long steps through many sign changes."""

from typing import NamedTuple

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step


class Vertex(NamedTuple):
    """A fit through as many rows as it has coefficients.

    Attributes
    ----------
    basis
        Those rows; -1 where a coefficient still has its starting value.
    directions
        Row j moves the fit by 1 at ``basis[j]`` and leaves it at the others.
    sides
        +1 or -1 for a row above or below the fit, and 0 for one in the basis.
    gradient
        The slope of the loss of the rows outside the basis.
    """

    coef: Floats
    residuals: Floats
    basis: Ints
    directions: Floats
    sides: Floats
    gradient: Floats


class Crossings(NamedTuple):
    """Work space: each row's rate along a direction, and the rows that it would cross."""

    rates: Floats
    steps: Floats
    jumps: Floats
    rows: Ints


@step
def dot(left: Floats, right: Floats) -> float:
    """Return the inner product over the length of ``left``."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@step
def _set_side(
    x: Floats, weights: Floats, tau: float, vertex: Vertex, row: int, side: float
) -> None:
    old = vertex.sides[row]
    change = (abs(side) - abs(old)) * (tau - 0.5) + (side - old) / 2
    for i in range(x.shape[1]):
        vertex.gradient[i] -= weights[row] * change * x[row, i]
    vertex.sides[row] = side


@step
def steepest_edge(weights: Floats, tau: float, vertex: Vertex) -> tuple[int, float, float]:
    """Return the slot to free, the sign to move in, and the slope of the loss that way."""
    slot, sign, slope, steepest = -1, 0.0, 0.0, -1e-11
    for j in range(len(vertex.basis)):
        direction, row = vertex.directions[j], vertex.basis[j]
        along = dot(vertex.gradient, direction)
        way = -1.0 if along > 0 else 1.0
        own = 0.0 if row < 0 else weights[row] * (tau if way < 0 else 1 - tau)
        steepness = (own - abs(along)) / dot(direction, direction) ** 0.5
        if steepness < steepest:
            slot, sign, slope, steepest = j, way, own - abs(along), steepness
    return slot, sign, slope


@step
def turning_point(crossings: Crossings, count: int, descent: float) -> int:
    """Put first the crossings up to the one whose jump ends the descent, and return its place."""
    steps, jumps, rows = crossings.steps, crossings.jumps, crossings.rows
    low, high = 0, count - 1
    while low < high:
        split, i, j = steps[(low + high) // 2], low - 1, high + 1
        while True:
            i, j = i + 1, j - 1
            while steps[i] < split:
                i += 1
            while steps[j] > split:
                j -= 1
            if i >= j:
                break
            steps[i], steps[j] = steps[j], steps[i]
            jumps[i], jumps[j] = jumps[j], jumps[i]
            rows[i], rows[j] = rows[j], rows[i]
        passed = 0.0
        for i in range(low, j + 1):
            passed += jumps[i]
        if passed >= descent:
            high = j
        else:
            low, descent = j + 1, descent - passed
    return low


@kernel
def descend(
    x: Floats, weights: Floats, tau: float, vertex: Vertex, crossings: Crossings, limit: int
) -> int:
    """Move from vertex to vertex; return the number of moves, which is ``limit`` if unfinished."""
    residuals, rates, directions = vertex.residuals, crossings.rates, vertex.directions
    for moves in range(limit):
        slot, sign, slope = steepest_edge(weights, tau, vertex)
        if slot < 0:
            return moves
        count = 0
        for row in range(len(x)):
            rate = rates[row] = sign * dot(x[row], directions[slot])
            crossings.steps[count] = max(residuals[row] / (rate + 1e-300), 0.0)
            crossings.jumps[count], crossings.rows[count] = weights[row] * abs(rate), row
            count += vertex.sides[row] * rate > 1e-11
        if count == 0:
            return moves
        turn = turning_point(crossings, count, -slope)
        length, entering = crossings.steps[turn], crossings.rows[turn]
        for row in range(len(x)):
            residuals[row] -= length * rates[row]
        for place in range(turn + 2):  # the rows passed, then the one in, then the one out
            row = crossings.rows[place] if place <= turn else vertex.basis[slot]
            side = -sign if place > turn else -vertex.sides[row] * (place < turn)
            if row >= 0:
                _set_side(x, weights, tau, vertex, row, side)
        vertex.basis[slot] = entering
        for i in range(len(directions)):
            vertex.coef[i] += length * sign * directions[slot, i]
            directions[slot, i] /= sign * rates[entering]
        for j in range(len(directions)):
            if j != slot:
                rate = dot(x[entering], directions[j])
                for i in range(len(directions)):
                    directions[j, i] -= rate * directions[slot, i]
    return limit
