"""scikit-learn estimators. They need the extra ``sklearn``."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from segreg.api.fit import fit
from segreg.errors import OptionError
from segreg.kernels.arrays import Floats
from segreg.problem.catalogue import LossSpec
from segreg.problem.norms import Ball


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Regresses y on all features and an intercept. In ``results_`` they are x0, x1, ..."""

    def _arguments(self) -> dict[str, Any]:
        return dict(self.get_params())

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:  # noqa: N803
        """Split the rows and fit each regime."""
        x, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, dtype=float)
        frame = _frame(x).assign(y=np.asarray(y, float))
        self.results_ = fit(frame, "y ~ " + " + ".join(frame.columns[:-1]), **self._arguments())
        coef = self.results_.coef.to_numpy()
        # As in scikit-learn's own models, a feature that a regime does not identify still predicts.
        self.intercept_, self.coef_ = coef[:, 0], np.nan_to_num(coef[:, 1:])
        self.labels_ = self.results_.labels.to_numpy()
        return self

    def predict(self, X: ArrayLike) -> Floats:  # noqa: N803
        """Return each row's value under the regime that it falls in, or the clusters' mean."""
        shares = self._shares(self._read(X))
        return np.asarray((shares * self.predict_regimes(X)).sum(axis=1))

    def predict_regimes(self, X: ArrayLike) -> Floats:  # noqa: N803
        """Return what each regime predicts, with shape (rows, k)."""
        return self._read(X) @ self.coef_.T + self.intercept_

    def _read(self, features: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(validate_data(self, features, reset=False, dtype=float))

    @abstractmethod
    def _shares(self, x: Floats) -> Floats:
        """Return the share that each regime has in each row."""


class SegmentRegressor(_Regressor):
    """Regimes that follow each other along the rows, or along one feature.

    Parameters
    ----------
    along
        The position or name of the feature that decides the regime. Without one, the rows are
        taken to be in time order, and new rows fall in the last regime.
    k, structure, loss, min_size, max_k, time_limit, seed
        As in ``segreg.fit``.

    Attributes
    ----------
    results_, labels_, intercept_, coef_
        The ``Results``, each training row's regime, and a row of coefficients per regime.

    Examples
    --------
    >>> import numpy as np, segreg
    >>> x = np.arange(40.0)[:, None]
    >>> model = segreg.SegmentRegressor(k=2, along=0).fit(x, abs(x[:, 0] - 24.5))
    >>> model.predict([[20], [50]]).round(6).tolist()
    [4.5, 25.5]
    """

    def __init__(
        self,
        k: int | str = "auto",
        *,
        along: int | str | None = None,
        structure: str = "segments",
        loss: str | LossSpec = "squares",
        min_size: float | None = None,
        max_k: int = 10,
        time_limit: float | None = None,
        seed: int = 0,
    ) -> None:
        self.k, self.along, self.structure, self.loss = k, along, structure, loss
        self.min_size, self.max_k, self.time_limit, self.seed = min_size, max_k, time_limit, seed

    def _arguments(self) -> dict[str, Any]:
        if self.structure == "clusters":
            raise OptionError("Clusters do not follow each other. Use segreg.ClusterRegressor.")
        if self.along is None:
            return super()._arguments()
        features = [*range(self.n_features_in_), *getattr(self, "feature_names_in_", ())]
        if self.along not in features:
            raise OptionError(f"along={self.along!r} is not the position or name of a feature.")
        along = f"x{features.index(self.along) % self.n_features_in_}"
        return {**super()._arguments(), "along": along}

    def _shares(self, x: Floats) -> Floats:
        return self.results_._routed(_frame(x), -1 if self.along is None else None)[2]


class ClusterRegressor(_Regressor):
    """Regimes that are any sets of rows.

    A new row's cluster is unknown without its y, so ``predict`` and ``score`` weigh the
    clusters by their sizes.

    Parameters
    ----------
    k, loss, distance, min_size, method, time_limit, seed
        As in ``segreg.fit``.

    Attributes
    ----------
    results_, labels_, intercept_, coef_
        The ``Results``, each training row's regime, and a row of coefficients per regime.

    Examples
    --------
    >>> import numpy as np, segreg
    >>> x = np.arange(1.0, 11)[:, None]
    >>> model = segreg.ClusterRegressor(k=2).fit(x, x[:, 0] * ([1, 3] * 5))
    >>> model.predict_regimes([[20]]).round(6).tolist(), model.predict([[20]]).round(6).tolist()
    ([[20.0, 60.0]], [40.0])
    """

    def __init__(
        self,
        k: int | str = 2,
        *,
        loss: str | LossSpec = "squares",
        distance: str | Ball = "vertical",
        min_size: float | None = None,
        method: str = "auto",
        time_limit: float | None = None,
        seed: int = 0,
    ) -> None:
        self.k, self.loss, self.distance, self.min_size = k, loss, distance, min_size
        self.method, self.time_limit, self.seed = method, time_limit, seed

    def _arguments(self) -> dict[str, Any]:
        return {**super()._arguments(), "structure": "clusters"}

    def _shares(self, x: Floats) -> Floats:
        return self.results_._routed(_frame(x), None)[2]


def _frame(x: Floats) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("x")
