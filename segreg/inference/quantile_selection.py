"""The choice of the number of regimes under the absolute and quantile losses.

docs/robust.md gives the formulas.
"""

import math
from dataclasses import dataclass

import numpy as np

from segreg.inference.criteria import (
    PENALTIES,
    PERSISTENCE_PRICE,
    SCOUTING_WORK,
    SCREENING_WORK,
    Choice,
    Trial,
    auto_penalty,
    quantile_criterion,
)
from segreg.inference.quantiles import bandwidth, tamed
from segreg.inference.regimes import split_regimes
from segreg.inference.sample import whiten
from segreg.inference.shocks import design_effect
from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Problem, Solution
from segreg.search.budget import SECOND
from segreg.search.linear import quantile_fit
from segreg.solve.options import Options
from segreg.solve.run import Outcome, Run, start

_PRICE = 0.9


def choose_quantile_k(
    problem: Problem, rule: str, most: int, times: Ints, options: Options
) -> tuple[Outcome, Choice]:
    """Return the best fit with up to ``most`` regimes under ``rule``."""
    n, q = problem.counted, problem.x.shape[1]
    ks = list(range(1, most + 1))
    penalties = {k: PENALTIES[rule](n, q, k) / (2 * n) for k in ks}
    with start(problem, ks, options) as run:
        scores: dict[int, float] = {}
        if rule == "auto":
            with run.budget.stoppable():
                scores = _auto_scores(run, penalties, times)
        else:
            run.search.run(penalties)
        costs, scored, hurried = run.search.costs, bool(scores), run.budget.stopped is not None
        scores = scores or {k: quantile_criterion(problem, rule, k, costs[k]) for k in ks}
        best = min(ks, key=scores.__getitem__)
        outcome, fits = run.finish(best), {}
        for k in ks:
            if k != best and (run.budget.stopped is None or n * most < 1e5):
                fits[k] = run.solution(k)
    fits[best] = outcome.solution
    if rule != "auto":
        scores = {k: quantile_criterion(problem, rule, k, fits[k].objective) for k in fits}
    elif not scored:
        scores = dict.fromkeys(ks, math.nan)
    trials = [Trial.of(f, scores[k]) for k, f in sorted(fits.items())]
    undecided = [k for k in ks if k != best and (hurried or not scored)]
    if rule != "auto":
        bounds, beaten = {k: fit.bound for k, fit in fits.items()}, scores[best] - 1e-7 * n
        undecided = [
            k for k in undecided if quantile_criterion(problem, rule, k, bounds.get(k, 0)) < beaten
        ]
    return outcome, Choice(rule, most, tuple(trials), tuple(undecided))


def _auto_scores(run: Run, penalties: dict[int, float], times: Ints) -> dict[int, float]:
    """Return the "auto" criterion for each k, less that of one regime.

    It weighs the loss that a regime saves against the errors' density, and not against the whole
    loss, which one outlier could make as large as it likes.
    """
    problem, budget, most = run.problem, run.budget, max(penalties)
    n, q = problem.counted, problem.x.shape[1]
    prices = {k: _PRICE * auto_penalty(n, q, k) for k in penalties}

    def weigh(k: int) -> Evidence:
        work = 500.0 * n * (q + 1)
        # Where that is quick, even a stopped search is scored: its own ranking heeds outliers.
        if work * most <= 0.5 * SECOND:
            budget.work -= work
        else:
            budget.spend(work)
        return Evidence.of(problem, run.solution(k), times)

    with budget.at_most(SCOUTING_WORK):
        run.search.run(penalties)
    fullest = next(each for each in map(weigh, reversed(penalties)) if each.loss < math.inf)
    ratio = 1 / (1 - max(fullest.correlation, 0.0))
    unit = ratio * fullest.scale / (2 * max(run.search.costs[most], 16 * problem.floor))
    with budget.at_most(SCREENING_WORK):
        run.search.run({k: min(unit * price, 100.0) for k, price in prices.items()})
    evidence = {k: weigh(k) for k in penalties}

    def scores(scale: float) -> dict[int, float]:
        found = {
            k: 2 * (each.loss - evidence[1].loss) / scale
            + each.noise * prices[k]
            - PERSISTENCE_PRICE * math.log(1 - max(each.correlation, 0.0) ** 2)
            for k, each in evidence.items()
        }
        return {k: score - found[1] for k, score in found.items()}

    # The density comes from the fit that wins, starting with the fullest.
    k = max(k for k, each in evidence.items() if each.loss < math.inf)
    while True:
        found = scores(evidence[k].scale)
        if (best := min(found, key=found.__getitem__)) >= k:
            return found
        k = best


