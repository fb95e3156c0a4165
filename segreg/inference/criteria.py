"""The rules for the number of regimes, and the record of a choice. See docs/methods.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from segreg.problem.continuous import Continuous
from segreg.problem.problem import Problem, Solution
from segreg.search.budget import SECOND

SCOUTING_WORK = 0.1 * SECOND
SCREENING_WORK = 2.5 * SECOND
PERSISTENCE_PRICE = 6.0


def _bic(n: int, q: float, k: int) -> float:
    return n * (1 + math.log(2 * math.pi)) + k * (q + 1) * math.log(n)


def _lwz(n: int, q: float, k: int) -> float:
    size = k * (q + 1) - 1
    return n * math.log(n / max(n - size, 1)) + size * 0.299 * math.log(n) ** 2.1


def auto_penalty(n: int, q: float, k: int) -> float:
    """Return what "auto" charges for k regimes whose errors are independent and alike."""
    price = (q + 1) * max(math.log(n) - 2.5, 0.5) + 6.5
    return k * price * n / max(n - k * (q + 1), 1)


PENALTIES: dict[str, Callable[[int, float, int], float]] = {
    "auto": auto_penalty,
    "bic": _bic,
    "lwz": _lwz,
}
"""What each rule adds to ``n log(ssr / n)`` for n rows, q coefficients and k regimes."""

SEQUENTIAL = "sequential"
RULES = (*PENALTIES, SEQUENTIAL)
"""The names that ``k`` can take."""


@dataclass(frozen=True)
class Trial:
    """One k that was tried, with its losses in inner units.

    ``score`` is the rule's criterion, or the p-value of the sequential test against more regimes.
    """

    k: int
    objective: float
    bound: float
    status: str
    score: float

    @classmethod
    def of(cls, solution: Solution, score: float) -> "Trial":
        """Return the record of a fit."""
        return cls(solution.k, solution.objective, solution.bound, solution.status, score)


@dataclass(frozen=True)
class Choice:
    """How k was chosen.

    Attributes
    ----------
    most
        The largest k that was allowed.
    undecided
        The k that the search had no time or effort left to rule out.
    """

    rule: str
    most: int
    trials: tuple[Trial, ...]
    undecided: tuple[int, ...]


def terms_per_regime(problem: Problem, k: int) -> float:
    """Return the coefficients per regime. A continuous fit's regimes own only their slope."""
    q = problem.x.shape[1]
    return 1 + (q - 1) / k if isinstance(problem.structure, Continuous) else q


def criterion(problem: Problem, rule: str, k: int, ssr: float) -> float:
    """Return a rule's value in inner units. An exact fit counts as one at the rounding level."""
    n, q = problem.counted, terms_per_regime(problem, k)
    return float(n * math.log(max(ssr, problem.floor) / n) + PENALTIES[rule](n, q, k))


def quantile_criterion(problem: Problem, rule: str, k: int, loss: float) -> float:
    """Return a rule's value in inner units, with Laplace's likelihood in place of the normal."""
    n, q, tilt = problem.counted, problem.x.shape[1], problem.loss.tilt
    mean = max(loss, 16 * problem.floor) / n
    score = 2 * n * math.log(mean) + PENALTIES[rule](n, q, k)
    if rule == "bic":  # the likelihoods' constants differ
        score += n * (1 - math.log(2 * math.pi) - 2 * math.log(tilt * (1 - tilt) if tilt else 0.5))
    return score
