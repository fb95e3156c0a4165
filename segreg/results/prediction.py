"""Predictions for new rows."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from segreg.data.columns import read_numbers
from segreg.data.reading import Data, read_new
from segreg.data.table import lookup, names, row_label
from segreg.errors import OptionError, SegregWarning, warn, whole
from segreg.kernels.arrays import Floats
from segreg.results.coefficients import Coefficients

Rows: TypeAlias = "Data | None"


class Predictions(Coefficients, ABC):
    """The part of a result that predicts. Without new rows, it takes the fitted ones."""

    @abstractmethod
    def _route(self, frame: pd.DataFrame, x: Floats) -> Floats:
        """Return the share that each regime has in each new row; NaN if that is unknown."""

    def predict(self, new: Rows = None, regime: int | None = None) -> pd.Series:
        """Predict the response.

        Parameters
        ----------
        new
            Rows with the formula's regressors, labelled as the data was. Dates after the
            sample fall in the last regime, and lags reach back into the sample.
        regime
            Use this regime for all rows; -1 is the last.

        Returns
        -------
        Series
            On the index of ``new``; NaN for a row that lacks a value.
        """
        index, x, shares = self._routed(new, regime)
        return pd.Series(self._mean(index, x, shares), index, name=self._design.encoder.response)

    def predict_regimes(self, new: Rows = None) -> pd.DataFrame:
        """Return what each regime would predict, as one column per regime."""
        index, x, _ = self._routed(new, 0)
        return pd.DataFrame(self._design.scaling.outer_y(self._each(x)), index, self._regime_index)

    def classify(self, new: Rows = None) -> pd.Series:
        """Return the regime whose fit is nearest to each row that has a response.

        Among clusters of groups, a group is judged by all its rows in ``new``, whether or not
        the fit has seen it.
        """
        index, x, y = self._observed(new)
        costs = np.nan_to_num(self._costs(x, y, new), nan=np.inf, posinf=np.inf)
        nearest, unknown = pd.Series(costs.argmin(axis=1), index), np.isinf(costs).all(axis=1)
        return (nearest.astype("Int64").mask(unknown) if unknown.any() else nearest).rename(
            "regime"
        )

    def get_prediction(self, new: Rows = None, regime: int | None = None) -> Any:
        """Return statsmodels' ``PredictionResults``, whose ``summary_frame()`` has intervals.

        They take the regimes as known, and assume that no further break occurs.
        """
        from statsmodels.regression.linear_model import PredictionResults

        index, x, shares = self._routed(new, regime)
        of_mean, of_error, df = np.full((3, len(x)), np.nan)
        for j, (each, spread) in enumerate(zip(self._regimes, self._spreads, strict=True)):
            rows = shares[:, j] == 1
            of_mean[rows] = np.einsum("ij,ij->i", x[rows] @ spread.covariance, x[rows])
            of_error[rows], df[rows] = each.variance, spread.df
        with np.errstate(divide="ignore"):
            of_error /= self._row_weights(new) if self._problem.loss.is_squares else np.nan
        scale = self._design.scaling.y_scale**2
        mean = self._mean(index, x, shares)
        return PredictionResults(mean, of_mean * scale, of_error * scale, df, "t", index)

    def _routed(self, new: Rows, regime: int | None) -> tuple[pd.Index, Floats, Floats]:
        """Return the rows' labels, their inner x, and each regime's share in them."""
        design, choices = self._design, np.eye(self.k)
        if regime is not None and whole("regime", regime, -self.k) >= self.k:
            raise OptionError(f"regime={regime} does not exist. Use 0 to {self.k - 1}.")
        if new is None:
            index, x, _ = self._observed(None)
            shares = choices[self._solution.labels[design.input_order]]
        else:
            frame = read_new(new, design)
            index, x = frame.index, design.read_x(frame)
            if regime is None:
                shares = (
                    self._route(frame, x) if self.k > 1 and len(x) else np.ones((len(x), self.k))
                )
        return index, x, shares if regime is None else np.tile(choices[regime], (len(x), 1))

    def _each(self, x: Floats) -> Floats:
        """Return each regime's inner prediction, or NaN where its rows cannot tell."""
        values = np.where(self._upright, np.nan, x @ self._solution.coef.T)
        for j, (_, free) in enumerate(self._undetermined):
            unseen = np.abs(x @ free) > 1e-8 * (1 + np.abs(x) @ np.abs(free))
            values[unseen.any(axis=1), j] = np.nan
        return values

    def _mean(self, index: pd.Index, x: Floats, shares: Floats) -> Floats:
        mean = np.where(shares == 0, 0.0, shares * self._each(x)).sum(axis=1)
        unseen = np.isnan(mean) & ~np.isnan(x).any(axis=1) & ~np.isnan(shares).any(axis=1)
        if unseen.any():
            message = (
                f"{unseen.sum()} predictions are NaN, first at row "
                f"{row_label(index, int(unseen.argmax()))}: they need a coefficient that their "
                "regime does not identify."
            )
            warn(SegregWarning(message))
        return self._design.scaling.outer_y(mean)

    def _observed(self, new: Rows) -> tuple[pd.Index, Floats, Floats]:
        """Return the rows' labels and their inner x and y, which are NaN if one lacks a value."""
        design = self._design
        if new is None:
            order = design.input_order
            return design.series(design.y, "").index, design.x[order], design.y[order]
        frame = read_new(new, design, response=True)
        encoded = design.encoder.encode(frame, response=True)
        x, y = np.full((len(frame), design.x.shape[1]), np.nan), np.full(len(frame), np.nan)
        x[encoded.rows] = design.scaling.inner_x(encoded.x)
        y[encoded.rows] = design.scaling.inner_y(encoded.y)
        return frame.index, x, y

    def _costs(self, x: Floats, y: Floats, new: Rows) -> Floats:
        """Return how badly each regime fits each of those rows; NaN if it cannot tell."""
        return np.abs(y[:, None] - self._each(x))

    def _row_weights(self, new: Rows) -> Floats | float:
        """Return the inner weights of rows; a new row without one has weight 1."""
        design, name = self._design, self._design.weights_name
        if new is None:
            return design.weights[design.input_order]
        frame = read_new(new, design)
        if name is None or name not in names(frame):
            return 1 / design.weight_scale
        return read_numbers(lookup(frame, name, "weights"), name, frame.index) / design.weight_scale
