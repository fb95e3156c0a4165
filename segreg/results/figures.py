"""What each figure shows of a fit. Figures need the extra ``plot``."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from segreg.errors import OptionError, one_of
from segreg.kernels.arrays import Floats
from segreg.problem.continuous import Continuous
from segreg.problem.structures import Clusters
from segreg.results.measures import Measures

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_NO_MARKS = pd.Index([], float), None


class Figures(Measures):
    """The part of a result that draws. Each figure takes ``ax`` and returns the axes it drew on."""

    def _marks(self) -> tuple[pd.Index, tuple[pd.Index, pd.Index] | None]:
        """Return the breaks as values on the axis, and the ends of their intervals if known."""
        return _NO_MARKS

    def _scores(self) -> pd.Series | None:
        """Return what the rule that chose k made of each k, if one did."""
        return None

    def plot(self, ax: "Axes | None" = None, x: str | None = None) -> "Axes":
        """Draw the rows and each regime's fit, with breaks, their intervals and tubes.

        Parameters
        ----------
        x
            The term to draw against; the other regressors are then held at their means, and each
            row keeps its residual. By default it is the order of the regimes or, for clusters,
            the term whose slopes differ most.
        """
        from segreg.report import plots

        design, (labels, coef) = self._design, (self._solution.labels, self._solution.coef)
        ordered = x is None and not isinstance(self._problem.structure, Clusters)
        column, response, fitted = self._column(x), design.encoder.response, self._fitted
        along, name = self._abscissa(None if ordered else column)
        others = np.ptp(design.x, axis=0) * (np.arange(design.x.shape[1]) != column) > 0
        y = design.y
        if column is not None and design.encoder.formula.by_entity:  # or the line would zigzag
            own = fitted - np.einsum("ij,ij->i", design.x, coef[labels])
            y, fitted, response = y - own, fitted - own, f"{response} in the mean entity"
        if column is not None and others.any():
            away = (design.x - design.x.mean(axis=0)) * others
            shift = np.einsum("ij,ij->i", away, np.where(self._upright[:, None], 0, coef)[labels])
            y, fitted, response = y - shift, fitted - shift, f"{response} (others at their means)"
        tubes = None
        if self._problem.loss.outliers is not None:
            widths = self._widths("plot")[0] * self._problem.factors(coef) * design.scaling.y_scale
            tubes = plots.Tubes(widths, self._supporting)
        points = plots.Points(along, design.scaling.outer_y(y), labels, (name, response))
        breaks, intervals = self._marks() if ordered else _NO_MARKS
        knots = breaks if ordered and isinstance(self._problem.structure, Continuous) else None
        fitted = design.scaling.outer_y(fitted)
        ax = plots.draw_fit(ax, points, fitted, tubes, knots, ordered=ordered)
        return plots.draw_breaks(ax, breaks, intervals)

    def plot_residuals(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the residuals along the order of the regimes or, for clusters, the fitted values."""
        from segreg.report import plots

        design, ordered = self._design, not isinstance(self._problem.structure, Clusters)
        along, name = self._abscissa(None)
        if not ordered:
            along = pd.Index(design.scaling.outer_y(self._fitted))
            name = f"fitted {design.encoder.response}"
        residuals = self._vertical * design.scaling.y_scale
        points = plots.Points(along, residuals, self._solution.labels, (name, "residual"))
        return plots.draw_residuals(ax, points, ordered=ordered)

    def plot_coefficients(
        self,
        ax: "Axes | Sequence[Axes] | None" = None,
        terms: str | Iterable[str] | None = None,
        alpha: float = 0.05,
    ) -> "list[Axes]":
        """Draw the coefficients by regime with ``1 - alpha`` intervals, on one axes per term."""
        from segreg.report import plots

        known = self._design.encoder.terms
        names = known if terms is None else [terms] if isinstance(terms, str) else terms
        chosen = [one_of("terms", name, known) for name in names] or known
        return plots.draw_coefficients(
            ax, self.tidy(alpha).set_index("term").loc[chosen].reset_index()
        )

    def plot_selection(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the criterion for each k that was tried, and mark the chosen one."""
        from segreg.report import plots

        if (scores := self._scores()) is None:
            raise OptionError("No rule chose k, so there is nothing to draw. Fit with k='auto'.")
        name = "p-value against more" if scores.name == "pvalue" else f"criterion ({scores.name})"
        ax = plots.draw_curves(ax, scores.index, {name: scores}, ("regimes", name))
        return plots.draw_breaks(ax, pd.Index([self.k]), None)

    def plot_history(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the best loss and the bound, round by round."""
        from segreg.report import plots

        history = self.history
        curves = {"best fit": history["objective"], "bound": history["bound"]}
        names = ("round", f"loss ({self._problem.loss.name})")
        ax = plots.draw_curves(ax, history.index, curves, names, "steps-post")
        ax.set_ylim(np.array([-0.03, 1.05]) * (history["objective"].replace(np.inf, 0).max() or 1))
        return ax

    def _column(self, term: str | None) -> int | None:
        """Return the column of x that a figure runs along, if it is one."""
        design, terms = self._design, self._design.encoder.terms
        if term is not None:
            return terms.index(one_of("x", term, terms))
        if not isinstance(self._problem.structure, Clusters):
            return terms.index(design.axis.name) if design.axis.name in terms else None
        slopes: Floats = self._solution.coef * design.x.std(axis=0)
        sizes = (
            np.ptp(slopes, axis=0) + 1e-3 * np.abs(slopes).max(axis=0) + 1e-9 * design.x.std(axis=0)
        )
        return int(sizes.argmax()) if np.ptp(design.x, axis=0).any() else None

    def _abscissa(self, column: int | None) -> tuple[pd.Index, str]:
        design = self._design
        if column is None:
            axis = design.axis
            return (
                axis.labels if axis.is_ranked else axis.values,
                "row" if axis.given else axis.name,
            )
        return pd.Index(design.scaling.outer_x(design.x)[:, column]), design.encoder.terms[column]
