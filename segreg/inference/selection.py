"""The choice of the number of regimes. docs/methods.md gives the formulas."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from segreg.errors import DataError, OptionError
from segreg.inference.break_tests import MOST_BREAKS, QUICK_WORK, TRIMMING, Tester
from segreg.inference.regimes import split_regimes
from segreg.inference.sample import Sample, whiten
from segreg.inference.sandwich import Sandwich
from segreg.inference.shocks import design_effect
from segreg.kernels.arrays import Ints
from segreg.problem.continuous import Continuous
from segreg.problem.problem import Problem, Solution
from segreg.problem.structures import Segments
from segreg.search.budget import SECOND
from segreg.solve.options import Options
from segreg.solve.run import Outcome, Run, start

_SCOUTING_WORK = 0.1 * SECOND
_SCREENING_WORK = 2.5 * SECOND
_PERSISTENCE_PRICE = 6.0
_QUANTILE_PRICE = 0.9


def _bic(n: int, q: float, k: int) -> float:
    return n * (1 + math.log(2 * math.pi)) + k * (q + 1) * math.log(n)


def _lwz(n: int, q: float, k: int) -> float:
    size = k * (q + 1) - 1
    return n * math.log(n / max(n - size, 1)) + size * 0.299 * math.log(n) ** 2.1


def _auto(n: int, q: float, k: int) -> float:
    price = (q + 1) * max(math.log(n) - 2.5, 0.5) + 6.5
    return k * price * n / max(n - k * (q + 1), 1)


PENALTIES: dict[str, Callable[[int, float, int], float]] = {"auto": _auto, "bic": _bic, "lwz": _lwz}
"""What each rule adds to ``n log(ssr / n)`` for n rows, q coefficients and k regimes."""

SEQUENTIAL = "sequential"
RULES = (*PENALTIES, SEQUENTIAL)
"""The names that ``k`` can take."""


@dataclass(frozen=True)
class Trial:
    """One k that was tried, with its losses in inner units.

    ``score`` is the rule's criterion, or the p-value of the sequential test against more regimes.
    """

    k: int
    objective: float
    bound: float
    status: str
    score: float


@dataclass(frozen=True)
class Choice:
    """How k was chosen.

    Attributes
    ----------
    most
        The largest k that was allowed.
    undecided
        The k that the search had no time or effort left to rule out.
    """

    rule: str
    most: int
    trials: tuple[Trial, ...]
    undecided: tuple[int, ...]


def _terms(problem: Problem, k: int) -> float:
    """Return the coefficients per regime. A continuous fit's regimes own only their slope."""
    q = problem.x.shape[1]
    return 1 + (q - 1) / k if isinstance(problem.structure, Continuous) else q


def criterion(problem: Problem, rule: str, k: int, ssr: float) -> float:
    """Return a rule's value in inner units. An exact fit counts as one at the rounding level."""
    n, q = np.count_nonzero(problem.weights), _terms(problem, k)
    return float(n * math.log(max(ssr, problem.floor) / n) + PENALTIES[rule](int(n), q, k))


def quantile_criterion(problem: Problem, rule: str, k: int, loss: float) -> float:
    """Return a rule's value in inner units, with Laplace's likelihood in place of the normal."""
    n, q, tilt = int(np.count_nonzero(problem.weights)), problem.x.shape[1], problem.loss.tilt
    mean = max(loss, 16 * problem.floor) / n
    score = 2 * n * math.log(mean) + PENALTIES[rule](n, q, k)
    if rule == "bic":  # the likelihoods' constants differ
        score += n * (1 - math.log(2 * math.pi) - 2 * math.log(tilt * (1 - tilt) if tilt else 0.5))
    return score


def choose_k(
    problem: Problem, rule: str, most: int, times: Ints, options: Options
) -> tuple[Outcome, Choice]:
    """Return the best fit with up to ``most`` regimes under ``rule``."""
    if rule == SEQUENTIAL:
        return _test_in_turn(problem, most, times, options)
    if not problem.loss.is_squares:
        return _choose_for_quantile(problem, rule, most, times, options)
    n, q = int(np.count_nonzero(problem.weights)), problem.x.shape[1]
    ks = list(range(1, most + 1))
    penalties = {k: PENALTIES[rule](n, _terms(problem, k), k) / n for k in ks}
    with start(problem, ks, options) as run:
        if rule == "auto":
            penalties = _screen(run, penalties, times)
        else:
            run.search.run(penalties)

        def trial(solution: Solution) -> Trial:
            score = criterion(problem, rule, solution.k, solution.objective)
            if rule == "auto" and solution.objective > problem.floor:
                score = _robust_score(problem, solution, times)
            return Trial(solution.k, solution.objective, solution.bound, solution.status, score)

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


def _choose_for_quantile(
    problem: Problem, rule: str, most: int, times: Ints, options: Options
) -> tuple[Outcome, Choice]:
    n, q = int(np.count_nonzero(problem.weights)), problem.x.shape[1]
    ks = list(range(1, most + 1))
    penalties = {k: PENALTIES[rule](n, q, k) / (2 * n) for k in ks}
    with start(problem, ks, options) as run:
        scores: dict[int, float] = {}
        if rule == "auto":
            with run.budget.stoppable():
                scores = _quantile_scores(run, penalties, times)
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
    trials = [Trial(k, f.objective, f.bound, f.status, scores[k]) for k, f in sorted(fits.items())]
    undecided = [k for k in ks if k != best and (hurried or not scored)]
    if rule != "auto":
        bounds, beaten = {k: fit.bound for k, fit in fits.items()}, scores[best] - 1e-7 * n
        undecided = [
            k for k in undecided if quantile_criterion(problem, rule, k, bounds.get(k, 0)) < beaten
        ]
    return outcome, Choice(rule, most, tuple(trials), tuple(undecided))


