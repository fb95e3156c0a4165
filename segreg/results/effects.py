"""The result of a panel in which each entity has coefficients of its own."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from segreg.data.reading import read_new
from segreg.errors import OptionError
from segreg.inference.influence import Influence, effects_influence
from segreg.inference.panel_selection import criterion
from segreg.kernels.arrays import Bools, Floats
from segreg.problem.absorbed import Absorbed
from segreg.problem.effects import EffectsProblem, Layout
from segreg.problem.problem import Problem
from segreg.report.text import some
from segreg.results.panels import PanelResults
from segreg.results.prediction import Rows


@dataclass(frozen=True, eq=False, repr=False)
class EffectsResults(PanelResults):
    """``PanelResults`` with entity effects: ``coef`` holds their means, ``entity_coef`` each.

    Examples
    --------
    >>> import segreg
    >>> from statsmodels.datasets import grunfeld
    >>> df = grunfeld.load_pandas().data
    >>> res = segreg.fit(df, "invest ~ value + C(firm)", k=2, along="year", group="firm")
    >>> res.entity_coef.loc["IBM"].shape
    (2, 2)
    """

    _problem: EffectsProblem

    @property
    def entity_coef(self) -> pd.DataFrame:
        """Each entity's coefficients by regime; NaN where its rows do not identify one."""
        fit, layout, labels = self._fit, self._layout, self._groups.labels
        values = self._design.scaling.outer_coef(layout.spread(fit.own_coef, fit.common_coef))
        values[layout.spread(fit.own_pivots == 0, fit.common_pivots[:-1] == 0) > 0] = np.nan
        each = labels.repeat(self.k)
        levels = [each.get_level_values(i) for i in range(each.nlevels)]
        regimes = pd.Index(np.tile(np.arange(self.k), len(labels)), name="regime")
        index = pd.MultiIndex.from_arrays([*levels, regimes])
        return pd.DataFrame(values.reshape(len(index), -1), index, self.coef.columns)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, counting every entity's coefficients."""
        return self._outer_score(criterion(self._problem, "bic", self.k, self._inner_ssr))

    def get_prediction(self, new: Rows = None, regime: int | None = None) -> Any:
        """Refuse: clustering cannot tell how well one entity's own effects are known."""
        raise OptionError(
            "get_prediction() has no valid intervals with entity effects, since clustering "
            "cannot tell how well one entity's own are known. Use predict()."
        )

    def project(self, new: Rows = None) -> pd.DataFrame:
        """Refuse: each entity has planes of its own."""
        raise OptionError(
            "With entity effects a regime has no one plane to project on. Use predict()."
        )

    @property
    def _layout(self) -> Layout:
        return self._problem.effects.layout(self.k)

    @cached_property
    def _fit(self) -> Absorbed:
        return self._problem.fit(self._solution.labels, self.k)[0]

    @property
    def _identified(self) -> Bools:
        fit, layout = self._fit, self._layout
        return layout.spread(layout.shares(fit).sum(axis=0) == 0, fit.common_pivots[:-1] == 0) == 0

    def _why_no_inference(self) -> str | None:
        return None

    def _influence(self) -> Influence:
        problem = self._problem
        rows = self._layout.rows(problem.x, problem.y, self._solution.labels)
        return effects_influence(problem, self._fit, rows, self.k, self._design.times)

    def _routed(self, new: Rows, regime: int | None) -> tuple[pd.Index, Floats, Floats]:
        index, x, shares = super()._routed(new, regime)
        return index, self._with_entities(x, new), shares

    def _costs(self, x: Floats, y: Floats, new: Rows) -> Floats:
        return super()._costs(self._with_entities(x, new), y, new)

    def _with_entities(self, x: Floats, new: Rows) -> Floats:
        """Give x one more column, which holds each row's entity."""
        design, groups = self._design, self._groups
        if new is None:
            return np.column_stack([x, groups.codes[design.input_order]])
        return np.column_stack([x, groups.read(read_new(new, design))])

    @property
    def _fitted(self) -> Floats:
        return self._design.y - self._solution.residuals

    def _each(self, x: Floats) -> Floats:
        values, whole = np.full((len(x), self.k), np.nan), ~np.isnan(x).any(axis=1)
        regressors, owners = x[whole, :-1], x[whole, -1].astype(np.int64)
        for j in range(self.k):
            rows = self._layout.rows(regressors, np.zeros(len(owners)), np.full(len(owners), j))
            values[whole, j] = self._fit.predict(rows, owners)
        return values

    def _constants(self) -> Problem:
        own = self._problem
        plain = Problem(own.x, own.y, own.weights, own.structure, own.loss, own.resolution)
        return replace(plain, x=np.ones((self.nobs, 1)))

    def _require_least_squares(self, method: str) -> None:
        if method == "changes":
            raise OptionError(
                "With entity effects, changes() uses the fit's own covariance. Give cov_type and "
                "cov_kwds to fit() instead."
            )
        raise OptionError(
            f"{method}() has no valid form here, as its theory does not allow for coefficients "
            "of each entity. changes(), with the fit's own covariance, and wald_test() take the "
            "breaks as known; k='auto' says whether there are any."
        )

    def _describe(self) -> tuple[str, dict[str, str]]:
        title, facts = super()._describe()
        effects, terms = self._problem.effects, self.coef.columns
        kinds = {"By entity": effects.fixed, "By entity, regime": effects.free}
        listed = {name: list(terms[marked]) for name, marked in kinds.items() if marked.any()}
        return title, facts | {
            name: ", ".join(each) if len(each) < 4 else f"{len(each)} terms"
            for name, each in listed.items()
        }

    def _notes(self) -> list[str]:
        own = some(self.coef.columns[self._problem.effects.own])
        uses = self._design.encoder.formula.uses
        responses = {use.name for use in uses if use.term < 0}
        dynamic = any(use.term >= 0 and use.name in responses for use in uses)
        bias = "With entity effects, a lagged response is biased by about 1 / the number of dates."
        return [
            *super()._notes(),
            *[bias] * dynamic,
            f"Shown as the mean over entities, which entity_coef lists: {own}.",
            "No break tests or intervals: none are known to be valid with entity effects.",
        ]
