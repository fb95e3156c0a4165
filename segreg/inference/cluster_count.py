"""The choice of the number of clusters, by the likelihood of a mixture."""

import math
from dataclasses import dataclass, replace

from segreg.errors import InfeasibleError, OptionError, SolverError
from segreg.inference.criteria import Choice, Trial
from segreg.inference.mixture import Mixture, fit_mixture, has_mixture
from segreg.problem.problem import Candidate, Problem, Solution
from segreg.problem.verify import verify
from segreg.search.budget import SECOND, Budget
from segreg.search.local import LocalSearch
from segreg.search.units import first_labels
from segreg.solve.canonical import canonical
from segreg.solve.methods import choose_method
from segreg.solve.options import Options
from segreg.solve.run import Outcome, solve

RULES = ("auto", "bic")
_WORK_PER_K = 0.25 * SECOND


@dataclass(frozen=True)
class MixtureTrial(Trial):
    """One k that was tried, with the mixture that scored it."""

    mixture: Mixture

    @classmethod
    def scored(cls, solution: Solution, mixture: Mixture, rule: str) -> "MixtureTrial":
        """Return the record of a fit."""
        return cls(**vars(Trial.of(solution, mixture.criterion(rule))), mixture=mixture)


def check_rule(problem: Problem, rule: str) -> None:
    """Refuse a rule, loss or distance with which the number of clusters cannot be chosen."""
    if rule not in RULES:
        raise OptionError(f"k={rule!r} is for segments. For clusters use k='auto' or a number.")
    if not has_mixture(problem):
        norm = problem.norm
        cause = f"the loss {problem.loss.name}" if norm is None else f"the distance {norm.ball}"
        raise OptionError(
            f"k cannot be chosen for clusters with {cause}. Give a number of regimes, as in k=2, "
            "or use 'squares', 'absolute' or a Quantile at vertical distance."
        )


def most_clusters(problem: Problem, limit: int) -> int:
    """Return the largest k up to ``limit`` that the structure allows and the rows can score."""
    clusters, (n, q) = problem.clusters, problem.x.shape
    spare = (problem.counted - 2) // (q + 2)
    most = max(min(limit, spare, n // clusters.min_size), 1)
    for k in range(2, most + 1):
        try:
            first_labels(clusters, n, k)
        except (InfeasibleError, SolverError):
            return k - 1
    return most


def choose_clusters(
    problem: Problem, rule: str, limit: int, options: Options
) -> tuple[Outcome, Choice]:
    """Score a short search of each k, and then solve the best k in full."""
    most = most_clusters(problem, limit)
    for k in range(1, most + 1):
        choose_method(problem, k, options)
    fits: dict[int, Solution] = {}
    trials: dict[int, MixtureTrial] = {}
    with options.budget(math.inf) as budget:
        with budget.stoppable():
            for k in range(1, most + 1):
                fit = fits[k] = _scout(problem, k, budget, options.seed)
                mixture = fit_mixture(problem, fit.labels, fit.coef, budget, options.seed)
                trials[k] = MixtureTrial.scored(fit, mixture, rule)
                if fit.objective <= problem.floor:
                    break
        left = None if options.time_limit is None else budget.seconds(0)
    best = min(trials, key=lambda k: trials[k].score, default=1)
    outcome = Outcome(fits[best], "heuristic", None, budget.stopped)
    if not budget.stopped:
        outcome = solve(problem, best, replace(options, time_limit=left))
        solution = outcome.solution
        if solution.status == "feasible" and fits[best].objective < solution.objective:
            claim = replace(solution.claim, labels=fits[best].labels, coef=fits[best].coef)
            outcome = replace(outcome, solution=verify(problem, claim))
        trials[best] = MixtureTrial.scored(outcome.solution, trials[best].mixture, rule)
    untried = tuple(range(len(trials) + 1, most + 1)) if budget.stopped else ()
    return outcome, Choice(rule, most, tuple(trials.values()), untried)


def _scout(problem: Problem, k: int, budget: Budget, seed: int) -> Solution:
    fit = LocalSearch(problem, k, budget, seed).run(_WORK_PER_K, 12 * min(k, 5))
    bound = fit.value if k == 1 and not budget.stopped else 0.0  # one cluster is a convex problem
    return verify(problem, canonical(problem, Candidate(fit.labels, fit.coef, bound)))
