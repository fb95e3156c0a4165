"""A mixture of regressions whose errors may be skewed and have heavy tails.

Errors follow a two-piece t distribution. All components share its skew and its tails, and their
scales lie within a fixed ratio, without which the likelihood has no maximum.
docs/cluster-inference.md gives the formulas.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Problem
from segreg.search.budget import Budget
from segreg.search.least_squares import LeastSquares
from segreg.search.units import clusters_of, totals

SCALE_RATIO = 4.0
MOST_ROWS = 10_000
_MOST_GROUPS = 2_000
_MOST_STEPS = 60


def has_mixture(problem: Problem) -> bool:
    """Return whether a problem's loss stands for independent errors along y."""
    return problem.norm is None and problem.loss.is_additive and problem.loss.power in (1, 2)


class Rows(NamedTuple):
    """Rows times ``factors``, which make their errors alike; ``units`` is None without groups."""

    x: Floats
    y: Floats
    factors: Floats
    units: Ints | None

    @classmethod
    def of(cls, problem: Problem, rows: Ints) -> "Rows":
        """Return some rows of a problem."""
        factors, groups = (
            problem.weights[rows] ** (1 / problem.loss.power),
            clusters_of(problem).groups,
        )
        units = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
        return cls(problem.x[rows] * factors[:, None], problem.y[rows] * factors, factors, units)


class Parameters(NamedTuple):
    """The (k, q) coefficients, and the logarithms of everything else."""

    coef: Floats
    scales: Floats
    shares: Floats
    skew: float
    tails: float


@dataclass(frozen=True, eq=False)
class Mixture:
    """A fitted mixture.

    Attributes
    ----------
    n, loglik
        The number of rows that it was fitted to, and their log-likelihood in inner units.
    entropy
        The total uncertainty about which component each unit came from.
    """

    parameters: Parameters
    n: int
    loglik: float
    entropy: float

    def criterion(self, rule: str) -> float:
        """Return the BIC, corrected for small components; "auto" adds a price for overlap."""
        k, q = self.parameters.coef.shape
        # A plane passes through any q rows, so a component with few more is weak evidence.
        spare = np.maximum(self.n * np.exp(self.parameters.shares) - q - 2, 1)
        price = (k * (q + 2) + 1) * math.log(self.n) + float(np.sum(2 * (q + 1) * (q + 2) / spare))
        return price - 2 * self.loglik + self.entropy * (rule == "auto")

    def memberships(self, problem: Problem) -> Floats:
        """Return the (n, k) chances that each row came from each component."""
        rows = np.flatnonzero(problem.weights)
        table, chances = (
            Rows.of(problem, rows),
            np.zeros((len(problem.y), len(self.parameters.coef))),
        )
        found = _likelihood(table, self.parameters)[1].T
        chances[rows] = found if table.units is None else found[table.units]
        return chances


