"""A loss as data: a weight for each rank of the distances, a power and a tilt."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Bools, Floats


class Band(NamedTuple):
    """``height`` times the sum of the ``size`` largest values after the ``dropped`` largest."""

    dropped: int
    size: int
    height: float


def nearest(distances: Floats, count: int) -> Bools:
    """Return which are the ``count`` smallest distances; of equal ones, the first."""
    level = np.partition(distances, count - 1)[count - 1]
    kept = distances < level
    kept[np.flatnonzero(distances == level)[: count - np.count_nonzero(kept)]] = True
    return kept


def split_into_bands(ranks: Floats) -> list[Band]:
    """Return bands that add up to these non-negative weights of values in ascending order."""
    n, steps = len(ranks), np.diff(ranks, prepend=0.0, append=0.0)
    bands, opened, least = [], [], 1e-13 * ranks.max()
    for rank in np.flatnonzero(steps).tolist():
        step = float(steps[rank])
        if step > 0:
            opened.append((rank, step))
        while step < 0 and opened:
            first, height = opened.pop()
            taken = min(height, -step)
            if taken > least:
                bands.append(Band(n - rank, rank - first, taken))
            if height > taken:
                opened.append((first, height - taken))
            step += taken
    return bands


@dataclass(frozen=True, eq=False)
class Loss:
    """The sum of ``ranks[i] * distance(i) ** power``, with the distances in ascending order.

    Given fewer rows than it has ranks, it takes the missing ones to be fitted exactly. For a
    monotone loss, that bounds the loss of all rows from below.

    Attributes
    ----------
    ranks
        None if all are 1. Only then can rows have weights.
    tilt
        The quantile: a residual counts this much if positive, and the rest of 1 if negative.
    limit
        The most that the user allows it to be, in the user's units.
    """

    name: str
    power: float
    ranks: Floats | None = None
    tilt: float | None = None
    limit: float | None = None

    @property
    def is_additive(self) -> bool:
        """Whether it is a plain sum over the rows."""
        return self.ranks is None

    @property
    def is_squares(self) -> bool:
        """Whether it is the sum of squares, which has closed-form fits."""
        return self.is_additive and self.power == 2

    @property
    def is_quantile(self) -> bool:
        """Whether it is the sum of the distances, tilted or not, whose fit is a quantile."""
        return self.is_additive and self.power == 1

    @property
    def is_classical(self) -> bool:
        """Whether it is one of those two, which have quick fits and a likelihood."""
        return self.is_squares or self.is_quantile

    @property
    def slopes(self) -> tuple[float, float]:
        """What a residual of size 1 counts if it is positive, and if it is negative."""
        return (1.0, 1.0) if self.tilt is None else (self.tilt, 1 - self.tilt)

    @property
    def tau(self) -> float:
        """The quantile that it fits, if it is such a loss."""
        return self.tilt or 0.5

    @property
    def steepness(self) -> float:
        """How many times the loss of the quantile ``tau`` it is: 2 if it has no tilt."""
        return 2.0 if self.tilt is None else 1.0

    @cached_property
    def is_monotone(self) -> bool:
        """Whether a larger distance never lowers it."""
        return self.ranks is None or bool(self.ranks.min() >= 0)

    @cached_property
    def is_convex(self) -> bool:
        """Whether it is convex in the residuals, so that one regime has no local optima."""
        return self.ranks is None or bool(np.diff(self.ranks, prepend=0.0).min() >= 0)

    @cached_property
    def outliers(self) -> int | None:
        """The number of rows farther than the one distance that counts, if only one does."""
        if self.ranks is None or np.count_nonzero(self.ranks) != 1:
            return None
        return len(self.ranks) - 1 - int(self.ranks.argmax())

    @cached_property
    def bands(self) -> list[Band]:
        """The loss as bands of ranks, after its least weight is taken off if that is negative."""
        if self.ranks is None:
            return []
        return split_into_bands(self.ranks - min(self.ranks.min(), 0.0))

    def total_weight(self, weights: Floats) -> float:
        """Return the sum of the sizes of the weights of all rows."""
        return float(weights.sum() if self.ranks is None else np.abs(self.ranks).sum())

    def distances(self, residuals: Floats) -> Floats:
        """Return the size of each residual, tilted for a quantile."""
        if self.tilt is None:
            return np.abs(residuals)
        return residuals * (self.tilt - (residuals < 0))

    def of_width(self, width: float) -> float:
        """Return the loss when the one distance that counts is ``width``."""
        return self.total_weight(np.ones(1)) * width**self.power

    def width_of(self, value: float) -> float:
        """Return the width at which the loss is ``value``."""
        return (value / self.of_width(1.0)) ** (1 / self.power)

    def row_weights(self, distances: Floats, weights: Floats) -> Floats:
        """Return the weight that each row gets at these distances."""
        if self.ranks is None or len(distances) == 0:
            return weights
        spread = np.empty(len(distances))
        spread[np.argsort(distances)] = self.ranks[len(self.ranks) - len(distances) :]
        return spread

    def value(self, residuals: Floats, weights: Floats) -> float:
        """Return the loss of these residuals."""
        distances, rows = self.distances(residuals), len(residuals)
        if self.ranks is None:
            return float(np.sum(weights * distances**self.power))
        if self.outliers is None:
            return float(
                np.sum(self.ranks[len(self.ranks) - rows :] * np.sort(distances) ** self.power)
            )
        if (rank := rows - 1 - self.outliers) < 0:
            return 0.0
        return self.of_width(
            float(np.partition(distances, rank)[rank] if self.outliers else distances.max())
        )

    def tangent(self, residuals: Floats, weights: Floats) -> tuple[float, Floats]:
        """Return the loss, and its slope in each residual."""
        distances = self.distances(residuals)
        rates = self.row_weights(distances, weights) * distances ** (self.power - 1)
        signs = np.sign(residuals) if self.tilt is None else self.tilt - (residuals < 0)
        return float(rates @ distances), self.power * rates * signs

    def row_costs(self, options: Floats, current: Floats) -> Floats:
        """Return what residuals ``options`` would cost, as an additive loss that fits ``current``.

        Each stretch of distance costs the weight of the rank that it lies at now.
        """
        costs = self.distances(options) ** self.power
        if self.ranks is None:
            return costs
        ranks = np.maximum(self.ranks, 0)
        ends = np.flatnonzero(np.diff(ranks, append=np.inf))  # of the runs of equal weights
        ranks, levels = ranks[ends], np.sort(self.distances(current))[ends] ** self.power
        totals = np.cumsum(ranks * np.diff(levels, prepend=0.0))
        beyond = ranks[-1] * np.maximum(costs - levels[-1], 0)
        return np.interp(costs, np.append(0.0, levels), np.append(0.0, totals)) + beyond

    def on_fewer(self, rows: int) -> "Loss":
        """Return the like loss for a sample of ``rows`` rows."""
        if self.ranks is None or rows == len(self.ranks):
            return self
        picks = np.linspace(0, len(self.ranks) - 1, rows)
        if self.outliers is None:
            totals = np.cumsum(self.ranks)[picks.round().astype(int)]
            ranks = np.diff(totals, prepend=0.0).round(12)
            return replace(self, ranks=np.sort(ranks) if self.is_convex else ranks)
        rank = np.searchsorted(picks, self.ranks.argmax() + 0.5) - 1
        return replace(self, ranks=self.ranks.max() * (np.arange(rows) == rank))

    @cached_property
    def head(self) -> "tuple[int, Loss] | None":
        """How many of the nearest rows count, and the convex loss on those alone, if it is one.

        Negative weights are left out.
        """
        if self.ranks is None:
            return None
        ranks = np.trim_zeros(np.maximum(self.ranks, 0), "b")
        if np.diff(ranks, prepend=0.0).min() < 0:
            return None
        return len(ranks), replace(self, ranks=None if ranks.min() == ranks.max() else ranks)


SQUARES, ABSOLUTE = Loss("squares", 2), Loss("absolute", 1)
