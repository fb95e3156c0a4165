"""Iterated local search for clusters: shake a fit, descend, and keep what is better."""

from typing import NamedTuple

from segreg.kernels.alternation import (
    HUGE,
    Scratch,
    State,
    Table,
    accept,
    add_unit,
    copy,
    descend,
    price,
    propose,
    solve,
)
from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, passage, routine, step
from segreg.kernels.quantile import dot

PRESENT, BEST = 0, 1
SEED, FAILURES, TRIES = 0, 1, 2
UNFINISHED = -1
"""In place of a count of failures: the present fit has yet to reach a local optimum."""

LEVEL, FLAT, DONORS = 0, 1, 2
"""Rows of ``planes``: the step that raises a plane, the plane y = 0, and other chains' planes."""

MODULUS = 2**31 - 1


class Chain(NamedTuple):
    """One line of search: its ``PRESENT`` and its ``BEST`` fit, and three counters."""

    labels: Ints
    coef: Floats
    values: Floats
    counters: Ints


@step
def _uniform(chain: Chain) -> float:
    """Return the next number in (0, 1) of a Lehmer generator."""
    chain.counters[SEED] = chain.counters[SEED] * 48271 % MODULUS
    return chain.counters[SEED] / MODULUS


@step
def _below(chain: Chain, count: int) -> int:
    return int(_uniform(chain) * count)


@step
def _miss(table: Table, unit: int, coef: Floats) -> float:
    """Return the residual of a unit's first row."""
    row = table.rows[table.edges[unit]]
    return row[len(coef)] - dot(coef, row)


@routine
def _pick(table: Table, chain: Chain, draws: int) -> int:
    """Return the worst fitted of some random units."""
    worst, largest = 0, -1.0
    for _ in range(draws):
        unit = _below(chain, len(table.sizes))
        miss = abs(_miss(table, unit, chain.coef[PRESENT, chain.labels[PRESENT, unit]]))
        if miss > largest:
            worst, largest = unit, miss
    return worst


@passage
def _through(table: Table, state: State, chain: Chain, j: int, draws: int, within: int) -> None:
    """Lay a plane through a few units, which are mostly of the cluster ``within`` if not -1."""
    moments, q = state.factors[(j + 1) % len(state.coef)], state.coef.shape[1]
    for i in range(q + 1):
        for m in range(q + 1):
            moments[i, m] = 0.0
    rows = q * (1 + _below(chain, 2))
    while rows > 0:
        unit = _pick(table, chain, draws)
        if within < 0 or chain.labels[PRESENT, unit] == within or _uniform(chain) < 0.01:
            add_unit(table, unit, 1.0, moments)
            rows -= table.edges[unit + 1] - table.edges[unit]
    solve(moments, len(table.rows), state.factors[j], state.coef[j])


@routine
def _raise_to(table: Table, unit: int, base: Floats, level: Floats, coef: Floats) -> None:
    """Make ``coef`` parallel to ``base``, and lay it through a unit."""
    rise = _miss(table, unit, base) / max(dot(level, table.rows[table.edges[unit]]), 0.01)
    for i in range(len(coef)):
        coef[i] = base[i] + rise * level[i]


@routine
def _tilt(chain: Chain, size: float, coef: Floats) -> None:
    """Move a plane at random, so that its fitted values change by about ``size``."""
    for i in range(len(coef)):
        coef[i] += size * (_uniform(chain) - 0.5) * (12 / len(coef)) ** 0.5


@passage
def _split_and_merge(state: State, chain: Chain, level: Floats, j: int, size: float) -> None:
    """Merge cluster ``j`` into another or drop it, and split one in two."""
    coef, apart, (k, q) = state.coef, state.spare[0], state.coef.shape
    merged, split = (j + 1 + _below(chain, k - 1)) % k, (j + 1 + _below(chain, k - 1)) % k
    share, parallel = 0.5 * _below(chain, 2), _uniform(chain) < 0.3
    for i in range(q):
        coef[merged, i] += share * (coef[j, i] - coef[merged, i])
        apart[i] = size * level[i] * parallel
    _tilt(chain, size * (not parallel), apart)
    for i in range(q):
        coef[j, i] = coef[split, i] + apart[i]
        coef[split, i] -= apart[i]


