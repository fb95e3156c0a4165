"""Brute force for every loss: each split in turn, fitted by scipy, with no code of segreg."""

from itertools import combinations, product

import numpy as np
from oracles import splits
from scipy import optimize


def ordered_value(residuals, ranks, power=1):
    return float(np.sort(np.abs(residuals)) ** power @ ranks)


def partitions(n, k, min_size=1, labelled=False):
    """Yield the labels of every split into k clusters; one numbering of each unless labelled."""
    for labels in product(range(k), repeat=n):
        firsts = [labels.index(j) if j in labels else n for j in range(k)]
        if min(map(labels.count, range(k))) >= min_size and (labelled or firsts == sorted(firsts)):
            yield np.array(labels)


def runs(n, k, min_size):
    for edges in splits(n, k, min_size):
        yield np.repeat(np.arange(k), np.diff(edges))


def blocks(x, labels, k):
    return np.hstack([x * (labels == j)[:, None] for j in range(k)])


def convex_fit(x, y, ranks=None, power=1, tau=None, weights=None, limits=None):
    """Return the least convex loss of y on x, with ``limits = (G, h)`` for G b <= h.

    Ordered weights use the n-by-n assignment dual, which segreg does not.
    """
    n, q = x.shape
    weights = np.ones(n) if weights is None else weights
    if power == 2 and ranks is None and limits is None:
        roots = np.sqrt(weights)
        fitted = x @ np.linalg.lstsq(x * roots[:, None], y * roots, rcond=None)[0]
        return float(weights @ (y - fitted) ** 2)
    up, down = (1, 1) if tau is None else (tau, 1 - tau)
    duals = 0 if ranks is None else 2 * n
    pad, eye = np.zeros((n, duals)), np.eye(n)
    a = np.block([[-up * x, -eye, pad], [down * x, -eye, pad]])
    b = np.concatenate([-up * y, down * y])
    if limits is not None:
        a = np.vstack([a, np.pad(limits[0], ((0, 0), (0, n + duals)))])
        b = np.append(b, limits[1])
    sums = np.hstack([np.repeat(eye, n, axis=0), np.tile(eye, (n, 1))])
    if power == 1:
        cost = np.concatenate([np.zeros(q), weights * (duals == 0), np.ones(duals)])
        if duals:
            a = np.vstack(
                [a, np.hstack([np.zeros((n * n, q)), np.kron(eye, ranks[:, None]), -sums])]
            )
            b = np.append(b, np.zeros(n * n))
        found = optimize.linprog(cost, a, b, bounds=(None, None))
        return found.fun if found.success else np.inf

    def terms(v):
        return np.abs(v[q : q + n]) ** power

    rules = [{"type": "ineq", "fun": lambda v: b - a @ v, "jac": lambda v: -a}]
    if duals:
        rules.append(
            {"type": "ineq", "fun": lambda v: sums @ v[q + n :] - np.kron(terms(v), ranks)}
        )
    start = np.concatenate([np.zeros(q), np.abs(y), np.full(duals, np.abs(y).max() ** power)])
    found = optimize.minimize(
        lambda v: v[q + n :].sum() if duals else weights @ terms(v),
        start,
        method="SLSQP",
        constraints=rules,
        options={"ftol": 1e-12, "maxiter": 500},
    )
    return found.fun if (a @ found.x - b).max() < 1e-7 else np.inf


def best_convex(x, y, every, **loss):
    return min(convex_fit(blocks(x, labels, labels.max() + 1), y, **loss) for labels in every)


def best_of_nearest(x, y, every, kept, **loss):
    """Return the least loss that is convex in the ``kept`` smallest distances alone."""
    subsets = list(map(list, combinations(range(len(y)), kept)))
    cases = {(tuple(rows), tuple(labels[rows])) for labels in every for rows in subsets}
    return min(
        convex_fit(blocks(x[list(rows)], np.array(labels), max(labels) + 1), y[list(rows)], **loss)
        for rows, labels in cases
    )


def best_of_two_constants(y, ranks, every=None):
    """Return the least loss of power 1, for any weights, with two constant regimes.

    It is piecewise linear, so its least value lies where two of the lines on which distances
    swap places, or are 0, cross. Without ``every`` split to try, rows take the nearest constant.
    """
    pairs = np.array(list(product(y, y)))
    lines = [(1, 0, c) for c in pairs.mean(axis=1)] + [(0, 1, c) for c in pairs.mean(axis=1)]
    lines += [(1, 1, a + b) for a, b in pairs] + [(1, -1, a - b) for a, b in pairs]
    lines = np.unique(np.round(lines, 12), axis=0)
    crossing = np.array(list(combinations(lines, 2)))
    crossing = crossing[np.abs(np.linalg.det(crossing[..., :2])) > 0.5]
    points = np.linalg.solve(crossing[..., :2], crossing[..., 2:])[..., 0]
    distances = np.abs(y[:, None] - points[:, None, :])
    if every is None:
        both = (distances <= distances.min(axis=2, keepdims=True) + 1e-9).any(axis=1).all(axis=1)
        return float((np.sort(distances.min(axis=2))[both] @ ranks).min())
    rows = np.arange(len(y))
    return min(float((np.sort(distances[:, rows, labels]) @ ranks).min()) for labels in every)
