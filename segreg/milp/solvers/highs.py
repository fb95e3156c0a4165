"""HiGHS, through highspy."""

import math
from collections.abc import Mapping
from typing import Any

import highspy
import numpy as np

from segreg.errors import SolverError
from segreg.milp.program import Program, Rows
from segreg.milp.solvers.calls import Answer, Hint, Settings, refuse_option, run_apart
from segreg.search.budget import Budget


def load_highs(program: Program, options: Mapping[str, Any]) -> Any:
    """Return a silent HiGHS that holds a program with no switches."""
    highs = highspy.Highs()
    tolerances = {f"{kind}_feasibility_tolerance": 1e-9 for kind in ("primal", "dual", "mip")}
    for name, value in {"output_flag": False, **tolerances, **options}.items():
        if highs.setOptionValue(name, value) == highspy.HighsStatus.kError:
            raise refuse_option("HiGHS", name, value)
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
    run_apart(highs.run, highs.cancelSolve, budget)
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


def solve_with_highs(program: Program, hint: Hint, settings: Settings) -> Answer:
    """Load a program, start from the hint, and solve."""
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
