"""The structure of a fit that bends at knots and never jumps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.problem.structures import Segments

_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Continuous:
    """Consecutive regimes whose lines meet at knots; all their other coefficients are shared.

    A knot lies between the last row of a regime and the first of the next, or on either.

    Attributes
    ----------
    intercept, slope
        The columns of x that make a regime's own line.
    axis
        The column ``slope``, which never decreases.
    rows, segments
        The rows that have weight, and the allowed splits of those. A regime holds at least two
        units, which are distinct values of the axis.
    given
        The knots, if they are known.
    """

    intercept: int
    slope: int
    axis: Floats
    rows: Ints
    segments: Segments
    given: Floats | None = None

    @cached_property
    def values(self) -> Floats:
        """Each unit's place on the axis."""
        return self.axis[self.rows[self.segments.cuts[:-1]]]

    @property
    def line(self) -> list[int]:
        """The columns of the intercept and the slope."""
        return [self.intercept, self.slope]

    def shared(self, q: int) -> Bools:
        """Return which of ``q`` columns have one coefficient for all regimes."""
        return ~np.isin(np.arange(q), self.line)

    def labels(self, knots: Floats) -> Ints | None:
        """Return each row's regime, or None if these knots leave a regime too short.

        Rows on a knot start the new regime, unless the old one needs them.
        """
        segments, start, edges = self.segments, 0, [0]
        for knot in knots:
            start = max(int(self.values.searchsorted(knot)), segments.reach[start])
            if start >= segments.units or self.values[start - 1] > knot:
                return None
            before, first = self.rows[segments.cuts[start] - 1 :][:2]
            edges.append(min(max(self.axis.searchsorted(knot), before + 1), first))
        if segments.reach[start] > segments.units:
            return None
        return np.repeat(np.arange(len(edges)), np.diff([*edges, len(self.axis)]))

    def allows(self, labels: Ints, k: int) -> bool:
        """Return whether these labels make exactly ``k`` allowed regimes."""
        ordered = labels[0] == 0 and labels[-1] == k - 1 and (labels[1:] >= labels[:-1]).all()
        return bool(ordered) and self.segments.allows(labels[self.rows], k)

    def cheapest(self, costs: Floats) -> Ints:
        """Refuse to assign rows by cost, as searches of other structures do."""
        raise TypeError("The rows of a continuous fit follow its knots.")

    def joins(self, labels: Ints, coef: Floats) -> bool:
        """Return whether neighbours' lines meet between their rows, and share all other terms."""
        knots, steps = self.knots(labels, coef), np.diff(coef, axis=0)
        before, after = self._gaps(labels, len(coef))
        jumps = steps[:, self.intercept] + steps[:, self.slope] * knots
        misses = np.append(jumps, steps[:, self.shared(coef.shape[1])])
        placed = ((before - _TOLERANCE <= knots) & (knots <= after + _TOLERANCE)).all()
        return bool(placed and (np.abs(misses) <= _TOLERANCE * (1 + np.abs(coef).max())).all())

    def knots(self, labels: Ints, coef: Floats) -> Floats:
        """Return the places between neighbours' rows at which their lines are closest."""
        if self.given is not None:
            return self.given
        before, after = self._gaps(labels, len(coef))
        knots = self.crossings(coef, after).clip(before, after)
        near = _TOLERANCE * (after - before) + 1e-14  # a knot on a row, but for rounding
        return np.select([after - knots <= near, knots - before <= near], [after, before], knots)

    def crossings(self, coef: Floats, otherwise: Floats) -> Floats:
        """Return where neighbours' lines cross, or ``otherwise`` where they are parallel."""
        jump, bend = np.diff(coef[:, self.line], axis=0).T
        return np.divide(-jump, bend, out=otherwise.copy(), where=np.abs(bend) > 1e-13)

    def _gaps(self, labels: Ints, k: int) -> tuple[Floats, Floats]:
        edges = np.searchsorted(labels, np.arange(1, k))
        return self.axis[edges - 1], self.axis[edges]
