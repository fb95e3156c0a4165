"""The mixed-integer model of a problem. Structure, distance and loss each add their own rows.

Its variables are in units of a typical residual, and coefficients count from the centre of
the box, so that solvers' absolute tolerances mean the same on any data.
"""

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from segreg.errors import OptionError
from segreg.kernels.arrays import Floats, Ints
from segreg.milp.ordered import Term, check_size, ordered_terms, total
from segreg.milp.planes import Hyperplanes, Slopes
from segreg.milp.writer import Expression, Writer, labels_of
from segreg.problem.problem import Box, Problem
from segreg.problem.spells import Spells
from segreg.problem.structures import Clusters, Segments


def check_model_size(problem: Problem, k: int) -> None:
    """Refuse a problem whose full model is too large, or cannot be written."""
    (n, q), bands = problem.x.shape, problem.loss.bands
    binaries = n * (k * (k > 1) + sum(band.dropped > 0 for band in bands))
    remedy = "method='heuristic' has no such limit, but takes constraints on coef only."
    if problem.loss.outliers is not None:
        remedy = "method='row_generation' builds only the rows that matter."
    if problem.has_round_norm and not problem.loss.is_monotone:
        raise OptionError(
            f"No polytope brackets the loss {problem.loss.name}, which has negative weights, at "
            f"the distance {problem.measure.ball}. Use method='heuristic', or distance='l1'."
        )
    check_size(n * (k * (q + 2) + 3 * len(bands)), binaries, remedy)


def needs_box(problem: Problem, k: int) -> bool:
    """Return whether the model has big-M rows."""
    return k > 1 or not problem.loss.is_convex or problem.norm is not None


