"""What differs between solvers: features, option names, silence, starts, bounds and Ctrl-C.

HiGHS, SCIP and Gurobi get the matrices directly. Through linopy they would print, lose their
start or their bound, or report zeros as a solution.
"""

import importlib
import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import highspy
import linopy
import numpy as np
import pandas as pd
from scipy import sparse

from segreg.errors import OptionError, SolverError, suggest
from segreg.kernels.arrays import Floats, Ints
from segreg.milp.program import Program, Rows
from segreg.search.budget import Budget

Hint = tuple[Ints, Floats]
"""Some columns, and values for them to start from."""


class Answer(NamedTuple):
    """A solver's best point, its lower bound (infinite if infeasible), and whether it finished.

    The bound is NaN if the solver knows only that the program is infeasible or unbounded.
    """

    x: Floats | None
    bound: float
    finished: bool


class Settings(NamedTuple):
    """One solve's limits, in segreg's terms, and the user's options in the solver's."""

    seconds: float
    gap: float
    seed: int
    options: Mapping[str, Any]
    budget: Budget

    @property
    def threads(self) -> int:
        """One without a time limit, since their number decides which of equal fits is found."""
        return self.budget.threads if self.budget.is_timed else 1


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


def _run(work: Callable[[], object], cancel: Callable[[], object], budget: Budget) -> None:
    """Run a solver on a thread of its own, so that Ctrl-C can stop it and keep its best point."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        while not future.done():
            try:
                wait([future], timeout=0.2)
                budget.show()
            except KeyboardInterrupt:
                budget.stopped = "Ctrl-C"
            if budget.stopped:
                cancel()
        future.result()


def _refuse_option(solver: str, name: str, value: object) -> OptionError:
    return OptionError(f"solver_options has {name}={value!r}, which {solver} does not accept.")


def load_highs(program: Program, options: Mapping[str, Any]) -> Any:
    """Return a silent HiGHS that holds a program with no switches."""
    highs = highspy.Highs()
    tolerances = {f"{kind}_feasibility_tolerance": 1e-9 for kind in ("primal", "dual", "mip")}
    for name, value in {"output_flag": False, **tolerances, **options}.items():
        if highs.setOptionValue(name, value) == highspy.HighsStatus.kError:
            raise _refuse_option("HiGHS", name, value)
    columns, integers = np.arange(program.width, dtype=np.int32), np.flatnonzero(program.integer)
    highs.addVars(program.width, program.lower, program.upper)
    highs.changeColsCost(program.width, columns, program.cost)
    highs.changeColsIntegrality(len(integers), columns[integers], np.ones(len(integers), np.uint8))
    add_highs_rows(highs, program.rows)
    highs.HandleUserInterrupt = True
    return highs


def add_highs_rows(highs: Any, rows: Rows) -> None:
    """Add plain rows."""
    matrix = rows.matrix
    status = highs.addRows(
        len(rows.low), rows.low, rows.high, matrix.nnz, matrix.indptr, matrix.indices, matrix.data
    )
    if status == highspy.HighsStatus.kError:
        raise SolverError(
            "HiGHS refused the model's numbers. Rescale the constraints that you added."
        )


def run_highs(highs: Any, seconds: float, budget: Budget) -> Answer:
    """Solve what HiGHS holds."""
    highs.setOptionValue(
        "time_limit", min(seconds + highs.getRunTime(), highs.getOptions().time_limit)
    )
    _run(highs.run, highs.cancelSolve, budget)
    info, status, states = highs.getInfo(), highs.getModelStatus(), highspy.HighsModelStatus
    if status in (states.kInfeasible, states.kUnboundedOrInfeasible):
        return Answer(None, math.inf if status == states.kInfeasible else math.nan, True)
    x = np.array(highs.getSolution().col_value) if info.primal_solution_status == 2 else None
    if status == states.kUnbounded:
        return Answer(None, -math.inf, True)
    if info.mip_node_count >= 0:
        return Answer(x, info.mip_dual_bound, status == states.kOptimal)
    return Answer(
        x,
        info.objective_function_value if status == states.kOptimal else -math.inf,
        status == states.kOptimal,
    )


def _highs(program: Program, hint: Hint, settings: Settings) -> Answer:
    options = {
        "mip_rel_gap": settings.gap,
        "mip_abs_gap": 0.0,
        "random_seed": settings.seed,
        "threads": settings.threads,
    }
    if program.integer.sum() <= 400:  # these cost more than the whole tree of a small model
        heuristics = ("feasibility_jump", "rins", "rens", "root_reduced_cost")
        options |= {f"mip_heuristic_run_{name}": False for name in heuristics}
        options |= {
            "mip_allow_restart": False,
            "mip_pscost_minreliable": 0,
            "mip_allow_cut_separation_at_nodes": False,
        }
    highs = load_highs(program, {**options, **settings.options})
    if len(hint[0]):
        highs.setSolution(len(hint[0]), hint[0].astype(np.int32), hint[1])
    return run_highs(highs, settings.seconds, settings.budget)


def _one_sided(rows: Rows) -> list[tuple[Ints, Floats, float, int, int]]:
    """Return switched rows as (columns, factors, rhs, switch, on), for ``factors @ x <= rhs``."""
    matrix, listed = rows.matrix, []
    for row in np.flatnonzero(rows.switch >= 0):
        span = slice(matrix.indptr[row], matrix.indptr[row + 1])
        for sign, limit in ((1, rows.high[row]), (-1, -rows.low[row])):
            if limit < math.inf:
                listed.append(
                    (
                        matrix.indices[span],
                        sign * matrix.data[span],
                        limit,
                        rows.switch[row],
                        rows.on[row],
                    )
                )
    return listed


def _scip(program: Program, hint: Hint, settings: Settings, retries: int = 2) -> Answer:
    import pyscipopt

    model = pyscipopt.Model()
    model.hideOutput()
    options = {
        "limits/time": min(settings.seconds, 1e20),
        "limits/gap": settings.gap,
        "numerics/feastol": 1e-7,
        "randomization/randomseedshift": settings.seed,
        "misc/catchctrlc": False,
        "nlp/disable": True,
    }
    for name, value in {**options, **settings.options}.items():
        try:
            model.setParam(name, value)
        except (KeyError, ValueError, TypeError) as error:
            raise _refuse_option("SCIP", name, value) from error
    kinds = np.select(
        [~program.integer, (program.lower >= 0) & (program.upper <= 1)], ["C", "B"], "I"
    )
    x = [
        model.addVar(vtype=kind, lb=max(low, -1e20), ub=min(high, 1e20), obj=cost)
        for kind, low, high, cost in zip(
            kinds.tolist(), program.lower, program.upper, program.cost, strict=True
        )
    ]

    def linear(columns: Ints, factors: Floats) -> Any:
        return pyscipopt.quicksum(
            f * x[c] for c, f in zip(columns.tolist(), factors.tolist(), strict=True)
        )

    plain = program.rows[program.rows.switch < 0]
    starts = plain.matrix.indptr[1:-1]
    rows = zip(
        np.split(plain.matrix.indices, starts),
        np.split(plain.matrix.data, starts),
        plain.low,
        plain.high,
        strict=False,
    )
    for columns, factors, low, high in rows:
        model.addCons(
            pyscipopt.scip.ExprCons(linear(columns, factors), max(low, -1e20), min(high, 1e20))
        )
    for columns, factors, rhs, switch, on in _one_sided(program.rows):
        model.addConsIndicator(linear(columns, factors) <= rhs, x[switch], activeone=bool(on))
    table = program.hessian.tocoo()
    squares = [
        v / 2 * x[i] * x[j]
        for i, j, v in zip(table.row, table.col, table.data.tolist(), strict=True)
    ]
    if squares:
        separable = (table.row == table.col).all() and (table.data > 0).all()
        for term in squares if separable else [pyscipopt.quicksum(squares)]:
            model.addCons(term <= model.addVar(lb=0 if separable else None, obj=1))
    if len(hint[0]):
        start = model.createPartialSol()
        for column, value in zip(*hint, strict=True):
            model.setSolVal(start, x[column], value)
        model.setParam("heuristics/completesol/maxunknownrate", 1.0)
        model.addSol(start)
    try:
        _run(model.optimizeNogil, model.interruptSolve, settings.budget)
    except Exception:  # the only type that pyscipopt has for numerical trouble
        # SCIP gives up the whole tree over one bad node, which another seed seldom meets.
        seconds = settings.seconds - model.getSolvingTime()
        if retries == 0 or seconds <= 0:
            return Answer(None, -math.inf, False)
        again = settings._replace(seconds=seconds, seed=(settings.seed + 1) % 2**31)
        return _scip(program, hint, again, retries - 1)
    if model.getStatus() in ("infeasible", "inforunbd"):
        return Answer(None, math.inf if model.getStatus() == "infeasible" else math.nan, True)
    found = model.getNSols() > 0 and model.getStatus() != "unbounded"
    best = np.array([model.getVal(each) for each in x]) if found else None
    bound = model.getDualbound()
    return Answer(
        best,
        bound if bound > -1e19 else -math.inf,
        model.getStatus() in ("optimal", "gaplimit", "unbounded"),
    )


def _gurobi(program: Program, hint: Hint, settings: Settings) -> Answer:
    gurobipy: Any = importlib.import_module("gurobipy")

    options = {
        "TimeLimit": settings.seconds,
        "MIPGap": settings.gap,
        "MIPGapAbs": 0.0,
        "Seed": settings.seed % 2_000_000_000,
        "Threads": settings.threads,
        "FeasibilityTol": 1e-8,
        "IntFeasTol": 1e-9,
    }
    try:
        with gurobipy.Env(params={"OutputFlag": 0}) as env, gurobipy.Model(env=env) as model:
            for name, value in {**options, **settings.options}.items():
                try:
                    model.setParam(name, value)
                except gurobipy.GurobiError as error:
                    raise _refuse_option("Gurobi", name, value) from error
            kinds = np.where(program.integer, "I", "C")
            x = model.addMVar(program.width, program.lower, program.upper, vtype=kinds)
            plain, each = program.rows[program.rows.switch < 0], x.tolist()
            for sense, limit in ((">", plain.low), ("<", plain.high)):
                model.addMConstr(
                    plain.matrix[np.isfinite(limit)], x, sense, limit[np.isfinite(limit)]
                )
            for columns, factors, rhs, switch, on in _one_sided(program.rows):
                lhs = gurobipy.LinExpr(factors.tolist(), [each[c] for c in columns])
                model.addGenConstrIndicator(each[switch], bool(on), lhs, "<", rhs)
            model.setMObjective(
                program.hessian / 2 if program.hessian.nnz else None, program.cost, 0.0
            )
            x[hint[0]].Start = hint[1]
            _run(model.optimize, model.terminate, settings.budget)
            states = gurobipy.GRB
            if model.Status in (states.INFEASIBLE, states.INF_OR_UNBD):
                infeasible = model.Status == states.INFEASIBLE
                return Answer(None, math.inf if infeasible else math.nan, True)
            if model.Status == states.UNBOUNDED:
                return Answer(None, -math.inf, True)
            done = model.Status == states.OPTIMAL
            bound = model.ObjBound if model.IsMIP else model.ObjVal if done else -math.inf
            return Answer(x.X if model.SolCount else None, bound, done)
    except gurobipy.GurobiError as error:
        raise SolverError(f"Gurobi failed: {error}. solver='highs' needs no licence.") from error


_DIRECT = {"highs": _highs, "scip": _scip, "gurobi": _gurobi}
