"""SCIP, through pyscipopt."""

import math
from typing import Any

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.milp.program import Program
from segreg.milp.solvers.calls import Answer, Hint, Settings, one_sided, refuse_option, run_apart


def solve_with_scip(program: Program, hint: Hint, settings: Settings, retries: int = 2) -> Answer:
    """Load a program, start from the hint, and solve."""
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
            raise refuse_option("SCIP", name, value) from error
    x = _load(model, program)
    if len(hint[0]):
        start = model.createPartialSol()
        for column, value in zip(*hint, strict=True):
            model.setSolVal(start, x[column], value)
        model.setParam("heuristics/completesol/maxunknownrate", 1.0)
        model.addSol(start)
    try:
        run_apart(model.optimizeNogil, model.interruptSolve, settings.budget)
    except Exception:  # the only type that pyscipopt has for numerical trouble
        # SCIP gives up the whole tree over one bad node, which another seed seldom meets.
        seconds = settings.seconds - model.getSolvingTime()
        if retries == 0 or seconds <= 0:
            return Answer(None, -math.inf, False)
        again = settings._replace(seconds=seconds, seed=(settings.seed + 1) % 2**31)
        return solve_with_scip(program, hint, again, retries - 1)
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


def _load(model: Any, program: Program) -> list[Any]:
    """Write a program into a model, and return its variables."""
    import pyscipopt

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
    for columns, factors, rhs, switch, on in one_sided(program.rows):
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
    return x
