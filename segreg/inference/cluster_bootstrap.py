"""Standard errors of clusters, from a bootstrap of the whole search."""

import math
from dataclasses import replace

import numpy as np
from scipy import optimize

from segreg.inference.covariance import Spread
from segreg.inference.mixture import fit_mixture
from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.problem.problem import Problem, Solution, members
from segreg.problem.structures import Clusters
from segreg.search.budget import SECOND, Budget
from segreg.search.least_squares import LeastSquares
from segreg.search.local import LocalSearch, is_compiled
from segreg.search.refit import Refitter
from segreg.search.units import on_units

REPLICATES = 200
MOST_OVERLAP = 0.2
_FEWEST_GROUPS = 10
_ENOUGH_ROWS = 3_000
_REPLICATE_WORK = 0.02 * SECOND
_MOSTLY = 0.95  # of the replicates must identify a coefficient


def bootstrap(
    problem: Problem, solution: Solution, budget: Budget, seed: int
) -> tuple[list[Spread], Floats]:
    """Return each cluster's spread, and the covariance of all coefficients, in inner units.

    Assigning rows by their response biases the fit where clusters meet, and resampling cannot
    see that. So the bias is estimated from a mixture, and its square is added.
    """
    (k, q), grouped = solution.coef.shape, problem.clusters.groups is not None
    regimes, counts = _extents(problem, solution)
    reasons = obstacles(problem, solution)
    sound, bias = np.array([reason is None for reason in reasons]), np.zeros((k, q))
    if k > 1 and sound.any():
        mixture = fit_mixture(problem, solution.labels, solution.coef, budget, seed)
        chances = mixture.memberships(problem)
        bias = solution.coef - _soft_fit(problem, solution, chances, budget)
        for j in np.flatnonzero(sound):
            agreed = chances[regimes[j], j].sum() / max(len(regimes[j]), chances[:, j].sum())
            if agreed < 1 - MOST_OVERLAP:
                reasons[j] = "the clusters overlap so much that their coefficients are biased"
    covariance = np.full((k * q, k * q), np.nan)
    if None in reasons:
        errors, seen = _errors(problem, solution, sound, counts[sound].min(), budget, seed)
        lost = (1 if grouped else q) * sound.sum()
        covariance = errors.T @ errors / len(errors) / (1 - lost / counts[sound].sum())
        covariance += np.outer(bias, bias)
        known = seen & np.repeat([reason is None for reason in reasons], q)
        covariance[~np.outer(known, known)] = np.nan
    blocks, spare = covariance.reshape(k, q, k, q), counts - (1 if grouped else q)
    return [
        Spread.unknown(q, reason)
        if reason
        else Spread(blocks[j, :, j], 1 / (1 / spare[j] + 1 / REPLICATES))
        for j, reason in enumerate(reasons)
    ], covariance


def obstacles(problem: Problem, solution: Solution) -> list[str | None]:
    """Return for each cluster why resampling would tell nothing about it, if so."""
    extents = zip(*_extents(problem, solution), strict=True)
    return [_too_little(problem, solution, rows, count) for rows, count in extents]


def _extents(problem: Problem, solution: Solution) -> tuple[list[Ints], Ints]:
    """Return each cluster's rows that have weight, and how many units they make."""
    units = problem.clusters.units(len(problem.y))
    regimes = [rows[problem.weights[rows] > 0] for rows in solution.members()]
    return regimes, np.array([np.count_nonzero(np.bincount(units[rows])) for rows in regimes])


def _too_little(problem: Problem, solution: Solution, rows: Ints, units: int) -> str | None:
    tau, q = problem.loss.tau, problem.x.shape[1]
    fewest = max(15, 5 * q, math.ceil(max(5, q) / min(tau, 1 - tau) - 1e-9))
    if len(rows) < fewest:
        return f"the bootstrap needs {fewest} rows in a cluster"
    if units < _FEWEST_GROUPS:
        return f"the bootstrap needs {_FEWEST_GROUPS} groups in a cluster"
    exact = np.count_nonzero(np.abs(solution.residuals[rows]) <= 1e3 * problem.resolution)
    if exact == len(rows):
        return "the fit is exact"
    if problem.loss.power == 1 and exact > 2 * q + 0.05 * len(rows):
        return "many rows are tied on the fit, which resampling would not move"
    return None


def _soft_fit(problem: Problem, solution: Solution, chances: Floats, budget: Budget) -> Floats:
    """Return the coefficients when each row counts in every cluster, by its chance to belong."""
    chances = np.maximum(chances, 1e-5 * np.eye(solution.k)[solution.labels])
    rows, labels = np.nonzero(chances > 1e-6)
    weights = problem.weights[rows] * chances[rows, labels]
    x, y = problem.x[rows], problem.y[rows]
    soft = replace(problem, x=x, y=y, weights=weights, structure=Clusters())
    return Refitter(soft, budget).refit(labels, solution.k, solution.coef)


def _errors(
    problem: Problem, solution: Solution, sound: Bools, fewest: int, budget: Budget, seed: int
) -> tuple[Floats, Bools]:
    """Return each replicate's error, and which coefficients nearly all replicates identify.

    Units of clusters that are not ``sound`` stay in every replicate, or the search would spend
    those clusters on splitting others. Of a large table it draws fewer units, and scales down.
    """
    (k, q), rng = solution.coef.shape, np.random.default_rng(seed)
    units = problem.clusters.units(len(problem.y))
    drawn = np.unique(units[sound[solution.labels] & (problem.weights > 0)])
    kept = np.unique(units[~sound[solution.labels]])
    tau = problem.loss.tau
    needed = 25 * q / min(tau, 1 - tau) / np.bincount(solution.labels)[sound].min()
    share = min(max(_ENOUGH_ROWS / len(units), needed, 100 / fewest), 1.0)
    kept = rng.permutation(kept)[: max(math.ceil(share * len(kept)), 100 * k)]
    size, patience = round(share * len(drawn)), 4 * k if is_compiled(problem) else k
    errors, seen = np.zeros((REPLICATES, k, q)), np.zeros((k, q))
    for error in errors:
        part, rows = on_units(problem, k, np.append(rng.choice(drawn, size), kept))
        search = LocalSearch(part, k, budget, int(rng.integers(2**32)))
        search.start_at(solution.coef)
        labels, coef, _ = search.run(_REPLICATE_WORK, patience)
        budget.spend(0)
        order = np.arange(k)
        if problem.is_symmetric(k):
            overlap = np.bincount(solution.labels[rows] * k + labels, minlength=k * k)
            order = optimize.linear_sum_assignment(overlap.reshape(k, k), maximize=True)[1]
        for j, own in enumerate(members(np.argsort(order)[labels], k)):
            fit = LeastSquares.of(part.x[own], part.y[own], part.weights[own])
            error[j] = coef[order[j]] - solution.coef[j]
            if problem.restrictions is None and not fit.identified.all():
                error[j] -= fit.null_space @ error[j, ~fit.identified]
            seen[j] += fit.identified
    scale = math.sqrt(size / len(drawn))
    return errors.reshape(REPLICATES, -1) * scale, seen.ravel() >= _MOSTLY * REPLICATES
