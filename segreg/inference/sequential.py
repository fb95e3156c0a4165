"""The choice of the number of regimes by one test after another."""

import math

import numpy as np

from segreg.errors import DataError, OptionError
from segreg.inference.break_tests import MOST_BREAKS, QUICK_WORK, TRIMMING, Tester
from segreg.inference.criteria import SEQUENTIAL, Choice, Trial
from segreg.inference.sample import Sample
from segreg.inference.sandwich import Sandwich
from segreg.kernels.arrays import Ints
from segreg.problem.problem import Problem, Solution
from segreg.problem.structures import Segments
from segreg.solve.options import Options
from segreg.solve.run import Outcome, start


def choose_by_tests(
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
                trials.append(Trial.of(fit, score))
                if not score <= tester.alpha:
                    break
        outcome = run.finish(k)
    if len(trials) == k:
        return outcome, Choice(SEQUENTIAL, most, tuple(trials), ())
    fit = outcome.solution
    trials.append(Trial.of(fit, math.nan))
    return outcome, Choice(SEQUENTIAL, most, tuple(trials), tuple(range(k + 1, most + 1)))
