"""The least quantile loss of a run of rows, kept up to date while the run grows.

A fit moves little as rows arrive, so the simplex method sees only the *band* of rows near an
anchor. The others enter by the linear term that their sides give them. That is exact while the
fit stays within a radius of the anchor; when it leaves, the anchor is set anew.

Moves and rows are in coordinates that give the run's regressors unit variance, so a move of
length d changes the residual of a row z by at most d |z|.
"""

from typing import NamedTuple

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step
from segreg.kernels.quantile import Crossings, Vertex, descend, dot, steepest_edge, turning_point
from segreg.kernels.squares import Blocks, accumulate

_EVERYTHING = 1e100  # a radius that no row is beyond
_UNSEEN = 0.05  # the scale of a column that the run does not identify yet


class Band(NamedTuple):
    """The rows near the anchor, and what stands for the others.

    Attributes
    ----------
    z, shares
        The band's regressors, and its weights as shares of the run's at the last anchoring.
    factor, scales
        The run's least-squares factor, and what its columns are then multiplied by.
    outside
        The slope of the other rows' loss in the move from the anchor; then that loss.
    span, spare
        Work space for ``accumulate``.
    weight
        Its one entry is the weight of the rows in the factor.
    """

    z: Floats
    shares: Floats
    anchor: Floats
    factor: Floats
    scales: Floats
    outside: Floats
    span: Ints
    spare: Floats
    weight: Floats


@step
def _whiten(rows: Floats, row: int, band: Band, slot: int) -> tuple[float, float]:
    """Write a row's z into a slot; return its residual from the anchor, and ``|z|`` squared."""
    z, q = band.z, len(band.anchor)
    residual, length = rows[row, q], 0.0
    for i in range(q):
        value = rows[row, i]
        residual -= value * band.anchor[i]
        for j in range(i):
            value -= band.factor[j, i] * z[slot, j]
        z[slot, i] = value
    for i in range(q):
        z[slot, i] *= band.scales[i]
        length += z[slot, i] * z[slot, i]
    return residual, length


@step
def _admit(
    data: Blocks,
    first: int,
    stop: int,
    tau: float,
    band: Band,
    vertex: Vertex,
    count: int,
    radius: float,
    total: float,
) -> int:
    """Add rows to a band of ``count`` rows or to the linear term; return the new count."""
    q = len(band.anchor)
    for row in range(first, stop):
        residual, length = _whiten(data.rows, row, band, count)
        share, near = data.weights[row] / total, residual * residual <= radius * radius * length
        if near:
            for i in range(q):
                residual -= band.z[count, i] * vertex.coef[i]
            band.shares[count], vertex.residuals[count] = share, residual
            vertex.sides[count] = -1.0 if residual < 0 else 1.0
        pull = share * (tau - (residual < 0))
        far = 0.0 if near else pull
        for i in range(q):
            vertex.gradient[i] -= pull * band.z[count, i]
            band.outside[i] -= far * band.z[count, i]
        band.outside[q] += far * residual
        count += near
    return count


@step
def _move_anchor(data: Blocks, stop: int, band: Band, vertex: Vertex, radius: float) -> float:
    """Follow the fit up to the radius, whiten for the rows up to ``stop``, and clear the band.

    Return those rows' weight.
    """
    q, move = len(band.anchor), vertex.coef
    part = min(radius / (dot(move, move) ** 0.5 + 1e-150), 1.0)
    for i in range(q - 1, -1, -1):
        move[i] *= part * band.scales[i]
        for j in range(i + 1, q):
            move[i] -= band.factor[i, j] * move[j]
        band.anchor[i] += move[i]
    band.span[0], band.span[1] = band.span[1], stop
    accumulate(Blocks(data.rows, data.weights, band.span), 0, 1, band.factor, band.spare)
    for row in range(band.span[0], stop):
        band.weight[0] += data.weights[row]
    for i in range(q):
        pivot = band.factor[i, i]
        band.scales[i] = (band.weight[0] / pivot) ** 0.5 if pivot > 0 else _UNSEEN
        move[i], vertex.gradient[i], vertex.basis[i], band.outside[i] = 0.0, 0.0, -1, 0.0
        for j in range(q):
            vertex.directions[i, j] = 1.0 if i == j else 0.0
    band.outside[q] = 0.0
    return band.weight[0]


