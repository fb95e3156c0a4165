"""How each method is started. A search's modules and kernels load only when it is."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, cast

from segreg.errors import SolverError
from segreg.problem.effects import EffectsProblem
from segreg.problem.problem import Candidate, Problem
from segreg.problem.verify import verify
from segreg.search.budget import SECOND, Budget
from segreg.solve.options import Options

if TYPE_CHECKING:
    from segreg.milp.methods import Attempt
    from segreg.milp.solvers.named import Solver

SOLVER_SECONDS = 60.0
"""The time that a solver gets if the user asked for one, or edited the model, and set no limit."""

_UNASKED_SOLVER_SECONDS = 10.0


class Search(Protocol):
    """A method at work on one problem, for several k."""

    @property
    def costs(self) -> Mapping[int, float]:
        """The best loss found for each k; infinite until the search has begun."""

    def run(self, penalties: Mapping[int, float]) -> None:
        """Work until each k of ``penalties`` is proven, or loses on ``log(loss) + penalty``."""

    def candidate(self, k: int) -> Candidate:
        """Return the best fit with ``k`` regimes."""


Start = Callable[[Problem, list[int], Options, Budget], Search]
Solve = Callable[[Problem, int, Options, Budget], Candidate]


@dataclass
class _OneAtATime:
    """The search of a method that solves each k on its own."""

    solve: Callable[[int], Candidate]
    problem: Problem
    found: dict[int, Candidate] = field(default_factory=dict)

    @property
    def costs(self) -> Mapping[int, float]:
        return {k: self.problem.value(fit.labels, fit.coef) for k, fit in self.found.items()}

    def run(self, penalties: Mapping[int, float]) -> None:
        for k in penalties:
            self.candidate(k)

    def candidate(self, k: int) -> Candidate:
        if k not in self.found:
            self.found[k] = self.solve(k)
        return self.found[k]


def each(solve: Solve) -> Start:
    """Return the start of a method that solves each k on its own."""
    return lambda problem, ks, options, budget: _OneAtATime(
        lambda k: solve(problem, k, options, budget), problem
    )


def quantile_segments(problem: Problem, ks: list[int], options: Options, budget: Budget) -> Search:
    """Refine segments under a quantile loss."""
    from segreg.search.levels import quantile_search

    return quantile_search(problem, ks, budget)


def single_fit(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    """Fit one regime under a convex loss."""
    from segreg.search.branching import one_regime

    return one_regime(problem, budget)


def single_plane(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    """Fit one plane under a convex loss and a norm."""
    from segreg.search.orthogonal import one_plane

    return one_plane(problem, budget)


def branching(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    """Branch on the breaks, from a start by local search."""
    from segreg.search.branching import branch_on_breaks
    from segreg.search.local import LocalSearch

    start = LocalSearch(problem, k, budget, options.seed).run(
        min(budget.work / 4, 2 * SECOND), 5 * k
    )
    return branch_on_breaks(problem, start, budget)


def knots(problem: Problem, ks: list[int], options: Options, budget: Budget) -> Search:
    """Search for the knots of a continuous fit."""
    from segreg.search.knots import KnotSearch

    return KnotSearch(problem, ks, budget, options.seed)


def ranked_segments(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    """Search for segments under weights that fall somewhere."""
    from segreg.search.ordered import ordered_segments

    return ordered_segments(problem, k, budget, options.seed)


def tubes(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    """Search for the narrowest clusters; the other trees may prove what that leaves open."""
    from segreg.search.proofs import best_clusters, is_in_reach
    from segreg.search.round_tubes import narrowest_round_tubes
    from segreg.search.tubes import narrowest_tubes

    narrowest = narrowest_round_tubes if problem.has_round_norm else narrowest_tubes
    found = narrowest(problem, k, budget, options.seed)
    checked = verify(problem, found)
    settled = checked.gap <= budget.gap or found.bound >= budget.cutoff
    if (
        settled
        or budget.stopped
        or budget.work < SECOND
        or not is_in_reach(problem, k, has_rival=False)
    ):
        return found
    with budget.at_most(0.6 * budget.work):
        other = best_clusters(problem, k, budget, options.seed)
    best = other if problem.value(other.labels, other.coef) < checked.objective else found
    return replace(best, bound=max(found.bound, other.bound))


def clusters(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    """Prove clusters by the trees on rows and on planes."""
    from segreg.search.proofs import best_clusters

    return best_clusters(problem, k, budget, options.seed)


def tubes_in_time(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    """Search for the narrowest segments."""
    from segreg.search.tube_segments import narrowest_segments

    return narrowest_segments(problem, k, budget)


def recurring(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    """Search for recurring regimes."""
    from segreg.solve.recurring import best_spells

    return best_spells(problem, k, options, budget)


def local_search(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    """Search with no bound."""
    from segreg.search.local import LocalSearch

    best = LocalSearch(problem, k, budget, options.seed).run(budget.work, 100 * k)
    if best.value == math.inf:
        raise SolverError(
            "Local search found no fit that meets the constraints. Try method='milp'."
        )
    return Candidate(best.labels, best.coef, 0.0)


def attempt(problem: Problem, k: int, options: Options, budget: Budget) -> "Attempt":
    """Prepare the methods that hand a formulation to a solver."""
    from segreg.milp.methods import Attempt

    asked = options.method != "auto" or options.solver is not None or problem.edits is not None
    seconds = SOLVER_SECONDS if asked else _UNASKED_SOLVER_SECONDS
    return Attempt(problem, k, _solver(options), budget, seconds)


def columns(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    """Generate columns, priced natively unless a solver is named."""
    from segreg.milp.columns import generate_columns

    if not options.wants_solver:
        return generate_columns(problem, k, budget, options.seed)
    return generate_columns(problem, k, budget, options.seed, _solver(options), SOLVER_SECONDS)


def _solver(options: Options) -> "Solver":
    from segreg.milp.solvers.named import Solver

    return Solver(options.solver or "highs", options.solver_options or {}, options.seed)


def with_effects(problem: Problem, ks: list[int], options: Options, budget: Budget) -> Search:
    """Search for the breaks of a panel with entity effects."""
    from segreg.search.effects import EffectsSearch

    return EffectsSearch(cast(EffectsProblem, problem), ks, budget)
