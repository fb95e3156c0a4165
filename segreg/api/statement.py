"""A checked problem with its rows and labels, and the way from its answer to results."""

from dataclasses import dataclass
from typing import Any

from segreg.data.design import Design
from segreg.data.segments import (
    MinSize,
)
from segreg.errors import OptionError
from segreg.inference.covariance import Estimator
from segreg.inference.criteria import Choice
from segreg.kernels.arrays import Bools
from segreg.problem.continuous import Continuous
from segreg.problem.effects import EffectsProblem
from segreg.problem.problem import Problem
from segreg.problem.spells import Spells
from segreg.problem.structures import Clusters
from segreg.results.base import Results
from segreg.results.clusters import ClusterResults
from segreg.results.continuous import ContinuousResults
from segreg.results.effects import EffectsResults
from segreg.results.panels import PanelResults
from segreg.results.recurring import RecurringResults
from segreg.results.segments import SegmentResults
from segreg.solve.options import Options
from segreg.solve.run import Outcome


@dataclass(frozen=True, eq=False)
class Statement:
    """A checked request.

    Attributes
    ----------
    k
        A number, or the rule that chooses among 1 to ``most``.
    known
        Whether the user gave the breaks.
    epsilon
        The width that the tubes must keep to, in inner units.
    """

    design: Design
    problem: Problem
    k: int | str
    most: int
    min_size: MinSize
    shared: Bools
    known: bool
    epsilon: float | None

    def number(self, reason: str) -> int:
        """Return k, which must be a number for this ``reason``: a linopy formulation."""
        if isinstance(self.problem.structure, Continuous):
            raise OptionError(
                f"structure='continuous' has no linopy formulation, which is needed {reason}. "
                "Use coef_bounds or the results' to_linopy, or else structure='segments'."
            )
        return numeric(self.k, reason)

    def estimator(self, cov_type: object, cov_kwds: object) -> Estimator:
        """Return the covariance that the user asked for, if the fit can have one."""
        design, problem = self.design, self.problem
        clusters = isinstance(problem.structure, Clusters) and self.k != 1
        plain = problem.loss.is_squares and problem.norm is None and not clusters
        if (cov_type is not None or cov_kwds) and not plain:
            raise OptionError(
                f"cov_type={cov_type!r} holds only for least-squares segments. Leave it out."
            )
        panel = plain and not isinstance(problem.structure, Spells)
        groups = None if design.groups is None or not panel else design.groups.codes
        times, effects = design.times if design.timed else None, isinstance(problem, EffectsProblem)
        return Estimator.read(cov_type, cov_kwds, times, groups, effects=effects)

    def results(
        self,
        problem: Problem,
        outcome: Outcome,
        options: Options,
        estimator: Estimator,
        choice: Choice | None = None,
    ) -> Results:
        """Return the results of a problem, which may be this one with edits."""
        common = (self.design, problem, outcome, estimator, self.shared, options)
        if isinstance(problem.structure, Clusters):
            return ClusterResults(*common, problem.structure, choice)
        if isinstance(problem.structure, Continuous):
            return ContinuousResults(*common, problem.structure, self.min_size, choice)
        if isinstance(problem.structure, Spells):
            return RecurringResults(*common, problem.structure, self.min_size)
        segments = (problem.structure, self.min_size, choice, self.known)
        if self.design.groups is not None and problem.loss.is_squares:
            kind: Any = EffectsResults if isinstance(problem, EffectsProblem) else PanelResults
            return kind(*common, *segments, self.design.groups)
        return SegmentResults(*common, *segments)


def numeric(k: int | str, reason: str) -> int:
    """Return k, which must be a number for this ``reason``."""
    if isinstance(k, str):
        raise OptionError(f"k cannot be chosen {reason}. Give a number of regimes, as in k=2.")
    return k