def _quantile_scores(run: Run, penalties: dict[int, float], times: Ints) -> dict[int, float]:
    """Return the "auto" criterion for each k, less that of one regime.

    It weighs the loss that a regime saves against the errors' density, and not against the whole
    loss, which one outlier could make as large as it likes.
    """
    from segreg.inference.quantile_selection import Evidence

    problem, budget, most = run.problem, run.budget, max(penalties)
    n, q = int(np.count_nonzero(problem.weights)), problem.x.shape[1]
    prices = {k: _QUANTILE_PRICE * _auto(n, q, k) for k in penalties}

    def weigh(k: int) -> Evidence:
        work = 500.0 * n * (q + 1)
        # Where that is quick, even a stopped search is scored: its own ranking heeds outliers.
        if work * most <= 0.5 * SECOND:
            budget.work -= work
        else:
            budget.spend(work)
        return Evidence.of(problem, run.solution(k), times)

    with budget.at_most(_SCOUTING_WORK):
        run.search.run(penalties)
    fullest = next(each for each in map(weigh, reversed(penalties)) if each.loss < math.inf)
    ratio = 1 / (1 - max(fullest.correlation, 0.0))
    unit = ratio * fullest.scale / (2 * max(run.search.costs[most], 16 * problem.floor))
    with budget.at_most(_SCREENING_WORK):
        run.search.run({k: min(unit * price, 100.0) for k, price in prices.items()})
    evidence = {k: weigh(k) for k in penalties}

    def scores(scale: float) -> dict[int, float]:
        found = {
            k: 2 * (each.loss - evidence[1].loss) / scale
            + each.noise * prices[k]
            - _PERSISTENCE_PRICE * math.log(1 - max(each.correlation, 0.0) ** 2)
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


def _test_in_turn(
    problem: Problem, most: int, times: Ints, options: Options
) -> tuple[Outcome, Choice]:
    """Add a break for as long as a test at the 5% level asks for one."""
    segments = problem.structure
    if not (problem.is_least_squares and isinstance(segments, Segments)):
        raise OptionError(
            "k='sequential' needs least-squares segments without constraints or shared terms. "
            "Use k='bic' or a number."
        )
    sample = Sample.of(problem, segments.cuts, times, np.eye(problem.x.shape[1]))
    tester, cuts = Tester(options, Sandwich(), work=QUICK_WORK), segments.cuts
    starts = np.flatnonzero(segments.reach <= segments.units)
    min_size = int((cuts[segments.reach[starts]] - cuts[starts]).min())

    def size_of(part: Sample) -> int:
        return max(int(TRIMMING * part.n), min_size, tester.sandwich.fewest_rows(part))

    def pvalue(solution: Solution) -> float:
        if solution.k > 1:
            labels = solution.labels[problem.weights > 0]
            edges = np.searchsorted(labels, np.arange(solution.k + 1))
            return tester.one_more(sample, edges, size_of, TRIMMING).pvalue
        # Breaks that undo each other hide from supF(1), so the first test allows for several.
        trimming = max(size_of(sample) / sample.n, TRIMMING)
        try:
            return tester.table(sample, trimming, MOST_BREAKS, ("UDmax",))["UDmax"].pvalue
        except DataError as error:
            raise DataError(
                "k='sequential' has too few dates here to test for a break. Use k='auto'."
            ) from error

    trials, k = [], 1
    with start(problem, list(range(1, most + 1)), options) as run:
        with run.budget.stoppable():
            for k in range(1, most + 1):
                fit = run.finish(k).solution
                run.budget.spend(0)
                score = pvalue(fit) if k < most else math.nan
                trials.append(Trial(k, fit.objective, fit.bound, fit.status, score))
                if not score <= tester.alpha:
                    break
        outcome = run.finish(k)
    if len(trials) == k:
        return outcome, Choice(SEQUENTIAL, most, tuple(trials), ())
    fit = outcome.solution
    trials.append(Trial(k, fit.objective, fit.bound, fit.status, math.nan))
    return outcome, Choice(SEQUENTIAL, most, tuple(trials), tuple(range(k + 1, most + 1)))


def _screen(run: Run, penalties: dict[int, float], times: Ints) -> dict[int, float]:
    """Search each k until it is proven, or loses at a price that allows for serial correlation.

    A break in correlated noise saves more loss by chance, by the ratio of the long-run
    variance to the variance. Proving such fits optimal would take long and change nothing.
    """
    with run.budget.at_most(_SCOUTING_WORK):
        run.search.run(penalties)
    residuals = run.solution(max(penalties)).residuals * np.sqrt(run.problem.weights)
    correlation = max(whiten(residuals, times)[1], 0.0)
    ratio = (1 + correlation) / (1 - correlation)
    penalties = {k: min(penalty * ratio, 100.0) for k, penalty in penalties.items()}
    with run.budget.at_most(_SCREENING_WORK):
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
    surcharge = (clustering * sum(noise) / k - 1) * _auto(n, q, k)
    persistence = -_PERSISTENCE_PRICE * math.log(1 - max(correlation, 0.0) ** 2)
    return criterion(problem, "auto", k, float(whitened @ whitened)) + surcharge + persistence
