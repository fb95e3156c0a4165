"""Exact least-squares segments of many short series, in one call.

Each series is scaled as ``data.scaling`` does it, and goes through the same rotations and the
same rule for ties as in ``search.refinement``. Where rounding could still make the two differ,
the kernel declines the series.
"""

import math
from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.kernels.jit import kernel, step
from segreg.kernels.regimes import (
    Constants,
    Split,
    any_int,
    prewhitened_errors,
    refit,
    robust_score,
    running_costs,
)
from segreg.kernels.squares import LANES, Blocks, absorb_in_lanes, cheapest

_EPS = float(np.finfo(float).eps)
_SAMPLE = 1001


class Task(NamedTuple):
    """What to fit: series ``s`` is block ``s`` of ``series``, in the user's units.

    Attributes
    ----------
    terms
        Term ``t`` of the formula has the columns ``terms[t]:terms[t + 1]``.
    least
        Each series' shortest regime.
    prices
        ``prices[s, k - 1]`` is the penalty for ``k`` regimes, or infinite if they are ruled out.
    robust
        Whether k is chosen by the "auto" criterion, and not by the loss and the penalty alone.
    """

    series: Blocks
    terms: Ints
    least: Ints
    prices: Floats
    robust: bool
    tuned: Constants


class Fits(NamedTuple):
    """The answers in the user's units, by series and then by regime. All start as zeros.

    ``k`` stays 0 for a series that is declined, and ``df`` for a regime with no standard errors.
    """

    k: Ints
    edges: Ints
    losses: Floats
    identified: Bools
    coef: Floats
    errors: Floats
    df: Floats


class Units(NamedTuple):
    """One series' map onto inner units; ``constant`` is 1 for the columns that add up to 1."""

    origin: Floats
    scale: Floats
    constant: Floats
    to_user: Floats


class Tables(NamedTuple):
    """Work space of the programme.

    ``best[j, e]`` is the least cost of the first ``e`` rows in ``j + 1`` regimes, and
    ``last[r]`` is the cost of the last ``r + 1`` rows.
    """

    best: Floats
    last: Floats
    costs: Floats
    tile: Floats
    lanes: Floats
    slopes: Floats


@step
def _median(values: Floats) -> float:
    """Return the upper median, by Hoare's selection, which reorders the values."""
    middle, low, high = len(values) // 2, 0, len(values) - 1
    while low < high:
        pivot, left, right = values[middle], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = left if right < middle else low, right if middle < left else high
    return values[middle]


@step
def _mark_constant(rows: Floats, terms: Ints, constant: Floats) -> bool:
    """Mark the first term whose columns add up to 1, and return whether there is one."""
    found = False
    for term in range(len(terms) - 1):
        miss = 0.0
        for row in range(0 if found else len(rows)):
            total = 0.0
            for i in range(terms[term], terms[term + 1]):
                total += rows[row, i]
            miss = max(miss, abs(total - 1))
        for i in range(terms[term], terms[term + 1]):
            constant[i] = 1.0 if miss < 1e-12 and not found else 0.0
        found = found or miss < 1e-12
    return found


@step
def _rescale(rows: Floats, terms: Ints, inner: Floats, units: Units, sample: Floats) -> bool:
    """Write the rows in inner units, and return whether their sizes are safe."""
    (n, width), safe = rows.shape, True
    shifted, stride = _mark_constant(rows, terms, units.constant), n // _SAMPLE + 1
    count = (n + stride - 1) // stride
    for i in range(width):
        origin, constant, spread, level = 0.0, units.constant[i] > 0, 0.0, 0.0
        if shifted and not constant:
            for row in range(count):
                sample[row] = rows[row * stride, i]
            origin = _median(sample[:count])
        for row in range(n):
            spread, level = max(spread, abs(rows[row, i] - origin)), max(level, abs(rows[row, i]))
        flat = spread <= 4 * _EPS * level
        scale = 1.0 if constant or level == 0 else level if flat else spread
        for row in range(n):
            value = (rows[row, i] - origin) / scale
            inner[row, i] = 0.0 if flat and i < width - 1 and abs(value) < 1e-14 else value
        units.origin[i], units.scale[i], safe = origin, scale, safe and 1e-70 < scale < 1e70
    for term in range(width - 1):
        for i in range(width - 1):
            shift = (1.0 if i == term else 0.0) - units.constant[term] * units.origin[i]
            units.to_user[term, i] = shift * (units.scale[width - 1] / units.scale[i])
    return safe


