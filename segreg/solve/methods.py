"""The table of methods, and the choice among them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, cast

from segreg.errors import OptionError, SolverError
from segreg.problem.continuous import Continuous
from segreg.problem.effects import EffectsProblem
from segreg.problem.problem import Candidate, Problem
from segreg.problem.spells import Spells
from segreg.problem.structures import Clusters, Segments
from segreg.search.budget import SECOND, Budget
from segreg.search.linear import is_plain_quantile
from segreg.search.refinement import Refinement
from segreg.solve.options import Options

if TYPE_CHECKING:
    from segreg.milp.methods import Attempt

SOLVER_SECONDS = 60.0
"""The time that a solver gets if the user asked for one, or edited the model, and set no limit."""

_UNASKED_SOLVER_SECONDS = 10.0
_FEW_BINARIES = 45
_MOST_OUTLIERS = 200  # with more, local search does better than the tree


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


@dataclass(frozen=True)
class Method:
    """One way to solve problems.

    Attributes
    ----------
    name
        What users pass as ``method``. Several methods may share a name.
    accepts, suits
        Whether it can solve a problem with k regimes, and whether "auto" should take it.
    work
        The effort that it gets when there is no time limit.
    """

    name: str
    accepts: Callable[[Problem, int], bool]
    start: Start
    work: float
    suits: Callable[[Problem, int], bool] = lambda problem, k: True
    uses_solver: bool = False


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


def _each(solve: Solve) -> Start:
    return lambda problem, ks, options, budget: _OneAtATime(
        lambda k: solve(problem, k, options, budget), problem
    )


def _quantile_segments(problem: Problem, ks: list[int], options: Options, budget: Budget) -> Search:
    from segreg.search.levels import quantile_search

    return quantile_search(problem, ks, budget)


def _one_regime(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    from segreg.search.branching import one_regime

    return one_regime(problem, budget)


def _one_plane(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    from segreg.search.orthogonal import one_plane

    return one_plane(problem, budget)


def _branch_on_breaks(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    from segreg.search.branching import branch_on_breaks
    from segreg.search.local import LocalSearch

    start = LocalSearch(problem, k, budget, options.seed).run(
        min(budget.work / 4, 2 * SECOND), 5 * k
    )
    return branch_on_breaks(problem, start, budget)


def _knots(problem: Problem, ks: list[int], options: Options, budget: Budget) -> Search:
    from segreg.search.knots import KnotSearch

    return KnotSearch(problem, ks, budget, options.seed)


def _ordered_segments(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    from segreg.search.ordered import ordered_segments

    return ordered_segments(problem, k, budget, options.seed)


def _has_ordered_segments(problem: Problem, k: int) -> bool:
    """Return whether to search them natively: not where only a solver has a proof in reach."""
    if not (_has_segments(problem) and problem.is_free):
        return False
    if problem.loss.is_convex or not problem.loss.is_monotone:
        return False
    from segreg.search.ordered import has_proof

    return has_proof(problem, k) or not _is_small(problem, k)


def _tubes(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    from segreg.search.tubes import narrowest_tubes

    return narrowest_tubes(problem, k, budget, options.seed)


def _clusters(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    from segreg.search.proofs import best_clusters

    return best_clusters(problem, k, budget, options.seed)


def _can_prove_clusters(problem: Problem, k: int) -> bool:
    if _has_segments(problem) and (k > 1 or problem.loss.is_convex):
        return False
    from segreg.search.proofs import can_prove

    return can_prove(problem, k)


def _has_proof_in_reach(problem: Problem, k: int) -> bool:
    from segreg.search.proofs import is_in_reach

    return is_in_reach(problem, k, has_rival=_is_small(problem, k))


def _tubes_in_time(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    from segreg.search.tube_segments import narrowest_segments

    return narrowest_segments(problem, k, budget)


def _recurring(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    from segreg.solve.recurring import best_spells

    return best_spells(problem, k, options, budget)


def _local_search(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    from segreg.search.local import LocalSearch

    best = LocalSearch(problem, k, budget, options.seed).run(budget.work, 100 * k)
    if best.value == math.inf:
        raise SolverError(
            "Local search found no fit that meets the constraints. Try method='milp'."
        )
    return Candidate(best.labels, best.coef, 0.0)


def _attempt(problem: Problem, k: int, options: Options, budget: Budget) -> "Attempt":
    from segreg.milp.methods import Attempt
    from segreg.milp.solvers import Solver

    solver = Solver(options.solver or "highs", options.solver_options or {}, options.seed)
    asked = options.method != "auto" or options.solver is not None or problem.edits is not None
    return Attempt(problem, k, solver, budget, SOLVER_SECONDS if asked else _UNASKED_SOLVER_SECONDS)


def _columns(problem: Problem, k: int, options: Options, budget: Budget) -> Candidate:
    from segreg.milp.columns import generate_columns

    if options.solver is None and not options.solver_options:
        return generate_columns(problem, k, budget, options.seed)
    from segreg.milp.solvers import Solver

    solver = Solver(options.solver or "highs", options.solver_options or {}, options.seed)
    return generate_columns(problem, k, budget, options.seed, solver, SOLVER_SECONDS)


def _has_columns(problem: Problem, k: int) -> bool:
    loss, norm = problem.loss, problem.norm
    free = problem.restrictions is None and problem.edits is None
    measured = norm is None or (norm.corners is not None and loss.is_additive)
    priced = loss.is_convex and loss.power in (1, 2)
    return isinstance(problem.structure, Clusters) and free and measured and priced


def _is_small(problem: Problem, k: int) -> bool:
    """Return whether a solver is likely to prove the full model within seconds."""
    loss, norm = problem.loss, problem.norm
    if norm is not None and (norm.corners is None or len(norm.corners) > 8):
        return norm.corners is None and loss.is_monotone and len(problem.y) * k <= 20
    choices = (k - 1) * (not isinstance(problem.structure, Segments)) + (k > 1) / 4
    choices += sum(band.dropped > 0 for band in loss.bands) + k * (not loss.is_monotone)
    return len(problem.y) * choices * (1 if loss.power == 1 else 2) <= _FEW_BINARIES


def _has_segments(problem: Problem) -> bool:
    return isinstance(problem.structure, Segments)


def _has_knots(problem: Problem) -> bool:
    return isinstance(problem.structure, Continuous)


def _is_convex(problem: Problem) -> bool:
    return problem.edits is None and problem.norm is None and problem.loss.is_convex


def _has_tubes(problem: Problem, k: int) -> bool:
    if isinstance(problem.structure, Clusters) and problem.structure.groups is not None:
        return False
    if problem.norm is not None and problem.norm.corners is None:
        return False
    return problem.loss.outliers is not None and not (problem.edits and problem.edits.is_whole)


METHODS = (
    Method("native", lambda problem, k: _has_knots(problem), _knots, 15 * SECOND),
    Method(
        "native",
        lambda problem, k: _has_segments(problem) and problem.is_least_squares,
        lambda problem, ks, options, budget: Refinement(problem, ks, budget),
        45 * SECOND,
    ),
    Method(
        "native", lambda problem, k: k == 1 and _is_convex(problem), _each(_one_regime), 30 * SECOND
    ),
    Method(
        "native",
        lambda problem, k: _has_segments(problem) and is_plain_quantile(problem),
        _quantile_segments,
        45 * SECOND,
    ),
    Method(
        "native",
        lambda problem, k: (
            k == 1 and problem.norm is not None and problem.edits is None and problem.loss.is_convex
        ),
        _each(_one_plane),
        8 * SECOND,
    ),
    Method(
        "native",
        lambda problem, k: (
            _has_segments(problem) and problem.is_free and problem.loss.outliers == 0
        ),
        _each(_tubes_in_time),
        25 * SECOND,
    ),
    Method(
        "native",
        lambda problem, k: (
            problem.has_plain_clusters and problem.is_free and problem.loss.outliers is not None
        ),
        _each(_tubes),
        10 * SECOND,
        suits=lambda problem, k: (problem.loss.outliers or 0) <= _MOST_OUTLIERS,
    ),
    Method(
        "native",
        lambda problem, k: _has_segments(problem) and _is_convex(problem),
        _each(_branch_on_breaks),
        25 * SECOND,
    ),
    Method("native", _can_prove_clusters, _each(_clusters), 7 * SECOND, suits=_has_proof_in_reach),
    Method("native", _has_ordered_segments, _each(_ordered_segments), 12 * SECOND),
    Method(
        "native",
        lambda problem, k: isinstance(problem.structure, Spells) and problem.edits is None,
        _each(_recurring),
        5 * SECOND,
        suits=lambda problem, k: problem.loss.is_squares or not _is_small(problem, k),
    ),
    Method(
        "column_generation",
        _has_columns,
        _each(_columns),
        7 * SECOND,
        suits=lambda problem, k: False,
    ),
    Method(
        "column_generation",
        _has_columns,
        _each(_columns),
        math.inf,
        suits=lambda problem, k: False,
        uses_solver=True,
    ),
    Method(
        "row_generation",
        _has_tubes,
        _each(lambda *arguments: _attempt(*arguments).row_generation()),
        math.inf,
        suits=lambda problem, k: (problem.loss.outliers or 0) <= 3 and not _has_segments(problem),
        uses_solver=True,
    ),
    Method(
        "milp",
        lambda problem, k: True,
        _each(lambda *arguments: _attempt(*arguments).full_model()),
        math.inf,
        suits=_is_small,
        uses_solver=True,
    ),
    Method("heuristic", lambda problem, k: problem.edits is None, _each(_local_search), 4 * SECOND),
)
"""Best first."""


def _with_effects(problem: Problem, ks: list[int], options: Options, budget: Budget) -> Search:
    from segreg.search.effects import EffectsSearch

    return EffectsSearch(cast(EffectsProblem, problem), ks, budget)


_ABSORBING = Method("native", lambda problem, k: True, _with_effects, 25 * SECOND)

NAMES = ("auto", *dict.fromkeys(method.name for method in METHODS))


def choose_method(problem: Problem, k: int, options: Options) -> Method:
    """Return the first method that the options allow and that takes the problem."""
    if isinstance(problem, EffectsProblem):
        if options.method in ("auto", "native") and not (options.solver or options.solver_options):
            return _ABSORBING
        raise OptionError("Entity effects need method='native', and take no solver.")
    able = [method for method in METHODS if method.accepts(problem, k)]
    wants_solver = options.solver is not None or bool(options.solver_options)
    if _has_knots(problem):  # the general methods know nothing of continuity
        if wants_solver or options.method not in ("auto", "native"):
            raise OptionError("A continuous fit has only method='native', which uses no solver.")
        return able[0]
    allowed = [method for method in able if method.uses_solver or not wants_solver]
    if options.method == "auto":
        suited = [method for method in allowed if method.suits(problem, k)]
        return suited[0] if suited else allowed[-1]
    for method in allowed:
        if method.name == options.method:
            return method
    nearest = choose_method(problem, k, replace(options, method="auto")).name
    if any(method.name == options.method for method in able):
        raise OptionError(
            f"method={options.method!r} uses no solver. Drop solver, or use method={nearest!r}."
        )
    edited = "" if problem.edits is None else " in an edited model"
    limited = " with constraints" * (problem.restrictions is not None and not edited)
    raise OptionError(
        f"method={options.method!r} cannot fit {type(problem.structure).__name__.lower()} under "
        f"the loss {problem.loss.name}{limited}{edited}. Use method={nearest!r}."
    )
