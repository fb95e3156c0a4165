"""The narrowest k tubes around all rows: a proof and a neighbourhood search, side by side.

Two jobs run in each round of fixed work, and share their best tubes only in between, so the
answer does not depend on the number of threads.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from segreg.kernels import tubes
from segreg.kernels.arrays import Floats, Ints
from segreg.problem.losses import SQUARES
from segreg.problem.problem import Candidate, Problem
from segreg.search.budget import SECOND, Budget
from segreg.search.clouds import Cloud, NormCloud, Tubes
from segreg.search.least_squares import LeastSquares
from segreg.search.local import LocalSearch
from segreg.search.refit import Refitter
from segreg.search.tube_tree import TubeTree

_GAP = 5e-7  # the kernel's slacks add 1e-7, and a round norm's 2e-8; all must stay below 1e-6
_FIRST_ROUND, _LONGEST_ROUND, _TRIAL = 4e6, 0.04 * SECOND, 0.6 * SECOND
_SETUP = 60  # for each number in a view
_RUNG = 0.1
_MOST_CHOICES = 1e6
_NODES, _PATIENCE = 300, 60

Job = Callable[[], object]


def _narrowest(*found: Tubes) -> Tubes:
    return min(found, key=lambda each: each.width)


class _Prover:
    """Exhausts the tree below the best width or, if that is hopeless, below rungs of lower ones.

    Attributes
    ----------
    hopeful
        Whether the whole tree may end within the budget; None while that is on trial.
    is_stuck
        Whether a tree has ended with a node that rounding left undecided.
    """

    def __init__(self, cloud: Cloud, k: int, start: Tubes, gap: float, cutoff: float) -> None:
        self._gap, self._cutoff, self._rung = gap, cutoff, 0.0
        self._trees = [TubeTree(cloud, k, 0) for _ in range(2)]
        self.hopeful: bool | None = None
        self.bound, self.is_stuck = 0.0, False
        self._begin(start, math.inf)

    def _begin(self, best: Tubes, target: float) -> None:
        self._busy, self._proven, self._aimed, self._spent = (
            self._trees[:1],
            math.inf,
            best.width,
            0.0,
        )
        self._busy[0].restart(best, 2 * best.coef.size, self._gap)
        self._busy[0].aim(min(target, self._cutoff))

    def jobs(self, work: float, best: Tubes, count: int) -> list[Job]:
        """Return up to ``count`` jobs for the next round."""
        if self.hopeful is None and best.width < 0.9 * self._aimed and self._busy[0].progress < 0.5:
            self._begin(best, math.inf)  # its first branches were chosen blindly
        idle = [tree for tree in self._trees if tree not in self._busy]
        if len(self._busy) < count and self._busy[0].share_with(idle[0]):
            self._busy = self._trees[:]
        self._spent += work
        self._finished: set[TubeTree] = set()
        return [partial(self._explore, tree, work, best) for tree in self._busy[:count]]

    def _explore(self, tree: TubeTree, work: float, best: Tubes) -> None:
        tree.offer(best)
        if tubes.explore(tree.state, int(work)):
            self._finished.add(tree)

    def review(self, best: Tubes, left: float) -> Tubes:
        """Take stock after a round with ``left`` work to come, and return the best tubes."""
        best = _narrowest(best, *(tree.best for tree in self._busy))
        self._proven = min([self._proven, *(tree.proven for tree in self._finished)])
        self._busy = [tree for tree in self._busy if tree not in self._finished]
        if not self._busy:
            self.bound = max(self.bound, self._proven)
            self.is_stuck |= self._proven == 0
        elif self.hopeful is not None:
            return best
        else:
            # The share that is done understates the pace, so a full trial asks less of it.
            tried, pace = self._spent >= min(_TRIAL, left / 8), self._busy[0].progress * left
            steady = best.width >= 0.9 * self._aimed and self._spent >= 2 * _FIRST_ROUND
            if pace * (20 if tried else steady) > self._spent:
                self.hopeful = True
            if self.hopeful or not tried:
                return best
        self.hopeful, self._rung = False, self._rung + _RUNG
        self._begin(best, self._rung * best.width)
        return best


class _Walker:
    """Improves tubes by solving neighbourhoods of them, then kicks them or starts afresh."""

    def __init__(self, cloud: Cloud, k: int, starts: list[Tubes], seed: list[int]) -> None:
        self._cloud, self._k, self._starts = cloud, k, starts
        self._rng = np.random.default_rng(seed)
        self._tree = TubeTree(cloud, k, int(self._rng.integers(2**62)))
        self._left = 0
        self.best = self._home = _narrowest(*starts)

    def run(self, work: float, best: Tubes) -> None:
        """Do a round of ``work``, knowing of ``best``."""
        tree, limit, self.best = self._tree, self._tree.work + work, best
        each = _NODES * (300 + 15 * best.coef.shape[1] ** 2)
        while tree.work < limit and self.best.width > 1e-12:
            if self._left == 0:
                tree.restart(self._next(), 8 * best.coef.size, 1e-4)
                self._left = _PATIENCE
            self._left = tubes.wander(
                tree.state, int(limit - tree.work), each, self._left, _PATIENCE
            )
            self.best = _narrowest(self.best, tree.best)

    def _next(self) -> Tubes:
        """Return where to search next: near ``home``, which may drift a little above the best."""
        rng, last = self._rng, self._tree.best
        if last.width < self._home.width * (1 + 0.02 * rng.random()):
            self._home = last
        if self._starts:
            return self._starts.pop()
        if rng.random() < 0.05:
            self._home = self.best
        coef, draw = self._home.coef.copy(), rng.random()
        noise = rng.normal(size=coef.shape) * self._home.width / math.sqrt(max(coef.shape[1], 1))
        noise *= self._cloud.factors(coef)[:, None]
        if draw < 0.15:  # all planes anew
            coef = coef.mean(axis=0) + 2 * noise
        elif draw < 0.5 and self._k > 1:  # one plane splits off another
            lost, kept = rng.choice(self._k, 2, replace=False)
            coef[lost], coef[kept] = (
                coef[kept] + noise[lost],
                coef[kept] - noise[lost] * rng.random(),
            )
        else:
            coef += noise * rng.random()
        return self._cloud.measure(coef)


class _Stall:
    """Tells when a search has long gained nothing. Small problems show that sooner."""

    def __init__(self, problem: Problem, k: int, budget: Budget) -> None:
        n, q = problem.x.shape
        self._budget, self._begun, self._gained = budget, budget.work, budget.work
        self._patience = SECOND * max(k * q / 6, 1) ** 2 * max(n / 300, 1)
        self._state = (math.inf, 0.0)
        # Where about half the rows may lie outside, none stands out. The last branches are then
        # the largest by far, and the tree's progress flatters it.
        spare = problem.loss.outliers or 0
        self._daunting = (
            k > 1 and spare > 0.4 * n and math.comb(spare + k * q, spare) > _MOST_CHOICES
        )

    def ends(self, width: float, prover: _Prover) -> bool:
        """Take note of where the search stands. A time limit keeps any hope alive."""
        budget, bound = self._budget, prover.bound
        if width < self._state[0] * (1 - 1e-4) or bound > self._state[1]:
            self._state, self._gained = (width, bound), budget.work
        idle, busy = self._gained - budget.work, self._begun - self._gained
        hopeless = not budget.is_timed and (prover.hopeful is False or self._daunting)
        return (hopeless or prover.is_stuck) and idle > max(self._patience, 2 * busy)


def narrowest_tubes(
    problem: Problem, k: int, budget: Budget, seed: int, known: Floats | None = None
) -> Candidate:
    """Return the narrowest ``k`` tubes that the budget finds, with a bound.

    A norm must have corners. The search also starts from ``known`` coefficients.
    """
    cloud, loss = (Cloud if problem.norm is None else NormCloud)(problem), problem.loss
    budget.work -= _SETUP * cloud.tables.size * (problem.norm is not None)
    starts = _parallel_starts(problem, cloud, k)
    starts += [] if known is None else [cloud.measure(cloud.inward(known))]
    blind_rounds = 1 * (k * problem.x.shape[1] < 10)  # a small tree ends before a start pays off
    best, gap = _narrowest(*starts), max(budget.gap, _GAP) / loss.power
    cutoff = loss.width_of(budget.cutoff) / cloud.unit * (1 + 1e-7)
    prover, walkers = _Prover(cloud, k, best, gap, cutoff), list[_Walker]()
    work, rounds, stall = _FIRST_ROUND, 0, _Stall(problem, k, budget)
    with budget.stoppable():
        while (
            budget.work > 0
            and prover.bound < min(best.width * (1 - gap), cutoff) * (1 - 9e-8) - 2e-13
        ):
            if rounds == blind_rounds:
                starts.append(_least_squares_start(problem, cloud, k, budget, seed))
                best = _narrowest(*starts, best)
            if rounds == blind_rounds + 1:
                walkers = [_Walker(cloud, k, starts[i:], [seed, i]) for i in range(2)]
            # Whichever of proof and search has less hope keeps one job in every fourth round.
            provers = {
                None: 2 - bool(walkers),
                True: 1 + (rounds % 4 > 0),
                False: int(rounds % 4 == 0),
            }[prover.hopeful]
            jobs = prover.jobs(work, best, provers) if provers else []
            jobs += [partial(walker.run, work, best) for walker in walkers[: 2 - len(jobs)]]
            budget.spend(work * len(jobs))
            budget.map(lambda job: job(), jobs)
            best = _narrowest(best, *(walker.best for walker in walkers))
            if provers:
                best = prover.review(best, budget.left)
            budget.report(
                *(loss.of_width(each * cloud.unit) for each in (best.width, prover.bound))
            )
            if stall.ends(best.width, prover):
                break
            work, rounds = min(1.3 * work, _LONGEST_ROUND), rounds + 1
    labels, coef = tighten(problem, cloud.outward(best.coef))
    return Candidate(labels, coef, loss.of_width(prover.bound * cloud.unit))


def _parallel_starts(problem: Problem, cloud: Cloud, k: int) -> list[Tubes]:
    """Return the best k flat planes, and the best k that are parallel to the pooled one."""
    stride = len(problem.y) // 2000 + 1
    x = problem.x[::stride]
    level = LeastSquares.of(x, np.ones(len(x)), np.ones(len(x))).coef
    pooled, starts = cloud.centre, []
    for plane in (0 * pooled, pooled):
        misses = problem.y - problem.x @ plane
        heights = _centres(np.sort(np.append(misses[::stride], (misses.min(), misses.max()))), k)
        starts.append(cloud.measure(cloud.inward(plane + np.outer(heights, level))))
    return starts


def _centres(values: Floats, k: int) -> Floats:
    """Return the middles of about the k shortest equal intervals that cover sorted values."""
    low, high = 0.0, float(np.ptp(values)) / k * (1 + 1e-9)
    middles = values[0] + high * (np.arange(k) + 0.5)
    for _ in range(12):
        length, edges = (low + high) / 2, [0]
        while len(edges) <= k and edges[-1] < len(values):
            edges.append(int(values.searchsorted(values[edges[-1]] + length, "right")))
        if edges[-1] < len(values):
            low = length
        else:
            high, ends = length, np.array(edges)
            middles = np.resize((values[ends[:-1]] + values[ends[1:] - 1]) / 2, k)
    return middles


def _least_squares_start(
    problem: Problem, cloud: Cloud, k: int, budget: Budget, seed: int
) -> Tubes:
    """Return the planes of a short search under squares, which finds clear clusters best."""
    n, q = problem.x.shape
    rows = np.random.default_rng(seed).choice(n, min(n, 200 + 15 * k * q), replace=False)
    x, y, weights = problem.x[rows], problem.y[rows], problem.weights[rows]
    sample = replace(problem, x=x, y=y, weights=weights, loss=SQUARES, norm=None)
    coef = LocalSearch(sample, k, budget, seed).run(0.2 * SECOND, k * (k - 1)).coef
    return cloud.measure(cloud.inward(coef))


def tighten(problem: Problem, coef: Floats) -> tuple[Ints, Floats]:
    """Give rows their nearest tube, and make each tube as narrow as its own rows allow."""
    refitter, labels = Refitter(problem, Budget(math.inf)), np.zeros(0, np.int64)
    for _ in range(1 + min(8, 20_000 // len(problem.y))):
        before, labels = labels, problem.structure.cheapest(np.abs(problem.all_residuals(coef)))
        if np.array_equal(before, labels):
            break
        coef = refitter.refit(labels, len(coef), coef)
    return labels, coef
