"""How well a fit does: its rows, its loss and bound, and measures of fit."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from segreg.inference.criteria import criterion, quantile_criterion
from segreg.kernels.arrays import Ints
from segreg.problem.problem import Problem
from segreg.problem.structures import Clusters, Segments
from segreg.results.tubes import TubeFacts
from segreg.search.units import largest, totals
from segreg.solve.options import Options
from segreg.solve.run import solve_quickly


@dataclass(frozen=True, eq=False, repr=False)
class Measures(TubeFacts):
    """The part of a result that says where each row went, and what that cost."""

    _options: Options

    @abstractmethod
    def _spans(self) -> dict[str, pd.Index]:
        """Return the columns of ``regimes`` that say where each regime lies."""

    @property
    def nobs(self) -> int:
        """The number of rows that were fitted."""
        return len(self._design.y)

    @property
    def labels(self) -> pd.Series:
        """Each fitted row's regime, from 0 to ``k - 1``, in the input's order."""
        return self._design.series(self._solution.labels, "regime")

    @property
    def regimes(self) -> pd.DataFrame:
        """One row per regime, with its extent, number of rows and loss.

        The losses add up to the objective, or, where only one distance counts, are each
        regime's own largest.
        """
        return self._by_regime

    @property
    def _by_regime(self) -> pd.DataFrame:
        columns = {name: labels.to_flat_index() for name, labels in self._spans().items()}
        return pd.DataFrame(columns | self._totals(self._solution.labels), self._regime_index)

    def _totals(self, parts: Ints) -> dict[str, np.ndarray]:
        """Return the number of rows and the loss of each part, given each row's."""
        loss = self._problem.loss
        distances = loss.distances(self._solution.residuals)
        if loss.outliers is None:
            terms = loss.row_weights(distances, self._problem.weights) * distances**loss.power
            losses = totals(parts, terms[:, None])[:, 0]
        else:  # each part's own tube, around the rows that count
            widths = largest(parts, (distances * self._widths("regimes")[1])[:, None])[:, 0]
            losses = loss.of_width(1.0) * widths**loss.power
        return {"nobs": np.bincount(parts), "loss": losses * self._outer(1.0)}

    @property
    def objective(self) -> float:
        """The loss on all rows."""
        return self._outer(self._solution.objective)

    @property
    def bound(self) -> float:
        """A value that no fit's loss is below."""
        return self._outer(self._solution.bound)

    @property
    def gap(self) -> float:
        """``(objective - bound) / objective``."""
        return self._solution.gap

    @property
    def status(self) -> str:
        """``"optimal"`` if no fit is better, ``"optimal_within_bounds"`` or ``"feasible"``."""
        return self._solution.status

    @property
    def box(self) -> pd.DataFrame | None:
        """The range of each coefficient that ``bound`` holds for; None if it holds for all.

        The intercept's range is for the fitted value where each regressor is at its median.
        Under a norm, only the ``offset`` has one: a plane's distance from the medians.
        """
        if (box := self._solution.claim.box) is None:
            return None
        scaling = self._design.scaling
        if self._problem.norm is not None:
            ends = [[-box.radius * self._design.length, box.radius * self._design.length]]
            return pd.DataFrame(ends, pd.Index(["offset"], name="term"), ["lower", "upper"])
        units = scaling.y_scale / scaling.x_scale
        centre, radius = box.centre * units + scaling.offset, box.radius * units
        terms = pd.Index(self._design.encoder.terms, name="term")
        return pd.DataFrame({"lower": centre - radius, "upper": centre + radius}, terms)

    @property
    def history(self) -> pd.DataFrame:
        """The bound and the best loss after each round of the search, and what the method adds.

        With ``Tube(epsilon)``, the rounds are the k that were tried.
        """
        solution = self._solution
        table = pd.DataFrame(solution.claim.history or [solution.standing]).rename_axis("round")
        return table.assign(**{name: table[name] * self._outer(1.0) for name in solution.standing})

    @property
    def method(self) -> str:
        """The method that found the fit."""
        return self._outcome.method

    @property
    def solver(self) -> str | None:
        """The solver that the method used, if any."""
        return self._outcome.solver

    @property
    def resid(self) -> pd.Series:
        """The response less its fitted value."""
        return self._design.series(self._vertical * self._design.scaling.y_scale, "resid")

    @property
    def distances(self) -> pd.Series:
        """Each row's distance from its regime's fit, in the units of the loss."""
        return self._design.series(
            np.abs(self._solution.residuals) * self._design.length, "distance"
        )

    @property
    def fittedvalues(self) -> pd.Series:
        """Each row's value under its own regime."""
        fitted = self._design.scaling.outer_y(self._fitted)
        return self._design.series(fitted, self._design.encoder.response)

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals."""
        return self._inner_ssr * self._design.scaling.y_scale**2 * self._design.weight_scale

    @property
    def rsquared(self) -> float:
        """The share of variance explained; uncentred without an intercept, as in statsmodels."""
        y, weights = self._design.y, self._design.weights
        centre = np.average(y, weights=weights) if self._design.scaling.constant.any() else 0.0
        total = float(weights @ (y - centre) ** 2)
        exact = total <= weights.sum() * self._design.resolution**2
        return math.nan if exact else 1 - self._inner_ssr / total

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, counting each break and the errors' scale."""
        if self._problem.loss.is_quantile:
            return self._laplace("bic", self.k, self._solution.objective)
        return self._outer_score(criterion(self._problem, "bic", self.k, self._inner_ssr))

    @cached_property
    def gcod(self) -> float:
        """The share of the loss of one constant that the fit saves."""
        return self._saving(self._baseline(self._constants(), 1))

    @cached_property
    def gcod_regimes(self) -> float:
        """The share that it saves of the loss of the best ``k`` constants in its structure."""
        return self._saving(self._baseline(self._constants(), self.k))

    @property
    def _inner_ssr(self) -> float:
        return float(self._design.weights @ self._vertical**2)

    def _outer(self, loss: float) -> float:
        return self._design.outer_loss(loss, self._problem.loss.power)

    def _outer_score(self, score: float) -> float:
        """Return a criterion of the form ``n log(ssr) + ...`` in the user's units."""
        design = self._design
        shift = 2 * math.log(design.scaling.y_scale) + math.log(design.weight_scale)
        return score + self._problem.counted * shift

    def _laplace(self, rule: str, k: int, loss: float) -> float:
        """Return a quantile regression's criterion in the user's units."""
        shift = 2 * self._problem.counted * math.log(self._outer(1.0))
        return quantile_criterion(self._problem, rule, k, loss) + shift

    def _constants(self) -> Problem:
        """Return the problem with a constant in place of the regressors."""
        return replace(self._problem, x=np.ones((self.nobs, 1)), norm=None)

    def _baseline(self, problem: Problem, k: int) -> float:
        """Return the least loss of a simpler problem, without the user's constraints."""
        whole = Segments.at(np.array([0, self.nobs])) if problem.norm is None else Clusters()
        structure = whole if k == 1 else problem.structure
        free = replace(problem, structure=structure, restrictions=None, edits=None)
        return solve_quickly(free, k, self._options).objective

    @cached_property
    def _loss_of_one(self) -> float:
        """The loss of one regime, in the user's units."""
        return self._outer(self._baseline(self._problem, 1))

    def _saving(self, baseline: float) -> float:
        """Return the share saved of the constants' loss, which is given at vertical distance."""
        flat = self._problem.factors(np.zeros_like(self._solution.coef))[0]
        baseline /= float(flat) ** self._problem.loss.power
        return (
            1 - self._solution.objective / baseline if baseline > self._problem.floor else math.nan
        )