@dataclass(frozen=True)
class Evidence:
    """What the "auto" criterion needs from one fit, with serial correlation taken out.

    Attributes
    ----------
    loss
        In the units of the problem's loss; infinite if a regime is too short to have a row on
        each side of its quantile, since its fit then merely follows its extreme rows.
    scale
        What a needless coefficient saves of the loss on average, times 2.
    noise
        By how much an average regime's coefficients are noisier than that, and at least 1.
    """

    loss: float
    scale: float
    noise: float
    correlation: float

    @classmethod
    def of(cls, problem: Problem, solution: Solution, times: Ints) -> "Evidence":
        """Refit each regime after taking out what the previous date's residuals predict."""
        tau, factor = problem.loss.tau, problem.loss.steepness
        regimes, labels = split_regimes(problem, solution, times), solution.labels
        exact, spare = solution.objective <= 16 * problem.floor, min(r.spare for r in regimes)
        if solution.k > 1 and spare * (1.0 if exact else min(tau, 1 - tau)) < 1 - 1e-9:
            return cls(math.inf, 0.0, 1.0, 0.0)
        if exact:
            return cls(0.0, 16 * problem.floor, 1.0, 0.0)
        tame = tamed(solution.residuals * (problem.weights > 0), times)
        tame -= (np.bincount(labels, tame) / np.bincount(labels))[labels]
        whitened, correlation = whiten(tame, times)
        errors, loss, free = solution.residuals - (tame - whitened), 0.0, []
        for regime in regimes:
            x, weights = problem.x[regime.rows], problem.weights[regime.rows]
            plane = quantile_fit(x, errors[regime.rows], weights, tau, None)
            errors[regime.rows] -= x @ plane.coef
            loss += plane.value
            # The rows that a fit passes through say nothing about the errors.
            free.append(np.argsort(np.abs(errors[regime.rows]))[regime.basis.shape[1] :])
        rows = np.concatenate([r.rows[each] for r, each in zip(regimes, free, strict=True)])
        if len(rows) == 0:
            return cls(factor * loss, math.inf, 1.0, correlation)
        sizes = np.abs(errors - np.median(errors[rows]))
        typical = np.average(_capped(sizes[rows]) * problem.weights[rows]) or math.inf
        noise = np.ones(len(regimes))
        for j, (regime, each) in enumerate(zip(regimes, free, strict=True)):
            if (leverage := regime.leverage[each]).any():
                own = _capped(sizes[regime.rows[each]]) * problem.weights[regime.rows[each]]
                noise[j] = max(np.average(own, weights=leverage) / typical, 1.0)
        if times.max() + 1 < len(times):
            slopes = (tau - (errors < 0)) * np.sqrt(problem.weights)
            noise *= design_effect(regimes, [slopes[regime.rows] for regime in regimes])
        scale, weights = _scale(errors[rows], tau), problem.weights[rows]
        scale = max(scale, sum(_step(solution.residuals[r.rows], tau) for r in regimes) / len(rows))
        scale = max(factor * scale * (weights @ weights) / weights.sum(), 16 * problem.floor)
        return cls(factor * loss, float(scale), float(noise.mean()), correlation)


def _capped(sizes: Floats) -> Floats:
    return np.minimum(sizes, np.quantile(sizes, 0.8) or np.inf)


def _step(residuals: Floats, tau: float) -> float:
    """Return a regime's rows times its scale, if its quantile lies at a gap between tied values.

    The density is 0 there, and what a break saves by chance grows with the root of the rows.
    """
    rows, values = len(residuals), np.sort(residuals)
    if rows < 2 or 2 * np.count_nonzero(np.diff(values) > 1e-9 * np.abs(values).mean()) > rows:
        return 0.0
    deviation = math.sqrt(rows * tau * (1 - tau))
    ranks = np.clip(rows * tau + np.array([-3, 3]) * deviation, 0, rows - 1).astype(int)
    return rows * float(np.diff(values[ranks[0] : ranks[1] + 1]).max(initial=0.0)) * deviation / 3


def _scale(errors: Floats, tau: float) -> float:
    """Return ``tau (1 - tau)`` over the errors' density at their quantile."""
    share = bandwidth(tau, len(errors))
    low, high, least, most = np.quantile(errors, [tau - share, tau + share, 0.1, 0.9])
    # Tied values would make the density infinite, so it is capped by the errors' whole spread.
    inner = errors.clip(min(least, low), max(most, high)) if most > least else errors
    mean = float(np.mean(inner * (tau - (inner < 0))))
    return max(tau * (1 - tau) * (high - low) / (2 * share), 1.5 * mean)
