"""The frozen problem that every method takes, and the solution that it returns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.losses import Loss
from segreg.problem.structures import Segments

Status = Literal["optimal", "feasible"]


@dataclass(frozen=True, eq=False)
class Problem:
    """A regression to be split, in inner units: ``x``, ``y`` and ``weights`` are at most 1.

    Attributes
    ----------
    x, y, weights
        Shapes (n, q), (n,) and (n,), with rows in the structure's order.
    resolution
        The rounding level of ``y``: a smaller residual cannot be told from zero.
    """

    x: Floats
    y: Floats
    weights: Floats
    structure: Segments
    loss: Loss
    resolution: float

    @property
    def is_least_squares(self) -> bool:
        """Whether each regime's fit is plain least squares on its own rows."""
        return self.loss.is_squares

    @property
    def floor(self) -> float:
        """The objective at or below which a fit is exact."""
        return float(self.weights.sum() * self.resolution**self.loss.power)

    def residuals(self, labels: Ints, coef: Floats) -> Floats:
        """Return each row's residual from its own regime."""
        return self.y - np.einsum("ij,ij->i", self.x, coef.take(labels, axis=0))


@dataclass(frozen=True, eq=False)
class Candidate:
    """What a method claims: a fit, and a lower bound on the loss of every fit.

    Attributes
    ----------
    labels, coef
        Shapes (n,) and (k, q). A coefficient that its regime does not identify is 0.
    tolerance
        The relative gap that the method's proofs leave.
    """

    labels: Ints
    coef: Floats
    bound: float
    tolerance: float = 1e-6


@dataclass(frozen=True, eq=False)
class Solution:
    """A candidate that has been checked. Only ``verify`` makes one."""

    labels: Ints
    coef: Floats
    residuals: Floats
    objective: float
    bound: float
    status: Status

    @property
    def k(self) -> int:
        """The number of regimes."""
        return len(self.coef)

    @property
    def gap(self) -> float:
        """The share of the objective that a better fit might still save."""
        return 1 - self.bound / self.objective if self.objective > 0 else 0.0

    def members(self) -> list[Ints]:
        """Return the rows of each regime."""
        order = np.argsort(self.labels, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.labels))[:-1])
