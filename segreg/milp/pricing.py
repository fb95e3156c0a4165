"""Exact pricing by a solver: one plane, and a binary for each unit that joins it."""

import math
from dataclasses import replace

import linopy
import numpy as np
import xarray as xr
from scipy import sparse

from segreg.kernels.arrays import Floats, Ints
from segreg.milp.box import choose_box
from segreg.milp.formulation import pick
from segreg.milp.loading import load
from segreg.milp.master import binding_box
from segreg.milp.planes import Hyperplanes, Slopes
from segreg.milp.program import Program, Rows, entries
from segreg.milp.solvers.named import Solver
from segreg.milp.writer import Writer, labels_of
from segreg.problem.problem import Problem
from segreg.search.budget import Budget
from segreg.search.local import Fit
from segreg.search.pricing import Columns, Quest, Rules, row_losses
from segreg.search.refit import Refitter


class SolverPricer:
    """The pricing model, written once. Prices set its costs, and branching adds rows.

    Attributes
    ----------
    box
        The coefficients that its bounds hold for, if the solver needs big-M rows.
    """

    def __init__(
        self,
        problem: Problem,
        rules: Rules,
        start: Fit,
        solver: Solver,
        budget: Budget,
        seconds: float,
    ) -> None:
        self._problem, self._solver, self._budget, self._seconds = problem, solver, budget, seconds
        box, size = choose_box(problem, start)
        self.box = None if solver.is_general else binding_box(problem, box)
        loss, (n, q), writer = problem.loss, problem.x.shape, Writer(linopy.Model(), "")
        self._unit, self._quadratic = size**loss.power, solver.is_general and loss.power == 2
        row, unit = writer.index("row", n), writer.index("unit", len(rules.blocks))
        regime, term = writer.index("regime", 1), writer.index("term", q + bool(problem.norm))

        kind = Slopes if problem.norm is None else Hyperplanes
        self._planes = kind(writer, problem, box, size, regime, term)
        misses, most = self._planes.misses(problem.x, problem.y, row)
        joins = writer.binary("joins", [unit])
        inside = pick(joins, unit.name, rules.units, row)
        distance = writer.variable("distance", [row], 0, most)
        above, below = loss.slopes
        writer.imply("distance_above", inside, 1, distance - above * misses, most)
        writer.imply("distance_below", inside, 1, distance + below * misses, most)
        sizes = xr.DataArray(np.bincount(rules.units), [unit])
        writer.require("min_size", (sizes * joins).sum() >= rules.need)
        cost = distance if self._quadratic else writer.power("cost", distance, loss.power)
        writer.model.add_objective(cost.sum())

        loaded = load(writer.model, writer.ledger, 1.0)
        self._program = loaded.program.widened(math.inf if solver.is_general else 1.0)
        self._joins, self._distances, self._costs, self._slopes = (
            loaded.columns[labels_of(each)]
            for each in (joins, distance, cost, self._planes.variable)
        )

    def prove(self, quest: Quest, known: float) -> tuple[Columns, float]:
        """Return the best clusters and a bound on every value, given that one is ``known``."""
        problem, rules = self._problem, quest.rules
        found = Columns(np.zeros((0, len(rules.blocks)), bool), np.zeros((0, problem.x.shape[1])))
        gap = quest.tolerance / max(abs(known), quest.tolerance, 1e-300) / 10
        spent = Rows.plain(sparse.csr_array((0, self._program.width)), 0, 0)
        while True:
            program, hint = self._priced(quest), (self._joins[:0], np.zeros(0))
            program, seconds = replace(program, rows=program.rows + spent), self._seconds_left
            x, bound, finished = self._solver.solve(program, hint, seconds, gap, self._budget)
            bound = min(bound * self._unit, known)
            if x is None or self._seconds_left == 0:
                return found, bound
            members = x[self._joins] > 0.5
            inside = members[rules.units]
            coef = self._refit(np.where(inside, 0, -1), quest.prices.weights, x)
            losses = row_losses(problem, coef)[0] * inside
            found = Columns.join([found, Columns(members[None], coef)])
            known = min(known, losses @ quest.prices.weights - members @ quest.prices.prizes)
            cut, improves = (
                self._add_tangents(x, losses),
                known < quest.cutoff - 2 * quest.tolerance,
            )
            if not finished or known - bound <= quest.tolerance or (cut and improves):
                return found, min(bound, known)
            if not cut:
                if problem.norm is not None:  # the refit may not be this set's best
                    return found, min(bound, known)
                # The solver's tolerances flatter this set. Its true value is known, so bar it.
                signs = np.zeros((1, program.width))
                signs[0, self._joins] = np.where(members, 1, -1)
                spent += Rows.plain(signs, -np.inf, members.sum() - 1)

    @property
    def _seconds_left(self) -> float:
        return self._budget.seconds(self._seconds)

    def _priced(self, quest: Quest) -> Program:
        program, rules, width = self._program, quest.rules, self._program.width
        cost, weights = np.zeros(width), np.zeros(width)
        cost[self._joins] = -quest.prices.prizes / self._unit
        weights[self._costs] = quest.prices.weights
        tied = entries(1, self._joins, width) - entries(1, self._joins[rules.leaders], width)
        one, other = (entries(1, self._joins[side], width) for side in rules.apart.T)
        followers = rules.leaders != np.arange(len(rules.leaders))
        rows = program.rows + Rows.plain(tied, 0, 0)[followers] + Rows.plain(one + other, 0, 1)
        if self._quadratic:
            hessian = sparse.diags_array(2 * weights, format="csr")
            return replace(program, rows=rows, cost=cost, hessian=hessian)
        return replace(program, rows=rows, cost=cost + weights)

    def _refit(self, labels: Ints, weights: Floats, x: Floats) -> Floats:
        """Return the exact plane of the solver's cluster, free of its tolerances."""
        problem, start = self._problem, self._planes.coef(x[self._slopes][None])
        if not weights[labels == 0].any():
            return start
        additive = replace(
            problem, weights=weights / weights.max(), loss=replace(problem.loss, ranks=None)
        )
        return Refitter(additive, Budget(math.inf)).refit(labels, 1, start)

    def _add_tangents(self, x: Floats, losses: Floats) -> bool:
        """Cut off a point that lies below the squares, there and at its exact fit."""
        program = self._program
        below = program.below_curves(x, 1e-8)
        if below.any():
            exact = np.zeros(program.width)
            exact[self._distances] = np.sqrt(losses / self._unit)
            cuts = program.tangents(x, below) + program.tangents(exact, losses > 0)
            self._program = replace(program, rows=program.rows + cuts)
        return bool(below.any())
