"""The choice of the number of least-squares regimes. docs/methods.md gives the formulas."""

import math
from dataclasses import replace

import numpy as np

from segreg.inference.criteria import (
    PENALTIES,
    PERSISTENCE_PRICE,
    SCOUTING_WORK,
    SCREENING_WORK,
    Choice,
    Trial,
    auto_penalty,
    criterion,
    terms_per_regime,
)
from segreg.inference.regimes import split_regimes
from segreg.inference.sample import whiten
from segreg.inference.shocks import design_effect
from segreg.kernels.arrays import Ints
from segreg.problem.continuous import Continuous
from segreg.problem.problem import Problem, Solution
from segreg.solve.options import Options
from segreg.solve.run import Outcome, Run, start


def choose_k(
    problem: Problem, rule: str, most: int, times: Ints, options: Options
) -> tuple[Outcome, Choice]:
    """Return the best fit with up to ``most`` regimes under ``rule``."""
    n, q = problem.counted, problem.x.shape[1]
    ks = list(range(1, most + 1))
    penalties = {k: PENALTIES[rule](n, terms_per_regime(problem, k), k) / n for k in ks}
    with start(problem, ks, options) as run:
        if rule == "auto":
            penalties = _screen(run, penalties, times)
        else:
            run.search.run(penalties)

        def trial(solution: Solution) -> Trial:
            score = criterion(problem, rule, solution.k, solution.objective)
            if rule == "auto" and solution.objective > problem.floor:
                score = _robust_score(problem, solution, times)
            return Trial.of(solution, score)

        trials: dict[int, Trial] = {}
        with run.budget.stoppable():
            work = 80.0 * n * (q + 1)
            batches = [ks] if work < 1e6 else [[k] for k in ks]
            scored = run.budget.map_counted(
                lambda batch: [trial(run.solution(k)) for k in batch], batches, work
            )
            trials = {each.k: each for batch in scored for each in batch}
        if trials:
            best = min(ks, key=lambda k: trials[k].score)
        else:  # no time to score them all: the search's own ranking decides
            costs = run.search.costs
            best = min(ks, key=lambda k: math.log(max(costs[k], problem.floor)) + penalties[k])
        outcome = run.finish(best)
    if best not in trials or trials[best].status != "optimal":
        trials[best] = trial(outcome.solution)
    bounds = {k: trials[k].bound if k in trials else 0.0 for k in ks if k != best}
    beaten = trials[best].score - 1e-9 * n
    undecided = [k for k in bounds if criterion(problem, rule, k, bounds[k]) < beaten]
    if rule == "auto" and len(trials) == most:
        undecided = []
    return outcome, Choice(rule, most, tuple(trials.values()), tuple(undecided))


def _screen(run: Run, penalties: dict[int, float], times: Ints) -> dict[int, float]:
    """Search each k until it is proven, or loses at a price that allows for serial correlation.

    A break in correlated noise saves more loss by chance, by the ratio of the long-run
    variance to the variance. Proving such fits optimal would take long and change nothing.
    """
    with run.budget.at_most(SCOUTING_WORK):
        run.search.run(penalties)
    residuals = run.solution(max(penalties)).residuals * np.sqrt(run.problem.weights)
    correlation = max(whiten(residuals, times)[1], 0.0)
    ratio = (1 + correlation) / (1 - correlation)
    penalties = {k: min(penalty * ratio, 100.0) for k, penalty in penalties.items()}
    with run.budget.at_most(SCREENING_WORK):
        run.search.run(penalties)
    return penalties


def _robust_score(problem: Problem, solution: Solution, times: Ints) -> float:
    """Return the "auto" criterion, which allows for serial correlation and unequal variances."""
    whitened, correlation = whiten(solution.residuals * np.sqrt(problem.weights), times)
    lines = problem.structure.line if isinstance(problem.structure, Continuous) else slice(None)
    own = replace(problem, x=problem.x[:, lines])
    regimes = split_regimes(own, solution, times)
    errors = [regime.unshrunk(whitened[regime.rows]) for regime in regimes]
    n, q, k = sum(map(len, errors)), own.x.shape[1], solution.k
    variance = max(sum(each @ each for each in errors), problem.floor) / n
    # A regime whose coefficients are noisier than average gains more by chance, and pays more.
    noise = [
        max(regime.leverage @ each**2 / variance / q, 1.0)
        for regime, each in zip(regimes, errors, strict=True)
    ]
    clustering = design_effect(regimes, errors) if times.max() + 1 < len(times) else 1.0
    surcharge = (clustering * sum(noise) / k - 1) * auto_penalty(n, q, k)
    persistence = -PERSISTENCE_PRICE * math.log(1 - max(correlation, 0.0) ** 2)
    return criterion(problem, "auto", k, float(whitened @ whitened)) + surcharge + persistence
