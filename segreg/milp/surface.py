"""The variables that users write constraints on, in their own labels and units."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import linopy
import numpy as np
import pandas as pd
import xarray as xr
from scipy import optimize, sparse

from segreg.data.dataset import Grid
from segreg.data.design import Design
from segreg.errors import OptionError
from segreg.kernels.arrays import Floats, Ints
from segreg.milp.box import choose_box
from segreg.milp.formulation import Formulation, check_model_size, needs_box, pick
from segreg.milp.loading import load, read_rows
from segreg.milp.planes import faceted_planes
from segreg.milp.rows import RowLabels
from segreg.milp.writer import Expression, Ledger, Writer, labels_of
from segreg.problem.problem import Box, Candidate, Problem
from segreg.problem.restrictions import Restrictions
from segreg.search.budget import SECOND, Budget
from segreg.search.local import LocalSearch


class Surface:
    """One regression's part of a linopy model.

    Until the formulation is asked for, the model holds only ``coef``, perhaps ``assign``, and
    what the user added. A method then copies it and adds the rows that it needs.

    Under a norm, ``coef`` holds the hyperplanes, with the response as the last term.

    Parameters
    ----------
    name
        What the names of its variables and dimensions start with.
    """

    def __init__(
        self, model: linopy.Model, design: Design, problem: Problem, k: int, name: str
    ) -> None:
        self.model, self._design, self._problem, self._name = model, design, problem, name
        self.writer = Writer(model, f"{name or 'segreg_'}")
        self.regime = pd.RangeIndex(k, name=f"{name}regime")
        vertical = problem.norm is None
        self.term = design.coordinates[: -1 if vertical else None].rename(f"{name}term")
        self._matrix = design.scaling.matrix if vertical else design.plane_matrix
        self._units = xr.DataArray(np.abs(self._matrix).max(axis=1), [self.term])
        self.coef = model.add_variables(
            coords=[self.regime, self.term],
            name=name + ("coef" if vertical else "hyperplanes"),
            scaling=1 / self._units,
        )
        self.writer.ledger.scaled.append(labels_of(self.coef))
        self._rows = RowLabels.of(design.index, design.grid, design.rows)

    def planes(self, *, implicit: bool) -> Expression:
        """Return ``coef``, if it has the form that was asked for."""
        if implicit and self._problem.norm is None:
            raise OptionError("hyperplanes are variables only under a norm distance. Use coef.")
        if not implicit and self._problem.norm is not None:
            raise OptionError(
                f"At the distance {self._problem.norm.ball} a plane need not have slopes, so the "
                "model has no coef or predictions. Constrain hyperplanes instead."
            )
        return self.coef

    @cached_property
    def assign(self) -> Expression:
        """Binaries over (row, regime). One regime needs none, which keeps its model continuous."""
        kind: Any = {"binary": True} if len(self.regime) > 1 else {"lower": 0, "upper": 1}
        return self._rows.add_variables(self.model, f"{self._name}assign", [self.regime], **kind)

    def _in_order(self, variable: Expression) -> Expression:
        return self._rows.in_order(variable, f"{self.writer.prefix}fitted")

    @cached_property
    def formulation(self) -> Formulation:
        """The whole formulation, in the user's own model."""
        problem, k = self._problem, len(self.regime)
        check_model_size(problem, k)
        start = LocalSearch(problem, k, Budget(np.inf), 0).run(0.1 * SECOND, 5 * k)
        self.assign  # noqa: B018
        box, size = choose_box(problem, start)
        if self._name and not needs_box(problem, k):  # a block's box could never widen
            box = replace(box, radius=np.inf)
        return self._formulate(self.writer, problem, box, size, None)

    @cached_property
    def resid(self) -> Expression:
        """Each row's residual from its own regime; under a norm, its signed distance."""
        design, vertical = self._design, self._problem.norm is None
        unit = self.formulation.size * (design.scaling.y_scale if vertical else design.length)
        resid = self._rows.add_variables(self.model, f"{self._name}resid", [], scaling=1 / unit)
        row = self.formulation.row
        in_order = self._rows.in_order(resid, row.name).assign_coords({row.name: row})
        self.writer.link("resid_definition", in_order, unit * self.formulation.residual, 1 / unit)
        return resid

    @property
    def loss_unit(self) -> float:
        """The formulation's unit of loss, in the user's units."""
        power = self._problem.loss.power
        return self._design.outer_loss(self.formulation.size**power, power)

    def predict(self, index: pd.Index, grid: Grid | None, x: Floats) -> Expression:
        """Return each regime's value at the inner regressors ``x`` of some labelled rows."""
        self.planes(implicit=False)
        formulation, scaling = self.formulation, self._design.scaling
        grid = RowLabels.of(index, grid, np.arange(len(x))).grid
        x = x.reshape(*grid.shape, 1, x.shape[1])
        slopes = x * formulation.size * scaling.y_scale
        factors, labels = np.broadcast_arrays(slopes, formulation.coef.labels.to_numpy())
        centre = scaling.outer_y(x @ formulation.box.centre).repeat(len(self.regime), -1)
        coords = {each.name: each for each in (*grid.indexes, self.regime)}
        dims = (*coords, "_term")  # arithmetic would put the regimes first
        data = {
            "coeffs": (dims, factors.copy()),
            "vars": (dims, labels.copy()),
            "const": (dims[:-1], centre),
        }
        return linopy.LinearExpression(xr.Dataset(data, coords), self.model)

    @property
    def is_whole(self) -> bool:
        """Whether the formulation has been built in the user's model."""
        return "formulation" in vars(self)

    def edited(self) -> Problem:
        """Return the problem with all that the user has added."""
        matrices: Any = self.model.matrices
        rows, own = read_rows(matrices), np.isin(matrices.vlabels, labels_of(self.coef))
        only_coef = (abs(rows.matrix) @ ~own == 0) & (rows.switch < 0)
        units = matrices.var_scaling[own]
        matrix = np.vstack([rows.matrix[only_coef][:, own].toarray(), np.eye(len(units))]) * units
        low = np.append(rows.low[only_coef], matrices.lb[own])
        high = np.append(rows.high[only_coef], matrices.ub[own])
        if self._problem.norm is None:
            added = self._design.scaling.restrict(matrix, low, high)
            more: Any = not only_coef.all()
        else:  # these are not linear in the slopes, so only a solver can keep them
            added, more = None, len(only_coef) or np.isfinite([low, high]).any()
        restrictions = _joined(self._problem.restrictions, added)
        more = more or self.is_whole or len(self.pinned()) or self.model.variables.sos
        more = more or len(self.model.variables) > 1 + ("assign" in vars(self))
        if not self.is_whole and not self.model.objective.expression.empty:
            raise OptionError("Set an objective on model.linopy, which has the loss to add to.")
        return replace(self._problem, restrictions=restrictions, edits=self if more else None)

    def pinned(self) -> Ints:
        """Return the problem's rows whose ``assign`` the user has constrained."""
        if "assign" not in vars(self):
            return np.zeros(0, np.int64)
        matrices: Any = self.model.matrices
        rows = read_rows(matrices)
        used = (matrices.lb > 0) | (matrices.ub < 1)
        used[rows.matrix.indices] = used[rows.switch[rows.switch >= 0]] = True
        touched = np.isin(self._in_order(self.assign).labels, matrices.vlabels[used])
        return np.flatnonzero(touched.any(axis=1))

    def step(self, coef: Floats, seconds: float) -> Floats:
        """Return the least move from ``coef`` that the model's plain rows force, or no move."""
        loaded = load(self.model, self.writer.ledger, 1.0)
        program, scaling = loaded.program.widened(np.inf), self._design.scaling
        rows, own = program.rows, loaded.columns[labels_of(self.coef)]
        rows = rows[(rows.switch < 0) & (abs(rows.matrix) @ ~program.integer > 0)]
        if (own < 0).any():
            return np.zeros_like(coef)
        units = np.tile(self._units, len(coef))
        outer = sparse.diags_array(1 / units) @ loaded.expand[own]
        outer.resize((len(own), program.width))
        moves = np.kron(np.eye(len(coef)), scaling.matrix) / units[:, None]
        target = (scaling.outer_coef(coef).ravel() - loaded.shift[own]) / units
        ones = np.ones(2 * coef.size)
        x = optimize.milp(
            np.append(np.zeros(program.width), ones),
            bounds=(np.append(program.lower, 0 * ones), np.append(program.upper, np.inf * ones)),
            constraints=(
                sparse.block_array([[rows.matrix, None], [outer, np.hstack([-moves, moves])]]),
                np.append(rows.low, target),
                np.append(rows.high, target),
            ),
            options={"time_limit": seconds},
        ).x
        up, down = (0 * ones if x is None else x[program.width :]).reshape(2, *coef.shape)
        return up - down

    def copy(self, problem: Problem, box: Box, size: float, rows: Ints | None) -> Formulation:
        """Return a formulation in a copy of the user's model, with its objective."""
        model, ledger = (
            self.model.copy(),
            Ledger(**{name: list(part) for name, part in vars(self.writer.ledger).items()}),
        )
        writer = Writer(model, self.writer.prefix, ledger)
        if self.is_whole:
            growth = size / self.formulation.size
            self.formulation.stretch = growth if growth > 10 else 1.0
            formulation = self.formulation.moved(writer)
        else:
            formulation = self._formulate(
                writer, replace(problem, restrictions=self._problem.restrictions), box, size, rows
            )
            formulation.minimise()
        try:
            model.apply_sos_reformulation()
        except ValueError as error:
            raise OptionError(f"A special ordered set cannot be solved. {error}") from error
        return formulation

    def hold(self, candidate: Candidate) -> bool:
        """Return whether a fit, with its values of the user's variables, meets the model."""
        if candidate.variables is None:
            return False
        stretch = self.formulation.stretch if self.is_whole else 1.0
        loaded = load(self.model, self.writer.ledger, stretch)
        return loaded.program.holds(loaded.by_column(self._values(candidate.variables, candidate)))

    def publish(self, candidate: Candidate, optimal: bool) -> None:
        """Give the model's variables their ``solution``."""
        blank = np.full(self.model._xCounter, np.nan)
        values = self._values(
            blank if candidate.variables is None else candidate.variables, candidate
        )
        self.model.status = "ok"
        self.model.termination_condition = "optimal" if optimal else "suboptimal"
        for _, variable in self.model.variables.items():
            labels = variable.labels
            variable.solution = labels.copy(data=np.where(labels >= 0, values[labels], np.nan))
        if self.is_whole:
            self.model.objective.set_value(float(self.model.objective.expression.solution))

    def _values(self, values: Floats, candidate: Candidate) -> Floats:
        """Return the values by label, with ``coef`` and ``assign`` as the fit reports them."""
        values = values.copy()
        norm, planes = self._problem.norm, self._design.scaling.outer_coef(candidate.coef)
        if norm is not None:
            planes = faceted_planes(norm, candidate.coef) @ self._matrix.T
        values[labels_of(self.coef)] = planes.ravel()
        if "assign" in vars(self):
            chosen = np.eye(len(self.regime))[candidate.labels]
            values[self._in_order(self.assign).labels.to_numpy()] = chosen
        return values

    def _formulate(
        self, writer: Writer, problem: Problem, box: Box, size: float, rows: Ints | None
    ) -> Formulation:
        assign = None
        if "assign" in vars(self):
            assign = self._in_order(writer.model[self.assign.name])
        formulation = Formulation(writer, problem, box, size, self.regime, self.term, rows, assign)
        scaling, column = self._design.scaling, writer.index("column", len(self.term))
        inner = pick(formulation.coef, self.term.name, np.arange(len(column)), column)
        moves = (xr.DataArray(size * self._matrix, [self.term, column]) * inner).sum(column.name)
        origin = scaling.outer_coef(box.centre) if problem.norm is None else np.zeros(len(column))
        centre = xr.DataArray(origin, [self.term])
        writer.link(
            "coef_definition",
            writer.model[self.coef.name],
            moves + centre,
            1 / (size * self._units),
        )
        return formulation


def _joined(first: Restrictions | None, second: Restrictions | None) -> Restrictions | None:
    return second if first is None else first.joined(second)
