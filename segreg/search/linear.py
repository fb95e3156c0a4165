"""Fits of one regime that are linear programmes: Chebyshev and quantile regression."""

from typing import NamedTuple

import numpy as np

from segreg.kernels import quantile, simplex
from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Problem
from segreg.search.least_squares import LeastSquares, row_work


class Plane(NamedTuple):
    """One regime's coefficients, their loss, and a lower bound on any others' loss."""

    coef: Floats
    value: float
    bound: float


class Envelope:
    """The least ``t >= 0`` with ``rows @ (v, t) >= rhs``, as rows are added."""

    def __init__(self, variables: int) -> None:
        self._size = self._count = size = variables + 1
        self._rows, self._rhs = np.eye(size), np.zeros(size)
        self._tableau = np.vstack([np.eye(size), np.zeros(size), self._rows[-1], np.arange(size)])

    def add(self, slopes: Floats, lift: float, rhs: Floats) -> None:
        """Require ``slopes @ v + lift * t >= rhs``."""
        start, self._count = self._count, self._count + len(rhs)
        if self._count > len(self._rhs):
            spare = max(self._count - len(self._rhs), len(self._rhs))
            self._rows = np.vstack([self._rows, np.empty((spare, self._size))])
            self._rhs = np.append(self._rhs, np.empty(spare))
        self._rows[start : self._count, :-1], self._rows[start : self._count, -1] = slopes, lift
        self._rhs[start : self._count] = rhs

    def solve(self) -> tuple[Floats, float, int]:
        """Return v, a lower bound on t, and the kernel's state."""
        rows, rhs, tableau = self._rows[: self._count], self._rhs[: self._count], self._tableau
        for _ in range(20):
            state, pivots = simplex.minimise(
                rows, rhs, tableau, np.empty(self._size), 20 * self._size
            )
            if pivots == 0:
                break
            # Updates drift, so an answer counts only if it stands with a fresh inverse.
            basis = tableau[simplex.BASIS].astype(int)
            tableau[: self._size] = np.linalg.pinv(rows[basis], rcond=1e-15).T
            tableau[simplex.POINT] = rhs[basis] @ tableau[: self._size]
        valid = tableau[: self._size, -1].min() > -1e-7  # no multiplier is negative
        point = tableau[simplex.POINT]
        return point[:-1].copy(), max(float(point[-1]), 0.0) * valid, state

    def binding(self) -> Ints:
        """Return which of the added rows hold the last answer up."""
        numbers = self._tableau[simplex.BASIS].astype(np.int64) - self._size
        return numbers[(numbers >= 0) & (self._tableau[: self._size, -1] > 1e-14)]


def _whitened(x: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the least-squares fit, and the matrix that gives x unit variance and full rank."""
    fit = LeastSquares.of(x, y, weights)
    return fit.coef, fit.root * np.sqrt(weights.sum())


def chebyshev(x: Floats, y: Floats) -> tuple[Plane, Ints]:
    """Return the fit whose largest residual is least, and the rows that prove its bound."""
    coef, root = _whitened(x, y, np.ones(len(y)))
    residuals = y - x @ coef
    scale = float(np.abs(residuals).max(initial=0))
    if scale == 0 or len(y) <= root.shape[1]:
        return Plane(coef, scale, 0.0), np.zeros(0, np.int64)
    envelope, basis, target = Envelope(root.shape[1]), x @ root, residuals / scale
    # Few rows hold the tube, so only those outside it are ever added.
    misses, width, move = target, -1.0, np.zeros(root.shape[1])
    added: list[Ints] = []
    fresh, most = np.ones(len(y), dtype=bool), 100 + 20 * len(move)
    while len(outside := np.flatnonzero(fresh & (np.abs(misses) > width + 1e-12))):
        if len(outside) > most:
            outside = outside[np.argpartition(-np.abs(misses[outside]), most)[:most]]
        fresh[outside] = False
        added += [outside, outside]
        for sign in (1, -1):
            envelope.add(sign * basis[outside], 1.0, sign * target[outside])
        move, width, _ = envelope.solve()
        misses = target - basis @ move
    plane = Plane(coef + scale * (root @ move), scale * float(np.abs(misses).max()), scale * width)
    return plane, np.concatenate(added)[envelope.binding()]


def leeway(x: Floats, residuals: Floats, width: float, targets: Floats) -> Floats:
    """Return how far down and up ``targets @ coef`` can move with all rows within ``width``."""
    fit, moves = LeastSquares.of(x, residuals, np.ones(len(x))), np.zeros((len(targets), 2))
    root, free = fit.root * np.sqrt(len(x)), fit.null_space
    moves[(np.abs(targets @ free) > 1e-9 * (np.abs(targets) @ np.abs(free))).any(axis=1)] = np.nan
    if width == 0 or len(x) == 0:
        return moves
    # In these units no move is longer than 2, so 3 more than one is positive.
    basis, rises = x @ root, targets @ root
    for place in np.ndindex(moves.shape):
        rise = rises[place[0]] * (1, -1)[place[1]]
        envelope = Envelope(root.shape[1])
        for sign in (1, -1):
            envelope.add(sign * basis, 0.0, sign * residuals / width - 1 - 1e-10)
        envelope.add(-rise[None] / (np.linalg.norm(rise) or 1), 1.0, np.array([3.0]))
        moves[place] += width * rises[place[0]] @ envelope.solve()[0]
    return moves


def is_plain_quantile(problem: Problem) -> bool:
    """Return whether each regime's fit is a plain quantile regression on its own rows."""
    return problem.loss.is_quantile and problem.is_free


def quantile_work(rows: int, q: int) -> float:
    """Return the work of one ``quantile_fit``."""
    return 1.2e5 + (6 + 2 * q) * rows * row_work(q + 1)


def quantile_fit(x: Floats, y: Floats, weights: Floats, tau: float, start: Floats | None) -> Plane:
    """Return the fit with the least sum of tilted residuals; ``start`` may be near it."""
    coef, root = _whitened(x, y, weights)
    rank = root.shape[1]
    if start is not None and rank == len(coef):
        coef = start
    residuals = y - x @ coef
    done = True
    if rank and residuals.any():
        basis, rows = np.ascontiguousarray(x @ root), len(y)
        # Ties would let the method circle, so they are broken by far less than any tolerance.
        jitter = np.sin(np.arange(1, rows + 1) ** 2.0) * 1e-11 * np.abs(residuals).mean()
        sides, shares = np.where(residuals + jitter > 0, 1.0, -1.0), weights / weights.sum()
        gradient = -(shares * (tau - (sides < 0))) @ basis
        vertex = quantile.Vertex(
            np.zeros(rank), residuals + jitter, np.full(rank, -1), np.eye(rank), sides, gradient
        )
        rates, steps, jumps = np.empty((3, rows))
        crossings = quantile.Crossings(rates, steps, jumps, np.empty(rows, np.int64))
        limit = 200 + 100 * rank
        done = quantile.descend(basis, shares, tau, vertex, crossings, limit) < limit
        through = vertex.basis[vertex.basis >= 0]
        misses = residuals[through] - basis[through] @ vertex.coef
        coef = coef + root @ (vertex.coef + misses @ vertex.directions[vertex.basis >= 0])
        residuals = y - x @ coef
    value = float(np.sum(weights * residuals * (tau - (residuals < 0))))
    return Plane(coef, value, value * done)
