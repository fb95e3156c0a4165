"""The cells of the grid: every structure, loss and distance, on planted regimes."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

import segreg
from segreg.problem.catalogue import read_loss

FORMULA = "y ~ a + b"
STRUCTURES = {
    "segments": {},
    "threshold": {"along": "a"},
    "continuous": {"structure": "continuous", "along": "a"},
    "recurring": {"structure": segreg.Recurring(4)},
    "clusters": {"structure": "clusters"},
}
DISTANCES = {
    "vertical": "vertical",
    "l1": segreg.LpNorm(1),
    "l2": segreg.LpNorm(2),
    "linf": segreg.LpNorm(np.inf),
    "LpNorm(3)": segreg.LpNorm(3),
    "BlockNorm": segreg.BlockNorm([(1, 0, 0), (0, 1, 0), (0, 0, 1), (0.6, 0.6, 0.6)]),
}


def losses(n):
    named = {name: name for name in ("squares", "absolute", "max", "median", "range")}
    return named | {
        "Quantile": segreg.Quantile(0.8),
        "KCentrum": segreg.KCentrum(0.2),
        "Centdian": segreg.Centdian(0.5),
        "Trimmed": segreg.Trimmed(0.9),
        "Tube": segreg.Tube(outliers=2),
        "OWA": segreg.OWA(np.linspace(0, 1, n)),
    }


class Cell(NamedTuple):
    structure: str
    loss: str
    distance: str
    n: int

    @property
    def arguments(self):
        measures = {"loss": losses(self.n)[self.loss], "distance": DISTANCES[self.distance]}
        return {"formula": FORMULA, "k": 2, **STRUCTURES[self.structure], **measures}

    def planted(self, seed):
        """Return two regimes with two regressors and errors of 0.3, and their true loss."""
        n, rng = self.n, np.random.default_rng([seed, self.n])
        df = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
        second = {
            "segments": np.arange(n) > 0.6 * n,
            "recurring": np.arange(n) * 4 // n % 2 == 1,
            "clusters": rng.random(n) < 0.4,
        }.get(self.structure, df["a"] > 0.2)
        other = [-0.4, 3, 1] if self.structure == "continuous" else [1.6, 3, 0]
        coef = np.array([[0, 1, 1], other])[np.asarray(second, int)]
        errors = 0.3 * rng.normal(size=n)
        df["y"] = coef[:, 0] + (df * coef[:, 1:]).sum(axis=1) + errors
        if self.distance != "vertical":
            errors /= DISTANCES[self.distance].support(np.column_stack([-coef[:, 1:], np.ones(n)]))
        loss = read_loss(self.arguments["loss"], n).value(errors, np.ones(n))
        return df.set_axis(pd.date_range("2020", periods=n, freq="h", name="hour")), loss


def cells(n):
    return [Cell(*key, n) for key in product(STRUCTURES, losses(n), DISTANCES)]
