"""Branch and bound on where the knots of a continuous fit lie, and which way each bends.

A knot's cell is the points ``FIRST`` to ``LAST``: its regime starts at one of those after the
first. Cells are split until they no longer touch, then given a sign, and then split where their
relaxation bends in more than one place.
"""

import math

import numpy as np

from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.kernels.curves import FIRST, LAST, SIGN
from segreg.problem.structures import Segments
from segreg.search.knot_bounds import Relaxation

_FEWEST, _MOST = 48, 8192  # boxes in a round
_CROWDED = 3_000_000  # cells in memory, from which the tree closes boxes before it opens more


class KnotTree:
    """The open boxes of one number of regimes, each with the bound of its parent."""

    def __init__(self, relaxation: Relaxation, segments: Segments, k: int) -> None:
        self._relaxation, self._segments = relaxation, segments
        self._weights = np.append(0.0, relaxation.points.weights.cumsum())
        root: np.ndarray = np.zeros((1, 5, k - 1), np.int32)
        root[:, LAST] = segments.units - 1
        self._open = self._tightened(root, np.zeros(1))
        self._closed = math.inf

    @property
    def bound(self) -> float:
        """A loss that no fit is below."""
        return float(self._open[1].min(initial=self._closed))

    def is_open(self, cutoff: float) -> bool:
        """Return whether a box that could hold a loss below ``cutoff`` is left to search."""
        return bool(self._open[1].min(initial=math.inf) < cutoff)

    def advance(self, cutoff: float, enough: float, variance: float) -> Floats | None:
        """Split some boxes whose bound is below ``cutoff``, and drop those at ``enough``.

        Return the knots of the best curve that was met, if it is below ``enough``.
        """
        boxes, bounds = self._open
        chosen = np.flatnonzero(bounds < cutoff)
        size = min(max(_FEWEST, len(chosen) // 4), _MOST)
        if len(chosen) > size:
            keys = -bounds[chosen] if boxes[:, 0].size > _CROWDED else bounds[chosen]
            chosen = chosen[keys <= np.partition(keys, size)[size]][:size]
        batch = boxes[chosen]
        found, shapes = self._relaxation.bounds(batch)
        alive = np.maximum(found, bounds[chosen]) < enough
        closed = np.maximum(found, bounds[chosen])[~alive].min(initial=self._closed)
        batch, shapes, found = batch[alive], shapes[alive], found[alive]
        cell, cut, curves = self._choose(batch, shapes, variance)
        best = np.flatnonzero(curves)[found[curves].argmin()] if curves.any() else None
        found = np.maximum(found, bounds[chosen][alive])
        leaves = (batch[:, LAST] - batch[:, FIRST] == 1).all(axis=1) & batch[:, SIGN].all(axis=1)
        children = self._split(batch[~leaves], cell[~leaves], cut[~leaves], found[~leaves])
        rest = np.ones(len(bounds), bool)
        rest[chosen] = False
        closed = bounds[rest & (bounds >= enough)].min(initial=found[leaves].min(initial=closed))
        rest &= bounds < enough
        self._closed = float(closed)
        self._open = np.vstack([children[0], boxes[rest]]), np.append(children[1], bounds[rest])
        return None if best is None else shapes[best, 0]

    def _choose(self, boxes: Ints, shapes: Floats, variance: float) -> tuple[Ints, Ints, Bools]:
        """Return each box's cell to split and the point, or -1 for its sign.

        With them comes whether the box's relaxation is an allowed curve already.
        """
        first, last, sign, low, high = boxes.transpose(1, 0, 2).astype(np.int64)
        each, width, unsigned = np.arange(len(boxes)), last - first, sign == 0
        # What the bound stands to gain from each cell.
        smeared = ~unsigned & (high - low > 1)
        weight = self._weights[high + 1] - self._weights[low]
        gains = np.where(smeared, shapes[:, 1] ** 2 * weight / 5 + 1e-300, 0.0)
        gains = np.where(unsigned, variance * np.sqrt(8.0 * width) + 1e-300, gains)
        centre = self._relaxation.points.places.searchsorted(shapes[:, 0])
        cuts = np.where(unsigned, _parting_cuts(first, last), centre.clip(low + 1, high - 1))
        squeezed, by = self._shortfall(first, last, low, high)
        single, cell = ~gains.any(axis=1), gains.argmax(axis=1)
        # A curve that is allowed has only lost to rounding or a penalty: narrow it down.
        cell = np.where(single, np.where(by > 0, squeezed, width.argmax(axis=1)), cell)
        plain = np.where(by > 0, high[each, cell] - 1 - by // 2, (first + last)[each, cell] // 2)
        plain = plain.clip(first[each, cell] + 1, last[each, cell] - 1)
        return cell, np.where(single, plain, cuts[each, cell]), single & (by == 0)

    def _shortfall(self, first: Ints, last: Ints, low: Ints, high: Ints) -> tuple[Ints, Ints]:
        """Return a knot whose next regime is too short if the bends stay, and by how many units."""
        cell, by = np.zeros((2, len(first)), np.int64)
        earliest, latest = np.maximum(high, first + 1), np.minimum(low + 1, last)
        start = earliest[:, 0]
        for j in range(1, first.shape[1]):
            start = np.maximum(self._segments.reach[start], earliest[:, j])
            short = (start > latest[:, j]) & (by == 0)
            cell[short], by[short] = j - 1, (start - latest[:, j])[short]
            start = np.minimum(start, last[:, j])
        return cell, by

    def _split(self, boxes: Ints, cell: Ints, cut: Ints, bounds: Floats) -> tuple[Ints, Floats]:
        left, right, at = boxes.copy(), boxes.copy(), np.flatnonzero(cut >= 0)
        left[at, LAST, cell[at]] = right[at, FIRST, cell[at]] = cut[at]
        at = np.flatnonzero(cut < 0)
        left[at, SIGN, cell[at]], right[at, SIGN, cell[at]] = -1, 1
        return self._tightened(np.vstack([left, right]), np.tile(bounds, 2))

    def _tightened(self, boxes: Ints, bounds: Floats) -> tuple[Ints, Floats]:
        """Narrow the cells to what ``min_size`` allows, and drop the boxes that it empties."""
        segments, knots = self._segments, boxes.shape[2]
        start, end = np.zeros(len(boxes), np.int64), np.full(len(boxes), segments.units)
        for j in range(knots):
            start = np.maximum(segments.reach[start], boxes[:, FIRST, j] + 1)
            end = np.minimum(segments.eligible[end] - 1, boxes[:, LAST, -1 - j])
            start, end = np.minimum(start, segments.units), np.maximum(end, 0)
            boxes[:, FIRST, j], boxes[:, LAST, -1 - j] = start - 1, end
        kept = (boxes[:, FIRST] < boxes[:, LAST]).all(axis=1)
        return boxes[kept], bounds[kept]


def _parting_cuts(first: Ints, last: Ints) -> Ints:
    """Return where to cut each cell to part it from its neighbours, or -1 if it is apart."""
    behind, ahead = np.full_like(first, -1), np.full_like(first, 2**40)
    behind[:, 1:], ahead[:, :-1] = last[:, :-1] + 1, first[:, 1:] - 1
    width = last - first
    freed_after = np.where(behind > first, last - behind, 0)
    freed_before = np.where(ahead < last, ahead - first, 0)
    cuts = np.where(freed_after > freed_before, behind, ahead)
    cuts = np.where(3 * np.maximum(freed_after, freed_before) >= width, cuts, first + width // 2)
    return np.where((behind <= first) & (ahead >= last), -1, cuts)
