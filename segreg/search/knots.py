"""The search for the knots of a continuous least-squares fit. See docs/continuous.md."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.continuous import Continuous
from segreg.problem.problem import Candidate, Problem
from segreg.search.budget import SECOND, Budget
from segreg.search.knot_bounds import Relaxation
from segreg.search.knot_fits import Curve, CurveFitter
from segreg.search.knot_tree import KnotTree

_GRID = 64
_MOST_SWEEPS = 12
_RIVAL_ROUNDS = 40
_RIVAL_WORK = 0.02 * SECOND
_ROUNDS_PER_KICK = 25
_OVERDRAFT = 8 * SECOND  # every k needs a good fit, even if there is no work left to prove it


class KnotSearch:
    """Local search for good knots, and a tree that proves them or finds better, for each k."""

    def __init__(self, problem: Problem, ks: list[int], budget: Budget, seed: int) -> None:
        structure = problem.structure
        if not isinstance(structure, Continuous):
            raise TypeError("The regimes of this problem do not meet at knots.")
        self._problem, self._structure, self._budget = problem, structure, budget
        self._segments, self._rng = structure.segments, np.random.default_rng(seed)
        self._fitter = CurveFitter(problem, structure)
        self._trees: dict[int, KnotTree] = {}
        self._rounds = dict.fromkeys(ks, 0)
        self._gap = max(budget.gap, 1e-9 if problem.restrictions is None else 1e-7)
        self._best = {k: self._fitter.fit(self._first_knots(k)) for k in ks}

    @property
    def costs(self) -> Mapping[int, float]:
        """The best loss found for each k."""
        return {k: curve.loss for k, curve in self._best.items()}

    def run(self, penalties: Mapping[int, float]) -> None:
        """Work until each k is proven or loses on ``log(loss) + penalty``.

        Showing that knots which only fit noise lose can take very long, so while there are
        several k, each gets a small share of work.
        """
        budget = self._budget
        with budget.stoppable():
            searched = [k for k in sorted(penalties) if not self._is_plain(k)]
            for k in searched:
                self._start(k)
            for k in searched:
                if len(penalties) == 1:
                    self._prove(k, penalties, math.inf)
                else:
                    with budget.at_most(_RIVAL_WORK):
                        self._prove(k, penalties, _RIVAL_ROUNDS)

    def candidate(self, k: int) -> Candidate:
        """Return the best fit with ``k`` regimes."""
        curve = self._best[k]
        bound = self._trees[k].bound if k in self._trees else curve.loss * self._is_plain(k)
        labels = self._structure.labels(curve.knots)
        if labels is None:
            raise RuntimeError("A search kept knots that are not allowed. This is a bug in segreg.")
        return Candidate(labels, curve.coef, min(bound, curve.loss))

    @cached_property
    def _relaxation(self) -> Relaxation:
        return Relaxation(self._problem, self._structure, self._budget)

    def _is_plain(self, k: int) -> bool:
        return k == 1 or self._structure.given is not None

    def _first_knots(self, k: int) -> Floats:
        given = self._structure.given
        return self._structure.values[self._segments.even_split(k)] if given is None else given

    def _start(self, k: int) -> None:
        """Descend from evenly spaced knots, and from the best fit that has one knot fewer."""
        if k in self._trees or self._is_exact(k):
            return
        if k - 1 in self._best:
            fewer = self._points(k - 1)
            roomy = self._with_one_more(fewer, np.zeros(0, np.int64))
            if self._is_exact(k - 1) and len(roomy):
                self._offer(self._with_idle_knot(self._best[k - 1].knots, roomy), settle=False)
            elif len(roomy) and self._budget.work > -_OVERDRAFT:
                self._descend(roomy[self._relaxation.losses_at(roomy).argmin()])
        if not self._is_exact(k):
            self._descend(self._segments.even_split(k))
        self._trees[k] = KnotTree(self._relaxation, self._segments, k)

    def _with_idle_knot(self, knots: Floats, roomy: Ints) -> Floats:
        """Return ``knots`` and the one more that the first row of ``roomy`` has."""
        values = self._structure.values
        new = np.setdiff1d(roomy[0], values.searchsorted(knots))
        return np.sort(np.append(knots, values[new[:1]]))

    def _is_exact(self, k: int) -> bool:
        return self._best[k].loss <= self._problem.floor

    def _prove(self, k: int, penalties: Mapping[int, float], most_rounds: float) -> None:
        problem, budget, rounds = self._problem, self._budget, 0
        while budget.work > 0 and rounds < most_rounds and not self._is_exact(k):
            tree, loss = self._trees[k], self._best[k].loss
            rounding = problem.floor + math.sqrt(loss * problem.floor)
            enough = loss * (1 - self._gap) - rounding
            rivals = (self._best[j].loss * math.exp(p - penalties[k]) for j, p in penalties.items())
            cutoff = min(enough, *rivals)
            if not tree.is_open(cutoff):
                return
            knots = tree.advance(cutoff, enough, loss / len(self._structure.rows))
            if knots is not None:
                self._offer(knots)
            rounds, self._rounds[k] = rounds + 1, self._rounds[k] + 1
            if self._rounds[k] % _ROUNDS_PER_KICK == 0 and self._rounds[k] > 2 * _ROUNDS_PER_KICK:
                self._kick(k)
            budget.report(self._best[k].loss, tree.bound)

    def _offer(self, knots: Floats, *, settle: bool = True) -> None:
        """Keep these knots if they are allowed and, after small moves, the best so far."""
        if self._structure.labels(knots) is None:
            return
        k, curve = len(knots) + 1, self._fitter.fit(knots)
        self._keep(k, curve)
        if settle:
            self._keep(k, self._fitter.settle(curve, self._budget))

    def _keep(self, k: int, curve: Curve) -> None:
        if curve.loss < self._best[k].loss:
            self._best[k] = curve

    def _points(self, k: int) -> Ints:
        """Return allowed points near the best knots."""
        return self._segments.nearest_split(
            self._structure.values.searchsorted(self._best[k].knots)
        )

    def _kick(self, k: int) -> None:
        """Descend after moving up to three knots to one random place, as a bump needs."""
        points, rng = self._points(k), self._rng
        moved = rng.choice(k - 1, min(int(rng.integers(2, 4)), k - 1), replace=False)
        points[moved] = rng.integers(self._segments.units)
        self._descend(self._segments.nearest_split(np.sort(points)))

    def _descend(self, points: Ints) -> None:
        """Move one knot at a time to the best of many points, anywhere on the axis."""
        loss = math.inf
        for _ in range(_MOST_SWEEPS):
            before = loss
            for point in points.copy():
                if self._budget.work < -_OVERDRAFT:
                    break
                tried = self._with_one_more(points[points != point], np.array([point]))
                losses = self._relaxation.losses_at(tried)
                if losses.min() < loss * (1 - 1e-10):
                    points, loss = tried[losses.argmin()], losses.min()
            if loss >= before * (1 - 0.2 / len(self._structure.rows)):
                break
        self._offer(self._structure.values[points])

    def _with_one_more(self, points: Ints, near: Ints) -> Ints:
        """Return allowed sets of points that have one more: on a grid, or ``near`` some."""
        segments, units = self._segments, self._segments.units
        steps = np.append(0, np.outer([-1, 1], 1 << np.arange((units // _GRID).bit_length() + 1)))
        grid = np.arange(_GRID) * units // _GRID
        tight = np.append(segments.reach[np.append(0, points)], segments.eligible[points] - 1)
        new = np.unique(np.concatenate([grid, tight, (near[:, None] + steps).ravel()]))
        new = new[(new > 0) & (new < units)]
        edges = np.empty((len(new), len(points) + 3), np.int64)
        edges[:, :-1], edges[:, -1] = np.concatenate(([0, units], points)), new
        edges.sort(axis=1)
        self._budget.spend(2e5)
        return edges[(segments.reach[edges[:, :-1]] <= edges[:, 1:]).all(axis=1), 1:-1]
