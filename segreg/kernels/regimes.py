"""The regimes of one short series: their fits, the "auto" criterion and the default errors.

The last two are ``inference.selection`` and ``inference.covariance`` for the case of one row
per date, without Python between the series. tests/test_many.py holds them to the same values.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import step
from segreg.kernels.squares import Blocks, accumulate

any_int = cast(Callable[[int], int], np.int64)
"""Hides a literal's value, for which numba would compile the step that it goes to once more."""


class Split(NamedTuple):
    """A split of a series, in inner units: regime ``j`` is the rows ``edges[j]:edges[j + 1]``.

    Attributes
    ----------
    factors, coef, ssr
        One per regime. A factor's pivot is 0 where the regime does not identify a coefficient.
    residuals, basis, leverage
        One per row, with the root of its weight, as in ``inference.regimes.Regime``.
    """

    edges: Ints
    factors: Floats
    coef: Floats
    ssr: Floats
    residuals: Floats
    basis: Floats
    leverage: Floats


class Constants(NamedTuple):
    """The tuned numbers of the criterion and of the covariance."""

    whitening_limit: float
    persistence_price: float
    prewhitening_limit: float
    pooling_dates: int
    fewest_dates: int


@step
def running_costs(blocks: Blocks, first: int, stride: int, factor: Floats, costs: Floats) -> None:
    """Note the cost of the rows ``first, first + stride, ...`` after each one of them."""
    for i in range(factor.shape[0]):
        for j in range(factor.shape[1]):
            factor[i, j] = 0.0
    accumulate(blocks, first, stride, factor, costs)


@step
def _to_basis(factor: Floats, row: Floats) -> None:
    """Turn a row of x into its coordinates in the regime's orthonormal basis."""
    for j in range(len(row)):
        for i in range(j):
            row[j] -= row[i] * factor[i, j]
    for j in range(len(row)):
        row[j] = row[j] / math.sqrt(factor[j, j]) if factor[j, j] > 0 else 0.0


@step
def refit(blocks: Blocks, split: Split, k: int) -> float:
    """Fit the ``k`` regimes of ``split.edges``, and return the loss recomputed on all rows."""
    rows, q, total = blocks.rows, split.coef.shape[1], 0.0
    for regime in range(k):
        first, stop = split.edges[regime], split.edges[regime + 1]
        factor, coef, ssr = split.factors[regime], split.coef[regime], 0.0
        running_costs(blocks, first, any_int(1), factor, split.residuals[first:stop])
        for i in range(q - 1, -1, -1):
            coef[i] = factor[i, q]
            for j in range(i + 1, q):
                coef[i] -= factor[i, j] * coef[j]
        for row in range(first, stop):
            root, residual, basis = math.sqrt(blocks.weights[row]), rows[row, q], split.basis[row]
            for i in range(q):
                residual -= rows[row, i] * coef[i]
                basis[i] = rows[row, i] * root
            _to_basis(factor, basis)
            leverage = 0.0
            for i in range(q):
                leverage += basis[i] * basis[i]
            split.residuals[row], split.leverage[row] = residual * root, leverage
            ssr += (residual * root) * (residual * root)
        split.ssr[regime] = ssr
        total += ssr
    return total


@step
def _spare(split: Split, regime: int) -> int:
    """Return a regime's residual degrees of freedom."""
    spare = split.edges[regime + 1] - split.edges[regime]
    for i in range(split.coef.shape[1]):
        spare -= split.factors[regime, i, i] > 0
    return spare


@step
def _lagged(values: Floats, lag: int) -> float:
    """Return the sum of each value times the one ``lag`` before it."""
    total = 0.0
    for row in range(lag, len(values)):
        total += values[row] * values[row - lag]
    return total


@step
def _whiten(values: Floats, slope: float) -> None:
    for row in range(len(values) - 1, 0, -1):
        values[row] -= slope * values[row - 1]
    values[0] *= math.sqrt(1 - slope * slope)


@step
def _unshrink(split: Split, regime: int) -> None:
    """Undo the fit's pull on a regime's residuals."""
    first, stop = split.edges[regime], split.edges[regime + 1]
    squares = _lagged(split.residuals[first:stop], any_int(0))
    typical = math.sqrt(squares / max(_spare(split, regime), 1))
    for row in range(first, stop):
        room = 1 - split.leverage[row]
        split.residuals[row] = split.residuals[row] / math.sqrt(room) if room > 1e-8 else typical


