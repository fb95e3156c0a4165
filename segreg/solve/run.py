"""Running a method, and handing out only checked solutions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from segreg.problem.problem import Candidate, Problem, Solution
from segreg.problem.verify import fault, verify
from segreg.search.budget import Budget
from segreg.search.refinement import Refinement
from segreg.solve.canonical import canonical
from segreg.solve.methods import Method, choose_method
from segreg.solve.options import Options
from segreg.solve.starts import Search

_MOST_ROUNDS = 1000


@dataclass(frozen=True)
class Outcome:
    """A checked solution, and how it came about.

    Attributes
    ----------
    stopped
        What cut the search short, if a clock or the user did.
    """

    solution: Solution
    method: str
    solver: str | None
    stopped: str | None


@dataclass(frozen=True)
class Run:
    """One method's search for several k, on one budget."""

    problem: Problem
    method: Method
    options: Options
    search: Search
    budget: Budget

    def solution(self, k: int, bound: float = 0.0) -> Solution:
        """Return the best fit so far with ``k`` regimes; ``bound`` is known from elsewhere."""
        candidate = self.search.candidate(k)
        if not isinstance(self.search, Refinement):  # whose fits are written that way already
            candidate = canonical(self.problem, candidate)
        return verify(self.problem, replace(candidate, bound=max(candidate.bound, bound)))

    def finish(self, k: int, bound: float = 0.0) -> Outcome:
        """Spend what is left of the budget on proving ``k`` alone."""
        self.budget.trail.clear()
        self.search.run({k: 0.0})
        solver = self.options.solver or "highs" if self.method.uses_solver else None
        solution, trail = self.solution(k, bound), self.budget.trail
        if not solution.claim.history:
            history = (*trail[:: len(trail) // _MOST_ROUNDS + 1], solution.standing)
            solution = replace(solution, claim=replace(solution.claim, history=history))
        return Outcome(solution, self.method.name, solver, self.budget.stopped)


@contextmanager
def start(problem: Problem, ks: list[int], options: Options) -> Iterator[Run]:
    """Set up a search for each of ``ks``."""
    method = choose_method(problem, max(ks), options)
    with options.budget(method.work) as budget:
        yield Run(problem, method, options, method.start(problem, ks, options, budget), budget)


def solve(problem: Problem, k: int, options: Options) -> Outcome:
    """Return the best fit with ``k`` regimes that the budget allows."""
    with start(problem, [k], options) as run:
        free = _unrestricted(run, k)
        if free is not None and not fault(problem, free):
            return Outcome(verify(problem, free), "native", None, run.budget.stopped)
        return run.finish(k, 0.0 if free is None else free.bound)


def solve_quickly(problem: Problem, k: int, options: Options) -> Solution:
    """Return a fit that a statistic compares with: no solver, and about a second of work."""
    native = choose_method(problem, k, Options())
    effort = 1.0 if problem.is_least_squares and native.name == "native" else 0.05
    method = "auto" if native.name == "native" else "heuristic"
    quick = Options(
        method, seed=options.seed, threads=options.threads, progress=False, effort=effort
    )
    with start(problem, [k], quick) as run:
        solution = run.finish(k).solution
        run.budget.heed_ctrl_c()
    return solution


def _unrestricted(run: Run, k: int) -> Candidate | None:
    """Solve the problem without its restrictions, if that is far quicker and may meet them."""
    problem, options, budget = run.problem, run.options, run.budget
    if (
        problem.restrictions is None
        or problem.restrictions.equal.any()
        or problem.edits is not None
    ):
        return None
    free = replace(problem, restrictions=None)
    method = choose_method(free, k, options)
    if method is run.method or method.name != "native":
        return None
    with budget.at_most(method.work / 3):
        search = method.start(free, [k], options, budget)
        search.run({k: 0.0})
    return canonical(free, search.candidate(k))
