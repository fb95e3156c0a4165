"""The table of methods, and the choice among them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from segreg.errors import OptionError, one_of
from segreg.problem.continuous import Continuous
from segreg.problem.effects import EffectsProblem
from segreg.problem.problem import Problem
from segreg.problem.spells import Spells
from segreg.problem.structures import Clusters, Segments
from segreg.search.budget import SECOND
from segreg.search.clouds import has_room
from segreg.search.linear import is_plain_quantile
from segreg.search.refinement import Refinement
from segreg.solve import starts
from segreg.solve.options import Options

_FEW_BINARIES = 45
_MOST_OUTLIERS = 200  # with more, local search does better than the tree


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
    alone_for
        What its problems are called, if no other method knows their rules.
    """

    name: str
    accepts: Callable[[Problem, int], bool]
    start: starts.Start
    work: float
    suits: Callable[[Problem, int], bool] = lambda problem, k: True
    uses_solver: bool = False
    alone_for: str | None = None


def _has_ordered_segments(problem: Problem, k: int) -> bool:
    """Return whether to search them natively: not where only a solver has a proof in reach."""
    if not (_has_segments(problem) and problem.is_free):
        return False
    if problem.loss.is_convex or not problem.loss.is_monotone:
        return False
    from segreg.search.ordered import has_proof

    return has_proof(problem, k) or not _is_small(problem, k)


def _can_prove_clusters(problem: Problem, k: int) -> bool:
    if _has_segments(problem) and (k > 1 or problem.loss.is_convex):
        return False
    from segreg.search.proofs import can_prove

    return can_prove(problem, k)


def _has_proof_in_reach(problem: Problem, k: int) -> bool:
    from segreg.search.proofs import is_in_reach

    return is_in_reach(problem, k, has_rival=_is_small(problem, k))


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
    if not loss.is_convex:
        choices += sum(band.dropped > 0 for band in loss.bands) + k * (not loss.is_monotone)
    return len(problem.y) * choices * (1 if loss.power == 1 else 2) <= _FEW_BINARIES


def _has_segments(problem: Problem) -> bool:
    return isinstance(problem.structure, Segments)


def _suits_columns(problem: Problem, k: int) -> bool:
    """Return whether pricing beats the trees, whose work grows exponentially with k."""
    structure, (n, q) = problem.structure, problem.x.shape
    if not (isinstance(structure, Clusters) and problem.loss.is_additive and problem.norm is None):
        return False
    few = problem.loss.is_squares and (structure.units(n).max() + 1) * math.log2(k) <= 100
    return k * q >= 8 and n <= {2: 200, 3: 60}.get(q, 0) and not few


def _is_convex(problem: Problem) -> bool:
    return problem.edits is None and problem.norm is None and problem.loss.is_convex


def _has_plain_tubes(problem: Problem, k: int) -> bool:
    """Return whether the tree on tubes takes a problem; a norm needs a copy of it per view."""
    free = problem.restrictions is None and problem.edits is None
    if not (free and problem.has_plain_clusters and problem.loss.outliers is not None):
        return False
    if (norm := problem.norm) is None:
        return True
    cube = 2 ** len(norm.scales)  # a round ball starts from half as many, and needs room for cuts
    return has_room(problem, cube if norm.corners is None else len(norm.corners))


def _has_few_outliers(problem: Problem, k: int) -> bool:
    return (problem.loss.outliers or 0) <= _MOST_OUTLIERS


def _has_tubes(problem: Problem, k: int) -> bool:
    if isinstance(problem.structure, Clusters) and problem.structure.groups is not None:
        return False
    whole = problem.edits is not None and problem.edits.is_whole
    return problem.loss.outliers is not None and not (whole or problem.has_round_norm)


METHODS = (
    Method(
        "native",
        lambda problem, k: isinstance(problem.structure, Continuous),
        starts.knots,
        15 * SECOND,
        alone_for="A continuous fit",
    ),
    Method(
        "native",
        lambda problem, k: isinstance(problem, EffectsProblem),
        starts.with_effects,
        25 * SECOND,
        alone_for="A panel with entity effects",
    ),
    Method(
        "native",
        lambda problem, k: _has_segments(problem) and problem.is_least_squares,
        lambda problem, ks, options, budget: Refinement(problem, ks, budget),
        45 * SECOND,
    ),
    Method(
        "native",
        lambda problem, k: k == 1 and _is_convex(problem),
        starts.each(starts.single_fit),
        30 * SECOND,
    ),
    Method(
        "native",
        lambda problem, k: _has_segments(problem) and is_plain_quantile(problem),
        starts.quantile_segments,
        45 * SECOND,
    ),
    Method(
        "native",
        lambda problem, k: (
            k == 1 and problem.norm is not None and problem.edits is None and problem.loss.is_convex
        ),
        starts.each(starts.single_plane),
        8 * SECOND,
    ),
    Method(
        "native",
        lambda problem, k: (
            _has_segments(problem) and problem.is_free and problem.loss.outliers == 0
        ),
        starts.each(starts.tubes_in_time),
        25 * SECOND,
    ),
    Method(
        "native",
        _has_plain_tubes,
        starts.each(starts.tubes),
        10 * SECOND,
        suits=_has_few_outliers,
    ),
    Method(
        "native",
        lambda problem, k: _has_segments(problem) and _is_convex(problem),
        starts.each(starts.branching),
        25 * SECOND,
    ),
    Method(
        "column_generation",
        _has_columns,
        starts.each(starts.columns),
        7 * SECOND,
        suits=_suits_columns,
    ),
    Method(
        "native",
        _can_prove_clusters,
        starts.each(starts.clusters),
        7 * SECOND,
        suits=_has_proof_in_reach,
    ),
    Method("native", _has_ordered_segments, starts.each(starts.ranked_segments), 12 * SECOND),
    Method(
        "native",
        lambda problem, k: isinstance(problem.structure, Spells) and problem.edits is None,
        starts.each(starts.recurring),
        5 * SECOND,
        suits=lambda problem, k: problem.loss.is_squares or not _is_small(problem, k),
    ),
    Method(
        "column_generation",
        _has_columns,
        starts.each(starts.columns),
        math.inf,
        suits=lambda problem, k: False,
        uses_solver=True,
    ),
    Method(
        "row_generation",
        _has_tubes,
        starts.each(lambda *arguments: starts.attempt(*arguments).row_generation()),
        math.inf,
        suits=lambda problem, k: (problem.loss.outliers or 0) <= 3 and not _has_segments(problem),
        uses_solver=True,
    ),
    Method(
        "milp",
        lambda problem, k: True,
        starts.each(lambda *arguments: starts.attempt(*arguments).full_model()),
        math.inf,
        suits=_is_small,
        uses_solver=True,
    ),
    Method(
        "heuristic",
        lambda problem, k: problem.edits is None,
        starts.each(starts.local_search),
        4 * SECOND,
    ),
)
"""Best first."""


NAMES = ("auto", *dict.fromkeys(method.name for method in METHODS))


def choose_method(problem: Problem, k: int, options: Options) -> Method:
    """Return the first method that the options allow and that takes the problem."""
    one_of("method", options.method, NAMES)
    wants_solver, able = options.wants_solver, []
    for method in (each for each in METHODS if each.accepts(problem, k)):
        able.append(method)
        named = (
            method.suits(problem, k) if options.method == "auto" else method.name == options.method
        )
        if named and (method.uses_solver or not wants_solver):
            return method
        if method.alone_for:
            raise OptionError(f"{method.alone_for} has only method='native', which uses no solver.")
    if options.method == "auto":
        return [method for method in able if method.uses_solver or not wants_solver][-1]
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
