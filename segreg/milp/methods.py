"""The methods that hand a formulation to a solver: the full model, and row generation."""

import math
from dataclasses import replace

import linopy
import numpy as np
import pandas as pd

from segreg.errors import SolverError
from segreg.kernels.arrays import Floats, Ints
from segreg.milp.box import choose_box
from segreg.milp.formulation import Formulation, check_model_size
from segreg.milp.master import Found, Master, binding_box
from segreg.milp.solvers.named import Solver
from segreg.milp.surface import Surface
from segreg.milp.writer import Writer
from segreg.problem.problem import Box, Candidate, Problem, members
from segreg.problem.structures import Clusters
from segreg.problem.verify import fault
from segreg.search.budget import SECOND, Budget
from segreg.search.local import Fit, LocalSearch
from segreg.search.refit import EXACT, Refitter


class Attempt:
    """The work on one problem with one solver, from a start by local search.

    Parameters
    ----------
    seconds
        The solver's time in all, if the user gave no limit.
    """

    def __init__(
        self, problem: Problem, k: int, solver: Solver, budget: Budget, seconds: float
    ) -> None:
        self._problem, self._k, self._solver = problem, k, solver
        self._budget, self._seconds = budget, seconds
        self._surface = problem.edits if isinstance(problem.edits, Surface) else None
        self._search = LocalSearch(problem, k, budget, solver.seed)
        self._best: Candidate | None = None
        self._value = math.inf
        self._broken: str | None = None

    def full_model(self) -> Candidate:
        """Solve the model of all rows."""
        check_model_size(self._problem, self._k)
        start = self._start()
        if self._value <= self._problem.floor or (
            self._best and self._budget.seconds(self._seconds) == 0
        ):
            return self._result(0.0, None)
        box, size = choose_box(self._problem, start)
        while True:
            formulation, found = self._solve(start, box, size, None)
            if found.variables is None:
                break
            labels, coef = formulation.read(found.variables)
            self._offer(labels, coef, found.variables)
            # Edits that the start knew nothing of can leave the solver's units far too small.
            start, tried = Fit(labels, coef, self._problem.value(labels, coef)), size
            box, size = choose_box(self._problem, start)
            proven = found.bound >= self._value * (1 - max(self._budget.gap, 1e-6))
            if proven or size < 30 * tried or self._budget.seconds(self._seconds) == 0:
                break
        return replace(
            self._result(found.bound, binding_box(self._problem, found.box)), notes=found.notes
        )

    def row_generation(self) -> Candidate:
        """Solve models of a few rows, adding those left outside the tubes, until there are none."""
        problem, loss, start = self._problem, self._problem.loss, self._start()
        box, size = choose_box(problem, start)
        pinned = np.zeros(0, np.int64) if self._surface is None else self._surface.pinned()
        clusters = isinstance(problem.structure, Clusters)
        misses = np.abs(problem.residuals(start.labels, start.coef))
        rows = np.argsort(-misses, kind="stable")[: (loss.outliers or 0) + 1]
        rows = _union(
            rows, self._supports(start.labels, start.coef), pinned[: len(pinned) * clusters]
        )
        history: list[dict[str, float]] = []
        bound, within = 0.0, None
        while self._value * (1 - max(self._budget.gap, 5e-7)) > bound + problem.floor:
            if history and self._budget.seconds(self._seconds) == 0:
                self._budget.stopped = self._budget.stopped or "the time limit"
                break
            formulation, found = self._solve(start, box, size, rows)
            if found.box is not None and found.box.radius > box.radius:
                box, bound = found.box, 0.0
            bound, within, added = max(bound, found.bound), found.box, rows[:0]
            if found.variables is not None:
                labels, coef = self._extend(formulation, found.variables, pinned)
                self._offer(labels, coef, found.variables)
                added = self._outside(labels, coef, rows)
            if self._best is not None:
                start = Fit(self._best.labels, self._best.coef, self._value)
            history.append(
                {"rows": len(rows), "bound": min(bound, self._value), "objective": self._value}
            )
            self._budget.report(self._value, bound)
            if len(added) == 0:
                # Only min_size, which a model of some rows cannot state, can still matter.
                if (
                    len(rows) == len(problem.y)
                    or not clusters
                    or (problem.has_plain_clusters and self._surface is None)
                ):
                    break
                if self._value * (1 - 1e-6) <= bound or self._budget.stopped:
                    break
                check_model_size(problem, self._k)
                added = np.arange(len(problem.y))
            rows = _union(rows, added)
        return replace(self._result(bound, binding_box(problem, within)), history=tuple(history))

    def _start(self) -> Fit:
        start = self._search.run(0.4 * SECOND, 15 * self._k)
        if self._surface is None and start.value < math.inf:
            self._best, self._value = Candidate(start.labels, start.coef, 0.0), start.value
        if (
            self._surface is not None and self._problem.norm is None
        ):  # local search knows only the constraints on coef alone
            step = self._surface.step(start.coef, min(self._budget.seconds(self._seconds), 1.0))
            if np.abs(step).max() > choose_box(self._problem, start)[0].radius:
                return Fit(start.labels, start.coef + step, math.inf)
        return start

    def _solve(
        self, start: Fit, box: Box, size: float, rows: Ints | None
    ) -> tuple[Formulation, Found]:
        problem, k = self._problem, self._k
        if self._surface is None:
            terms = problem.x.shape[1] + (problem.norm is not None)
            coords = pd.RangeIndex(k, name="regime"), pd.RangeIndex(terms, name="term")
            formulation = Formulation(Writer(linopy.Model(), ""), problem, box, size, *coords, rows)
            formulation.minimise()
        else:
            formulation = self._surface.copy(problem, box, size, rows)
        master = Master(formulation, self._solver, self._budget, self._seconds)
        edited = self._surface is not None or start.value == math.inf
        return formulation, master.solve(start, symmetric=problem.is_symmetric(k), edited=edited)

    def _offer(self, labels: Ints, coef: Floats, variables: Floats) -> None:
        """Keep a solver's fit if it is allowed and the best; refit it if nothing forbids that."""
        problem = self._problem
        if problem.restrictions is not None:
            coef = problem.restrictions.snap(coef)
        candidate = Candidate(labels, coef, 0.0, variables=variables)
        if broken := fault(problem, candidate):
            self._broken = broken
            return
        fit = Fit(labels, coef, problem.value(labels, coef))
        if self._surface is None:
            with self._budget.stoppable():
                fit = self._search.descend(fit, EXACT)
        if fit.value < self._value * (1 - 1e-9):
            self._best, self._value = (
                replace(candidate, labels=fit.labels, coef=fit.coef),
                fit.value,
            )

    def _result(self, bound: float, box: Box | None) -> Candidate:
        if self._best is None and self._broken == "the structure":
            raise SolverError(
                "The solver's fit breaks the regimes' order or min_size. Keep the constraints "
                "that segreg wrote, and change structure or min_size instead."
            )
        if self._best is None:
            reason = self._budget.stopped or "the solver"
            raise SolverError(
                f"The search was ended by {reason} before it had a fit that meets the model's "
                "constraints. Give it a longer time_limit, or rescale the constraints."
            )
        return replace(self._best, bound=bound, box=box)

    def _extend(
        self, formulation: Formulation, variables: Floats, pinned: Ints
    ) -> tuple[Ints, Floats]:
        """Return a master's fit on all rows: each takes its nearest regime, unless it is pinned."""
        problem, (chosen, coef) = self._problem, formulation.read(variables)
        labels = np.full(len(problem.y), -1)
        labels[formulation.assigned] = chosen
        if self._surface is None and problem.loss.is_convex and problem.norm is None:
            # The master leaves all but the widest tube loose; centred ones cut off more.
            parts = [np.intersect1d(rows, formulation.rows) for rows in members(labels, self._k)]
            with self._budget.stoppable():
                coef = Refitter(problem, self._budget).fit(parts, coef).coef
        if len(chosen) < len(labels):
            costs = np.abs(problem.all_residuals(coef))
            costs[pinned] = np.where(np.eye(self._k)[labels[pinned]], 0, 1e30)
            labels = problem.structure.cheapest(costs)
        return labels, coef

    def _supports(self, labels: Ints, coef: Floats) -> Ints:
        """Return the rows that hold each tube open, on both sides and along each regressor."""
        problem, picked = self._problem, []
        residuals = problem.residuals(labels, coef)
        for rows in members(labels, self._k):
            x, misses = problem.x[rows], residuals[rows]
            picked.append(rows[np.argsort(-np.abs(misses), kind="stable")[: x.shape[1] + 1]])
            spread = x.std(axis=0) if len(rows) else np.zeros(0)
            tilts = x[:, spread > 0] / spread[spread > 0] * np.abs(misses).max(initial=0) / 4
            for side in (misses[:, None], -misses[:, None]) if tilts.size else ():
                picked += [rows[(side + tilts).argmax(axis=0)], rows[(side - tilts).argmax(axis=0)]]
        return np.concatenate(picked)

    def _outside(self, labels: Ints, coef: Floats, rows: Ints) -> Ints:
        """Return, on each side of each regime, the rows farthest outside the master's tubes."""
        problem, spare = self._problem, self._problem.loss.outliers or 0
        residuals = problem.residuals(labels, coef)
        if isinstance(problem.structure, Clusters):
            nearest = np.abs(problem.all_residuals(coef)).min(axis=1)
            residuals = np.where(
                np.isin(np.arange(len(labels)), rows), residuals, np.sign(residuals) * nearest
            )
        width = np.sort(np.abs(residuals[rows]))[-1 - spare]
        outside = np.setdiff1d(np.flatnonzero(np.abs(residuals) > width * (1 + 1e-7) + 1e-14), rows)
        outside = outside[np.argsort(-np.abs(residuals[outside]), kind="stable")]
        sides = 2 * labels[outside] + (residuals[outside] > 0)
        return np.concatenate(
            [outside[:0], *(outside[sides == side][: 2 + spare] for side in set(sides))]
        )


def _union(*parts: Ints) -> Ints:
    """Return the distinct rows in order of first appearance."""
    return pd.unique(np.concatenate(parts))
