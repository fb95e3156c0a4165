"""Polytopes inside a round ball, and how much of the ball they hold."""

import numpy as np
from scipy import spatial

from segreg.kernels.arrays import Floats

MOST_DIMENSIONS = 8
"""Beyond this, a hull has too many facets to list."""


def facets(points: Floats) -> Floats:
    """Return the hull of the points and their opposites, as the rows of ``a @ v <= 1``."""
    left, sizes, right = np.linalg.svd(points, full_matrices=False)  # qhull wants a round body
    if len(sizes) == 1:
        return np.array([[1.0], [-1.0]]) / np.abs(points).max()
    planes = spatial.ConvexHull(np.vstack([left, -left]), qhull_options="QJ").equations
    return (planes[:, :-1] / -planes[:, -1:] / sizes) @ right
