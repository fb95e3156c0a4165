"""Brute force for lines under a norm in the plane, with no code of segreg."""

from itertools import combinations, product

import loss_oracles as brute
import numpy as np
from scipy import optimize

HEXAGON = np.array([(2.0, 0), (2, 2), (-1, 2)])
VERTICES = {"l1": np.eye(2), "linf": np.array([(1.0, 1), (1, -1)]), "block": HEXAGON}
DUAL_POWERS = {"l2": 2, "l3": 1.5}


def dual(name, normals):
    if name in VERTICES:
        return np.abs(normals @ VERTICES[name].T).max(axis=-1)
    return np.linalg.norm(normals, DUAL_POWERS[name], axis=-1)


def best_line(points, name, ranks, power=1):
    """Return the least loss of one line: a fine grid of angles and offsets, then a polish."""

    def loss(angles, offsets):
        normals = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        distances = np.abs(normals @ points.T - offsets[..., None]) / dual(name, normals)[..., None]
        return np.sort(distances) ** power @ ranks

    reach = np.linalg.norm(points, axis=1).max()
    grid = np.meshgrid(np.linspace(0, np.pi, 240), np.linspace(-reach, reach, 160))
    starts = np.reshape(grid, (2, -1)).T[np.argsort(loss(*grid), axis=None)[:12:3]]
    options = {"xatol": 1e-9, "fatol": 1e-11}
    return min(
        optimize.minimize(lambda v: loss(*v), start, method="Nelder-Mead", options=options).fun
        for start in starts
    )


def best_two_lines(points, name, kept, **loss):
    """Return the least convex loss of the ``kept`` nearest rows, under a polygon's norm.

    Each line is measured along one vertex v, so its normal is v / |v|^2 + t * (v turned).
    """
    forms = [(points @ v / (v @ v), points @ [-v[1], v[0]]) for v in VERTICES[name]]
    values = []
    for rows in map(list, combinations(range(len(points)), kept)):
        for labels, picks in product(brute.partitions(kept, 2), product(forms, repeat=2)):
            y, x = np.where(labels, *np.array(picks)[:, :, rows])
            design = brute.blocks(np.column_stack([np.ones(kept), x]), labels, 2)
            values.append(brute.convex_fit(design, y, **loss))
    return min(values)


def best_two_round_lines(points, name, power):
    """Return the least sum of distances, or of squared Euclidean ones, for two lines."""
    if power == 2:
        return min(
            sum(np.linalg.eigvalsh(np.cov(part.T, ddof=0) * len(part))[0] for part in parts)
            for labels in brute.partitions(len(points), 2, 2)
            for parts in [(points[labels == 0], points[labels == 1])]
        )
    first, second = points[np.transpose(list(combinations(range(len(points)), 2)))]
    normals = (second - first) @ [[0, 1], [-1, 0]]  # some best lines pass through two rows each
    distances = np.abs(normals @ points.T - (normals * first).sum(axis=1, keepdims=True))
    distances /= dual(name, normals)[:, None]
    return np.minimum(distances[:, None], distances[None]).sum(axis=2).min()
