"""Solving one formulation: starts, tangent cuts, a box that grows, and exact final points."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segreg.errors import InfeasibleError, OptionError, SolverError
from segreg.kernels.arrays import Floats, Ints
from segreg.milp.box import allowed_radius
from segreg.milp.formulation import Formulation
from segreg.milp.loading import load
from segreg.milp.program import Program, Rows
from segreg.milp.solvers.calls import Hint
from segreg.milp.solvers.highs import add_highs_rows, load_highs, run_highs
from segreg.milp.solvers.named import Solver
from segreg.milp.writer import labels_of
from segreg.problem.problem import Box, Problem
from segreg.search.budget import Budget
from segreg.search.local import Fit

_GAP = 2e-7
_WIDEST = 1e6
_GRACE_SECONDS = 0.5  # for making a point exact after the time is up
_NO_HINT: Hint = (np.zeros(0, np.int64), np.zeros(0))


class Found(NamedTuple):
    """What solving a formulation gave.

    Attributes
    ----------
    variables
        The best point, by linopy label; None if there is none.
    bound
        On the loss, in the problem's units.
    """

    variables: Floats | None
    bound: float
    box: Box | None
    notes: tuple[str, ...]


def loss_bound(
    formulation: Formulation, values: Floats, bound: float
) -> tuple[float, tuple[str, ...]]:
    """Turn a bound on the objective of a formulation's model into one on its loss."""
    objective = formulation.writer.model.objective
    weight, rest = formulation.share(objective.expression, np.nan_to_num(values))
    if weight * (-1 if objective.sense == "max" else 1) <= 0:
        return 0.0, (
            "The model's objective does not minimise the loss, so there is no bound on it.",
        )
    unit = (formulation.size * formulation.planes.share) ** formulation.problem.loss.power
    note = (
        "The model's objective has other terms, which pull on the coefficients. The status and "
        "the bound hold among the solutions that are no worse in those terms."
    )
    return (bound - (rest or 0.0)) / weight * unit, (note,) * (rest is not None)


