"""Units of clusters, which are rows or groups: a first allowed split, and samples."""

import heapq
from dataclasses import replace

import numpy as np

from segreg.errors import InfeasibleError, SolverError
from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Problem
from segreg.problem.structures import Clusters

_MOST_NODES = 2_000


def first_labels(clusters: Clusters, n: int, k: int) -> Ints:
    """Return allowed labels of ``n`` rows, or raise an error that says why there are none."""
    if clusters.groups is None:
        return np.arange(n) * k // n
    sizes = np.bincount(clusters.groups)
    if len(sizes) < k:
        raise InfeasibleError(
            f"k={k} clusters need at least {k} groups, but there are {len(sizes)}. "
            f"Use k<={len(sizes)} or finer groups."
        )
    labels, filled = np.arange(len(sizes)) % k, [(0, j) for j in range(k)]
    for group in np.argsort(-sizes, kind="stable"):  # the largest left, to the smallest cluster
        total, j = filled[0]
        if total >= clusters.min_size:
            break
        labels[group] = j
        heapq.heapreplace(filled, (total + sizes[group], j))
    if filled[0][0] < clusters.min_size:
        labels = _covering(sizes, k, clusters.min_size)
    return labels[clusters.groups]


def _covering(sizes: Ints, k: int, min_size: int) -> Ints:
    """Share groups out where greed fails: how many of each size go to each cluster."""
    from scipy import optimize, sparse

    distinct, counts = np.unique(sizes, return_counts=True)
    all_placed = sparse.kron(sparse.eye(len(distinct)), np.ones((1, k)))
    large_enough = sparse.kron(np.minimum(distinct, min_size)[None], sparse.eye(k))
    found = optimize.milp(
        np.zeros(len(distinct) * k),
        integrality=1,
        constraints=[(all_placed, counts, counts), (large_enough, min_size, np.inf)],
        options={"node_limit": _MOST_NODES},
    )
    if found.x is None:
        proven = found.status == 2
        raise (InfeasibleError if proven else SolverError)(
            f"{'There is no way' if proven else 'No way was found'} to share {len(sizes):,} groups "
            f"of {sizes.min():,} to {sizes.max():,} rows among k={k} clusters of at least "
            f"{min_size:,} rows. Use a smaller k or min_size."
        )
    labels = np.empty(len(sizes), np.int64)
    labels[np.argsort(sizes)] = np.repeat(np.arange(len(found.x)) % k, found.x.round().astype(int))
    return labels


def on_units(problem: Problem, k: int, units: Ints) -> tuple[Problem, Ints]:
    """Return the like problem on some units, and their rows. A repeated unit counts as new."""
    clusters, rows, groups, most = problem.clusters, units, None, 1
    if clusters.groups is not None:
        sizes = np.bincount(clusters.groups)
        groups, most = np.repeat(np.arange(len(units)), sizes[units]), int(sizes[units].max())
        shifts = sizes.cumsum()[units] - sizes[units].cumsum()
        rows = np.argsort(clusters.groups, kind="stable")[np.arange(len(groups)) + shifts[groups]]
    room = len(rows) // k - most + 1  # clusters can always be filled to this, one by one
    min_size = max(min(clusters.min_size * len(rows) // len(problem.y), room), 1)
    part = replace(
        problem,
        x=problem.x.take(rows, axis=0),
        y=problem.y[rows],
        weights=problem.weights[rows],
        structure=Clusters(min_size, groups),
        loss=problem.loss.on_fewer(len(rows)),
    )
    return part, rows


def sample_of(problem: Problem, k: int, rows: int, rng: np.random.Generator) -> Problem | None:
    """Return the problem on about ``rows`` rows in whole units, unless that saves too little."""
    n = len(problem.y)
    count = int(problem.clusters.units(n).max()) + 1
    size = max(rows * count // n, 30 * k)
    if count <= 2 * size:
        return None
    part = on_units(problem, k, rng.choice(count, size, replace=False))[0]
    return part if part.weights.any() else None


def place_weightless(problem: Problem, labels: Ints, coef: Floats) -> Ints:
    """Return labels that give each unit of no weight its nearest cluster, if that is allowed.

    The loss is the same wherever they are, so searches leave them anywhere.
    """
    clusters, loss = problem.structure, problem.loss
    if not isinstance(clusters, Clusters) or problem.edits is not None or problem.weights.all():
        return labels
    units = clusters.units(len(labels))
    nearest = totals(units, loss.distances(problem.all_residuals(coef)) ** loss.power).argmin(1)
    placed = np.where(np.bincount(units, problem.weights)[units] > 0, labels, nearest[units])
    return placed if clusters.allows(placed, len(coef)) else labels


def totals(units: Ints, values: Floats) -> Floats:
    """Return each unit's sums of the (rows, k) ``values``."""
    return np.column_stack([np.bincount(units, column) for column in values.T])


def largest(units: Ints, values: Floats) -> Floats:
    """Return each unit's maxima of the (rows, k) ``values``, which are not negative."""
    maxima = np.zeros((units.max(initial=-1) + 1, values.shape[1]))
    np.maximum.at(maxima, units, values)
    return maxima
