"""A fit's coefficients and their uncertainty, in the user's units and statsmodels' terms."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from segreg.data.design import Design
from segreg.errors import between
from segreg.inference.covariance import Spread
from segreg.inference.hypotheses import prepare_test
from segreg.inference.regimes import Regime, split_regimes
from segreg.kernels.arrays import Bools, Floats
from segreg.problem.problem import Problem, Solution
from segreg.solve.run import Outcome


@dataclass(frozen=True, eq=False, repr=False)
class Coefficients(ABC):
    """The part of a result that holds estimates. Inference is computed when first asked for."""

    _design: Design
    _problem: Problem
    _outcome: Outcome

    @abstractmethod
    def _estimate_spreads(self) -> list[Spread]:
        """Return each regime's covariance, or the reason that it has none."""

    @property
    def _solution(self) -> Solution:
        return self._outcome.solution

    @cached_property
    def _regimes(self) -> list[Regime]:
        return split_regimes(self._problem, self._solution, self._design.times)

    @cached_property
    def _spreads(self) -> list[Spread]:
        return self._estimate_spreads()

    @cached_property
    def _identified(self) -> Bools:
        return np.array([regime.fit.identified for regime in self._regimes])

    @property
    def _regime_index(self) -> pd.Index:
        return pd.RangeIndex(self.k, name="regime")

    @property
    def _df(self) -> Floats:
        return np.repeat([spread.df for spread in self._spreads], len(self._design.encoder.terms))

    def _flat(self, values: Any, name: str | None = None) -> pd.Series:
        terms = self._design.encoder.terms
        names = [f"{term}[{j}]" for j in range(self.k) for term in terms]
        return pd.Series(np.ravel(values), index=names, name=name)

    def _covariances(self) -> list[Floats]:
        matrix = self._design.scaling.matrix
        return [
            np.where(np.outer(known, known), matrix @ spread.covariance @ matrix.T, np.nan)
            for spread, known in zip(self._spreads, self._identified, strict=True)
        ]

    @property
    def k(self) -> int:
        """The number of regimes."""
        return self._solution.k

    @property
    def coef(self) -> pd.DataFrame:
        """Coefficients, regime by term; NaN where a regime's rows do not identify one."""
        values = self._design.scaling.outer_coef(self._solution.coef)
        terms = pd.Index(self._design.encoder.terms, name="term")
        return pd.DataFrame(np.where(self._identified, values, np.nan), self._regime_index, terms)

    @property
    def params(self) -> pd.Series:
        """All coefficients, with names such as ``x1[0]``."""
        return self._flat(self.coef)

    @property
    def bse(self) -> pd.Series:
        """Standard errors; NaN where none is valid."""
        return self._flat(np.sqrt(np.maximum([each.diagonal() for each in self._covariances()], 0)))

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient over its standard error."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for a coefficient being zero."""
        return self._flat(2 * special.stdtr(self._df, -np.abs(self.tvalues.to_numpy())))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the lower (column 0) and upper (column 1) ends of confidence intervals."""
        quantile = special.stdtrit(self._df, 1 - between("alpha", alpha, 0, 1, open=True) / 2)
        params, margin = self.params, self.bse * quantile
        return pd.DataFrame({0: params - margin, 1: params + margin})

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of ``params``. Different regimes count as independent."""
        names = self.params.index
        return pd.DataFrame(linalg.block_diag(*self._covariances()), names, names)

    def t_test(self, r_matrix: object) -> Any:
        """Test linear hypotheses one by one, as statsmodels does.

        Parameters
        ----------
        r_matrix
            Equations such as ``"x1[1] = x1[0]"``, a matrix R, or a pair ``(R, values)``.
        """
        results, hypothesis = prepare_test(r_matrix, self.params, self.cov_params(), self._df)
        return results.t_test(hypothesis)

    def wald_test(self, r_matrix: object, *, use_f: bool | None = None, scalar: bool = True) -> Any:
        """Test linear hypotheses jointly, as statsmodels does; see ``t_test``."""
        results, hypothesis = prepare_test(r_matrix, self.params, self.cov_params(), self._df)
        results.df_resid = min(results.df_resid, 1e12)  # scipy's F distribution has no limit case
        return results.wald_test(hypothesis, use_f=use_f, scalar=scalar)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return one row per regime and term, with the estimate and its inference."""
        terms, interval = self._design.encoder.terms, self.conf_int(alpha)
        return pd.DataFrame(
            {
                "regime": np.repeat(np.arange(self.k), len(terms)),
                "term": terms * self.k,
                "estimate": self.params.to_numpy(),
                "std_error": self.bse.to_numpy(),
                "statistic": self.tvalues.to_numpy(),
                "pvalue": self.pvalues.to_numpy(),
                "lower": interval[0].to_numpy(),
                "upper": interval[1].to_numpy(),
            }
        )
