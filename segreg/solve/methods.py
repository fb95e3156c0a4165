"""The table of methods, and the choice among them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from segreg.errors import one_of
from segreg.problem.problem import Candidate, Problem
from segreg.search.budget import SECOND, Budget
from segreg.search.refinement import Refinement
from segreg.solve.options import Options


class Search(Protocol):
    """A method at work on one problem, for several k. It always has a fit for each."""

    @property
    def costs(self) -> Mapping[int, float]:
        """The best loss found for each k; infinite until the search has begun."""

    def run(self, penalties: Mapping[int, float]) -> None:
        """Work until each k of ``penalties`` is proven, or loses on ``log(loss) + penalty``."""

    def candidate(self, k: int) -> Candidate:
        """Return the best fit with ``k`` regimes."""


@dataclass(frozen=True)
class Method:
    """One way to solve problems.

    Attributes
    ----------
    name
        What users pass as ``method``. Several methods may share a name.
    work
        The effort that it gets when there is no time limit.
    """

    name: str
    accepts: Callable[[Problem], bool]
    start: Callable[[Problem, list[int], Budget], Search]
    work: float


METHODS = (Method("native", lambda problem: problem.loss.is_squares, Refinement, 45 * SECOND),)
"""Best first."""


def choose_method(problem: Problem, options: Options) -> Method:
    """Return the first method that has the name asked for and accepts the problem."""
    able = [method for method in METHODS if method.accepts(problem)]
    name = one_of("method", options.method, ["auto", *(method.name for method in able)])
    return next(method for method in able if name in ("auto", method.name))
