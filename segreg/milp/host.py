"""Reading a block's fit from a model that the user has solved."""

from dataclasses import replace

import numpy as np

from segreg.errors import SolverError
from segreg.milp.master import binding_box, loss_bound
from segreg.milp.solvers.named import reported_bound
from segreg.milp.surface import Surface
from segreg.milp.writer import labels_of
from segreg.problem.problem import Candidate, Problem, Solution
from segreg.problem.verify import fault, verify
from segreg.search.restricted import Polyhedron

_SMALLEST_COST = 1e-4
_WIDER = "coef_bounds on all terms replace the box, if they are at most 100 times as wide."


class Host:
    """The constraints of the user's model, which its solver has already seen to."""

    is_whole = True

    def hold(self, candidate: Candidate) -> bool:
        """Return whether the fit is the one that the solver gave."""
        return candidate.variables is not None


def read_host(surface: Surface, problem: Problem) -> tuple[Problem, Solution]:
    """Return the block's problem within its host, and the checked fit."""
    model, formulation = surface.model, surface.formulation
    values = np.full(model._xCounter, np.nan)
    for _, variable in model.variables.items():
        if model.status == "ok" and "solution" in variable.data:
            labels = labels_of(variable)
            values[labels[labels >= 0]] = variable.solution.to_numpy().ravel()[labels >= 0]
    chosen = values[labels_of(formulation.assign)].reshape(len(problem.y), -1)
    if not (np.abs(chosen.max(axis=1) - 1) < 1e-3).all():
        raise SolverError(_why_unsolved(surface))

    labels, coef = formulation.read(values)
    if problem.restrictions is not None and problem.restrictions.hold(coef, 1e-5):
        coef = problem.restrictions.snap(Polyhedron(problem.restrictions).nearest(coef))
    bound, notes = loss_bound(formulation, values, reported_bound(model))
    weight = abs(formulation.share(model.objective.expression, np.nan_to_num(values))[0])
    if 0 < weight * model.objective.scaling < _SMALLEST_COST:
        bound = 0.0
        notes += (
            "The loss is too small a number for the solver's tolerances, so its bound is not "
            f"trusted. Multiply the objective by {1 / weight:.0e}.",
        )
    problem = replace(problem, edits=Host())
    box = binding_box(problem, formulation.box)
    if (
        box is not None
        and problem.norm is None
        and np.abs(coef - box.centre).max() > 0.999 * box.radius
    ):
        notes += (f"A coefficient is at the edge of the box. {_WIDER}",)
    candidate = Candidate(labels, coef, bound, box=box, variables=values, notes=notes)
    if broken := fault(problem, candidate):
        raise SolverError(f"The solver's answer breaks {broken}. Tighten its tolerances.")
    return problem, verify(problem, candidate)


def _why_unsolved(surface: Surface) -> str:
    model = surface.model
    if model.solver_name == "highs" and model.type == "MIQP":
        return (
            "HiGHS cannot solve a quadratic objective with integers, though it reports 'ok'. "
            "Use solver_name='scip' or 'gurobi', or loss='absolute'."
        )
    if "infeasible" in model.termination_condition:
        if surface.formulation.box.radius == np.inf:
            return "The model is infeasible. Remove or loosen a constraint."
        return f"The model is infeasible, at least in the block's box of coefficients. {_WIDER}"
    if not model.termination_condition:
        return "The model has not been solved. Call its solve method first."
    return f"The solver ended with {model.termination_condition!r} and no solution."