@step
def _programme(blocks: Blocks, n: int, least: int, most: int, work: Tables, factor: Floats) -> None:
    """Fill the tables for up to ``most`` regimes of at least ``least`` rows."""
    best, tile = work.best, work.tile
    running_costs(blocks, n - 1, any_int(-1), factor, work.last[:n])
    running_costs(blocks, any_int(0), any_int(1), factor, best[0, 1 : n - least + 1])
    for layer in range(most - 1):
        for end in range(n + 1 if layer else least):
            best[layer, end] = np.inf
    for offset in range(least, n - 2 * least + 1 if most > 2 else 0, LANES):
        for row in range(offset, n - least):
            if row - offset < LANES:
                for slot in range(len(tile)):
                    tile[slot, row - offset] = 0.0
            absorb_in_lanes(tile, work.lanes, blocks, row)
            stop = max(min(row + 2 - least - offset, LANES), 0)
            for layer in range(1, most - 1):
                best[layer, row + 1] = cheapest(
                    best[layer - 1, offset:], tile[-1], any_int(0), stop, best[layer, row + 1]
                )


@step
def _trace(blocks: Blocks, n: int, least: int, k: int, work: Tables, split: Split) -> float:
    """Put the earliest of the best splits into ``split.edges``, and return its cost."""
    total, slack, costs = work.last[n - 1], 0.0, work.last
    split.edges[0], split.edges[k] = 0, n
    for layer in range(k - 2, -1, -1):
        end, first, lowest = split.edges[layer + 2], (layer + 1) * least, np.inf
        if end < n:
            costs = work.costs[: end - first]
            running_costs(blocks, end - 1, any_int(-1), split.factors[0], costs)
        for start in range(first, end - least + 1):
            lowest = min(lowest, work.best[layer, start] + costs[end - start - 1])
        if end == n:
            total = lowest
            slack = 1e-12 * total + 2e-15 * math.sqrt(total) + 1e-30 * n * n
        while work.best[layer, first] + costs[end - first - 1] > lowest + slack:
            first += 1
        split.edges[layer + 1] = first
    return total


@step
def _is_clear(loss: float, floor: float) -> bool:
    """Return whether a loss is clearly rounding alone, or clearly more."""
    return loss < 0.1 * floor or loss > 1e12 * floor


@step
def _choose(
    task: Task, s: int, blocks: Blocks, n: int, floor: float, work: Tables, split: Split
) -> int:
    """Leave the best fit of series ``s`` in ``split``, and return its k; 0 if there is a doubt."""
    prices, least, allowed = task.prices[s], task.least[s], 0
    most = len(prices)
    while prices[most - 1] == np.inf:
        most -= 1
    for price in prices:
        allowed += price < np.inf
    _programme(blocks, n, least, most, work, split.factors[0])
    chosen, lowest, second = most, np.inf, np.inf
    for turn in range(1 if allowed > 1 else most + 1, most + 2):  # the last turn is the choice's
        k = turn if turn <= most else chosen
        bound = _trace(blocks, n, least, k, work, split)
        loss = refit(blocks, split, k)
        if abs(loss - bound) > 5e-11 * loss + floor or not _is_clear(loss, floor):
            return 0
        if turn <= most:
            score = n * math.log(max(loss, floor) / n) + prices[k - 1]
            if task.robust and loss > floor:
                score = robust_score(split, k, prices[k - 1], floor, task.tuned)
            second = min(second, max(score, lowest))
            if score < lowest:
                chosen, lowest = k, score
    return chosen if second > lowest + 1e-6 * n or allowed == 1 else 0


@kernel
def fit_series(
    task: Task, fits: Fits, blocks: Blocks, units: Units, work: Tables, split: Split
) -> None:
    """Fit every series. ``blocks`` has room for the longest, with one row in each block."""
    series, q = task.series, task.series.rows.shape[1] - 1
    for s in range(len(task.least)):
        first, n = series.edges[s], series.edges[s + 1] - series.edges[s]
        if not _rescale(series.rows[first : first + n], task.terms, blocks.rows, units, work.costs):
            continue
        heaviest, mass = 0.0, 0.0
        for row in range(n):
            heaviest = max(heaviest, series.weights[first + row])
        for row in range(n):
            blocks.weights[row] = series.weights[first + row] / heaviest
            mass += blocks.weights[row]
        origin, scale = units.origin[q], units.scale[q]
        resolution = 2 * _EPS * (1 + abs(origin) / scale + math.sqrt(n))
        k = _choose(task, s, blocks, n, mass * resolution * resolution, work, split)
        fits.k[s] = k
        for regime in range(k):
            count = split.edges[regime + 1] - split.edges[regime]
            if not _is_clear(split.ssr[regime], count * resolution * resolution):
                fits.k[s] = 0
            fits.edges[s, regime + 1] = split.edges[regime + 1]
            fits.losses[s, regime] = split.ssr[regime] * scale * scale * heaviest
            for term in range(q):
                value = 0.0
                for i in range(q):
                    value += units.to_user[term, i] * split.coef[regime, i]
                fits.coef[s, regime, term] = value + units.constant[term] * origin
                fits.identified[s, regime, term] = split.factors[regime, term, term] > 0
        if not prewhitened_errors(
            split, k, units.to_user, resolution, task.tuned, work.slopes, fits.errors[s], fits.df[s]
        ):
            fits.k[s] = 0