@routine
def _new_planes(table: Table, state: State, chain: Chain, planes: Floats, fresh: bool) -> None:
    """Draw all planes anew, or change those of the present fit in one of five ways."""
    coef, k, units = state.coef, len(state.coef), len(table.sizes)
    size = chain.values[PRESENT] / len(table.rows)
    size = size**0.5 if table.tau == 0 else 2 * size
    kind, chosen = _uniform(chain), _below(chain, k)
    for j in range(k):
        if not fresh and j != chosen and kind < 0.75:
            continue
        if kind < 0.3:
            draws = 1 if fresh else 1 + _below(chain, 4)
            within = -1 if fresh or draws > 2 else _below(chain, k)
            _through(table, state, chain, j, draws, within)
        elif fresh:
            for i in range(coef.shape[1]):
                coef[j, i] = planes[FLAT, i] * (kind < 0.45)
            if kind < 0.6:
                _raise_to(table, _below(chain, units), coef[j], planes[LEVEL], coef[j])
            else:
                _tilt(chain, 0.1, coef[j])
        elif kind < 0.4:
            draws = int(units ** _uniform(chain))
            unit = _pick(table, chain, draws)
            _raise_to(table, unit, coef[chain.labels[PRESENT, unit]], planes[LEVEL], coef[j])
            state.work[0] += 15 * draws
        elif kind < 0.48 and len(planes) > DONORS:
            copy(planes[DONORS + _below(chain, len(planes) - DONORS)], coef[j])
        elif kind < 0.75:
            _split_and_merge(state, chain, planes[LEVEL], j, size)
        else:
            _tilt(chain, 2 * size * units ** (2 * (kind - 1)), coef[j])


@passage
def _new_labels(table: Table, state: State, chain: Chain, moves: int) -> bool:
    """Want the present labels with some units moved; return whether they are allowed."""
    wanted, counts = state.wanted, state.counts
    copy(chain.labels[PRESENT], wanted)
    for _ in range(moves):
        wanted[_below(chain, len(wanted))] = _below(chain, len(counts))
    for j in range(len(counts)):
        counts[j] = 0.0
    for unit in range(len(wanted)):
        counts[wanted[unit]] += table.sizes[unit]
    allowed = True
    for j in range(len(counts)):
        allowed &= counts[j] >= table.min_size
    return allowed


@routine
def _keep(state: State, chain: Chain, slot: int, value: float) -> None:
    chain.values[slot] = value
    copy(state.labels, chain.labels[slot])
    for j in range(len(state.coef)):
        copy(state.coef[j], chain.coef[slot, j])


@kernel
def explore(
    table: Table,
    state: State,
    scratch: Scratch,
    chain: Chain,
    planes: Floats,
    tries: int,
    limit: float,
) -> None:
    """Carry a chain on for some tries, or until the work reaches ``limit``.

    The state comes empty, with labels of -1. A chain that keeps failing starts afresh.
    """
    k, counters, units = len(state.coef), chain.counters, len(table.sizes)
    copy(chain.labels[PRESENT], state.wanted)
    accept(table, state)
    for _ in range(tries):
        resumed, fresh = counters[FAILURES] == UNFINISHED, counters[FAILURES] > 6 * k
        for j in range(k):
            copy(chain.coef[PRESENT, j], state.coef[j])
        # Labels that no planes would choose matter where units are few or min_size binds.
        relabel = not (resumed or fresh) and _uniform(chain) * (units + 30) < 20
        if not (relabel and _new_labels(table, state, chain, 2 + _below(chain, 4))):
            if not resumed:
                _new_planes(table, state, chain, planes, fresh)
            for j in range(k):
                price(table, state, scratch, j)
            if propose(table, state, scratch)[1] < (0.0 if resumed else -HUGE / 2):
                copy(state.labels, state.wanted)
        accept(table, state)
        for j in range(k):
            state.stale[j] = 1
        target = HUGE if fresh or resumed else chain.values[PRESENT]
        value = descend(table, state, scratch, target, limit)
        counters[TRIES] += 1
        counters[FAILURES] = 0 if value < target * (1 - 1e-5) else counters[FAILURES] + 1
        if value < target * (1 - 1e-12):
            if state.work[0] > limit and (fresh or value < chain.values[PRESENT]):
                counters[FAILURES] = UNFINISHED
            _keep(state, chain, PRESENT, value)
        if value < chain.values[BEST]:
            _keep(state, chain, BEST, value)
        state.work[0] += 500 + 2 * units
        if state.work[0] > limit / 2:
            break
