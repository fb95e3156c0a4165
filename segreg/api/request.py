"""A user's arguments, checked and turned into a statement."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from segreg.api.continuous import check_bounds, check_request, shared_terms
from segreg.api.panels import with_effects
from segreg.api.statement import Statement, numeric
from segreg.data.clock import date_columns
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
from segreg.inference.criteria import RULES
from segreg.kernels.arrays import Bools
from segreg.problem.catalogue import read_loss
from segreg.problem.continuous import Continuous
from segreg.problem.effects import Effects
from segreg.problem.losses import Loss
from segreg.problem.norms import Ball, read_ball
from segreg.problem.problem import Problem, Structure
from segreg.problem.restrictions import Restrictions
from segreg.problem.spells import Recurring
from segreg.problem.structures import Clusters, Segments
from segreg.search.units import first_labels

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


def state(request: Request) -> Statement:
    """Check a request, and do all the work on it that needs no search."""
    ball = read_ball(request.distance)
    kind = _kind(request, ball)
    k = one_of("k", request.k, RULES) if isinstance(request.k, str) else whole("k", request.k, 1)
    most = whole("max_k", request.max_k, 1)
    frame, design, effects = _read_rows(request, kind, k, most)
    loss = _read_loss(request, design, kind, k)
    splits, min_size, k, most = _read_splits(request, kind, design, effects, k, most)
    epsilon = None if loss.limit is None else loss.limit / design.outer_loss(1, 1)
    by_rule = isinstance(k, str) and not (k == "auto" and epsilon is not None)
    if by_rule and kind != "clusters" and not loss.is_classical:
        numeric(k, f"with the loss {loss.name}")
    rows, regimes = len(design.y), most if isinstance(k, str) else k
    if rows * regimes > MAX_CELLS and not (isinstance(splits, Segments) and loss.is_squares):
        raise OptionError(
            f"{rows:,} rows by {regimes:,} regimes is more than the {MAX_CELLS:,} that "
            "this structure and loss take. Use fewer regimes or a sample."
        )
    shared, limits = _read_limits(request, design, effects, splits, k)
    if design.axis.given and request.structure is None and k != 1:
        _warn_of_order(frame)
    problem = Problem(design.x, design.y, design.weights, splits, loss, design.resolution, limits)
    if effects is not None:
        problem = with_effects(problem, design, effects, k, request.coef_bounds)
    if ball is not None:
        problem = _measured(request, design, problem, ball, regimes)
    if by_rule and kind == "clusters":
        check_rule(problem, str(k))
    known = request.breaks is not None
    return Statement(design, problem, k, most, min_size, shared, known, epsilon)


def _kind(request: Request, ball: Ball | None) -> str | Recurring:
    """Return the structure that the user named, or the one that goes without saying."""
    usual = "clusters" if ball is not None and request.k == 1 else "segments"
    kind = usual if request.structure is None else request.structure
    if kind is Recurring or str(kind).lower() == "recurring":
        raise OptionError("Recurring regimes need a limit, as in structure=segreg.Recurring(5).")
    if not isinstance(kind, Recurring):
        kind = one_of("structure", kind, ["segments", "clusters", "continuous"])
    if ball is not None and kind != "clusters":
        raise OptionError(
            f"The distance {ball} needs structure='clusters'. Other structures take "
            "distance='vertical'."
        )
    return kind


def _read_rows(
    request: Request, kind: str | Recurring, k: int | str, most: int
) -> tuple[pd.DataFrame, Design, Effects | None]:
    along, weights, group = request.along, request.weights, request.group
    formula = default_formula(request.data, request.formula)
    frame = read_data(request.data, formula, along=along, weights=weights, group=group)
    design = build_design(frame, formula, along, weights, group, ordered=kind != "clusters")
    if kind == "continuous":
        check_request(read_loss(request.loss, len(design.y)), k, most, group)
        design = with_axis_term(design, frame, along, weights)
    if request.standardize not in (True, False):
        raise OptionError(f"standardize={request.standardize!r} must be True or False.")
    design = design.standardized() if request.standardize else design
    design, effects = read_effects(design, request.shared)
    return frame, replace(design, grid=Grid.of(request.data, frame.index)), effects


def _read_loss(request: Request, design: Design, kind: str | Recurring, k: int | str) -> Loss:
    loss = read_loss(request.loss, len(design.y))
    if request.weights is not None and not loss.is_additive:
        raise OptionError(
            f"weights cannot go with the loss {loss.name}, which weighs rows by their rank. Use "
            "'squares', 'absolute' or a Quantile."
        )
    if kind == "clusters" and not loss.is_monotone and request.group is not None and k != 1:
        raise OptionError(
            f"group cannot go with clusters under the loss {loss.name}, which holds each row to "
            "its own nearest cluster. Use loss='max', or leave group out."
        )
    return loss


def _read_splits(
    request: Request,
    kind: str | Recurring,
    design: Design,
    effects: Effects | None,
    k: int | str,
    most: int,
) -> tuple[Structure, MinSize, int | str, int]:
    """Return the allowed splits, and k and the most regimes as they leave them."""
    size, breaks, rows = request.min_size, request.breaks, len(design.y)
    if isinstance(kind, Recurring):
        k = numeric(k, "for recurring regimes")
        return *read_spells(kind, design, k, size, breaks), k, most
    if kind == "continuous":
        curve, min_size, k = read_continuous(design, k, size, breaks)
        return curve, min_size, k, curve.segments.capacity(most)
    if kind == "segments":
        segments, min_size, k = _segments(request, design, effects, k)
        return segments, min_size, k, segments.capacity(most)
    clusters, min_size = _clusters(request, design, 1 if isinstance(k, str) else k)
    units = int(clusters.units(rows).max()) + 1
    return clusters, min_size, k, min(most, rows // min_size.rows, units)


def _read_limits(
    request: Request, design: Design, effects: Effects | None, splits: Structure, k: int | str
) -> tuple[Bools, Restrictions | None]:
    """Return which terms are shared, and the restrictions that the search must keep to."""
    if effects is not None:  # which know their shared terms themselves
        return effects.shared, None
    shared, bounds = read_shared(design, request.shared), request.coef_bounds
    if isinstance(splits, Continuous):
        shared = shared_terms(design, splits, shared)
        if not bounds:
            return shared, None
        limits = read_restrictions(design, numeric(k, "with coef_bounds"), shared & False, bounds)
        check_bounds(design, splits, limits)
        return shared, limits
    if not (shared.any() or bounds):
        return shared, None
    count = numeric(k, "with shared or coef_bounds")
    if shared.all() and count > 1:
        raise OptionError("shared has every term, which leaves the regimes nothing to differ in.")
    return shared, read_restrictions(design, count, shared, bounds)


def _warn_of_order(frame: pd.DataFrame) -> None:
    example = next(iter(date_columns(frame)), "date")
    message = (
        "The index holds no dates, so regimes follow the rows as given, and a sorted table "
        f"will show false breaks. Name the order, as in along={example!r}, confirm this one "
        "with structure='segments', or pass structure='clusters' if the rows have no order."
    )
    warn(RowOrderWarning(message))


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
