"""Least-squares fits of one set of rows, and short stand-ins for long runs of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.kernels.squares import Blocks, accumulate, compress
from segreg.search.budget import Budget

_JOB_WORK = 2e7


def row_work(width: int) -> float:
    """Return the work of adding one row of ``[x, y]`` to one factor."""
    return 16 + 0.6 * width**2


def empty_factor(width: int) -> Floats:
    """Return the kernels' work space for one factor."""
    return np.zeros((width + 2, width))


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """One weighted least-squares fit.

    Attributes
    ----------
    pivots, triangle
        The factor of ``[x, y]``. A column that the earlier ones explain has pivot 0.
    """

    pivots: Floats
    triangle: Floats

    @classmethod
    def of(cls, x: Floats, y: Floats, weights: Floats) -> "LeastSquares":
        """Fit ``y`` on ``x``."""
        width = x.shape[1] + 1
        rows = np.empty((len(y), width))
        rows[:, :-1], rows[:, -1] = x, y
        work = empty_factor(width)
        accumulate(Blocks(rows, weights.copy(), np.array([0, len(y)])), 0, 1, work, np.empty(1))
        triangle = work[:width]
        pivots = triangle.diagonal().copy()
        np.fill_diagonal(triangle, 1.0)
        return cls(pivots, triangle)

    @property
    def identified(self) -> Bools:
        """Which coefficients the rows determine. Of collinear columns, the later ones lose."""
        return self.pivots[:-1] > 0

    @property
    def factor(self) -> Floats:
        """The q rows of ``[x, y]`` that stand for all, but for the loss ``ssr``."""
        return np.sqrt(self.pivots[:-1, None]) * self.triangle[:-1]

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals."""
        return float(self.pivots[-1])

    @property
    def coef(self) -> Floats:
        """The coefficients, with 0 for those that are not identified."""
        return np.asarray(np.linalg.solve(self.triangle[:-1, :-1], self.triangle[:-1, -1]), float)

    @property
    def root(self) -> Floats:
        """The (q, rank) matrix that makes ``x`` orthonormal; its square inverts ``x'x``."""
        keep = self.identified
        return self._inverse[:, keep] / np.sqrt(self.pivots[:-1][keep])

    @property
    def null_space(self) -> Floats:
        """The (q, q - rank) directions in which the coefficients can move at no cost."""
        return self._inverse[:, ~self.identified]

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(np.linalg.inv(self.triangle[:-1, :-1]), float)


def shorten(blocks: Blocks, budget: Budget) -> Blocks:
    """Return blocks of at most q + 1 rows that have the same least-squares costs."""
    width = blocks.rows.shape[1]
    edges = np.concatenate(([0], np.minimum(np.diff(blocks.edges), width).cumsum()))
    if edges[-1] == len(blocks.rows):
        return blocks
    short = Blocks(np.empty((edges[-1], width)), np.empty(edges[-1]), edges)

    def run(span: slice) -> None:
        source, target = (
            blocks._replace(edges=blocks.edges[span]),
            short._replace(edges=edges[span]),
        )
        compress(source, target, empty_factor(width))

    marks = np.arange(0, blocks.edges[-1], int(_JOB_WORK / row_work(width)) + 1)
    firsts = np.unique(np.searchsorted(blocks.edges, marks)).tolist()
    spans = [slice(a, b + 1) for a, b in zip(firsts, [*firsts[1:], len(edges)], strict=True)]
    budget.map_counted(run, spans, len(blocks.rows) * row_work(width) / len(spans))
    return short


class Pages:
    """The rows of a problem, with a ready factor for each page of them.

    Cutting the rows into blocks then reads only the pages that an edge falls in.
    """

    def __init__(self, x: Floats, y: Floats, weights: Floats, budget: Budget) -> None:
        self.width = x.shape[1] + 1
        self._budget, self._size = budget, 64 * self.width
        edges = np.append(np.arange(0, len(y) + 1, self._size), len(y))
        self._full = Blocks(np.ascontiguousarray(np.column_stack([x, y])), weights.copy(), edges)
        self._both: Blocks | None = None

    def blocks(self, edges: Ints) -> Blocks:
        """Return short stand-ins for the rows between consecutive ``edges``."""
        full, page = self._full, edges // self._size
        opened = np.zeros(len(full.edges) - 1, dtype=bool)
        opened[page] = True
        if 2 * opened.sum() > len(opened):
            return shorten(full._replace(edges=edges), self._budget)
        if self._both is None:
            short = shorten(full, self._budget)
            rows, weights = (
                np.vstack([full.rows, short.rows]),
                np.append(full.weights, short.weights),
            )
            self._both = Blocks(rows, weights, short.edges + len(full.rows))
        both = self._both
        sizes = np.where(opened, np.diff(full.edges), np.diff(both.edges))
        sources, targets = (
            np.where(opened, full.edges[:-1], both.edges[:-1]),
            sizes.cumsum() - sizes,
        )
        picked = np.repeat(sources - targets, sizes) + np.arange(sizes.sum())
        mixed = Blocks(both.rows[picked], both.weights[picked], targets[page] + edges % self._size)
        return shorten(mixed, self._budget)
