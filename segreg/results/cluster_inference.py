"""What a fit with clusters says about their number and the uncertainty of their coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from segreg.inference import cluster_bootstrap
from segreg.inference.cluster_count import RULES, MixtureTrial, most_clusters
from segreg.inference.covariance import Spread
from segreg.inference.criteria import Choice
from segreg.inference.mixture import MOST_ROWS, fit_mixture, has_mixture
from segreg.kernels.arrays import Floats
from segreg.problem.problem import Solution
from segreg.problem.structures import Clusters
from segreg.report.text import some
from segreg.results.base import Results
from segreg.results.prediction import Rows
from segreg.search.budget import Budget, Stopped

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class ClusterInference(Results):
    """The part of a result with clusters that rests on a mixture or on the bootstrap."""

    _clusters: Clusters
    _choice: Choice | None = None
    _skips_bootstrap: bool = field(default=False, kw_only=True)

    @property
    def selection(self) -> pd.DataFrame:
        """One row per k tried: its loss, bound and status, and the mixture's criteria.

        Lower is better. Only the chosen k had a full search.
        """
        trials: Sequence[MixtureTrial | Solution] = self._trials or [self._solution]
        table = pd.DataFrame(
            [
                (self._outer(each.objective), self._outer(each.bound), each.status)
                for each in trials
            ],
            pd.Index([each.k for each in trials], name="k"),
            ["objective", "bound", "status"],
        )
        if mixtures := [trial.mixture for trial in self._trials]:
            shift = mixtures[0].n * math.log(self._design.scaling.y_scale)
            table["loglik"] = [each.loglik - shift for each in mixtures]
            table["entropy"] = [each.entropy for each in mixtures]
            for rule in reversed(RULES):
                table[rule] = [each.criterion(rule) + 2 * shift for each in mixtures]
        return table.assign(chosen=table.index == self.k)

    @property
    def bic(self) -> float:
        """The mixture's criterion, as in ``selection``; NaN for a loss that has no mixture."""
        return float(self.selection.loc[self.k].get("bic", math.nan))

    def summary(self, alpha: float = 0.05, *, bootstrap: bool = False) -> "Summary":
        """Return a statsmodels ``Summary``, with ``1 - alpha`` confidence intervals.

        Standard errors that need the bootstrap are shown if ``bootstrap`` is true, or if
        something else, such as ``bse``, has run it.
        """
        return Results.summary(self._shown(bootstrap=bootstrap), alpha)

    def table(self, *, stars: bool = True, bootstrap: bool = False) -> "Summary":
        """Return a compact table with the regimes side by side; see ``summary``."""
        return Results.table(self._shown(bootstrap=bootstrap), stars=stars)

    def get_prediction(self, new: Rows = None, regime: int | None = None) -> Any:
        """Return statsmodels' ``PredictionResults``, with intervals for rows of one cluster.

        Only squares give intervals for single observations.
        """
        prediction = super().get_prediction(new, regime)
        if not self._problem.loss.is_squares:
            prediction.var_resid = np.full_like(prediction.var_resid, np.nan)
        return prediction

    def _scores(self) -> pd.Series | None:
        return None if self._choice is None else self.selection.get(self._choice.rule)

    def _shown(self, *, bootstrap: bool) -> "ClusterInference":
        ready = bootstrap or "_bootstrapped" in vars(self) or not self._needs_bootstrap
        return self if ready else self._without_bootstrap

    @cached_property
    def _without_bootstrap(self) -> "ClusterInference":
        return replace(self, _skips_bootstrap=True)

    @cached_property
    def _trials(self) -> list[MixtureTrial]:
        if self._choice is not None and self._choice.trials:
            return [each for each in self._choice.trials if isinstance(each, MixtureTrial)]
        if not has_mixture(self._problem):
            return []
        solution, seed = self._solution, self._options.seed
        mixture = fit_mixture(self._problem, solution.labels, solution.coef, Budget(math.inf), seed)
        return [MixtureTrial.scored(solution, mixture, "auto")]

    @property
    def _is_plain_regression(self) -> bool:
        """Whether it is one least-squares fit, for which ``cov_type`` holds."""
        by_rows = self._clusters.groups is None or self._estimator.asked
        return self.k == 1 and self._problem.loss.is_squares and by_rows

    @property
    def _needs_bootstrap(self) -> bool:
        return not self._is_plain_regression and self._why_no_inference() is None

    def _why_no_inference(self) -> str | None:
        problem, coef = self._problem, self._solution.coef
        if self._is_plain_regression or not has_mixture(problem):
            return super()._why_no_inference()
        if problem.edits is not None:
            return "the bootstrap cannot resample an edited model"
        if (limits := problem.restrictions) is not None:
            tight = limits.matrix[limits.matrix @ coef.ravel() - limits.rhs < 1e-7]
            if np.abs(tight @ self._span).max(initial=0) > 1e-9:
                return "a constraint binds"
        labels, least = self._solution.labels, self._clusters.min_size
        steps = np.bincount(self._clusters.units(self.nobs)).min()
        if self.k > 1 and least > steps and np.bincount(labels).min() - steps < least:
            return "min_size binds"
        return None

    @cached_property
    def _uncertainty(self) -> tuple[list[Spread], Floats]:
        if not self._needs_bootstrap:
            return super()._uncertainty
        if not self._skips_bootstrap:
            return self._bootstrapped
        (k, q), hint = self._solution.coef.shape, "ask for them with summary(bootstrap=True)"
        reasons = cluster_bootstrap.obstacles(self._problem, self._solution)
        spreads = [Spread.unknown(q, reason or hint) for reason in reasons]
        return spreads, np.full((k * q, k * q), np.nan)

    @cached_property
    def _bootstrapped(self) -> tuple[list[Spread], Floats]:
        options = replace(self._options, time_limit=None)
        with options.budget(math.inf) as budget:
            try:
                return cluster_bootstrap.bootstrap(
                    self._problem, self._solution, budget, options.seed
                )
            except Stopped:  # a search caught Ctrl-C, and half a bootstrap is of no use
                raise KeyboardInterrupt from None

    def _inference_notes(self) -> list[str]:
        notes, choice = [], self._choice
        if choice is not None and self.k == choice.most:
            room = most_clusters(self._problem, self.k + 1) > self.k
            limit = "max_k" if room else "the most that the rows allow"
            notes.append(f"The choice of k stopped at {self.k}, {limit}. There may be more.")
        if choice is not None and choice.undecided:
            notes.append(f"The search was stopped before it tried k={choice.undecided[0]} or more.")
        if choice is not None and self._problem.counted > MOST_ROWS:
            notes.append(f"k was chosen on a sample of at most {MOST_ROWS:,} rows.")
        if self._needs_bootstrap and not all(spread.reason for spread in self._spreads):
            units = "rows" if self._clusters.groups is None else "groups"
            notes.append(
                f"Standard errors are from {cluster_bootstrap.REPLICATES} searches on resampled "
                f"{units}, and include the bias from overlap. They take k as known and {units} "
                "as independent."
            )
            rare = self.params.index[self.bse.isna() & self.params.notna()]
            if len(rare) and not any(spread.reason for spread in self._spreads):
                notes.append(f"Too few {units} for a standard error bear on {some(rare)}.")
        return notes
