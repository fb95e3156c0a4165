"""The compiled local search for clusters under squares, absolute loss or a quantile's.

A fixed number of chains work in rounds, and see each other's planes only between them, so the
answer is the same on any number of threads.
"""

import math
from collections.abc import Sequence

import numpy as np

from segreg.kernels import shaking
from segreg.kernels.alternation import HUGE, Scratch, State, Table
from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.shaking import BEST, FAILURES, TRIES, UNFINISHED, Chain
from segreg.kernels.squares import Blocks
from segreg.problem.problem import Problem
from segreg.search.budget import Budget
from segreg.search.least_squares import LeastSquares, row_work, shorten

_CHAINS = 4
_CALL_WORK = 1.5e8
_ROUND_WORK = 3e5  # what Python adds to a round, and the least that is worth a thread
_LEAST_TRY = 4e4  # tries that are quicker than this count as part of one


class Chains:
    """The search of a problem with plain planes: additive, with a power of 1 or 2, and free.

    The kernels see orthonormal regressors, and as the response the residual of the pooled plane.
    """

    def __init__(self, problem: Problem, k: int, budget: Budget, rng: np.random.Generator) -> None:
        self._k, self._budget, self._rng = k, budget, rng
        loss, n, clusters = problem.loss, len(problem.y), problem.clusters
        self._units, self._chains = clusters.units(n), list[Chain]()
        budget.spend(1e5 + 4 * n * row_work(problem.x.shape[1] + 1))
        factors = problem.weights ** (1 / loss.power)
        factors = factors / (np.sqrt(np.mean(factors**2)) or 1)
        pooled = LeastSquares.of(problem.x, problem.y, factors**2)
        self._origin, root = pooled.coef, pooled.root * math.sqrt(n)
        # A table of zeros still needs one column.
        root = root if root.size else np.zeros((len(root), 1))
        self._scale = math.sqrt(pooled.ssr / n) or 1.0
        misses = (problem.y - problem.x @ self._origin) / self._scale
        rows = np.column_stack([problem.x @ root, misses]) * factors[:, None]
        self._outward, self._inward = (
            root.T * self._scale,
            (problem.x.T * factors) @ rows[:, :-1] / n,
        )
        level = factors @ rows[:, :-1] / n
        self._guides = np.array([level, self._inner(0 * self._origin)])
        self._floor = n * (4 * problem.resolution / self._scale) ** loss.power
        sizes = np.bincount(self._units)
        edges = np.append(0, sizes.cumsum())
        if clusters.groups is not None:
            rows = rows[np.argsort(self._units, kind="stable")]
            if loss.is_squares:
                rows, weights, edges = shorten(Blocks(rows, np.ones(n), edges), budget)
                rows = rows * np.sqrt(weights)[:, None]
        if not loss.is_squares:  # ties would let the simplex method circle
            rows[:, -1] += 1e-11 * np.sin(np.arange(1, n + 1) ** 2.0)
            self._floor += 1e-11 * n
        lengths = np.add.reduceat(np.einsum("ij,ij->i", rows[:, :-1], rows[:, :-1]), edges[:-1])
        tau = 0.0 if loss.is_squares else loss.tau
        self._table = Table(
            np.ascontiguousarray(rows),
            np.ascontiguousarray(rows.T),
            edges,
            sizes.astype(float),
            lengths,
            float(clusters.min_size),
            float(tau),
        )

    def run(self, labels: Ints, starts: Sequence[Floats], patience: int) -> None:
        """Search until ``patience`` tries in a row fail, or the work is spent.

        Chains begin at the coefficients ``starts``, or else afresh. ``labels`` are any allowed.
        """
        budget, of_units = self._budget, np.empty(len(self._table.sizes), np.int64)
        of_units[self._units] = labels
        count = _CHAINS if len(labels) < 200_000 else _CHAINS // 2
        count = count if patience else min(count, max(len(starts), 1))
        self._chains = [self._chain(of_units, starts[i : i + 1]) for i in range(count)]
        least, failures, tries, work = HUGE, 0.0, 1, 0.0
        while True:
            before = sum(chain.counters[TRIES] for chain in self._chains)
            work = self._round(tries, work)
            done = sum(chain.counters[TRIES] for chain in self._chains) - before
            counted = min(done, work / _LEAST_TRY)
            value = min(chain.values[BEST] for chain in self._chains)
            failures = 0.0 if value < least * (1 - 1e-6) else failures + counted
            settled = all(chain.counters[FAILURES] != UNFINISHED for chain in self._chains)
            if budget.work <= 0 or value <= self._floor or (failures >= patience and settled):
                return
            wanted = min(patience - failures, max(patience / 4, 24))
            least, tries = value, max(math.ceil(wanted * done / counted / count), 1)

    def found(self) -> list[tuple[Ints, Floats]]:
        """Return the labels and coefficients of the chains' distinct best fits, best first."""
        fits, last = [], -1.0
        for chain in sorted(self._chains, key=lambda chain: chain.values[BEST]):
            if last * (1 + 1e-9) < chain.values[BEST] < HUGE:
                last, coef = chain.values[BEST], self._origin + chain.coef[BEST] @ self._outward
                fits.append((chain.labels[BEST][self._units], coef))
        return fits

    def _inner(self, coef: Floats) -> Floats:
        return (coef - self._origin) @ self._inward / self._scale

    def _chain(self, labels: Ints, start: Sequence[Floats]) -> Chain:
        coef = self._inner(start[0]) if start else np.zeros((self._k, self._inward.shape[1]))
        seed = self._rng.integers(1, shaking.MODULUS)
        counters = np.array([seed, UNFINISHED if start else shaking.MODULUS, 0], np.int64)
        return Chain(np.array([labels, labels]), np.array([coef, coef]), np.full(2, HUGE), counters)

    def _round(self, tries: int, expected: float) -> float:
        """Let each chain make some tries, and return the work that they did."""
        budget, chains = self._budget, self._chains
        donors = [chain.coef[BEST] for chain in chains if chain.values[BEST] < HUGE]
        planes = np.vstack([self._guides, *donors])
        limit = min(_CALL_WORK, max(budget.work / len(chains), _CALL_WORK / 50))
        limit += 2 * self._table.rows.size * planes.shape[1]  # reading the rows

        def advance(chain: Chain) -> float:
            state, scratch = self._work_space()
            shaking.explore(self._table, state, scratch, chain, planes, tries, limit)
            return float(state.work[0])

        small = max(expected, 30 * self._table.rows.size) < 4 * _ROUND_WORK
        work, batch = 0.0, 1 if small else budget.threads
        for first in range(0, len(chains), batch):
            budget.spend(0)
            work += sum(budget.map(advance, chains[first : first + batch]))
        budget.spend(work + _ROUND_WORK)
        return work

    def _work_space(self) -> tuple[State, Scratch]:
        (n, width), units, k = self._table.rows.shape, len(self._table.sizes), self._k
        q = width - 1
        state = State(
            labels=np.full(units, -1, np.int64),
            wanted=np.zeros(units, np.int64),
            sizes=np.zeros(k),
            counts=np.zeros(k),
            moments=np.zeros((k, width, width)),
            factors=np.zeros((k, width, width)),
            coef=np.zeros((k, q)),
            losses=np.zeros(k),
            stale=np.ones(k, np.int64),
            costs=np.empty((k, units)),
            spare=np.zeros((3, q)),
            work=np.zeros(1),
        )
        x = np.empty((n if self._table.tau else 0, q))
        rows, basis = np.empty(n, np.int64), np.empty(q, np.int64)
        return state, Scratch(x, np.empty((6, n)), rows, basis, np.empty((q, q)))
