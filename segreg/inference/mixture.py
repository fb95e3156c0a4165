"""A mixture of regressions whose errors may be skewed and have heavy tails.

Errors follow a two-piece t distribution. All components share its skew and its tails, and their
scales lie within a bounded ratio, without which the likelihood has no maximum.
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
from segreg.search.units import totals

SCALE_RATIO = 4.0
MOST_ROWS = 10_000
_MOST_GROUPS = 2_000
_MOST_STEPS = 60
_MOST_CLIMBS = 4
_FAR_TIGHTER = 5.0
_COARSEST = 0.95  # the quantile of the rows' steps that stands for an uneven grid


def has_mixture(problem: Problem) -> bool:
    """Return whether a problem's loss stands for independent errors along y."""
    return problem.norm is None and problem.loss.is_classical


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
            problem.clusters.groups,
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
    picked = _thinned(problem, np.random.default_rng(seed))
    rows, labels, fits, spread = Rows.of(problem, picked), labels[picked], list[Mixture](), 0.0
    least = _least_scale(problem) * float(rows.factors.min())
    for _ in range(_MOST_CLIMBS):  # a climb sheds stray rows, which may have hidden a tight cluster
        misses = np.abs(rows.y - np.einsum("ij,ij->i", rows.x, coef[labels]))
        scale, ratios = _first_scales(misses, labels, coef.shape, least)
        if ratios.max() <= SCALE_RATIO * spread:
            break
        fits.append(_climb(rows, labels, coef, (least, scale, ratios), budget))
        coef, spread = fits[-1].parameters.coef, ratios.max()
        labels = _likelihood(rows, fits[-1].parameters)[1].argmax(axis=0)
        labels = labels if rows.units is None else labels[rows.units]
    return max(fits, key=lambda fit: fit.loglik)


def _climb(
    rows: Rows, labels: Ints, coef: Floats, scales: tuple[float, float, Floats], budget: Budget
) -> Mixture:
    """Maximise the likelihood; ``scales`` are the least, the first, and each one's multiple."""
    (least, scale, ratios), n, k = scales, len(labels), len(coef)
    offsets = np.log(ratios)
    # One step of any parameter then changes the likelihood about as much as one of another.
    root = LeastSquares.of(rows.x, rows.y, np.ones(n)).root * math.sqrt(n * k) * scale
    sizes = [k * root.shape[1], 1, k, k, 1, 1]
    ends = np.cumsum(sizes).tolist()
    spans = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]

    def unpack(point: Floats) -> Parameters:
        steps, common, own, odds, skew, tails = (point[span] for span in spans)
        shares = odds - np.logaddexp.reduce(odds)
        moved = coef + ratios[:, None] * steps.reshape(k, -1) @ root.T
        return Parameters(moved, common + own + offsets, shares, *skew, *tails)

    def objective(point: Floats) -> tuple[float, Floats]:
        budget.spend(1.5e5 + 25 * n * k)
        loglik, _, slope = _likelihood(rows, unpack(point))
        along = ratios[:, None] * slope.coef @ root
        parts = [along.ravel(), [slope.scales.sum()], slope.scales, slope.shares]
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


def _first_scales(
    misses: Floats, labels: Ints, shape: tuple[int, ...], least: float
) -> tuple[float, Floats]:
    """Return a scale to start from, and the multiple of it that each component is held near.

    These are 1, unless a cluster of many rows is far tighter than another. That is no accident,
    and one bound on both would split the wider one.
    """
    k, q = shape
    large = np.flatnonzero(np.bincount(labels, minlength=k) >= max(20, 10 * q))
    own = np.array([max(1.3 * np.median(misses[labels == j]), least) for j in large])
    widest, tighter = own.max(initial=least), np.ones(k)
    tighter[large] = np.where(widest > _FAR_TIGHTER * own, widest / own, 1.0)
    if tighter.max() > 1:
        return float(own.min()), tighter.max() / tighter
    return max(1.3 * float(np.median(misses)), 1e-3 * float(misses.mean()), least), tighter


def _thinned(problem: Problem, rng: np.random.Generator) -> Ints:
    """Return the rows that have weight, or a sample that leaves groups several rows each."""
    rows, groups = np.flatnonzero(problem.weights), problem.clusters.groups
    if len(rows) > MOST_ROWS and groups is not None:
        present = np.unique(groups[rows])
        count = max(_MOST_GROUPS, len(present) * MOST_ROWS // len(rows))
        rows = rows[np.isin(groups[rows], rng.permutation(present)[:count])]
    return rng.choice(rows, MOST_ROWS, replace=False) if len(rows) > MOST_ROWS else rows


def _least_scale(problem: Problem) -> float:
    """Return the scale at which a density fills one step of y's grid.

    Below it, counts and ratings would be best explained by one flat line per value. The step
    from a tied value passes a quarter as many rows, so that a few off the grid do not count.
    """
    y, rounding = np.sort(problem.y[problem.weights > 0]), 16 * problem.resolution
    edges = np.flatnonzero(np.diff(y, prepend=-np.inf, append=np.inf) > rounding)
    if len(edges) <= 3:
        return rounding
    first, end, counts = edges[:-1], edges[1:], np.diff(edges)
    ranks = (len(y) - counts) * np.array([[1], [3]]) // 4
    low, high = y[ranks + counts * (ranks >= first)]  # the quartiles of the other rows
    passed = -(-np.minimum(counts, len(y) - counts) // 4)
    below = np.where(first > 0, y[first] - y[(first - passed).clip(0)], np.inf)
    above = np.where(end < len(y), y[(end + passed).clip(max=len(y)) - 1] - y[first], np.inf)
    steps, tied = np.minimum(below, above), counts > 2
    steps *= tied & (steps <= 2 * (high - low))  # a wider one is a gap, and no grid
    is_grid = tied.sum() > 2 and 2 * counts[tied].sum() > len(y)
    usual = is_grid * np.quantile(np.repeat(steps, counts), _COARSEST, method="lower")
    return max(0.4 * float(max(usual, np.diff(y[first]).min())), rounding)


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
