"""Robust fits when a few responses dwarf the rest, as a fill value of 1e20 does.

Such a value is nearly all of the loss, so every fit is optimal to rounding, and a search cannot
tell them apart. But a robust fit does not depend on how far away it lies. So the fit is sought
with those values pulled in, and then judged and bounded on the true ones.
"""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from segreg.data.scaling import Scaling
from segreg.inference.criteria import Choice
from segreg.kernels.arrays import Bools
from segreg.problem.problem import Problem, Solution
from segreg.problem.spells import Spells
from segreg.problem.structures import Segments
from segreg.problem.verify import verify
from segreg.solve.options import Options
from segreg.solve.run import Outcome

Found = tuple[Outcome, Choice | None]
Search = Callable[[Problem, int | str, Options], Found]

# In typical distances from the median. A ranked loss ignores such rows, and so bears more.
_GROSS_IN_SUM, _GROSS_IN_RANKS = 1e5, 1e8
_MARGIN = 16.0  # pulled values lie this many times as far out as any other
_SHARE = 0.3  # of the effort, for the fit where a bound is still to come


def resisting(
    search: Search, problem: Problem, k: int | str, options: Options, scaling: Scaling
) -> tuple[Problem, Outcome, Choice | None]:
    """Search; return also the problem, with the rounding level of the rows that decide the fit."""
    gross = _gross(problem)
    if not gross.any():
        return problem, *search(problem, k, options)
    started, additive = time.monotonic(), problem.loss.is_additive

    def rest() -> Options:
        if options.time_limit is None:
            return options
        return replace(options, time_limit=max(started + options.time_limit - time.monotonic(), 0))

    if k in ("bic", "lwz"):  # these rules weigh the whole loss by definition
        outcome, choice = search(problem, k, options)
        if outcome.stopped is None:
            problem, outcome, _ = resisting(search, problem, outcome.solution.k, rest(), scaling)
        return problem, outcome, choice
    unit, share = _MARGIN * float(np.abs(problem.y[~gross]).max()), _SHARE if additive else 0.7
    pulled = _pulled_in(problem, unit, scaling)
    limit = options.time_limit and options.time_limit * share
    first = replace(options, time_limit=limit, effort=options.effort * share)
    outcome, choice = search(pulled, k, replace(first, loss_unit=options.loss_unit * unit))
    near, fine = outcome.solution, replace(problem, resolution=pulled.resolution * unit)
    claim = replace(near.claim, coef=near.coef * unit, bound=0.0, box=None, history=())
    solution = verify(fine, claim)
    if outcome.stopped != "Ctrl-C":
        if _follows(pulled, near, gross):
            return problem, *search(problem, k, rest())
        if additive:
            whole = search(problem, near.k, rest())[0]
            if whole.solution.objective < solution.objective * (1 - 1e-12):
                return problem, *((whole, None) if choice is None else search(problem, k, rest()))
            proof = whole.solution
            claim = replace(claim, bound=proof.bound, tolerance=1e-6, box=proof.claim.box)
            outcome = replace(outcome, stopped=whole.stopped or outcome.stopped)
            solution = verify(fine, claim)
    choice = choice and _moved(choice, near, solution, unit)
    return fine, replace(outcome, solution=solution), choice


def _gross(problem: Problem) -> Bools:
    """Return the rows that dwarf the others, if the loss and the structure can resist them."""
    loss, sizes = problem.loss, np.abs(problem.y)
    robust = loss.power == 1 if loss.ranks is None else loss.is_monotone and loss.ranks[-1] == 0
    ordered = isinstance(problem.structure, Segments | Spells)
    if not (robust and ordered and problem.edits is None and sizes.any()):
        return np.zeros(len(sizes), bool)
    typical = np.quantile(sizes[sizes > 0], 0.5, method="lower")
    return np.asarray(sizes > typical * (_GROSS_IN_SUM if loss.is_additive else _GROSS_IN_RANKS))


def _pulled_in(problem: Problem, unit: float, scaling: Scaling) -> Problem:
    """Return the problem with y in multiples of ``unit``, and at most 1."""
    limits, finer = problem.restrictions, replace(scaling, y_scale=scaling.y_scale * unit)
    return replace(
        problem,
        y=(problem.y / unit).clip(-1, 1),
        resolution=problem.resolution - scaling.resolution + finer.resolution,
        restrictions=limits and replace(limits, rhs=limits.rhs / unit),
    )


def _follows(pulled: Problem, near: Solution, gross: Bools) -> bool:
    """Return whether a fit went out to the pulled values, which are then no outliers."""
    reached = (near.residuals * pulled.y < 0.5) & (np.abs(pulled.y) == 1)
    return bool((gross & reached & (pulled.weights > 0)).any())


def _moved(choice: Choice, near: Solution, solution: Solution, unit: float) -> Choice:
    """Return the trials with their losses on the true values. Only the chosen has a bound."""
    trials = []
    for trial in choice.trials:
        proof = (solution.bound, solution.status) if trial.k == near.k else (0.0, "feasible")
        objective = solution.objective + (trial.objective - near.objective) * unit
        trials.append(replace(trial, objective=objective, bound=proof[0], status=proof[1]))
    return replace(choice, trials=tuple(trials))
