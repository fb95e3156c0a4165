"""Exact clusters by other routes than column generation, with no code of segreg."""

from functools import cache
from itertools import combinations

import numba
import numpy as np
from scipy import optimize, sparse


def best_partition(cost, units, k, min_size=1):
    """Return the least total ``cost(rows)`` of k sets of whole units, by a programme on subsets."""

    @cache
    def alone(mask):
        rows = np.flatnonzero(mask >> units & 1)
        return cost(rows) if len(rows) >= min_size else np.inf

    @cache
    def split(mask, parts):
        if parts == 1:
            return alone(mask)
        best, part = np.inf, mask
        while part := (part - 1) & mask:
            if part & mask & -mask:
                best = min(best, alone(part) + split(mask ^ part, parts - 1))
        return best

    return split(2 ** (int(units.max()) + 1) - 1, k)


def squares(x, y, weights):
    roots = np.sqrt(weights)

    def cost(rows):
        a, b = (x * roots[:, None])[rows], (y * roots)[rows]
        return float(((b - a @ np.linalg.lstsq(a, b, rcond=1e-11)[0]) ** 2).sum())

    return cost


def through_pairs(x, y):
    """Return each row's residual from every line through two rows, with shape (rows, lines)."""
    i, j = np.array([(i, j) for i, j in combinations(range(len(x)), 2) if x[i] != x[j]]).T
    return y[:, None] - y[i] - (x[:, None] - x[i]) * (y[j] - y[i]) / (x[j] - x[i])


@numba.njit
def _assign(moments, sums, first, best, tails, costs, labels, latest, before):
    """Try every assignment of the rows from ``first`` on that ``tails`` does not rule out.

    ``sums`` and ``costs`` are those of each row's cluster once that row had joined it.
    """
    n, row, total = len(moments), first, 0.0
    labels[row] = -1
    while row >= first:
        label = labels[row]
        if label >= 0:
            total, latest[label] = total - costs[row] + costs[before[row]], before[row]
        if label == len(latest) - 1 or (label >= 0 and latest[label] == n):
            row -= 1
            continue
        label = labels[row] = label + 1
        before[row], latest[label] = latest[label], row
        for j in range(6):
            sums[row, j] = sums[before[row], j] + moments[row, j]
        m, x, y = sums[row, 0], sums[row, 1], sums[row, 2]
        xx, xy, yy = sums[row, 3] - x * x / m, sums[row, 4] - x * y / m, sums[row, 5] - y * y / m
        costs[row] = 0.0 if m < 2.5 else yy - xy * xy / xx
        total += costs[row] - costs[before[row]]
        if total + tails[row + 1] < best:
            if row == n - 1:
                best = total
            else:
                row += 1
                labels[row] = -1
    return best


def least_squares_of_lines(x, y, k, ceiling):
    """Return the least loss of k lines, or ``ceiling`` if that is less. The x must all differ.

    This is repetitive branch and bound: the optima of ever longer tails of the rows bound the
    search over assignments.
    """
    n, x, y = len(x), x - x.mean(), y - y.mean()
    moments, tails = np.column_stack([np.ones(n), x, y, x * x, x * y, y * y]), np.zeros(n + 1)
    for first in range(n - 1, -1, -1):
        work = np.zeros(n + 1), np.zeros(n, np.int64), np.full(k, n), np.zeros(n, np.int64)
        tails[first] = _assign(moments, np.zeros((n + 1, 6)), first, ceiling, tails, *work)
    return tails[0]


def least_absolute_of_lines(x, y, k, ceiling):
    """Return the least loss of k lines, or ``ceiling`` if that is less.

    It tries every k of the lines through two rows. To skip most of them, it caps each row's
    distance, which is valid for any caps; those from the k-median relaxation skip the most.
    """
    distances = np.abs(through_pairs(x, y)).T
    lines, n = distances.shape
    links = sparse.hstack([sparse.eye(lines * n), -sparse.kron(sparse.eye(lines), np.ones((n, 1)))])
    covers = sparse.block_diag([sparse.hstack([sparse.eye(n)] * lines), np.ones((1, lines))])
    cost, counts = np.append(distances, np.zeros(lines)), np.append(np.ones(n), k)
    caps = optimize.linprog(cost, links, np.zeros(lines * n), covers, counts).eqlin.marginals[:n]

    def search(rest, nearest, left, best):
        capped = np.minimum(nearest, caps)
        gains = np.maximum(capped - rest, 0).sum(axis=1)
        order = np.argsort(-gains)
        rest, gains = rest[order], gains[order]
        if left == 1:
            return min(best, np.minimum(rest, nearest).sum(axis=1).min())
        for place in range(len(rest) - left + 1):
            if capped.sum() - gains[place : place + left].sum() >= best:
                break
            useful = capped.sum() - gains[place : place + left - 1].sum() - gains < best
            later = rest[place + 1 :][useful[place + 1 :]]
            best = search(later, np.minimum(nearest, rest[place]), left - 1, best)
        return best

    return search(distances, np.full(n, np.inf), k, ceiling)
