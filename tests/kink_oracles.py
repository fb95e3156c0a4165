"""Brute force for continuous fits. It shares no code with the product."""

from itertools import combinations, pairwise, product

import numpy as np


def fit_at(t, y, knots, z=None, weights=None, slopes=None, jumps=()):
    """Return the least loss with these knots and its coefficients: level, slopes, z, jumps.

    ``slopes`` fixes some regimes' slopes, and the curve may jump at the places ``jumps``.
    """
    edges, slopes = [t.min(), *knots, t.max()], slopes or {}
    ramps = [np.clip(t, a, b) - a for a, b in pairwise(edges)]
    y = y - sum(value * ramps[j] for j, value in slopes.items())
    ramps = [ramp * (j not in slopes) for j, ramp in enumerate(ramps)]
    shared = [] if z is None else list(np.reshape(z, (len(t), -1)).T)
    x = np.column_stack([np.ones(len(t)), *ramps, *shared, *(t > place for place in jumps)])
    root = np.sqrt(np.ones(len(t)) if weights is None else weights)
    coef = np.linalg.lstsq(x * root[:, None], y * root, rcond=1e-12)[0]
    loss = np.sum(((y - x @ coef) * root) ** 2)
    coef[[1 + j for j in slopes]] = list(slopes.values())
    return loss, coef


def best_curve(t, y, k, min_size, z=None, weights=None, bounds=None):
    """Return the least loss of ``k`` joined lines; ``bounds`` holds (lower, upper) by regime.

    Each knot is on one of the two values around it, or where the free lines cross between them
    (Hudson, 1966), and each bounded slope is free or at one of its bounds.
    """
    values, counts = np.unique(t, return_counts=True)
    rows, bounds, best = np.append(0, counts.cumsum()), bounds or {}, np.inf
    ends = ([None, *{b for b in pair if np.isfinite(b)}] for pair in bounds.values())
    faces = list(product(*ends))
    for starts in combinations(range(1, len(values)), k - 1):
        edges = np.array([0, *starts, len(values)])
        if np.diff(edges).min() < 2 or np.diff(rows[edges]).min() < min_size:
            continue
        low, high = values[edges[1:-1] - 1], values[edges[1:-1]]
        if fit_at(t, y, low, z, weights, jumps=low)[0] >= best:
            continue
        for shares, face in product(product((0, 0.5, 1), repeat=k - 1), faces):
            knots, between = low + np.array(shares) * (high - low), np.array(shares) == 0.5
            fixed = {j: b for j, b in zip(bounds, face, strict=True) if b is not None}
            loss, coef = fit_at(t, y, knots, z, weights, fixed, knots[between])
            room = np.abs(np.diff(coef[1 : k + 1]) * (high - low) / 2)[between]
            cross = (np.abs(coef[len(coef) - between.sum() :]) <= room).all()
            held = all(a - 1e-12 <= coef[1 + j] <= b + 1e-12 for j, (a, b) in bounds.items())
            best = min(best, loss) if cross and held else best
    return best
