"""Running a method, and handing out only checked solutions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from segreg.problem.problem import Problem, Solution
from segreg.problem.verify import verify
from segreg.search.budget import Budget
from segreg.solve.methods import Search, choose_method
from segreg.solve.options import Options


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
    method: str
    search: Search
    budget: Budget

    def solution(self, k: int) -> Solution:
        """Return the best fit so far with ``k`` regimes."""
        return verify(self.problem, self.search.candidate(k))

    def finish(self, k: int) -> Outcome:
        """Spend what is left of the budget on proving ``k`` alone."""
        self.search.run({k: 0.0})
        return Outcome(self.solution(k), self.method, None, self.budget.stopped)


@contextmanager
def start(problem: Problem, ks: list[int], options: Options) -> Iterator[Run]:
    """Set up a search for each of ``ks``."""
    method = choose_method(problem, options)
    with options.budget(method.work) as budget:
        yield Run(problem, method.name, method.start(problem, ks, budget), budget)


def solve(problem: Problem, k: int, options: Options) -> Outcome:
    """Return the best fit with ``k`` regimes that the budget allows."""
    with start(problem, [k], options) as run:
        return run.finish(k)