@step
def _radius(
    data: Blocks, first: int, stop: int, size: int, band: Band, crossings: Crossings
) -> float:
    """Return the radius that about ``size`` of the rows are within, judged from a sample."""
    if 2 * size >= stop - first:
        return _EVERYTHING
    stride, count = size // 16 + 1, 0
    for row in range(first, stop, stride):
        residual, length = _whiten(data.rows, row, band, 0)
        crossings.steps[count] = residual * residual / (length + 1e-200)
        crossings.jumps[count] = stride
        count += 1
    return crossings.steps[turning_point(crossings, count, size)] ** 0.5


@step
def _loss(tau: float, band: Band, vertex: Vertex, count: int) -> float:
    loss = band.outside[len(band.anchor)] + dot(vertex.coef, band.outside)
    for slot in range(count):
        residual = vertex.residuals[slot]
        loss += band.shares[slot] * residual * (tau - (residual < 0))
    return loss


@step
def _restart(band: Band, vertex: Vertex, first: int) -> None:
    band.span[1], band.weight[0] = first, 0.0
    for i in range(len(band.anchor)):
        band.anchor[i], band.scales[i], vertex.coef[i] = 0.0, 0.0, 0.0
    for i in range(band.factor.shape[0]):
        for j in range(band.factor.shape[1]):
            band.factor[i, j] = 0.0


@kernel
def grow(
    data: Blocks,
    tau: float,
    runs: Ints,
    costs: Floats,
    band: Band,
    vertex: Vertex,
    crossings: Crossings,
    most: float,
) -> tuple[int, float]:
    """Write the least losses of growing runs one after another, until ``most`` work is done.

    Return how many it wrote, and the work.

    Run ``(first, a, b)`` starts at the row ``first`` and ends at each of ``data.edges[a:b]``.
    The band's size is steered so that anchoring and pivoting take about equal work.
    """
    q, done, work = len(band.anchor), 0, 0.0
    least, limit = 4 * q + 4, 200 + 100 * q
    for run in range(len(runs)):
        first = stop = runs[run, 0]
        _restart(band, vertex, first)
        size, count, radius, total, pivoting, cost = least, 0, 0.0, 0.0, 0.0, 0.0
        for end in data.edges[runs[run, 1] : runs[run, 2]]:
            while stop < end:
                old, stop = stop, min(end, stop + 3 * (stop - first) + 4 * least)
                anchoring = (stop - first) * (6.0 + 3 * q) + 100 * q
                fresh = 2 * (stop - old) > old - first or pivoting > 2 * anchoring
                if fresh:
                    size = max(2 * size // 3, int(2 * q * (stop - old) ** 0.5), least)
                work += (stop - old) * (20.0 + 4 * q) + 10 * q
                while True:
                    if fresh:
                        total = _move_anchor(data, stop, band, vertex, radius)
                        radius = _radius(data, first, stop, size, band, crossings)
                        old, count, pivoting, work = first, 0, 0.0, work + anchoring
                    count = _admit(data, old, stop, tau, band, vertex, count, radius, total)
                    moves = descend(band.z[:count], band.shares, tau, vertex, crossings, limit)
                    effort = (moves + 0.2) * (count * (2.5 + 0.7 * q) + 20 * q)
                    pivoting, work = pivoting + effort, work + effort
                    within = dot(vertex.coef, vertex.coef) <= radius * radius
                    if within and steepest_edge(band.shares, tau, vertex)[0] < 0:
                        cost = total * _loss(tau, band, vertex, count)
                        break
                    if fresh and radius == _EVERYTHING:  # the last cost is still a lower bound
                        break
                    if fresh or pivoting < anchoring:
                        size = min(size * 3 if fresh else size * 3 // 2, stop - first)
                    fresh = True
            costs[done] = max(cost, 0.0)
            done += 1
            if work > most:
                return done, work
    return done, work
