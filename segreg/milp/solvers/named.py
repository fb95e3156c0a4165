"""A solver by its name: one of the three that segreg knows well, or any other of linopy's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import linopy
import numpy as np
import pandas as pd
from scipy import sparse

from segreg.errors import OptionError, SolverError, suggest
from segreg.milp.program import Program
from segreg.milp.solvers.calls import Answer, Hint, Settings
from segreg.milp.solvers.gurobi import solve_with_gurobi
from segreg.milp.solvers.highs import solve_with_highs
from segreg.milp.solvers.scip import solve_with_scip
from segreg.search.budget import Budget


@dataclass(frozen=True)
class Solver:
    """A named solver with the user's options for it."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0

    def __post_init__(self) -> None:
        known = [each.value for each in linopy.solvers.SolverName]
        if self.name not in known:
            raise OptionError(f"solver={self.name!r} is not a solver. {suggest(self.name, known)}")
        if self.name not in linopy.available_solvers:
            package = {"scip": "pyscipopt", "gurobi": "gurobipy"}.get(self.name, "it")
            raise SolverError(
                f"solver={self.name!r} is not installed. Install {package}, or use solver='highs', "
                "which comes with segreg."
            )

    @property
    def is_general(self) -> bool:
        """Whether it takes indicator constraints, and quadratic objectives with integers."""
        return self.name in ("scip", "gurobi")

    def solve(
        self, program: Program, hint: Hint, seconds: float, gap: float, budget: Budget
    ) -> Answer:
        """Solve a program. Only its tangents stand for its curves."""
        rows = (
            program.rows
            if self.is_general
            else program.rows.with_big_m(program.lower, program.upper)
        )
        empty = np.diff(rows.matrix.indptr) == 0
        broken = (rows.low > 1e-9) | (rows.high < -1e-9)
        if (empty & broken & (rows.switch < 0)).any() or (program.lower > program.upper).any():
            return Answer(None, math.inf, True)
        run = _DIRECT.get(self.name, self._through_linopy)
        settings = Settings(seconds, gap, self.seed % 2**31, self.options, budget)
        program = replace(program, rows=rows[~empty | broken])
        answer = run(program, hint, settings)
        if not math.isnan(answer.bound):
            return answer
        aimless = replace(program, cost=0 * program.cost, hessian=0 * program.hessian)
        x, _, finished = run(aimless, hint, settings)
        return Answer(None, math.inf if finished and x is None else -math.inf, finished)

    def _through_linopy(self, program: Program, hint: Hint, settings: Settings) -> Answer:
        """Solve with any other solver, whose limits and gap only ``solver_options`` can set."""
        model, column = linopy.Model(), pd.RangeIndex(program.width, name="column")
        for name, integer in (("continuous", False), ("integer", True)):
            mask = pd.Series(program.integer == integer, column)
            bounds = (pd.Series(each, column) for each in (program.lower, program.upper))
            model.add_variables(*bounds, name=name, mask=mask, integer=integer)
        labels = np.arange(program.width) + program.width * program.integer

        def expression(matrix: Any) -> Any:
            table = matrix.tocoo()
            place = np.arange(table.nnz) - matrix.indptr[table.row]
            shape = (matrix.shape[0], place.max(initial=0) + 1)
            factors, variables = np.zeros(shape), np.full(shape, -1)
            factors[table.row, place], variables[table.row, place] = table.data, labels[table.col]
            data = {"coeffs": (("row", "_term"), factors), "vars": (("row", "_term"), variables)}
            return linopy.LinearExpression(
                linopy.expressions.Dataset(data, {"row": np.arange(shape[0])}), model
            )

        for sign, limit in ((1, program.rows.low), (-1, -program.rows.high)):
            if (finite := limit > -np.inf).any():
                rhs = pd.Series(limit[finite]).rename_axis("row")
                model.add_constraints(expression(sign * program.rows.matrix[finite]) >= rhs)
        model.add_objective(expression(sparse.csr_array(program.cost[None] + 1e-300)).sum())
        status, condition = model.solve(self.name, progress=False, **settings.options)
        if status != "ok":
            return Answer(
                None,
                math.inf if condition == "infeasible" else -math.inf,
                condition == "infeasible",
            )
        x = np.where(program.integer, model["integer"].solution, model["continuous"].solution)
        return Answer(np.nan_to_num(x), reported_bound(model), condition == "optimal")


def reported_bound(model: linopy.Model) -> float:
    """Return the bound on a solved model's objective that its solver gave, or an infinite one."""
    value, solver = float(model.objective.value or 0.0), model.solver
    worse = -1 if model.objective.sense == "min" else 1
    optimal = model.termination_condition == "optimal"
    if optimal and not (len(model.binaries) or len(model.integers)):
        return value
    if model.solver_name == "scip":
        return float(model.solver_model.getDualbound()) / model.objective.scaling
    if solver is not None and solver.report is not None and solver.report.dual_bound is not None:
        return solver.report.dual_bound / model.objective.scaling
    # Most solvers call a relative gap of 1e-4 optimal.
    return value + worse * (1e-4 * abs(value) if optimal else math.inf)


_DIRECT = {"highs": solve_with_highs, "scip": solve_with_scip, "gurobi": solve_with_gurobi}