@step
def robust_score(split: Split, k: int, price: float, floor: float, tuned: Constants) -> float:
    """Return the "auto" criterion, whose penalty is ``price``. It uses up the residuals."""
    n, q, zero = split.edges[k], split.coef.shape[1], any_int(0)
    errors, limit = split.residuals[:n], tuned.whitening_limit
    spread = _lagged(errors[: n - 1], zero)
    slope = min(max(_lagged(errors, any_int(1)) / spread, -limit), limit) if spread > 0 else 0.0
    _whiten(errors, slope)
    score = n * math.log(max(_lagged(errors, zero), floor) / n)
    for regime in range(k):
        _unshrink(split, regime)
    variance, noise = max(_lagged(errors, zero), floor) / n, 0.0
    for regime in range(k):
        pull = 0.0
        for row in range(split.edges[regime], split.edges[regime + 1]):
            pull += split.leverage[row] * errors[row] * errors[row]
        noise += max(pull / variance / q, 1.0)
    positive = max(slope, 0.0)
    return score + noise / k * price - tuned.persistence_price * math.log(1 - positive * positive)


@step
def prewhitened_errors(
    split: Split,
    k: int,
    to_user: Floats,
    resolution: float,
    tuned: Constants,
    slopes: Floats,
    errors: Floats,
    df: Floats,
) -> bool:
    """Write the standard errors of ``to_user @ coef``, and each regime's degrees of freedom.

    A regime that has none keeps a ``df`` of 0. It uses up the residuals and the leverage.
    ``slopes`` is work space, with three more rows than there are regimes. Return False, with
    nothing written that can be used, if rounding would decide a correlation or a variance.
    """
    q, zero, all_dates = split.coef.shape[1], any_int(0), 0
    pooled, dates, row_of_user = slopes[k], slopes[k + 1], slopes[k + 2]
    for i in range(q):
        pooled[i], dates[i] = 0.0, 0.0
    for regime in range(k):
        first, stop = split.edges[regime], split.edges[regime + 1]
        count, scores = stop - first, split.leverage[first:stop]
        exact = split.ssr[regime] <= count * resolution * resolution
        if exact or count < tuned.fewest_dates or not 0 < _spare(split, regime) < count:
            continue
        df[regime], all_dates = 1.0, all_dates + count
        _unshrink(split, regime)
        for i in range(q):
            for row in range(count):
                scores[row] = split.basis[first + row, i] * split.residuals[first + row]
            squares = _lagged(scores, zero)
            slope = _lagged(scores, any_int(1)) / max(squares, 1e-300)
            slopes[regime, i] = slope + (1 + 4 * slope) / count
            if split.factors[regime, i, i] > 0:
                if squares < 1e12 * resolution * resolution:
                    return False
                pooled[i] += slopes[regime, i] * count
                dates[i] += count
    for regime in range(k):
        if df[regime] == 0:
            continue
        first, stop = split.edges[regime], split.edges[regime + 1]
        count, pulls, slope = stop - first, split.leverage[first:stop], slopes[regime]
        lags, highest = int(min(max(math.pow(count, 1 / 3) - 2, 0.0), 24.0)), -0.5
        for i in range(q):
            borrowed = tuned.pooling_dates * pooled[i] / max(dates[i], 1.0)
            mixed = (count * slope[i] + borrowed) / (count + tuned.pooling_dates)
            slope[i] = min(max(mixed, -0.5), tuned.prewhitening_limit)
            if split.factors[regime, i, i] > 0:
                highest = max(highest, slope[i])
            for row in range(count):
                pulls[row] = split.basis[first + row, i] * split.residuals[first + row]
            _whiten(pulls, slope[i])
            for row in range(count):
                split.basis[first + row, i] = pulls[row] / (1 - slope[i])
        for term in range(q):
            for i in range(q):
                row_of_user[i] = to_user[term, i]
            _to_basis(split.factors[regime], row_of_user)
            for row in range(count):
                pulls[row] = 0.0
                for i in range(q):
                    pulls[row] += row_of_user[i] * split.basis[first + row, i]
            variance = _lagged(pulls, zero)
            for lag in range(1, lags + 1):
                variance += 2 * (1 - lag / (lags + 1)) * _lagged(pulls, lag)
            usual = _lagged(row_of_user, zero) * split.ssr[regime] / count
            if variance < 1e-8 * usual and split.factors[regime, term, term] > 0:
                return False
            errors[regime, term] = math.sqrt(max(variance, 0.0))
        noise = (1 + 2 * lags / 3) / min(count - 1, _spare(split, regime))
        noise += 2 * (1 + highest) / (1 - highest) / min(all_dates, count + tuned.pooling_dates)
        df[regime] = max(1 / noise, 1.0)
    return True
