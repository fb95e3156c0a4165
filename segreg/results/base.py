"""What every result has, whatever its structure."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from segreg.results.tables import Tables

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class Results(Tables):
    """A fitted model, as ``segreg.fit`` returns it. docs/results.md lists its attributes.

    Examples
    --------
    >>> import segreg
    >>> from statsmodels.datasets import nile
    >>> res = segreg.fit(nile.load_pandas().data, "volume ~ 1", along="year")
    >>> res.coef.round(1).to_dict()
    {'Intercept': {0: 1097.8, 1: 850.0}}
    >>> res.status
    'optimal'
    """

    def _shown(self, *, bootstrap: bool) -> "Results":
        """Return the result that a report reads, which must be quick unless the user waits."""
        return self

    def to_xarray(self) -> "xr.Dataset":
        """Return coefficients over (regime, term), and labels and residuals over the rows."""
        import xarray as xr

        dims, labels = ("regime", "term"), self.labels
        taken = (None, *dims, "coef", "bse", "labels", "fittedvalues", "resid", *self._by_regime)
        row = "obs" if labels.index.name in taken else str(labels.index.name)
        dataset = xr.Dataset(
            {
                "coef": (dims, self.coef.to_numpy()),
                "bse": (dims, self._inference()["std_error"].reshape(self.k, -1)),
                **{str(name): ("regime", each.array) for name, each in self._by_regime.items()},
                "labels": (row, labels.to_numpy()),
                "fittedvalues": (row, self.fittedvalues.to_numpy()),
                "resid": (row, self.resid.to_numpy()),
            },
            coords={"regime": np.arange(self.k), "term": self._design.encoder.terms},
            attrs={"objective": self.objective, "bound": self.bound, "status": self.status},
        )
        if self._design.grid is not None:
            grid, rows = self._design.grid.avoiding(taken), np.sort(self._design.rows)
            over = {name: dataset[name].to_numpy() for name in ("labels", "fittedvalues", "resid")}
            spread = {name: grid.spread(each, rows) for name, each in over.items()}
            return dataset.drop_dims(row).assign(spread)
        if isinstance(labels.index, pd.MultiIndex):
            return dataset.assign_coords(xr.Coordinates.from_pandas_multiindex(labels.index, row))
        return dataset.assign_coords({row: labels.index})
