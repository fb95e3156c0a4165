"""The losses that users name. Each becomes a ``Loss`` once the number of rows is known."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from segreg.errors import OptionError, between, one_of, whole
from segreg.kernels.arrays import Floats
from segreg.problem.losses import ABSOLUTE, SQUARES, Loss

_HIGHEST_POWER = 20


class LossSpec(ABC):
    """A loss with parameters."""

    @abstractmethod
    def resolve(self, n: int) -> Loss:
        """Return the loss for ``n`` rows."""


@dataclass(frozen=True)
class Quantile(LossSpec):
    """The sum of ``r * (tau - [r < 0])``, whose fit has a share ``tau`` of the rows below it.

    Examples
    --------
    >>> import pandas as pd, segreg
    >>> y = pd.Series([1.0, 2, 3, 4, 100]).rename_axis("t")
    >>> segreg.fit(y, k=1, loss=segreg.Quantile(0.7)).params.round(6).tolist()
    [4.0]
    """

    tau: float

    def __post_init__(self) -> None:
        between("tau", self.tau, 0, 1, open=True)

    def resolve(self, n: int) -> Loss:
        """Return the loss for ``n`` rows."""
        return Loss(f"Quantile({self.tau:g})", 1, tilt=float(self.tau))


@dataclass(frozen=True)
class KCentrum(LossSpec):
    """The sum of the ``size`` largest distances: a number of rows, or a share rounded up."""

    size: float
    power: float = 1

    def __post_init__(self) -> None:
        _count("size", self.size, None)
        _check_power(self.power)

    def resolve(self, n: int) -> Loss:
        """Return the loss for ``n`` rows."""
        largest = np.arange(n) >= n - _count("size", self.size, n)
        return _ordered(_label("KCentrum", self.size, self.power, 1), largest, self.power)


@dataclass(frozen=True)
class Trimmed(LossSpec):
    """The sum of the ``keep`` smallest distances: a number of rows, or a share rounded up."""

    keep: float
    power: float = 2

    def __post_init__(self) -> None:
        _count("keep", self.keep, None)
        _check_power(self.power)

    def resolve(self, n: int) -> Loss:
        """Return the loss for ``n`` rows."""
        smallest = np.arange(n) < _count("keep", self.keep, n)
        return _ordered(_label("Trimmed", self.keep, self.power, 2), smallest, self.power)


@dataclass(frozen=True)
class Centdian(LossSpec):
    """``alpha`` times the sum of the distances, plus ``1 - alpha`` times the largest."""

    alpha: float

    def __post_init__(self) -> None:
        between("alpha", self.alpha, 0, 1)

    def resolve(self, n: int) -> Loss:
        """Return the loss for ``n`` rows."""
        return _ordered(f"Centdian({self.alpha:g})", np.append(np.full(n - 1, self.alpha), 1.0))


@dataclass(frozen=True)
class Tube(LossSpec):
    """The half-width of the narrowest tubes that hold all rows but ``outliers``.

    With ``epsilon`` and no k, the fit has the fewest regimes whose tubes are no wider.
    """

    epsilon: float | None = None
    outliers: int = 0

    def __post_init__(self) -> None:
        whole("outliers", self.outliers, 0)
        if self.epsilon is not None:
            between("epsilon", self.epsilon, 0, np.finfo(float).max)

    def resolve(self, n: int) -> Loss:
        """Return the loss for ``n`` rows."""
        if self.outliers >= n:
            raise OptionError(f"outliers={self.outliers} leaves none of the {n} rows in a tube.")
        name = f"Tube(outliers={self.outliers})" if self.outliers else "max"
        return Loss(
            name, 1, (np.arange(n) == n - 1 - self.outliers).astype(float), limit=self.epsilon
        )


@dataclass(frozen=True, eq=False)
class OWA(LossSpec):
    """The sum of ``weights[i] * distance(i) ** power``, from the smallest distance up.

    There is one weight per fitted row. Negative weights need power 1, and that the weights
    from any rank up sum to at least 0.
    """

    weights: ArrayLike
    power: float = 1

    def __post_init__(self) -> None:
        _check_power(self.power)
        weights = read_rank_weights(self.weights)
        tails = np.cumsum(weights[::-1])
        if weights.min() < 0 and (self.power != 1 or tails.min() < -1e-12 * tails.max()):
            raise OptionError(
                "Negative OWA weights need power=1, and that the weights from any rank up sum "
                f"to at least 0. Here power={self.power}, and the least sum is {tails.min():g}."
            )

    def resolve(self, n: int) -> Loss:
        """Return the loss for ``n`` rows."""
        weights = read_rank_weights(self.weights)
        if len(weights) != n:
            raise OptionError(
                f"OWA has {len(weights)} weights, but {n} rows are fitted. Give one per row "
                "that has no missing value."
            )
        return _ordered("OWA" + f"(power={self.power:g})" * (self.power != 1), weights, self.power)


def read_rank_weights(weights: ArrayLike) -> Floats:
    """Return weights as an array, if they are a list of finite numbers that are not all 0."""
    array = np.asarray(weights)
    if array.ndim != 1 or array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise OptionError("The weights of an OWA must be a list of finite numbers, one per rank.")
    if not array.any():
        raise OptionError("The weights of an OWA are all 0. Give some rank a weight.")
    return array.astype(float)


def _check_power(power: float) -> None:
    between("power", power, 1, _HIGHEST_POWER)


def _count(argument: str, value: float, n: int | None) -> int:
    """Return a number of rows, given as one or as a share of ``n``."""
    if isinstance(value, numbers.Integral):
        if n is not None and int(value) > n:
            raise OptionError(f"{argument}={value} is more than the {n} rows that are fitted.")
        return whole(argument, value, 1)
    if between(argument, value, 0, 1) == 0:
        raise OptionError(f"{argument}={value} leaves no row. Give a number of rows or a share.")
    return max(math.ceil(value * (n or 0) - 1e-9), 1)


def _label(name: str, value: float, power: float, usual: float) -> str:
    return f"{name}({value}{f', power={power:g}' * (power != usual)})"


def _ordered(name: str, ranks: np.ndarray, power: float = 1) -> Loss:
    return Loss(name, power, None if (ranks == 1).all() else ranks.astype(float))


def _range(n: int) -> Loss:
    if n < 2:
        raise OptionError("loss='range' needs at least 2 rows.")
    return _ordered("range", np.concatenate(([-1], np.zeros(n - 2), [1])))


_NAMED: dict[str, Callable[[int], Loss]] = {
    "squares": lambda n: SQUARES,
    "absolute": lambda n: ABSOLUTE,
    "max": Tube().resolve,
    "median": lambda n: _ordered("median", np.arange(n) == (n - 1) // 2),
    "range": _range,
}


def read_loss(loss: object, n: int) -> Loss:
    """Return the loss that a user's ``loss=`` stands for."""
    return (
        loss.resolve(n) if isinstance(loss, LossSpec) else _NAMED[one_of("loss", loss, _NAMED)](n)
    )