def fit_mixture(problem: Problem, labels: Ints, coef: Floats, budget: Budget, seed: int) -> Mixture:
    """Return the mixture that the likelihood climbs to from a fit with hard clusters."""
    picked, k = _thinned(problem, np.random.default_rng(seed)), len(coef)
    rows, labels = Rows.of(problem, picked), labels[picked]
    n, misses = len(picked), rows.y - np.einsum("ij,ij->i", rows.x, coef[labels])
    least = _least_scale(problem) * float(rows.factors.min())
    scale = max(1.3 * float(np.median(np.abs(misses))), 1e-3 * float(np.abs(misses).mean()), least)
    # One step of any parameter then changes the likelihood about as much as one of another.
    root = LeastSquares.of(rows.x, rows.y, np.ones(n)).root * math.sqrt(n * k) * scale
    sizes = [k * root.shape[1], 1, k, k, 1, 1]
    ends = np.cumsum(sizes).tolist()
    spans = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]

    def unpack(point: Floats) -> Parameters:
        steps, common, own, odds, skew, tails = (point[span] for span in spans)
        shares = odds - np.logaddexp.reduce(odds)
        return Parameters(coef + steps.reshape(k, -1) @ root.T, common + own, shares, *skew, *tails)

    def objective(point: Floats) -> tuple[float, Floats]:
        budget.spend(1.5e5 + 25 * n * k)
        loglik, _, slope = _likelihood(rows, unpack(point))
        parts = [(slope.coef @ root).ravel(), [slope.scales.sum()], slope.scales, slope.shares]
        return -loglik / n, -np.concatenate([*parts, [slope.skew, slope.tails]]) / n

    half = math.log(SCALE_RATIO) / 2
    lower = [-1e6, math.log(least), 0.0, -40.0, -2.0, 0.0]
    upper = [1e6, math.log(scale) + 20, 2 * half, 40.0, 2.0, math.log(100)]
    start = np.repeat([0, math.log(scale) - half, half, 0, 0, math.log(6)], sizes)
    start[spans[3]] = np.log(np.bincount(labels, minlength=k) + 0.5)
    found = optimize.minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(np.repeat(lower, sizes), np.repeat(upper, sizes)),
        options={"maxfun": _MOST_STEPS, "ftol": min(1e-2 / n, 1e-5) / max(1, -math.log(scale))},
    )
    parameters = unpack(found.x)
    loglik, chances, _ = _likelihood(rows, parameters)
    loglik += float(np.log(rows.factors).sum())
    return Mixture(parameters, n, loglik, float(special.entr(chances).sum()))


def _thinned(problem: Problem, rng: np.random.Generator) -> Ints:
    """Return the rows that have weight, or a sample that leaves groups several rows each."""
    rows, groups = np.flatnonzero(problem.weights), clusters_of(problem).groups
    if len(rows) > MOST_ROWS and groups is not None:
        present = np.unique(groups[rows])
        count = max(_MOST_GROUPS, len(present) * MOST_ROWS // len(rows))
        rows = rows[np.isin(groups[rows], rng.permutation(present)[:count])]
    return rng.choice(rows, MOST_ROWS, replace=False) if len(rows) > MOST_ROWS else rows


def _least_scale(problem: Problem) -> float:
    """Return the scale at which a density fills one step of y's grid.

    Below it, counts and ratings would be best explained by one flat line per value.
    """
    steps = np.diff(np.sort(problem.y))
    steps = steps[steps > 16 * problem.resolution]
    return max(0.4 * float(steps.min()) if len(steps) > 1 else 0.0, 16 * problem.resolution)


def _likelihood(rows: Rows, at: Parameters) -> tuple[float, Floats, Parameters]:
    """Return the log-likelihood, the (k, units) memberships, and the slope in each parameter."""
    df, misses = math.exp(at.tails), rows.y - at.coef @ rows.x.T
    sides = np.sign(misses)
    pulls = misses * np.exp(-2 * (at.scales[:, None] + at.skew * sides))
    squares = pulls * misses
    logs = np.log1p(squares / df)
    height = -special.betaln(df / 2, 0.5) - at.tails / 2 - math.log(math.cosh(at.skew))
    joint = (height - at.scales)[:, None] - (df + 1) / 2 * logs
    joint = (joint if rows.units is None else totals(rows.units, joint.T).T) + at.shares[:, None]
    peak = joint.max(axis=0)
    chances = np.exp(joint - peak)
    total = chances.sum(axis=0)
    chances /= total
    of_rows, n = chances if rows.units is None else chances[:, rows.units], len(rows.y)
    damped = of_rows * (df + 1) / (df + squares)
    strain = damped * squares
    thinning = special.digamma((df + 1) / 2) - special.digamma(df / 2) - 1 / df
    slope = Parameters(
        coef=(damped * pulls) @ rows.x,
        scales=strain.sum(axis=1) - of_rows.sum(axis=1),
        shares=chances.sum(axis=1) - len(total) * np.exp(at.shares),
        skew=float((strain * sides).sum()) - n * math.tanh(at.skew),
        tails=float(df * (n * thinning - (of_rows * logs).sum()) + strain.sum()) / 2,
    )
    return float(np.sum(peak + np.log(total))), chances, slope
