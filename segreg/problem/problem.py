"""The frozen problem that every method takes, and the solution that it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.continuous import Continuous
from segreg.problem.losses import Loss
from segreg.problem.norms import Norm
from segreg.problem.restrictions import Restrictions
from segreg.problem.spells import Spells
from segreg.problem.structures import Clusters, Segments

Structure = Segments | Clusters | Spells | Continuous
Status = Literal["optimal", "optimal_within_bounds", "feasible"]


class Edits(Protocol):
    """What a user added in linopy beyond linear constraints on the coefficients."""

    @property
    def is_whole(self) -> bool:
        """Whether the user has had the whole formulation in hand."""

    def hold(self, candidate: "Candidate") -> bool:
        """Return whether a fit meets them."""


@dataclass(frozen=True, eq=False)
class Problem:
    """A regression to be split, in inner units: ``x``, ``y`` and ``weights`` are at most 1.

    Attributes
    ----------
    x, y, weights
        Shapes (n, q), (n,) and (n,), with rows in the structure's order.
    resolution
        The rounding level of ``y``: a smaller residual cannot be told from zero.
    restrictions, edits
        They hold for one number of regimes.
    norm
        What distances are measured in, if they are not vertical. Residuals are then signed
        distances, and there are no restrictions.
    """

    x: Floats
    y: Floats
    weights: Floats
    structure: Structure
    loss: Loss
    resolution: float
    restrictions: Restrictions | None = None
    edits: Edits | None = None
    norm: Norm | None = None

    @property
    def segments(self) -> Segments:
        """The structure, for methods that accept only segments."""
        if not isinstance(self.structure, Segments):
            raise TypeError("The regimes of this problem are not consecutive.")
        return self.structure

    @property
    def clusters(self) -> Clusters:
        """The structure, for methods that accept only clusters."""
        if not isinstance(self.structure, Clusters):
            raise TypeError("The regimes of this problem are not clusters.")
        return self.structure

    @property
    def measure(self) -> Norm:
        """The norm, for methods that accept only problems with one."""
        if self.norm is None:
            raise TypeError("The distances of this problem are vertical.")
        return self.norm

    @property
    def counted(self) -> int:
        """The number of rows that have weight."""
        return int(np.count_nonzero(self.weights))

    @property
    def is_free(self) -> bool:
        """Whether distances are vertical, and nothing but the structure limits a fit."""
        return self.restrictions is None and self.edits is None and self.norm is None

    @property
    def is_least_squares(self) -> bool:
        """Whether each regime's fit is plain least squares on its own rows."""
        return self.loss.is_squares and self.is_free

    @property
    def has_round_norm(self) -> bool:
        """Whether distances are in a norm that no short list of directions describes."""
        return self.norm is not None and self.norm.corners is None

    @property
    def has_plain_clusters(self) -> bool:
        """Whether each row may go to any regime, whatever the others do."""
        return isinstance(self.structure, Clusters) and self.structure.is_plain

    @property
    def needs_nearest(self) -> bool:
        """Whether rows must be held to their nearest regime, since the loss would not."""
        return isinstance(self.structure, Clusters) and not self.loss.is_monotone

    @property
    def floor(self) -> float:
        """The objective at or below which a fit is exact."""
        return float(self.loss.total_weight(self.weights) * self.resolution**self.loss.power)

    def is_symmetric(self, k: int) -> bool:
        """Return whether the regimes' numbers mean nothing."""
        alike = self.restrictions is None or self.restrictions.are_symmetric(k)
        return isinstance(self.structure, Clusters | Spells) and self.edits is None and alike

    def residuals(self, labels: Ints, coef: Floats) -> Floats:
        """Return each row's residual from its own regime."""
        residuals = self.y - np.einsum("ij,ij->i", self.x, coef.take(labels, axis=0))
        return residuals if self.norm is None else residuals / self.factors(coef)[labels]

    def all_residuals(self, coef: Floats) -> Floats:
        """Return each row's residual from every regime, with shape (n, k)."""
        residuals = self.y[:, None] - self.x @ coef.T
        return residuals if self.norm is None else residuals / self.factors(coef)

    def factors(self, coef: Floats) -> Floats:
        """Return what each regime's vertical residuals are divided by to give distances."""
        return np.ones(len(coef)) if self.norm is None else self.norm.factors(coef)

    def value(self, labels: Ints, coef: Floats) -> float:
        """Return the loss of a fit."""
        return self.loss.value(self.residuals(labels, coef), self.weights)


@dataclass(frozen=True, eq=False)
class Box:
    """Inner coefficients within ``radius`` of ``centre``, the same in every regime."""

    centre: Floats
    radius: float


@dataclass(frozen=True, eq=False)
class Candidate:
    """What a method claims: a fit, and a lower bound on the loss of every fit.

    Attributes
    ----------
    labels, coef
        Shapes (n,) and (k, q).
    tolerance
        The relative gap that the method's proofs leave.
    box
        The coefficients that ``bound`` holds for, if not for all.
    variables
        The values of an edited model's variables, by label.
    history
        One record per round, for methods that work in rounds.
    """

    labels: Ints
    coef: Floats
    bound: float
    tolerance: float = 1e-6
    box: Box | None = None
    variables: Floats | None = None
    history: tuple[Mapping[str, float], ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Solution:
    """A candidate that has been checked. Only ``verify`` makes one."""

    claim: Candidate
    residuals: Floats
    objective: float
    bound: float
    status: Status

    @property
    def labels(self) -> Ints:
        """Each row's regime."""
        return self.claim.labels

    @property
    def coef(self) -> Floats:
        """The (k, q) coefficients."""
        return self.claim.coef

    @property
    def k(self) -> int:
        """The number of regimes."""
        return len(self.coef)

    @property
    def gap(self) -> float:
        """The share of the objective that a better fit might still save."""
        return 1 - self.bound / self.objective if self.objective > 0 else 0.0

    @property
    def standing(self) -> Mapping[str, float]:
        """Where the search ended, as a record of its history."""
        return {"bound": self.bound, "objective": self.objective}

    def members(self) -> list[Ints]:
        """Return the rows of each regime."""
        return members(self.labels, self.k)


def members(labels: Ints, k: int) -> list[Ints]:
    """Return the rows of each of ``k`` regimes."""
    return [np.flatnonzero(labels == j) for j in range(k)]
