"""The limit distributions of the break tests, from the table that benchmarks/limits.py makes."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy import special

from segreg.kernels.arrays import Floats

TABLE = Path(__file__).with_name("limits.npz")
TRIMMINGS = (0.05, 0.1, 0.15, 0.2, 0.25)
LEVELS = (0.1, 0.05, 0.025, 0.01)
"""The levels at which WDmax can be weighted."""
TAILS = (0.999, 0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.15, *LEVELS, 0.005, 0.001)
"""The probabilities with which the stored quantiles are exceeded."""
MOST_COEFFICIENTS = 20
_SCORES = -special.ndtri(np.array(TAILS))


def most_breaks(trimming: float) -> int:
    """Return the most breaks that the table has, and that are free to move, at a trimming."""
    return min(max(math.ceil(1 / trimming - 1e-9) - 2, 1), 9)


def covers(trimming: float, q: int, breaks: int) -> bool:
    """Return whether the table has the tests of up to ``breaks`` breaks in ``q`` coefficients."""
    inside = TRIMMINGS[0] <= trimming <= TRIMMINGS[-1] and q <= MOST_COEFFICIENTS
    return inside and breaks <= most_breaks(trimming)


def key(test: str, breaks: int = 1, alpha: float = 0.05) -> str:
    """Return the table's name for a test of, or of up to, ``breaks`` breaks."""
    if test in ("UDmax", "WDmax") and breaks == 1:
        test = "supF"
    return f"{test} {breaks}" + (f" {alpha:g}" if test == "WDmax" else "")


def weighted_max(sups: Floats, critical: Floats) -> Floats:
    """Return WDmax, given supF(1), supF(2), ... along the first axis and their critical values."""
    return np.asarray((sups.T * (critical[0] / critical)).T.max(axis=0))


@cache
def _table() -> dict[str, Floats]:
    with np.load(TABLE) as stored:
        return dict(zip(stored["names"].tolist(), stored["thousandths"] / 1000, strict=True))


@dataclass(frozen=True, eq=False)
class Limit:
    """The law of the largest of ``copies`` independent statistics with these quantiles.

    The cube root of such a statistic is close to normal, so straight lines on that scale join
    the quantiles and continue the tail.
    """

    quantiles: Floats
    copies: int = 1

    @classmethod
    def of(cls, name: str, trimming: float, q: int, copies: int = 1) -> "Limit":
        """Look up a ``key``. Where only a smaller trimming has it, that cautious law serves."""
        table = _table()
        nodes = [each for each in TRIMMINGS if f"{each:g} {name}" in table]
        rows = np.array([table[f"{each:g} {name}"][q - 1] for each in nodes])
        return cls(np.array([np.interp(trimming, nodes, column) for column in rows.T]), copies)

    def pvalue(self, statistic: float) -> float:
        """Return the probability of a larger value."""
        score = _line(np.cbrt(statistic), np.cbrt(self.quantiles), _SCORES)
        return float(-np.expm1(self.copies * special.log_ndtr(score)))

    def critical(self, alpha: float) -> float:
        """Return the value that is exceeded with probability ``alpha``."""
        score = special.ndtri((1 - alpha) ** (1 / self.copies))
        return _line(score, _SCORES, np.cbrt(self.quantiles)) ** 3


def _line(at: float, xs: Floats, ys: Floats) -> float:
    slope = (ys[-1] - ys[-4]) / (xs[-1] - xs[-4])
    return float(np.interp(at, xs, ys) + slope * max(at - xs[-1], 0.0))
