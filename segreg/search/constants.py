"""The best k constants as clusters: they cut the sorted responses into runs."""

from collections.abc import Callable

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Problem

Cost = Callable[[Ints, Ints], Floats]


def best_constants(problem: Problem, k: int) -> Ints | None:
    """Return the labels of the best ``k`` constants, or None if sorting does not give them.

    It does for squares, also of groups, and for absolute or quantile loss of single rows. A
    ``min_size`` must not bind, unless all units are alike.
    """
    clusters, loss = problem.clusters, problem.loss
    if not (loss.is_squares or (loss.is_quantile and clusters.groups is None)):
        return None
    units = clusters.units(len(problem.y))
    weights = np.bincount(units, problem.weights).astype(float)
    means = np.bincount(units, problem.weights * problem.y) / np.where(weights > 0, weights, 1)
    order = np.argsort(means, kind="stable")
    alike = clusters.groups is None and np.ptp(weights) == 0
    cost = _run_cost(means[order], weights[order], None if loss.is_squares else loss.tau)
    edges = _best_edges(cost, len(order), k, clusters.min_size if alike else 1)
    labels = np.empty(len(order), np.int64)
    labels[order] = np.repeat(np.arange(k), np.diff(edges))
    return labels[units] if clusters.allows(labels[units], k) else None


def _run_cost(values: Floats, weights: Floats, tau: float | None) -> Cost:
    """Return the loss of runs ``start:end`` of sorted values, less a term that all splits share."""
    mass, moment = (np.append(0.0, each.cumsum()) for each in (weights, weights * values))

    def cost(start: Ints, end: Ints) -> Floats:
        if tau is None:
            return -((moment[end] - moment[start]) ** 2) / (mass[end] - mass[start]).clip(1e-300)
        level = mass[start] + tau * (mass[end] - mass[start])
        middle = (np.searchsorted(mass, level) - 1).clip(start, end - 1)
        return moment[start] - moment[middle] + values[middle] * (mass[middle] - level)

    return cost


def _best_edges(cost: Cost, n: int, k: int, least: int) -> Ints:
    """Return the edges of the cheapest ``k`` runs of at least ``least`` values.

    The best start of a run never falls as its end rises. So each pass settles the ends halfway
    between those that are settled, and reads about n starts in all.
    """
    best, starts = np.full(n + 1, np.inf), np.zeros((k, n + 1), np.int64)
    best[least:] = cost(starts[0, least:], np.arange(least, n + 1))
    for j in range(1, k):
        first, before, best = n if j == k - 1 else (j + 1) * least, best, np.full(n + 1, np.inf)
        for gap in 2 ** np.arange((n + 1 - first).bit_length())[::-1]:
            ends = np.arange(first + gap - 1, n + 1, 2 * gap)
            low = np.where(ends - gap >= first, starts[j, ends - gap], j * least)
            high = np.where(ends + gap <= n, starts[j, (ends + gap).clip(max=n)], n)
            counts = np.minimum(high, ends - least) - low + 1
            owner, heads = np.repeat(np.arange(len(ends)), counts), counts.cumsum() - counts
            tried = np.arange(len(owner)) + (low - heads)[owner]
            values = before[tried] + cost(tried, ends[owner])
            best[ends] = np.minimum.reduceat(values, heads)
            starts[j, ends] = np.minimum.reduceat(
                np.where(values == best[ends][owner], tried, n), heads
            )
    edges = [n]
    for j in reversed(range(k)):
        edges.append(int(starts[j, edges[-1]]))
    return np.array(edges[::-1])
