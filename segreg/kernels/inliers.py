"""The most rows that planes can hold within a given width, by trying every corner.

The planes that hold a set of rows form a polyhedron. One of its corners lies exactly at the
width from as many rows as the data has independent columns, so those planes are enough.
"""

from typing import NamedTuple

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step

_SMALLEST_PIVOT = 1e-12


class Corners(NamedTuple):
    """The state of an enumeration by Gaussian elimination.

    Attributes
    ----------
    stack
        ``stack[d]`` is the columns of ``[x, y]`` once the plane is tied to d rows, so the last
        is the residuals. The rows are followed by the identity, whose residuals are ``-coef``.
    picks
        The next tie to try at each depth: twice a row's number, plus 1 for its other side.
    counts
        Work space: the rows held before each row.
    """

    stack: Floats
    picks: Ints
    counts: Ints


class Layer(NamedTuple):
    """One regime's step of a dynamic programme over the positions ``edges``.

    Attributes
    ----------
    eligible
        A regime that ends at position p starts at one of the first ``eligible[p]``.
    before, after
        The most rows held up to each position without this regime, and with it.
    starts, coef
        How the regime reaches ``after``.
    """

    edges: Ints
    eligible: Ints
    before: Ints
    after: Ints
    starts: Ints
    coef: Floats


@step
def _tie(stack: Floats, depth: int, length: int, row: int, residual: float) -> bool:
    """Give a row this residual at the next depth, unless the earlier ties have fixed it."""
    q, column = stack.shape[1] - 1, 0
    for i in range(q):
        if abs(stack[depth, i, row]) > abs(stack[depth, column, row]):
            column = i
    pivot = stack[depth, column, row]
    if abs(pivot) < _SMALLEST_PIVOT:
        return False
    for i in range(q if depth + 1 == q else 0, q + 1):
        rate = (stack[depth, i, row] - residual * (i == q)) / pivot
        for other in range(length):
            stack[depth + 1, i, other] = stack[depth, i, other] - rate * stack[depth, column, other]
    return True


@step
def _offer(stack: Floats, depth: int, width: float, counts: Ints, layer: Layer) -> None:
    """Let the plane at this depth take its best run of rows up to each position."""
    q, n, held = stack.shape[1] - 1, layer.edges[-1], 0
    if len(layer.edges) == 2:  # only the total matters, and that vectorises
        for row in range(n):
            held += abs(stack[depth, q, row]) <= width
        counts[n] = held
    else:
        for row in range(n):
            held += abs(stack[depth, q, row]) <= width
            counts[row + 1] = held
    entry, start = -2 * n - 1, 0
    for end in range(1, len(layer.edges)):
        for new in range(layer.eligible[end - 1], layer.eligible[end]):
            if layer.before[new] - counts[layer.edges[new]] > entry:
                entry, start = layer.before[new] - counts[layer.edges[new]], new
        if entry + counts[layer.edges[end]] > layer.after[end]:
            layer.after[end], layer.starts[end] = entry + counts[layer.edges[end]], start
            for i in range(q):
                layer.coef[end, i] = -stack[depth, q, n + i]


@kernel
def hold(rows: Floats, width: float, first: int, stop: int, corners: Corners, layer: Layer) -> None:
    """Improve a layer by the corners whose first row is in ``first:stop``.

    Rounding can only make it count too many rows.
    """
    stack, picks, counts = corners
    n, q = rows.shape[0], rows.shape[1] - 1
    for i in range(q + 1):
        for row in range(n + q):
            stack[0, i, row] = rows[row, i] if row < n else 1.0 * (row - n == i)
    depth, picks[0], counts[0], fresh = 0, 2 * first, 0, True
    while depth >= 0:
        if fresh:
            _offer(stack, depth, width * (1 + 1e-9) + 1e-14, counts, layer)
        row, side = picks[depth] // 2, 1 - 2 * (picks[depth] % 2)
        picks[depth] += 1
        fresh = False
        if depth == q or row >= (n if depth else stop):
            depth -= 1
        elif _tie(stack, depth, n + q, row, side * width):
            depth, fresh = depth + 1, True
            picks[depth] = 2 * row + 2


@kernel
def hold_in_blocks(
    rows: Floats, widths: Floats, held: Ints, corners: Corners, layer: Layer
) -> None:
    """Write ``held[block, width]`` for consecutive blocks; ``layer`` is one block's only step."""
    size = layer.edges[1]
    for block in range(len(held)):
        part = rows[block * size : (block + 1) * size]
        for i in range(len(widths)):
            layer.after[1] = 0
            hold(part, widths[i], layer.edges[0], size, corners, layer)
            held[block, i] = layer.after[1]
