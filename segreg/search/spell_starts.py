"""Where local search starts from when regimes come back."""

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Candidate, Problem
from segreg.problem.spells import Spells, cover, run_edges
from segreg.search.least_squares import LeastSquares


def window_planes(
    problem: Problem, spells: Spells, coef: Floats, rng: np.random.Generator, *, fresh: bool
) -> Floats:
    """Return ``coef`` with one regime, or all if ``fresh``, fitted to a random run of rows."""
    (n, q), k, coef = problem.x.shape, len(coef), coef.copy()
    shortest = min(max(spells.segments.cuts[spells.segments.reach[0]], q), n)
    for regime in range(k) if fresh else [rng.integers(k)]:
        size = round(shortest * max(n / k / shortest, 1) ** rng.random())
        rows = slice(first := rng.integers(n - size + 1), first + size)
        x, old = problem.x[rows], coef[regime]  # what the rows leave open stays as it was
        coef[regime] += LeastSquares.of(x, problem.y[rows] - x @ old, problem.weights[rows]).coef
    return coef


def moved_spells(spells: Spells, labels: Ints, k: int, rng: np.random.Generator) -> Ints:
    """Return allowed labels with a break moved or added, or a spell in another regime."""
    segments, edges = spells.segments, spells.edges(labels)
    regimes, breaks = labels[segments.cuts[edges[:-1]]], edges[1:-1]
    move, spell = rng.random(), rng.integers(len(regimes))
    if move < 0.5 and len(breaks):
        breaks[spell - 1] += rng.choice([-1, 1]) * round(segments.units ** rng.random() ** 2)
    elif move < 0.75 and len(regimes) < spells.most:
        breaks = np.append(breaks, rng.integers(edges[spell], edges[spell + 1]))
        regimes = np.insert(regimes, spell + rng.integers(2), rng.integers(k))
    else:
        regimes[spell] = rng.integers(k)
    edges = np.concatenate(([0], segments.nearest_split(np.sort(breaks)), [segments.units]))
    return spells.labels(edges, cover(rng.random((len(regimes), k)) - 2 * np.eye(k)[regimes]))


def pooled_segments(problem: Problem, split: Candidate, k: int) -> Ints:
    """Return labels that give each segment the best of ``k`` of their planes, picked greedily."""
    edges, loss = run_edges(split.labels), problem.loss
    terms = (loss.distances(problem.y - problem.x @ plane) ** loss.power for plane in split.coef)
    costs = np.array([np.add.reduceat(problem.weights * each, edges[:-1]) for each in terms])
    least = np.full(len(costs), np.inf)
    picked: list[int] = []
    for _ in range(k):
        totals = np.minimum(costs, least).sum(axis=1)
        totals[picked] = np.inf
        picked.append(int(totals.argmin()))
        least = np.minimum(least, costs[picked[-1]])
    return cover(costs[picked].T)[split.labels]
