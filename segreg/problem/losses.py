"""Losses: how residuals add up to an objective."""

from dataclasses import dataclass

import numpy as np

from segreg.errors import one_of
from segreg.kernels.arrays import Floats


@dataclass(frozen=True)
class Loss:
    """The sum over rows of ``weight * |residual| ** power``."""

    name: str
    power: float

    @property
    def is_squares(self) -> bool:
        """Whether this is the sum of squares, which has closed-form fits."""
        return self.power == 2

    def value(self, residuals: Floats, weights: Floats) -> float:
        """Return the loss of these residuals."""
        return float(np.sum(weights * np.abs(residuals) ** self.power))


_NAMED = {"squares": Loss("squares", power=2)}


def read_loss(loss: object) -> Loss:
    """Return the loss that a user's ``loss=`` stands for."""
    return _NAMED[one_of("loss", loss, _NAMED)]
