"""From a linopy model to a well-scaled ``Program``, and from its solutions back to labels."""

from dataclasses import dataclass, replace
from typing import Any

import linopy
import numpy as np
from scipy import sparse

from segreg.errors import OptionError
from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.milp.program import Program, Rows, entries
from segreg.milp.writer import Ledger


@dataclass(frozen=True, eq=False)
class Loaded:
    """A program, and the way back to its model.

    Attributes
    ----------
    labels, columns
        Each column's linopy label, and each label's column or -1.
    expand, shift
        The model's variables are ``expand @ x + shift``.
    gapped
        The semi-continuous columns, whose binaries come after the model's own columns.
    unit, offset
        The model's objective is ``unit * value + offset``; ``unit`` is negative for a maximum.
    """

    program: Program
    labels: Ints
    columns: Ints
    expand: Any
    shift: Floats
    gapped: Ints
    unit: float
    offset: float

    def by_label(self, x: Floats) -> Floats:
        """Return the values of the model's variables."""
        values = np.full(len(self.columns), np.nan)
        values[self.labels] = self.expand @ x[: len(self.labels)] + self.shift
        return values

    def by_column(self, values: Floats) -> Floats:
        """Return the x of these values; a variable that was eliminated counts as 0."""
        units = self.expand.diagonal()
        x = np.divide(values[self.labels], units, out=np.zeros(len(units)), where=units != 0)
        return np.append(x, np.abs(x[self.gapped]) > 1e-9)


def read_rows(matrices: Any) -> Rows:
    """Return a model's plain rows and then its indicator rows, as the solver would get them."""
    width, parts = len(matrices.vlabels), []
    for matrix, rhs, sense in (
        (matrices.A, matrices.b, matrices.sense),
        (matrices.indicator_A, matrices.indicator_b, matrices.indicator_sense),
    ):
        low, high = np.where(sense != "<", rhs, -np.inf), np.where(sense != ">", rhs, np.inf)
        parts.append(
            Rows.plain(sparse.csr_array((0, width)) if matrix is None else matrix, low, high)
        )
    switches, on = matrices.indicator_binvar.astype(np.int64), matrices.indicator_binval
    rows = parts[0] + replace(parts[1], switch=switches, on=on)
    if any(np.isnan(part).any() for part in (rows.matrix.data, rows.low, rows.high)):
        raise OptionError("A constraint holds NaN. Fill or mask the missing values in it.")
    return rows


def load(model: linopy.Model, ledger: Ledger, stretch: float) -> Loaded:
    """Return the program of a model that segreg wrote ``ledger``'s parts of.

    Big-M rows become switched rows, and variables in the user's units give way to the inner
    ones that define them. The user's own variables and all rows are then scaled to order 1.
    ``stretch`` is how many times larger residuals are than when the model was written.
    """
    matrices: Any = model.matrices
    labels, width = np.asarray(matrices.vlabels, np.int64), len(matrices.vlabels)
    columns = _positions(labels, model._xCounter)
    row_of = _positions(np.asarray(matrices.clabels, np.int64), model._cCounter)
    rows = _switch(read_rows(matrices), ledger, row_of, columns)
    integer, lower, upper = (
        np.isin(matrices.vtypes, ["B", "I"]),
        matrices.lb.copy(),
        matrices.ub.copy(),
    )

    links = [(row_of[link.rows], columns[link.variables]) for link in ledger.links]
    defining, defined = np.hstack([np.zeros((2, 0), np.int64), *(np.array(link) for link in links)])
    defining, defined = defining[defining >= 0], defined[defining >= 0]
    expand, shift = _eliminate(rows, defining, defined)
    rows = rows[~np.isin(np.arange(len(rows.low)), defining)]
    rows += Rows.plain(entries(1, defined, width), lower[defined], upper[defined])
    rows = _restore_box(rows, ledger, columns, lower, upper)
    rows = rows[np.isfinite(rows.low) | np.isfinite(rows.high)]
    lower[defined] = upper[defined] = 0.0
    moved = rows.matrix @ shift
    rows = replace(rows, matrix=rows.matrix @ expand, low=rows.low - moved, high=rows.high - moved)

    scaled = _marked(ledger.scaled, columns, width)
    units = np.where(scaled, stretch, 1.0)
    for curve in ledger.curves:
        units[columns[curve.values]] = stretch**curve.power
    units = _column_units(rows.matrix, units, scaled, integer)
    expand = expand @ sparse.diags_array(units)
    rows = _unit_rows(replace(rows, matrix=rows.matrix @ sparse.diags_array(units)), integer)
    cost, hessian, unit, offset = _objective(model, matrices, expand, shift)
    curves = [
        (columns[c.arguments], columns[c.values], np.full(len(c.values), c.power))
        for c in ledger.curves
    ]
    arguments, values, powers = np.hstack([np.zeros((3, 0)), *map(np.array, curves)])
    program = Program(
        rows,
        lower / units,
        upper / units,
        integer,
        _marked([each.variables for each in ledger.boxed], columns, width),
        cost,
        hessian,
        arguments.astype(np.int64),
        values.astype(np.int64),
        powers,
    )
    gapped = np.flatnonzero(matrices.vtypes == "S")
    unscale = sparse.diags_array(1 / matrices.var_scaling)
    return Loaded(
        _with_gaps(program, gapped),
        labels,
        columns,
        unscale @ expand,
        unscale @ shift,
        gapped,
        unit,
        offset,
    )


