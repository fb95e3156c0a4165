"""What each row can cost while a plane stays inside a cone.

A plane is a vector g, and a row's distance from it is ``g @ row / N(g)`` for a seminorm N. The
planes of a cone are the sums of its q + 1 edges. An edge scaled to N = 1 is a *vertex*; one with
N = 0 is a *ray*, along which planes go off to infinity. Since N is convex, no plane of the cone
is nearer to a row than the plain residual of its multiple between the vertices says.
"""

from typing import NamedTuple

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import step

FLOOR, MIDDLE, CEILING = range(3)
_FAR = 1e150


class Rows(NamedTuple):
    """The rows, their cost, and the seminorm.

    Attributes
    ----------
    table
        One column per row.
    units
        Each row's unit, in ascending order.
    above, below, power
        A residual r costs its weight times ``max(above * r, -below * r) ** power``.
    normals, dual
        N(g) is the norm of ``normals @ g`` of order ``dual``, where 0 stands for infinity.
    """

    table: Floats
    weights: Floats
    units: Ints
    above: float
    below: float
    power: float
    normals: Floats
    dual: float


class Cone(NamedTuple):
    """The cones of k planes, and what follows from each.

    Attributes
    ----------
    edges, vertices
        Each one's edges of length 1, and the number of them that are vertices.
    centres
        The sum of each one's edges.
    raw, residuals
        Each edge's product with the rows; their distances at each vertex, and then at the centre.
    costs
        Each unit's least cost, its cost at the centre, and its largest cost at a vertex.
    tangents
        At each vertex, a linear function of the plane that is below each unit's cost.
    """

    edges: Floats
    vertices: Ints
    centres: Floats
    raw: Floats
    residuals: Floats
    costs: Floats
    tangents: Floats
    scratch: Floats


@step
def raised(size: float, power: float) -> float:
    """Return ``size ** power``, quickly for the usual powers."""
    return size if power == 1 else size * size if power == 2 else size**power


@step
def cost(rows: Rows, residual: float) -> float:
    """Return the cost of a residual with weight 1."""
    return raised(max(rows.above * residual, -rows.below * residual), rows.power)


@step
def seminorm(rows: Rows, plane: Floats) -> float:
    """Return N of a plane."""
    largest, total = 0.0, 0.0
    for sweep in range(1 + (rows.dual > 0)):  # the second has the scale that cannot overflow
        for j in range(len(rows.normals)):
            entry = 0.0
            for i in range(len(plane)):
                entry += rows.normals[j, i] * plane[i]
            if sweep == 0:
                largest = max(largest, abs(entry))
            elif largest > 0:
                total += raised(abs(entry) / largest, rows.dual)
    return largest * total ** (1 / rows.dual) if rows.dual > 0 else largest


@step
def _residuals(rows: Rows, plane: Floats, raw: Floats, out: Floats) -> bool:
    """Write the rows' distances from a plane, or their rates along a ray; say if it is a plane."""
    size = seminorm(rows, plane)
    scale = 1 / size if size > 0 else 1.0
    for row in range(len(out)):
        raw[row] = 0.0
    for j in range(len(plane)):
        entry = plane[j]
        for row in range(len(out)):
            raw[row] += entry * rows.table[j, row]
    for row in range(len(out)):
        out[row] = scale * raw[row]
    return size > 0


@step
def _ranges(rows: Rows, cone: Cone, j: int) -> None:
    """Find the residuals at the vertices, and in ``scratch`` each row's least and largest."""
    low, high, count = cone.scratch[0], cone.scratch[1], 0
    for row in range(len(low)):
        low[row], high[row] = _FAR, -_FAR
    for edge in range(cone.edges.shape[1]):
        residuals = cone.residuals[j, count]
        if _residuals(rows, cone.edges[j, edge], cone.raw[j, edge], residuals):
            count += 1
            for row in range(len(low)):
                low[row], high[row] = min(low[row], residuals[row]), max(high[row], residuals[row])
        else:
            for row in range(len(low)):
                low[row] = -_FAR if residuals[row] < 0 else low[row]
                high[row] = _FAR if residuals[row] > 0 else high[row]
    cone.vertices[j] = count


@step
def _touch(rows: Rows, cone: Cone, j: int, power: float) -> None:
    """Find each row's costs, and replace its range by the slope and offset of its tangent."""
    middles, costs, above, below = cone.residuals[j, -1], cone.costs[j], rows.above, rows.below
    lows, highs = cone.scratch[0], cone.scratch[1]
    for row in range(len(middles)):
        low, high, middle, weight = lows[row], highs[row], middles[row], rows.weights[row]
        near, middle = max(above * low, -below * high, 0.0), max(above * middle, -below * middle)
        costs[FLOOR, row] = weight * raised(near, power)
        costs[MIDDLE, row] = weight * raised(middle, power)
        costs[CEILING, row] = weight * raised(min(max(above * high, -below * low), 1e12), power)
        side = above if low >= 0 else -below if high <= 0 else 0.0
        if power == 1:
            chord = (above * high + below * low) / (high - low + 1e-300)
            lows[row] = weight * (chord if (side == 0) & (high - low < 0.5 * _FAR) else side)
            highs[row] = 0.0
        else:  # touch at the centre, or as near to it as leaves the tangent positive
            point = min(middle, near * power / (power - 1))
            rate = weight * raised(point, power - 1)
            lows[row], highs[row] = power * rate * side, (1 - power) * rate * point


@step
def _add_up_units(units: Ints, values: Floats) -> None:
    """Put the units' totals first, and zeros after them."""
    for row in range(len(units)):
        value, values[row] = values[row], 0.0
        values[units[row]] += value


@step
def measure(rows: Rows, cone: Cone, j: int) -> None:
    """Bring all that follows from the edges of plane ``j`` up to date."""
    size, n = rows.table.shape
    for i in range(size):
        cone.centres[j, i] = 0.0
        for edge in range(size):
            cone.centres[j, i] += cone.edges[j, edge, i]
    _residuals(rows, cone.centres[j], cone.scratch[0], cone.residuals[j, size])
    _ranges(rows, cone, j)
    if rows.power == 1:  # a constant power lets the loop run in vector registers
        _touch(rows, cone, j, 1.0)
    elif rows.power == 2:
        _touch(rows, cone, j, 2.0)
    else:
        _touch(rows, cone, j, rows.power)
    slopes, offsets = cone.scratch[0], cone.scratch[1]
    for vertex in range(cone.vertices[j]):
        tangent, residuals = cone.tangents[j, vertex], cone.residuals[j, vertex]
        for row in range(n):
            tangent[row] = slopes[row] * residuals[row] + offsets[row]
    if rows.units[-1] < n - 1:
        for vertex in range(cone.vertices[j]):
            _add_up_units(rows.units, cone.tangents[j, vertex])
        for kind in range(3):
            _add_up_units(rows.units, cone.costs[j, kind])
