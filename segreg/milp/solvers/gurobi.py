"""Gurobi, through gurobipy."""

import importlib
import math
from typing import Any

import numpy as np

from segreg.errors import SolverError
from segreg.milp.program import Program
from segreg.milp.solvers.calls import Answer, Hint, Settings, one_sided, refuse_option, run_apart


def solve_with_gurobi(program: Program, hint: Hint, settings: Settings) -> Answer:
    """Load a program, start from the hint, and solve."""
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
                    raise refuse_option("Gurobi", name, value) from error
            kinds = np.where(program.integer, "I", "C")
            x = model.addMVar(program.width, program.lower, program.upper, vtype=kinds)
            plain, each = program.rows[program.rows.switch < 0], x.tolist()
            for sense, limit in ((">", plain.low), ("<", plain.high)):
                model.addMConstr(
                    plain.matrix[np.isfinite(limit)], x, sense, limit[np.isfinite(limit)]
                )
            for columns, factors, rhs, switch, on in one_sided(program.rows):
                lhs = gurobipy.LinExpr(factors.tolist(), [each[c] for c in columns])
                model.addGenConstrIndicator(each[switch], bool(on), lhs, "<", rhs)
            model.setMObjective(
                program.hessian / 2 if program.hessian.nnz else None, program.cost, 0.0
            )
            x[hint[0]].Start = hint[1]
            run_apart(model.optimize, model.terminate, settings.budget)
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
