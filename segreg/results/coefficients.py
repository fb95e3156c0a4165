"""A fit's coefficients and their uncertainty, in the user's units and statsmodels' terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from segreg.data.design import Design
from segreg.data.limits import read_restrictions
from segreg.inference.covariance import Estimator, Spread
from segreg.inference.hypotheses import prepare_test
from segreg.inference.regimes import Regime, split_regimes
from segreg.inference.shared import is_unbound, joint_spread
from segreg.inference.student import t_table
from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.problem.problem import Problem, Solution
from segreg.problem.structures import Segments
from segreg.search.linear import is_plain_quantile
from segreg.solve.canonical import undetermined
from segreg.solve.run import Outcome


@dataclass(frozen=True, eq=False, repr=False)
class Coefficients:
    """The part of a result that holds estimates. Inference is computed when first asked for."""

    _design: Design
    _problem: Problem
    _outcome: Outcome
    _estimator: Estimator
    _shared: Bools

    def _estimate_spreads(self) -> list[Spread]:
        """Return each regime's covariance under least squares, or the reason that it has none."""
        return self._estimator.estimate(self._regimes, self._design.resolution)

    @property
    def _solution(self) -> Solution:
        return self._outcome.solution

    @cached_property
    def _regimes(self) -> list[Regime]:
        return split_regimes(self._problem, self._solution, self._design.times)

    @cached_property
    def _span(self) -> Floats:
        """The directions in which the inner coefficients can move, given the shared terms."""
        ties = read_restrictions(self._design, self.k, self._shared, None)
        return (
            np.eye(self._solution.coef.size)
            if ties is None
            else linalg.null_space(ties.matrix, 1e-13)
        )

    @property
    def _is_quantile_regression(self) -> bool:
        """Whether each regime is a quantile regression of its own, on a run of rows or on all."""
        problem = self._problem
        return is_plain_quantile(problem) and (self.k == 1 or type(problem.structure) is Segments)

    def _why_no_inference(self) -> str | None:
        """Return why least-squares inference does not hold for this fit, if it does not."""
        problem = self._problem
        if problem.norm is not None:
            return f"none are known to be valid for the distance {problem.norm.ball}"
        if not problem.loss.is_squares:
            limited = " with constraints" * (not problem.is_free)
            limited = limited or " with groups" * (self._design.groups is not None)
            return f"none are known to be valid for the loss {problem.loss.name}{limited}"
        fits = [regime.fit for regime in self._regimes]
        if problem.is_free or is_unbound(problem, self._solution, fits, self._span):
            return None
        return "a constraint binds"

    @cached_property
    def _uncertainty(self) -> tuple[list[Spread], Floats]:
        """Each regime's spread, and the inner covariance of all coefficients."""
        k, q = self._solution.coef.shape
        if self._is_quantile_regression and self._design.groups is None:
            from segreg.inference.quantiles import quantile_spreads

            spreads = quantile_spreads(self._problem, self._regimes, self._estimator)
        else:
            reason = self._why_no_inference()
            spreads = [Spread.unknown(q, reason)] * k if reason else self._estimate_spreads()
        if k == 1 or not self._shared.any() or all(spread.reason for spread in spreads):
            return spreads, linalg.block_diag(*(spread.covariance for spread in spreads))
        joint = joint_spread(
            self._problem, self._solution, self._design.times, self._span, self._estimator
        )
        return joint.by_regime(k), joint.covariance

    @property
    def _spreads(self) -> list[Spread]:
        return self._uncertainty[0]

    @cached_property
    def _undetermined(self) -> list[tuple[Bools, Floats]]:
        return [undetermined(self._problem, j, each.fit) for j, each in enumerate(self._regimes)]

    @property
    def _upright(self) -> Bools:
        """Which regimes' planes are parallel to the y axis, and so have no coefficients."""
        norm = self._problem.norm
        return np.zeros(self.k, bool) if norm is None else norm.are_upright(self._solution.coef)

    @property
    def _identified(self) -> Bools:
        return ~np.array([unknown for unknown, _ in self._undetermined]) & ~self._upright[:, None]

    @property
    def _regime_index(self) -> pd.Index:
        return pd.RangeIndex(self.k, name="regime")

    @property
    def _distinct(self) -> Ints:
        """The places in ``coef.ravel()`` of the params: a shared term comes once, at the end."""
        places = np.arange(self._solution.coef.size).reshape(self.k, -1)
        return np.append(places[:, ~self._shared], places[0, self._shared])

    @property
    def _df(self) -> Floats:
        return np.repeat([spread.df for spread in self._spreads], len(self._shared))

    def _flat(self, values: Any) -> pd.Series:
        """Return one value per regime and term as a Series like ``params``."""
        terms = list(zip(self._design.encoder.terms, self._shared, strict=True))
        names = [term if one else f"{term}[{j}]" for j in range(self.k) for term, one in terms]
        return pd.Series(np.ravel(values), index=names).iloc[self._distinct]

    @cached_property
    def _covariance(self) -> Floats:
        """The covariance of ``coef.ravel()``, with NaN for what is not known."""
        inner = self._uncertainty[1]
        matrix = np.kron(np.eye(self.k), self._design.scaling.matrix)
        known = self._identified.ravel() & ~np.isnan(inner.diagonal())
        return np.where(np.outer(known, known), matrix @ np.nan_to_num(inner) @ matrix.T, np.nan)

    def _inference(self, alpha: float = 0.05) -> dict[str, Floats]:
        """Return the columns of ``tidy``, for ``coef.ravel()``."""
        estimate, error = self.coef.to_numpy().ravel(), np.sqrt(self._covariance.diagonal().clip(0))
        return t_table(estimate, error, self._df, alpha)

    @property
    def k(self) -> int:
        """The number of regimes."""
        return self._solution.k

    @property
    def coef(self) -> pd.DataFrame:
        """Coefficients, regime by term; NaN where a regime's rows do not identify one."""
        values = self._design.scaling.outer_coef(self._solution.coef)
        values[:, self._shared] = values[0, self._shared]  # the others differ by rounding
        terms = pd.Index(self._design.encoder.terms, name="term")
        return pd.DataFrame(np.where(self._identified, values, np.nan), self._regime_index, terms)

    @property
    def params(self) -> pd.Series:
        """All coefficients, with names such as ``x1[0]``; a shared term has no suffix."""
        return self._flat(self.coef)

    @property
    def bse(self) -> pd.Series:
        """Standard errors; NaN where none is valid."""
        return self._flat(self._inference()["std_error"])

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient over its standard error."""
        return self._flat(self._inference()["statistic"])

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for a coefficient being zero."""
        return self._flat(self._inference()["pvalue"])

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the lower (column 0) and upper (column 1) ends of confidence intervals."""
        table = self._inference(alpha)
        return pd.DataFrame({0: self._flat(table["lower"]), 1: self._flat(table["upper"])})

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of ``params``. Different regimes' errors count as independent."""
        names, places = self.params.index, self._distinct
        return pd.DataFrame(self._covariance[np.ix_(places, places)], names, names)

    def t_test(self, r_matrix: object) -> Any:
        """Test linear hypotheses one by one, as statsmodels does.

        Parameters
        ----------
        r_matrix
            Equations such as ``"x1[1] = x1[0]"``, a matrix R, or a pair ``(R, values)``.
        """
        results, hypothesis = self._prepare(r_matrix)
        return results.t_test(hypothesis)

    def wald_test(self, r_matrix: object, *, use_f: bool | None = None, scalar: bool = True) -> Any:
        """Test linear hypotheses jointly, as statsmodels does; see ``t_test``."""
        results, hypothesis = self._prepare(r_matrix)
        results.df_resid = min(results.df_resid, 1e12)  # scipy's F distribution has no limit case
        return results.wald_test(hypothesis, use_f=use_f, scalar=scalar)

    def _prepare(self, hypothesis: object) -> tuple[Any, tuple[Floats, Floats]]:
        return prepare_test(hypothesis, self.params, self.cov_params(), self._df[self._distinct])

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return one row per regime and term, with the estimate and its inference."""
        terms = self._design.encoder.terms
        names = {"regime": np.repeat(np.arange(self.k), len(terms)), "term": terms * self.k}
        return pd.DataFrame({**names, **self._inference(alpha)})
