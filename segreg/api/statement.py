"""A user's arguments, checked and turned into a problem; and the way back to results."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from segreg.api.continuous import check_bounds, check_request, shared_terms
from segreg.api.panels import with_effects
from segreg.data.axis import date_columns
from segreg.data.continuous import read_continuous, with_axis_term
from segreg.data.dataset import Grid
from segreg.data.design import Design, build_design
from segreg.data.distances import read_norm
from segreg.data.effects import read_effects
from segreg.data.limits import read_restrictions, read_shared
from segreg.data.reading import default_formula, read_data
from segreg.data.segments import (
    MinSize,
    check_capacity,
    free_segments,
    known_segments,
    read_min_size,
    read_segment_size,
)
from segreg.data.spells import read_spells
from segreg.errors import OptionError, RowOrderWarning, one_of, warn, whole
from segreg.inference.cluster_count import check_rule
from segreg.inference.covariance import Estimator
from segreg.inference.selection import RULES, Choice
from segreg.kernels.arrays import Bools
from segreg.problem.catalogue import read_loss
from segreg.problem.continuous import Continuous
from segreg.problem.effects import Effects, EffectsProblem
from segreg.problem.norms import Ball, read_ball
from segreg.problem.problem import Problem, Structure
from segreg.problem.spells import Recurring, Spells
from segreg.problem.structures import Clusters, Segments
from segreg.results.base import Results
from segreg.results.clusters import ClusterResults
from segreg.results.continuous import ContinuousResults
from segreg.results.effects import EffectsResults
from segreg.results.panels import PanelResults
from segreg.results.recurring import RecurringResults
from segreg.results.segments import SegmentResults
from segreg.search.units import first_labels
from segreg.solve.options import Options
from segreg.solve.run import Outcome

MAX_CELLS = 50_000_000


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments that state a problem, as the user gave them. ``segreg.fit`` describes them."""

    data: Any
    formula: Any
    k: Any
    structure: Any
    loss: Any
    distance: Any
    along: Any
    breaks: Any
    min_size: Any
    max_k: Any
    shared: Any
    weights: Any
    group: Any
    coef_bounds: Any
    standardize: Any


@dataclass(frozen=True, eq=False)
class Statement:
    """A checked request.

    Attributes
    ----------
    k
        A number, or the rule that chooses among 1 to ``most``.
    known
        Whether the user gave the breaks.
    epsilon
        The width that the tubes must keep to, in inner units.
    """

    design: Design
    problem: Problem
    k: int | str
    most: int
    min_size: MinSize
    shared: Bools
    known: bool
    epsilon: float | None

    def number(self, reason: str) -> int:
        """Return k, which must be a number for this ``reason``: a linopy formulation."""
        if isinstance(self.problem.structure, Continuous):
            raise OptionError(
                f"structure='continuous' has no linopy formulation, which is needed {reason}. "
                "Use coef_bounds or the results' to_linopy, or else structure='segments'."
            )
        return _numeric(self.k, reason)

    def estimator(self, cov_type: object, cov_kwds: object) -> Estimator:
        """Return the covariance that the user asked for, if the fit can have one."""
        design, problem = self.design, self.problem
        clusters = isinstance(problem.structure, Clusters) and self.k != 1
        plain = problem.loss.is_squares and problem.norm is None and not clusters
        if (cov_type is not None or cov_kwds) and not plain:
            raise OptionError(
                f"cov_type={cov_type!r} holds only for least-squares segments. Leave it out."
            )
        panel = plain and not isinstance(problem.structure, Spells)
        groups = None if design.groups is None or not panel else design.groups.codes
        times, effects = design.times if design.timed else None, isinstance(problem, EffectsProblem)
        return Estimator.read(cov_type, cov_kwds, times, groups, effects=effects)

    def results(
        self,
        problem: Problem,
        outcome: Outcome,
        options: Options,
        estimator: Estimator,
        choice: Choice | None = None,
    ) -> Results:
        """Return the results of a problem, which may be this one with edits."""
        common = (self.design, problem, outcome, estimator, self.shared, options)
        if isinstance(problem.structure, Clusters):
            return ClusterResults(*common, problem.structure, choice)
        if isinstance(problem.structure, Continuous):
            return ContinuousResults(*common, problem.structure, self.min_size, choice)
        if isinstance(problem.structure, Spells):
            return RecurringResults(*common, problem.structure, self.min_size)
        segments = (problem.structure, self.min_size, choice, self.known)
        if self.design.groups is not None and problem.loss.is_squares:
            kind: Any = EffectsResults if isinstance(problem, EffectsProblem) else PanelResults
            return kind(*common, *segments, self.design.groups)
        return SegmentResults(*common, *segments)