class Master:
    """One formulation, whose model has its objective, in the hands of one solver."""

    def __init__(
        self, formulation: Formulation, solver: Solver, budget: Budget, seconds: float
    ) -> None:
        self._formulation, self._solver, self._budget = formulation, solver, budget
        self._default_seconds = seconds
        self._loaded = load(
            formulation.writer.model, formulation.writer.ledger, formulation.stretch
        )
        program, self._slopes = (
            self._loaded.program,
            self._loaded.columns[labels_of(formulation.coef)],
        )
        if not solver.is_general:
            if (linear := program.linearised()) is None:
                raise OptionError(
                    f"solver={solver.name!r} takes no objective with integers and products of "
                    "variables. Use solver='scip' or 'gurobi'."
                )
            program = linear
        self._program = program
        self._best: Floats | None = None
        big_m = (program.rows.switch >= 0).any() and not solver.is_general
        self._factor = 1.0 if big_m else math.inf

    def solve(self, start: Fit, *, symmetric: bool, edited: bool) -> Found:
        """Return the best point and a bound, from a start that may break the user's edits."""
        formulation, labels, coef = self._formulation, start.labels, start.coef
        if symmetric:
            labels, coef = self._break_symmetry(labels, coef)
        hint, slopes = map(self._columns, formulation.hint(labels, coef))
        slopes = slopes[0], slopes[1] / formulation.stretch
        self._cover(slopes[1])
        bound, reach = -math.inf, 1.0
        with self._budget.stoppable():
            if edited or len(self._program.values):
                self._complete(hint, slopes)
            while self._seconds > 0:
                factor = self._factor
                answer = self._solver.solve(
                    self._program.widened(factor),
                    self._hint(hint),
                    self._seconds,
                    self._gap,
                    self._budget,
                )
                if answer.bound == math.inf and self._best is None:
                    self._widen_or_refuse()
                    continue
                if answer.x is None and answer.finished and answer.bound < 0:
                    cuts = _steeper(self._program, reach := 10 * reach)
                    self._program = replace(self._program, rows=self._program.rows + cuts)
                    continue
                cut = answer.x is not None and self._take(answer.x)
                bound = max(bound, answer.bound if answer.bound < math.inf else -math.inf)
                if self._factor != factor:
                    bound = -math.inf
                elif not (cut and answer.finished) or self._is_closed(bound):
                    break
        if self._seconds == 0 and not self._is_closed(bound):
            self._budget.stopped = self._budget.stopped or "the time limit"
        return self._found(bound)

    @property
    def _seconds(self) -> float:
        return self._budget.seconds(self._default_seconds)

    @property
    def _gap(self) -> float:
        return max(self._budget.gap, _GAP)

    def _columns(self, hint: tuple[Ints, Floats]) -> Hint:
        return self._loaded.columns[hint[0]], hint[1]

    def _hint(self, start: Hint) -> Hint:
        if self._best is None:
            return start
        columns = np.flatnonzero(self._program.integer)
        return columns, self._best[columns]

    def _is_closed(self, bound: float) -> bool:
        value = math.inf if self._best is None else self._program.value(self._best)
        return value - bound <= 2.5 * self._gap * abs(value) + 1e-12 < math.inf

    def _break_symmetry(self, labels: Ints, coef: Floats) -> tuple[Ints, Floats]:
        """Order the regimes by their first rows, so that row i is in none above i."""
        formulation, k = self._formulation, len(coef)
        order = np.array(list(dict.fromkeys([*labels[formulation.assigned].tolist(), *range(k)])))
        variables = labels_of(formulation.assign).reshape(-1, k)[: k - 1]
        banned = self._loaded.columns[variables[np.triu(np.ones(variables.shape, bool), 1)]]
        self._program = self._program.fixed(banned, np.zeros(len(banned)))
        return np.argsort(order)[labels], coef[order]

    def _cover(self, slopes: Floats) -> None:
        """Widen the box until it holds these coefficients with room to spare."""
        needed = np.abs(slopes).max() / self._program.upper[self._slopes[0]]
        if needed > self._factor:
            self._factor = 3 * needed

    def _complete(self, labels: Hint, slopes: Hint) -> None:
        """Find a first point that meets the user's edits: the start, its labels or its planes."""
        both = np.append(labels[0], slopes[0]), np.append(labels[1], slopes[1])
        for hint in (both, labels, slopes):
            seconds = max(self._seconds / 4, _GRACE_SECONDS)
            program = self._program.widened(self._factor)
            if hint is not slopes:
                program = self._program.settled(*labels).widened(self._factor)
            x = self._solver.solve(program.fixed(*hint), _NO_HINT, seconds, 1e-3, self._budget).x
            if x is not None:
                self._take(x)
                if self._best is not None:
                    return

    def _widen_or_refuse(self) -> None:
        """Deal with an infeasible answer, which the box may have caused."""
        program = self._program.widened(math.inf)
        relaxed = replace(
            program, rows=program.rows[program.rows.switch < 0], cost=0 * program.cost
        )
        x = None
        if self._factor < math.inf:
            seconds = max(self._seconds, _GRACE_SECONDS)
            x, _, finished = self._solver.solve(relaxed, _NO_HINT, seconds, 1, self._budget)
            if x is None and not finished:
                raise SolverError(
                    "No fit meets the constraints in the box, and the solver stopped before it "
                    "could tell if one does outside. Give it a longer time_limit."
                )
        if x is None or self._factor >= _WIDEST:
            box = (
                ""
                if x is None
                else f", at least for coefficients up to {_WIDEST:.0e} times the usual"
            )
            raise InfeasibleError(f"The model is infeasible{box}. Remove or loosen a constraint.")
        self._factor *= 100
        self._cover(x[self._slopes])

    def _take(self, x: Floats) -> bool:
        """Keep the exact point with the integers of ``x`` if best; return if ``x`` was cut off."""
        program = self._program
        exact = self._polish(x)
        point = x if exact is None else exact
        if not program.holds(point):  # time ran out, or the solver failed, below the curves
            point = min(program.lifted(point), program.lifted(x), key=program.value)
        value, boxed = program.value(point), program.value(x)
        if program.holds(point) and (self._best is None or value < program.value(self._best)):
            self._best = point
            if len(program.values) or value < boxed - 1e-7 * abs(boxed):
                self._cover(point[self._slopes])
        below = program.below_curves(x, 1e-8)
        if len(program.values):
            cuts = program.tangents(x, below) + program.tangents(point)
            self._program = replace(program, rows=program.rows + cuts)
        return bool(below.any())

    def _polish(self, x: Floats) -> Floats | None:
        """Return the best point with the integers of ``x``: on the curves, with no big-M or box."""
        if (program := self._program.continuous(x).linearised()) is None:
            return None
        highs, point, reach = load_highs(program, {}), None, 1.0
        if len(program.values):
            add_highs_rows(highs, program.tangents(np.append(x, np.zeros(program.width - len(x)))))
        budget = Budget(0) if self._budget.stopped else self._budget
        for count in range(100):
            highs.setOptionValue("time_limit", math.inf)
            answer = run_highs(highs, max(self._seconds, _GRACE_SECONDS), budget)
            if answer.finished and answer.bound == -math.inf:
                add_highs_rows(highs, _steeper(program, reach := 10 * reach))
                continue
            if answer.x is None or not answer.finished:
                break
            point, below = answer.x, program.below_curves(answer.x, 3e-9)
            if not below.any() or (self._seconds == 0 and count > 30):
                break
            add_highs_rows(highs, program.tangents(point, below))
        return None if point is None else point[: len(x)]

    def _found(self, bound: float) -> Found:
        formulation, loaded = self._formulation, self._loaded
        values = None if self._best is None else loaded.by_label(self._best)
        zeros = np.zeros(len(loaded.columns))
        limit, notes = loss_bound(
            formulation, zeros if values is None else values, bound * loaded.unit + loaded.offset
        )
        box = replace(formulation.box, radius=formulation.box.radius * self._factor)
        return Found(values, limit, box if self._factor < math.inf else None, notes)


def _steeper(program: Program, reach: float) -> Rows:
    """Return far tangents for a program that was unbounded, unless more of them cannot help."""
    if len(program.values) == 0 or reach > 100 * _WIDEST:
        raise SolverError("The model's objective is unbounded. Bound the variables in it.")
    return program.tangents(np.full(program.width, reach))


def binding_box(problem: Problem, box: Box | None) -> Box | None:
    """Return the box, unless the user's own constraints keep the coefficients inside it."""
    if problem.norm is not None and problem.edits is None:  # no better plane lies outside it
        return None
    if box is None or box.radius == math.inf or allowed_radius(problem, box.centre) <= box.radius:
        return None
    return box
