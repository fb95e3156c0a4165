"""The rows that a break test looks at, and seeded responses that have no break."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Problem
from segreg.problem.structures import Segments
from segreg.search.least_squares import LeastSquares

_MOST_CORRELATION = 0.999
_MOST_DRAWN_CORRELATION = 0.98
_BATCH = 200


def whiten(errors: Floats, times: Ints) -> tuple[Floats, float]:
    """Return errors less what the previous date's mean error predicts, and that slope."""
    means = np.bincount(times, errors) / np.bincount(times)
    previous = np.append(0.0, means)[times]
    spread = previous @ previous
    slope = float(errors @ previous / spread) if spread > 0 else 0.0
    slope = min(max(slope, -_MOST_CORRELATION), _MOST_CORRELATION)
    whitened = errors - slope * previous
    whitened[times == 0] -= (1 - math.sqrt(1 - slope**2)) * means[0]
    return whitened, slope


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows that have weight, times the root of that weight, as one regression without breaks.

    Attributes
    ----------
    cuts
        The rows at which a regime may start, and then the number of rows.
    times
        Each row's rank in time, with none left out.
    to_user
        ``x @ to_user`` is proportional to the regressors in the user's units.
    """

    problem: Problem
    cuts: Ints
    times: Ints
    to_user: Floats

    @classmethod
    def of(cls, problem: Problem, cuts: Ints, times: Ints, to_user: Floats) -> "Sample":
        """Return the sample of a least-squares problem."""
        if (problem.weights == 1).all():
            return cls(problem, cuts, times, to_user)
        roots = np.sqrt(problem.weights)
        x, y = problem.x * roots[:, None], problem.y * roots
        plain = replace(problem, x=x, y=y, weights=np.ones(len(y)))
        return cls(plain, cuts, times, to_user).take(np.flatnonzero(roots))

    def take(self, rows: Ints) -> "Sample":
        """Return the sample of these rows, which must be sorted."""
        old = self.problem
        cuts = np.searchsorted(rows, self.cuts)
        cuts = cuts[np.diff(cuts, prepend=-1) > 0]
        x, y, weights = old.x.take(rows, axis=0), old.y[rows], old.weights[rows]
        problem = replace(old, x=x, y=y, weights=weights, structure=Segments.at(cuts))
        times = self.times[rows]
        ranks = np.cumsum(np.bincount(times) > 0) - 1
        return Sample(problem, cuts, ranks[times], self.to_user)

    def thin(self, edges: Ints, most: int, rng: np.random.Generator) -> tuple["Sample", Ints]:
        """Return a random ``most`` rows between each two edges, and the edges among those."""
        if np.diff(edges).max() <= most:
            return self, edges
        parts = [a + rng.choice(b - a, min(b - a, most), replace=False) for a, b in pairwise(edges)]
        rows = np.sort(np.concatenate(parts))
        return self.take(rows), np.searchsorted(rows, edges)

    def segments(self, size: int) -> Segments:
        """Return the splits into regimes of at least ``size`` rows."""
        return Segments(self.cuts, np.searchsorted(self.cuts, self.cuts + size))

    @property
    def n(self) -> int:
        """The number of rows."""
        return len(self.times)

    @property
    def q(self) -> int:
        """The number of coefficients that the rows identify."""
        return int(self.fit.identified.sum())

    @cached_property
    def dates(self) -> int:
        """The number of distinct dates."""
        return int(self.times.max()) + 1

    @cached_property
    def in_time(self) -> bool:
        """Whether the rows follow time, and not a threshold variable."""
        return bool((self.times[1:] >= self.times[:-1]).all())

    @cached_property
    def fit(self) -> LeastSquares:
        """The fit without breaks."""
        return LeastSquares.of(self.problem.x, self.problem.y, self.problem.weights)

    @cached_property
    def residuals(self) -> Floats:
        """The residuals of that fit; exactly 0 if they are only rounding."""
        if self.fit.ssr <= self.problem.floor:
            return np.zeros(self.n)
        return self.problem.y - self.problem.x @ self.fit.coef

    @cached_property
    def basis(self) -> Floats:
        """Orthonormal columns that span x."""
        return self.problem.x @ self.fit.root

    @cached_property
    def correlation(self) -> float:
        """The AR(1) coefficient of the residuals, less its bias."""
        slope = whiten(self.residuals, self.times)[1]
        slope += (1 + 3 * slope) / self.dates
        return min(max(slope, -_MOST_DRAWN_CORRELATION), _MOST_DRAWN_CORRELATION)

    @cached_property
    def drift(self) -> float:
        """How far the regressors' moments are from building up evenly: 0, or near 1 at worst."""
        tenths = np.array_split(self.basis, 10)
        excess = [part.T @ part - len(part) / self.n * np.eye(self.q) for part in tenths]
        return float(np.abs(np.linalg.eigvalsh(np.cumsum(excess, axis=0))).max(initial=0.0))

    def resample(self, draws: int, rng: np.random.Generator) -> Iterator[Floats]:
        """Yield batches, of shape (draws, n), of the residuals of responses without a break.

        Each date's innovations get a random sign, which keeps their size and what the rows of
        a date share. The AR(1) recursion then puts the serial correlation back.
        """
        shocks, times = whiten(self.residuals, self.times)[0], self.times
        means, slope = np.bincount(times, shocks) / np.bincount(times), self.correlation
        for done in range(0, draws, _BATCH):
            signs = 2.0 * rng.integers(2, size=(self.dates, min(_BATCH, draws - done))) - 1
            levels = signs * means[:, None]
            levels[0] /= math.sqrt(1 - slope**2)
            for date in range(1, self.dates):
                levels[date] += slope * levels[date - 1]
            errors = (levels[times] + signs[times] * (shocks - means[times])[:, None]).T
            yield errors - errors @ self.basis @ self.basis.T