class Formulation:
    """The model of one problem with k regimes, written into a linopy model.

    Parameters
    ----------
    size
        The unit of its variables, in the problem's units.
    regime, term
        The coordinates of the coefficients. Under a norm, the response is the last term.
    rows
        The rows whose residuals it holds; the others are left out of the loss.
    assign
        Binaries over (all rows in the problem's order, regime), if the model has them already.

    Attributes
    ----------
    assigned
        The rows that ``assign`` covers.
    stretch
        How many times ``size`` a typical residual has become, through constraints added since.
    """

    stretch = 1.0

    def __init__(
        self,
        writer: Writer,
        problem: Problem,
        box: Box,
        size: float,
        regime: pd.Index,
        term: pd.Index,
        rows: Ints | None = None,
        assign: Expression = None,
    ) -> None:
        self.writer, self.problem, self.box, self.size = writer, problem, box, size
        self.regime, self.term = regime, term
        n, structure = len(problem.y), problem.structure
        self.rows = np.arange(n) if rows is None else rows
        self.assigned = self.rows if isinstance(structure, Clusters) else np.arange(n)
        self.row = writer.index("row", len(self.rows))
        self._lifted: dict[int, Expression] = {}

        kind = Slopes if problem.norm is None else Hyperplanes
        self.planes = kind(writer, problem, box, size, regime, term)
        self.coef = self.planes.variable
        place = self.row if np.array_equal(self.assigned, self.rows) else writer.index("place", n)
        if assign is None:
            self.assign = writer.binary("assign", [place, regime])
        else:
            self.assign = pick(assign, assign.dims[0], self.assigned, place)
        writer.require("one_regime_each", self.assign.sum(regime.name) == 1)
        if isinstance(structure, Segments):
            self._order_regimes(structure)
        elif isinstance(structure, Spells):
            from segreg.milp.spells import limit_spells  # which imports this module

            limit_spells(writer, self.assign, structure)
        elif isinstance(structure, Clusters):
            self._fill_clusters(structure)
        self._chosen = (
            self.assign if place is self.row else pick(self.assign, place.name, self.rows, self.row)
        )
        self._measure()
        self._terms = self._add_up()

    @cached_property
    def loss(self) -> Expression:
        """The loss as a linear expression, in units of ``size ** power``."""
        parts = [
            w * (values if raised else self._lift("cost", values))
            for w, values, raised in self._terms
        ]
        return total(parts, [])

    @cached_property
    def exact_loss(self) -> Expression:
        """The loss with no tangents in place of a power, or None if linopy cannot express it."""
        if self.problem.loss.power == 1:
            return self.loss
        if self.problem.loss.power != 2 or any(term.raised for term in self._terms):
            return None
        return total([(weights * values) * values for weights, values, _ in self._terms], [])

    @cached_property
    def residual(self) -> Expression:
        """Each row's signed residual from its own regime."""
        residual = self.writer.variable("residual", [self.row], -self._most, self._most)
        for name, sign in (("below", 1), ("above", -1)):
            surplus = sign * (residual - self._misses)
            self._if_chosen(f"residual_{name}", surplus, 2 * self._most)
        return residual

    def minimise(self, unit: float = 1.0) -> None:
        """Make the loss, times ``unit``, the model's objective."""
        self.writer.model.add_objective(
            unit * (self.loss if self.exact_loss is None else self.exact_loss)
        )

    def moved(self, writer: Writer) -> "Formulation":
        """Return this formulation for a copy of its model, in which labels are the same."""
        moved = copy.copy(self)
        moved.writer = writer
        return moved

    def read(self, values: Floats) -> tuple[Ints, Floats]:
        """Return the labels of the ``assigned`` rows and the coefficients, from values by label."""
        k = len(self.regime)
        labels = values[labels_of(self.assign)].reshape(-1, k).argmax(axis=1)
        return labels, self.planes.coef(values[labels_of(self.coef)].reshape(k, -1))

    def hint(self, labels: Ints, coef: Floats) -> tuple[tuple[Ints, Floats], tuple[Ints, Floats]]:
        """Return the variables and values that state a fit's labels, and its coefficients."""
        chosen = np.eye(len(coef))[labels[self.assigned]].ravel()
        slopes = self.planes.values(coef).ravel()
        return (labels_of(self.assign), chosen), (labels_of(self.coef), slopes)

    def _fill_clusters(self, clusters: Clusters) -> None:
        """Keep each group's rows together, and give each regime ``min_size`` rows."""
        writer, place, n = self.writer, self.assign.dims[0], len(self.problem.y)
        if len(self.rows) == n:
            writer.require("min_size", self.assign.sum(place) >= clusters.min_size)
        _, firsts, units = np.unique(
            clusters.units(n)[self.rows], return_index=True, return_inverse=True
        )
        followers = np.flatnonzero(firsts[units] != np.arange(len(units)))
        if len(followers):
            member = writer.index("member", len(followers))
            leaders = pick(self.assign, place, firsts[units[followers]], member)
            writer.require("together", pick(self.assign, place, followers, member) - leaders == 0)

    def _order_regimes(self, segments: Segments) -> None:
        """Make regimes follow each other, whole units at a time, and last ``min_size``."""
        writer, regime, place = self.writer, self.regime, self.assign.dims[0]
        k, cuts, n = len(regime), segments.cuts, segments.cuts[-1]
        if k == 1:
            return
        number, border = xr.DataArray(np.arange(k), [regime]), writer.index("break", k - 1)
        after = xr.DataArray(np.arange(k - 1), [border])

        def past(name: str, rows: Ints, lag: int = 0) -> Expression:
            """Whether each of the rows lies beyond the break, or beyond the one ``lag`` later."""
            picked = pick(self.assign, place, rows, writer.index(name, len(rows)))
            return ((number > after + lag).astype(float) * picked).sum(regime.name)

        starts, steps = np.isin(np.arange(1, n), cuts), np.arange(n - 1)
        signs = xr.DataArray(np.where(starts, ">=", "="), [writer.index("step", n - 1)])
        writer.require(
            "in_order", (past("step", steps + 1) - past("step", steps)).to_constraint(signs, 0)
        )
        latest = cuts[np.searchsorted(segments.reach, segments.units, side="right") - 1]
        writer.require("first_lasts", past("end", cuts[segments.reach[:1]] - 1) == 0)
        writer.require("last_lasts", past("end", np.array([latest])) == 1)
        if k > 2:  # a row that a regime must still cover is not beyond the next break
            needed = cuts[np.minimum(segments.reach[1:], segments.units)] - 1
            writer.require("min_size", past("unit", cuts[:-1]) - past("unit", needed, 1) >= 0)

    def _if_chosen(self, name: str, surplus: Expression, most: xr.DataArray) -> None:
        if len(self.regime) == 1:
            self.writer.require(name, surplus >= 0)
        else:
            self.writer.imply(name, self._chosen, 1, surplus, most)

    def _measure(self) -> None:
        """Hold each row's distance at or above its residual from its own regime."""
        problem, writer, loss = self.problem, self.writer, self.problem.loss
        x, y = problem.x[self.rows], problem.y[self.rows]
        self._misses, self._most = self.planes.misses(x, y, self.row)
        if loss.outliers == 0:  # one width serves all rows
            self._distance = writer.variable("width", [], lower=0)
        else:
            self._distance = writer.variable("distance", [self.row], 0, self._most)
        above, below = loss.slopes
        distance, misses = self._distance, self._misses
        self._if_chosen("distance_above", distance - above * misses, self._most)
        self._if_chosen("distance_below", distance + below * misses, self._most)
        if not loss.is_monotone:  # a negative weight would gain from a distance that is too long
            rivals = misses if problem.needs_nearest else self.residual
            coords = [self.row, self.regime] if problem.needs_nearest else [self.row]
            positive = writer.binary("positive", coords)
            writer.imply("no_farther_above", positive, 1, rivals - distance, 2 * self._most)
            writer.imply("no_farther_below", positive, 0, -rivals - distance, 2 * self._most)

    def _add_up(self) -> list[Term]:
        loss, distance = self.problem.loss, self._distance
        if loss.ranks is None:
            return [
                Term(xr.DataArray(self.problem.weights[self.rows], [self.row]), distance, False)
            ]
        if loss.outliers == 0:
            return [Term(loss.ranks[-1], distance, False)]
        bands = replace(loss, ranks=loss.ranks[-len(self.rows) :]).bands
        terms, _ = ordered_terms(
            self.writer, distance, [self.row], bands, (0, self._most), self._lift
        )
        return terms if loss.is_monotone else [*terms, Term(loss.ranks.min(), distance, True)]

    def _lift(self, name: str, values: Expression) -> Expression:
        key = int(labels_of(values)[0])
        if key not in self._lifted:
            name = f"{name}_power_{len(self._lifted)}"
            self._lifted[key] = self.writer.power(name, values, self.problem.loss.power)
        return self._lifted[key]

    def share(self, objective: Expression, values: Floats) -> tuple[float, float | None]:
        """Return the weight of the loss in an objective, and the value of any other terms."""
        own = np.concatenate(
            [labels_of(each) for each in (*self._lifted.values(), *(t.values for t in self._terms))]
        )
        flat = objective.flat
        first, second = (
            (flat[name].to_numpy() for name in ("vars1", "vars2"))
            if "vars2" in flat
            else (flat["vars"].to_numpy(), -1)
        )
        factors, padded = flat["coeffs"].to_numpy(), np.append(values, 1.0)
        inside = np.isin(first, own) | np.isin(second, own)
        rest = (factors * padded[first] * padded[second])[~inside].sum()
        whole = sum(
            np.abs(weights * xr.ones_like(each.labels)).sum().item()
            for weights, each, _ in self._terms
        )
        signed = factors[inside]
        weight = np.abs(signed).sum() / whole * np.sign(signed.sum()) if len(signed) else 0.0
        return float(weight), float(rest) if factors[~inside].any() else None


def pick(variable: Expression, dim: object, positions: Ints, index: pd.Index) -> Expression:
    """Return the variables at some positions of a dimension, along a new one."""
    picked = variable.isel({dim: positions})
    renamed = picked if dim == index.name else picked.rename({dim: index.name})
    return renamed.assign_coords({index.name: index})
