"""A linopy model as scaled matrices, in which boxes, cuts and binaries are cheap to change."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from segreg.errors import OptionError
from segreg.kernels.arrays import Bools, Floats, Ints

TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Rows:
    """``low <= matrix @ x <= high``; a row with a ``switch`` binds only while that is ``on``."""

    matrix: Any
    low: Floats
    high: Floats
    switch: Ints
    on: Ints

    @classmethod
    def plain(cls, matrix: Any, low: Any, high: Any) -> "Rows":
        """Return rows that always bind."""
        count = matrix.shape[0]
        low, high, switch = np.zeros(count) + low, np.zeros(count) + high, np.full(count, -1)
        return cls(sparse.csr_array(matrix), low, high, switch, np.zeros(count, np.int64))

    def __add__(self, other: "Rows") -> "Rows":
        matrix = sparse.vstack([self.matrix, other.matrix], format="csr")
        fields = ("low", "high", "switch", "on")
        return Rows(
            matrix, *(np.append(getattr(self, name), getattr(other, name)) for name in fields)
        )

    def __getitem__(self, keep: Bools) -> "Rows":
        return Rows(
            self.matrix[keep], self.low[keep], self.high[keep], self.switch[keep], self.on[keep]
        )

    def binding(self, x: Floats) -> "Rows":
        """Return the rows that bind at these values of the switches."""
        rows = self[(self.switch < 0) | (x[self.switch].round() == self.on)]
        return replace(rows, switch=np.full(len(rows.low), -1))

    def with_big_m(self, lower: Floats, upper: Floats) -> "Rows":
        """Return plain rows, with the least big-M values that the bounds allow."""
        result, switched = self[self.switch < 0], self[self.switch >= 0]
        for sign, limits in ((1, switched.low), (-1, -switched.high)):
            rows, limit = switched[limits > -np.inf], limits[limits > -np.inf]
            matrix = sign * rows.matrix
            # A product stores no zeros, which would make NaN of an infinite bound.
            rising, falling = matrix.multiply(matrix > 0), matrix.multiply(matrix < 0)
            most = np.maximum(limit - rising @ lower - falling @ upper, 0)
            if not np.isfinite(most).all():
                raise OptionError(
                    "This solver has no indicator constraints, so the variables in yours need "
                    "finite bounds. Give them bounds, or use solver='scip' or 'gurobi'."
                )
            release = entries(np.where(rows.on, -most, most), rows.switch, len(lower))
            result += Rows.plain(matrix + release, limit - most * rows.on, np.inf)
        return result


def entries(values: Any, columns: Ints, width: int) -> Any:
    """Return a sparse matrix with one entry in each row."""
    data = np.zeros(len(columns)) + values
    return sparse.csr_array((data, (np.arange(len(columns)), columns)), (len(columns), width))


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise ``cost @ x + x @ hessian @ x / 2`` within ``rows``, bounds and curves.

    Attributes
    ----------
    boxed
        The columns whose non-zero bounds come from the coefficient box.
    arguments, values, powers
        The curves ``x[values] >= x[arguments] ** powers``, which ``rows`` only has tangents of.
    """

    rows: Rows
    lower: Floats
    upper: Floats
    integer: Bools
    boxed: Bools
    cost: Floats
    hessian: Any
    arguments: Ints
    values: Ints
    powers: Floats

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.cost)

    def value(self, x: Floats) -> float:
        """Return the objective."""
        return float(self.cost @ x + x @ (self.hessian @ x) / 2)

    def holds(self, x: Floats) -> bool:
        """Return whether ``x`` meets all but the box."""
        free = self.widened(np.inf)
        rows = self.rows.binding(x) + Rows.plain(
            sparse.eye_array(self.width), free.lower, free.upper
        )
        activity, slack = rows.matrix @ x, TOLERANCE + 1e-9 * (abs(rows.matrix) @ np.abs(x))
        inside = (rows.low - slack <= activity) & (activity <= rows.high + slack)
        whole = np.abs(x - x.round())[self.integer] <= TOLERANCE
        return bool(inside.all() and whole.all()) and not self.below_curves(x, TOLERANCE).any()

    def widened(self, factor: float) -> "Program":
        """Return the program with a box that is ``factor`` times as wide."""
        lower, upper = self.lower.copy(), self.upper.copy()
        for bounds in (lower, upper):
            bounds[self.boxed & (bounds != 0)] *= factor
        return replace(self, lower=lower, upper=upper)

    def fixed(self, columns: Ints, values: Floats) -> "Program":
        """Return the program with some columns at these values, as far as their bounds allow."""
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[columns] = upper[columns] = values.clip(lower[columns], upper[columns])
        return replace(self, lower=lower, upper=upper)

    def settled(self, columns: Ints, values: Floats) -> "Program":
        """Return the program with some binaries fixed, and the rows they switch plain or gone."""
        fixed, rows = self.fixed(columns, values), self.rows
        known = np.isin(rows.switch, columns)
        return replace(fixed, rows=rows[~known] + rows[known].binding(fixed.lower))

    def continuous(self, x: Floats) -> "Program":
        """Return the program with the integers of ``x``, which needs no big-M and so no box."""
        columns = np.flatnonzero(self.integer)
        settled = self.widened(np.inf).settled(columns, x[columns].round())
        return replace(settled, integer=np.zeros(self.width, bool))

    def below_curves(self, x: Floats, tolerance: float) -> Bools:
        """Return which curves ``x`` lies below."""
        heights = np.abs(x[self.arguments]) ** self.powers
        return x[self.values] < heights - tolerance * (1 + heights)

    def lifted(self, x: Floats) -> Floats:
        """Return ``x``, raised to the curves that it lies below."""
        x = x.copy()
        x[self.values] = np.maximum(x[self.values], np.abs(x[self.arguments]) ** self.powers)
        return x

    def tangents(self, x: Floats, which: Bools | slice = slice(None)) -> Rows:
        """Return the curves' tangents at ``x``."""
        at, powers = x[self.arguments[which]], self.powers[which]
        steepest = 1e7 ** (1 / np.maximum(powers - 1, 1))
        at = at.clip(-steepest, steepest)
        slopes = powers * np.sign(at) * np.abs(at) ** (powers - 1)
        slopes, at = np.where(np.abs(slopes) > 1e-8, [slopes, at], 0.0)
        matrix = entries(1, self.values[which], self.width) - entries(
            slopes, self.arguments[which], self.width
        )
        return Rows.plain(matrix, (1 - powers) * np.abs(at) ** powers, np.inf)

    def extended(self, count: int, upper: float, *, integer: bool) -> "Program":
        """Return the program with more columns, which start at 0."""
        width, matrix, hessian = self.width + count, self.rows.matrix.copy(), self.hessian.copy()
        matrix.resize((matrix.shape[0], width))
        hessian.resize((width, width))
        fills = {"lower": 0.0, "upper": upper, "integer": integer, "boxed": False, "cost": 0.0}
        longer: Any = {
            name: np.append(getattr(self, name), np.full(count, fill))
            for name, fill in fills.items()
        }
        return replace(self, rows=replace(self.rows, matrix=matrix), hessian=hessian, **longer)

    def linearised(self) -> "Program | None":
        """Return the program with curves in place of its squares, if it has only plain squares."""
        diagonal = self.hessian.diagonal()
        squared = np.flatnonzero(diagonal > 0)
        if self.hessian.count_nonzero() != len(squared):
            return None
        program = self.extended(len(squared), np.inf, integer=False)
        program = replace(
            program,
            cost=np.append(self.cost, diagonal[squared] / 2),
            hessian=sparse.csr_array((program.width, program.width)),
            arguments=np.append(self.arguments, squared),
            values=np.append(self.values, np.arange(self.width, program.width)),
            powers=np.append(self.powers, np.full(len(squared), 2.0)),
        )
        rows, new = program.rows, slice(len(self.values), None)
        for point in np.geomspace(0.15, 6, 8) if len(squared) else ():
            rows += program.tangents(np.full(program.width, point), new)
        return replace(program, rows=rows)