def _positions(labels: Ints, count: int) -> Ints:
    positions = np.full(count, -1)
    positions[labels] = np.arange(len(labels))
    return positions


def _marked(groups: list[Ints], columns: Ints, width: int) -> Bools:
    return np.isin(np.arange(width), columns[np.concatenate([np.zeros(0, np.int64), *groups])])


def _switch(rows: Rows, ledger: Ledger, row_of: Ints, columns: Ints) -> Rows:
    """Take the big-M terms out of segreg's implications."""
    switch, on = rows.switch.copy(), rows.on.copy()
    for implication in ledger.implications:
        found = row_of[implication.rows]
        switch[found[found >= 0]] = columns[implication.switches][found >= 0]
        on[found[found >= 0]] = implication.on
    table = rows.matrix.tocoo()
    own = table.col == switch[table.row]
    moved = np.bincount(table.row[own], table.data[own], len(on)) * on
    matrix = sparse.csr_array((table.data[~own], (table.row[~own], table.col[~own])), table.shape)
    return Rows(matrix, rows.low - moved, rows.high - moved, switch, on)


def _restore_box(rows: Rows, ledger: Ledger, columns: Ints, lower: Floats, upper: Floats) -> Rows:
    """Put segreg's own box back in ``lower`` and ``upper``; a user's bound becomes a row."""
    for variables, written_low, written_high in ledger.boxed:  # only the box may widen
        kept = columns[variables] >= 0
        found, low, high = columns[variables][kept], written_low[kept], written_high[kept]
        rows += Rows.plain(
            entries(1, found, len(lower)),
            np.where(lower[found] == low, -np.inf, lower[found]),
            np.where(upper[found] == high, np.inf, upper[found]),
        )
        lower[found], upper[found] = low, high
    return rows


def _eliminate(rows: Rows, defining: Ints, defined: Ints) -> tuple[Any, Floats]:
    """Return the affine map that computes the ``defined`` columns from the others."""
    width = rows.matrix.shape[1]
    kept = sparse.diags_array((~np.isin(np.arange(width), defined)).astype(float))
    pivots = rows.matrix[defining].multiply(entries(1, defined, width)).sum(axis=1)
    solve = entries(1 / pivots, defined, width).T
    return sparse.csr_array(kept - solve @ rows.matrix[defining] @ kept), solve @ rows.low[defining]


def _row_sizes(matrix: Any, among: Bools) -> Floats:
    return np.ravel(abs(matrix @ sparse.diags_array(among.astype(float))).max(axis=1).toarray())


def _column_units(matrix: Any, units: Floats, known: Bools, integer: Bools) -> Floats:
    """Return units for the user's variables that match the scaled ones they share rows with."""
    table = matrix.tocoo()
    for _ in range(3):
        sizes = _row_sizes(matrix @ sparse.diags_array(units), known)[table.row]
        new = ~(known | integer)[table.col] & (sizes > 0) & (table.data != 0)
        if not new.any():
            break
        counts = np.bincount(table.col[new], minlength=len(units))
        logs = np.bincount(table.col[new], np.log(sizes[new] / np.abs(table.data[new])), len(units))
        units, known = units * np.exp(logs / np.maximum(counts, 1)), known | (counts > 0)
    return units


def _unit_rows(rows: Rows, integer: Bools) -> Rows:
    """Give each row a largest entry of 1, not counting binaries, which may carry a big-M."""
    sizes, any_size = _row_sizes(rows.matrix, ~integer), _row_sizes(rows.matrix, integer)
    limits = np.nan_to_num(np.abs([rows.low, rows.high]), posinf=0).max(axis=0)
    sizes = np.select(
        [sizes > 0, any_size > 0, limits > 0],
        [np.maximum(sizes, any_size / 1e12), any_size, limits],
        1.0,
    )
    matrix = sparse.csr_array(sparse.diags_array(1 / sizes) @ rows.matrix)
    return replace(rows, matrix=matrix, low=rows.low / sizes, high=rows.high / sizes)


def _objective(
    model: linopy.Model, matrices: Any, expand: Any, shift: Floats
) -> tuple[Floats, Any, float, float]:
    """Return the cost and Hessian to minimise, with a largest entry of 1, and the way back."""
    width = len(shift)
    cost = np.zeros(width) if model.objective.expression.empty else matrices.c
    hessian = sparse.csr_array((width, width) if matrices.Q is None else matrices.Q)
    offset = cost @ shift + shift @ (hessian @ shift) / 2
    cost, hessian = (
        expand.T @ (cost + hessian @ shift),
        sparse.csr_array(expand.T @ hessian @ expand),
    )
    size = max(np.abs(cost).max(), abs(hessian).max() / 2) or 1.0
    size = -size if model.objective.sense == "max" else size
    scaling = model.objective.scaling
    return cost / size, hessian / size, float(size / scaling), float(offset / scaling)


def _with_gaps(program: Program, columns: Ints) -> Program:
    """State semi-continuous columns, which are 0 or within their bounds, by binaries."""
    if len(columns) == 0:
        return program
    switches = program.width + np.arange(len(columns))
    program = program.extended(len(columns), 1.0, integer=True)
    matrix, lower = entries(1, columns, program.width), program.lower.copy()
    rows = program.rows
    for on, (low, high) in enumerate([(0.0, 0.0), (lower[columns], np.inf)]):
        rows += replace(
            Rows.plain(matrix, low, high), switch=switches, on=np.full(len(columns), on)
        )
    lower[columns] = 0.0
    return replace(program, rows=rows, lower=lower)
