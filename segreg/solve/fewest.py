"""The fewest regimes whose loss is within a limit."""

from dataclasses import replace

from segreg.errors import InfeasibleError, SolverError
from segreg.problem.problem import Problem, Solution
from segreg.solve.methods import choose_method
from segreg.solve.options import Options
from segreg.solve.run import Outcome, Run


def fewest_regimes(problem: Problem, ks: list[int], limit: float, options: Options) -> Outcome:
    """Return the best fit for the first of ``ks`` that reaches ``limit``, in inner units."""
    tried: list[Solution] = []
    limit = limit * (1 + 1e-9) + problem.floor
    with options.budget(choose_method(problem, ks[-1], options).work) as budget:
        budget.cutoff = limit
        for k in ks:
            method = choose_method(problem, k, options)
            left = min(budget.left, method.work) if options.time_limit is None else budget.left
            with budget.at_most(left if k == ks[-1] else left / 3):
                search = method.start(problem, [k], options, budget)
                outcome = Run(problem, method, options, search, budget).finish(k)
            tried.append(outcome.solution)
            if outcome.solution.objective <= limit or budget.stopped:
                break
    solution, unit = outcome.solution, options.loss_unit
    undecided = ", ".join(str(each.k) for each in tried[:-1] if each.bound < limit)
    if solution.objective > limit:
        budget.heed_ctrl_c()
        reached = f"the narrowest found for k={solution.k} is {solution.objective * unit:.6g}"
        if undecided or solution.bound < limit or solution.k < ks[-1]:
            raise SolverError(
                f"The search found no tubes within epsilon={limit * unit:.6g}, nor ruled them out: "
                f"{reached}. Raise epsilon, max_k or time_limit."
            )
        raise InfeasibleError(
            f"epsilon={limit * unit:.6g} is infeasible: {reached}. Raise epsilon or max_k, allow "
            "outliers, or lower min_size."
        )
    note = f"No fewer regimes keep the rows within epsilon={limit * unit:.6g}."
    if undecided:
        note = f"The search could not rule out k={undecided} for epsilon={limit * unit:.6g}."
    history = tuple({"k": each.k, **each.standing} for each in tried)
    claim = replace(solution.claim, history=history, notes=(note,) * (len(ks) > 1))
    return replace(outcome, solution=replace(solution, claim=claim))