def state(request: Request) -> Statement:
    """Check a request, and do all the work on it that needs no search."""
    ball = read_ball(request.distance)
    usual = "clusters" if ball is not None and request.k == 1 else "segments"
    structure = usual if request.structure is None else request.structure
    recurring = structure if isinstance(structure, Recurring) else None
    names = ["segments", "clusters", "continuous"]
    if structure is Recurring or str(structure).lower() == "recurring":
        raise OptionError("Recurring regimes need a limit, as in structure=segreg.Recurring(5).")
    ordered = recurring is not None or one_of("structure", structure, names) != "clusters"
    if ball is not None and ordered:
        raise OptionError(
            f"The distance {ball} needs structure='clusters'. Other structures take "
            "distance='vertical'."
        )
    k = one_of("k", request.k, RULES) if isinstance(request.k, str) else whole("k", request.k, 1)
    most, formula = whole("max_k", request.max_k, 1), default_formula(request.data, request.formula)
    frame = read_data(
        request.data, formula, along=request.along, weights=request.weights, group=request.group
    )
    design = build_design(
        frame, formula, request.along, request.weights, request.group, ordered=ordered
    )
    if continuous := structure == "continuous":
        check_request(read_loss(request.loss, len(design.y)), k, most, request.group)
        design = with_axis_term(design, frame, request.along, request.weights)
    if request.standardize not in (True, False):
        raise OptionError(f"standardize={request.standardize!r} must be True or False.")
    design = design.standardized() if request.standardize else design
    design, effects = read_effects(design, request.shared)
    design = replace(design, grid=Grid.of(request.data, frame.index))
    loss = read_loss(request.loss, len(design.y))
    epsilon = None if loss.limit is None else loss.limit / design.outer_loss(1, 1)
    fewest = epsilon is not None and k == "auto"
    if request.weights is not None and not loss.is_additive:
        raise OptionError(
            f"weights cannot go with the loss {loss.name}, which weighs rows by their rank. Use "
            "'squares', 'absolute' or a Quantile."
        )
    if not (ordered or loss.is_monotone) and request.group is not None and k != 1:
        raise OptionError(
            f"group cannot go with clusters under the loss {loss.name}, which holds each row to "
            "its own nearest cluster. Use loss='max', or leave group out."
        )
    splits: Structure
    if continuous:
        splits, min_size, k = read_continuous(design, k, request.min_size, request.breaks)
        most = splits.segments.capacity(most)
    elif recurring is not None:
        k = _numeric(k, "for recurring regimes")
        splits, min_size = read_spells(recurring, design, k, request.min_size, request.breaks)
    elif ordered:
        splits, min_size, k = _segments(request, design, effects, k)
        most = splits.capacity(most)
    else:
        splits, min_size = _clusters(request, design, 1 if isinstance(k, str) else k)
        most = min(most, len(design.y) // min_size.rows, int(splits.units(len(design.y)).max()) + 1)
    if ordered and not (fewest or (loss.is_additive and loss.power in (1, 2))):
        _numeric(k, f"with the loss {loss.name}")
    regimes = most if isinstance(k, str) else k
    if (
        not (isinstance(splits, Segments) and loss.is_squares)
        and len(design.y) * regimes > MAX_CELLS
    ):
        raise OptionError(
            f"{len(design.y):,} rows by {regimes:,} regimes is more than the {MAX_CELLS:,} that "
            "this structure and loss take. Use fewer regimes or a sample."
        )
    shared = read_shared(design, request.shared) if effects is None else effects.shared
    restrictions = None
    if isinstance(splits, Continuous):
        shared = shared_terms(design, splits, shared)
        if request.coef_bounds:
            count = _numeric(k, "with coef_bounds")
            restrictions = read_restrictions(design, count, shared & False, request.coef_bounds)
            check_bounds(design, splits, restrictions)
    elif effects is None and (shared.any() or request.coef_bounds):
        count = _numeric(k, "with shared or coef_bounds")
        if shared.all() and count > 1:
            raise OptionError(
                "shared has every term, which leaves the regimes nothing to differ in."
            )
        restrictions = read_restrictions(design, count, shared, request.coef_bounds)
    if design.axis.given and request.structure is None and k != 1:
        example = next(iter(date_columns(frame)), "date")
        message = (
            "The index holds no dates, so regimes follow the rows as given, and a sorted table "
            f"will show false breaks. Name the order, as in along={example!r}, confirm this one "
            "with structure='segments', or pass structure='clusters' if the rows have no order."
        )
        warn(RowOrderWarning(message))
    problem = Problem(
        design.x, design.y, design.weights, splits, loss, design.resolution, restrictions
    )
    if effects is not None:
        problem = with_effects(problem, design, effects, k, request.coef_bounds)
    if ball is not None:
        problem = _measured(request, design, problem, ball, regimes)
    if isinstance(splits, Clusters) and isinstance(k, str) and not fewest:
        check_rule(problem, k)
    return Statement(
        design, problem, k, most, min_size, shared, request.breaks is not None, epsilon
    )


def _measured(request: Request, design: Design, problem: Problem, ball: Ball, k: int) -> Problem:
    """Return the problem with distances in a norm."""
    if problem.loss.tilt is not None:
        raise OptionError(
            f"The loss {problem.loss.name} tells above from below, and the distance {ball} has "
            "no sign. Use loss='absolute' or distance='vertical'."
        )
    if request.shared or request.coef_bounds:
        raise OptionError(
            f"shared and coef_bounds cannot go with the distance {ball}, whose planes need not "
            "have slopes. Use distance='vertical'."
        )
    norm = read_norm(design, ball, k, standardize=request.standardize)
    shortest = 1 / norm.ball.support(np.diag(1 / norm.scales)).max()
    return replace(problem, norm=norm, resolution=problem.resolution * shortest)


def _numeric(k: int | str, reason: str) -> int:
    if isinstance(k, str):
        raise OptionError(f"k cannot be chosen {reason}. Give a number of regimes, as in k=2.")
    return k


def _segments(
    request: Request, design: Design, effects: Effects | None, k: int | str
) -> tuple[Segments, MinSize, int | str]:
    q, known = design.x.shape[1], request.breaks is not None
    min_size = read_segment_size(request.min_size, design, effects, known=known)
    if not known:
        segments = free_segments(design, min_size)
        check_capacity(segments, 1 if isinstance(k, str) else k, min_size, q)
        return segments, min_size, k
    segments = known_segments(design, request.breaks, min_size)
    if k not in ("auto", segments.units):
        raise OptionError(
            f"k={k!r} does not go with breaks, which make {segments.units} regimes. Leave k out."
        )
    return segments, min_size, segments.units


def _clusters(request: Request, design: Design, k: int) -> tuple[Clusters, MinSize]:
    (n, q), min_size = design.x.shape, read_min_size(request.min_size, design, 1)
    if request.breaks is not None or min_size.duration is not None:
        raise OptionError("Clusters have no breaks and no duration. Use structure='segments'.")
    if k * min_size.rows > n:
        remedy = f"Use k<={n // min_size.rows} or a" if n >= min_size.rows else "Use a"
        raise OptionError(
            f"k={k} regimes of at least {min_size} need {k * min_size.rows:,} rows, but there are "
            f"{n:,}. {remedy} smaller min_size."
        )
    if n < q:
        raise OptionError(f"The formula has {q} coefficients, but there are only {n} rows.")
    clusters = Clusters(min_size.rows, None if design.groups is None else design.groups.codes)
    first_labels(clusters, n, k)  # raises if the groups cannot fill k clusters
    return clusters, min_size
