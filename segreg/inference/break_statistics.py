"""The statistics of the break tests, for the data's response or a batch of drawn ones.

``y`` always has shape (responses, n), and holds residuals from the fit without breaks.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from segreg.inference.sample import Sample
from segreg.inference.sandwich import Sandwich
from segreg.inference.stack import Runs, Stack, inverse
from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.responses import Factors, Rows, running_costs, split_all
from segreg.solve.options import Options
from segreg.solve.run import start

_CACHED_VALUES = 60_000
_MOST_AVERAGED_DATES = 1000


def f_statistic(sample: Sample, y: Floats, edges: Ints, sandwich: Sandwich) -> Floats:
    """Return the Wald statistic at each response's ``edges``, on Bai and Perron's scale."""
    step, parts = max(_CACHED_VALUES // sample.problem.x.size, 1), []
    for first in range(0, len(y), step):
        stack = Stack.of(sample, y[first : first + step], edges[first : first + step])
        spare = sample.n - stack.ranks.reshape(stack.draws, -1).sum(axis=1)
        parts.append(stack.wald(sandwich.estimate(stack)) * np.maximum(spare, 1))
    # The factor is itself a correction for degrees of freedom, whatever the covariance has.
    return np.concatenate(parts) / (sample.n * (edges.shape[1] - 2))


def observed_splits(
    sample: Sample, size: int, most: int, options: Options, work: float
) -> tuple[list[Ints], list[bool]]:
    """Return the data's least-squares edges for 1 to ``most`` breaks, and which are proven.

    Each search gets ``work``: in long noise the best split comes early and its proof late.
    """
    problem = replace(sample.problem, structure=sample.segments(size))
    ks, found = list(range(2, most + 2)), []
    with start(problem, ks, Options(threads=options.threads, progress=False)) as run:
        for k in ks:
            with run.budget.at_most(work):
                run.search.run({k: 0.0})
            found.append(run.solution(k))
            run.budget.heed_ctrl_c()
    edges = [np.searchsorted(each.labels, np.arange(each.k + 1))[None] for each in found]
    return edges, [each.status == "optimal" for each in found]


def drawn_splits(sample: Sample, y: Floats, size: int, most: int) -> list[Ints]:
    """Return each response's least-squares edges for 1 to ``most`` breaks."""
    segments, draws = sample.segments(size), np.arange(len(y))
    rows, shape = _rows(sample, y), (most + 1, segments.units + 1, len(y))
    best, previous = np.full(shape, np.inf), np.zeros(shape, np.int64)
    best[0, 1:] = _costs(rows, np.arange(segments.units))
    best[0, : segments.reach[0]] = np.inf
    split_all(rows, segments.reach, _factors(rows), best, previous)
    splits = []
    for breaks in range(1, most + 1):
        path = [np.full(len(y), segments.units)]
        for layer in range(breaks, -1, -1):
            path.append(previous[layer, path[-1], draws])
        splits.append(sample.cuts[np.column_stack(path[::-1])])
    return splits


def averages(sample: Sample, y: Floats, size: int, best: Ints, sandwich: Sandwich) -> Floats:
    """Return aveF and expF, as two rows. ``best`` are the edges of the best single break."""
    units = np.flatnonzero((sample.cuts >= size) & (sample.cuts <= sample.n - size))
    if sandwich.pooled:
        path = _plain_path(sample, y, units)
    else:
        count = min(len(units), _MOST_AVERAGED_DATES)
        spaced = units[np.linspace(0, len(units) - 1, count).round().astype(int)]
        path = _robust_path(Stack.of(sample, y, best), y, sample.cuts[spaced], sandwich)
    path *= max(sample.n - 2 * sample.q, 1) / sample.n
    return np.array([path.mean(axis=0), special.logsumexp(path / 2, axis=0) - np.log(len(path))])


def classical_path(sample: Sample, size: int) -> tuple[Ints, Floats]:
    """Return each row that could start a second regime, and the F statistic of a break there."""
    units = np.flatnonzero((sample.cuts >= size) & (sample.cuts <= sample.n - size))
    path = _plain_path(sample, sample.residuals[None], units)[:, 0]
    return sample.cuts[units], path * max(sample.n - 2 * sample.q, 1) / sample.n


def _plain_path(sample: Sample, y: Floats, units: Ints) -> Floats:
    """Return the (dates, responses) Wald statistics of one break, with one error variance."""
    rows, order = _rows(sample, y), np.arange(len(sample.cuts) - 1)
    before, after = _costs(rows, order), _costs(rows, order[::-1].copy())[::-1]
    split = before[units - 1] + after[units]
    return sample.n * np.maximum(before[-1] - split, 0) / np.maximum(split, sample.problem.floor)


def _robust_path(stack: Stack, y: Floats, dates: Ints, sandwich: Sandwich) -> Floats:
    """Return the same with one covariance of the scores, estimated at the best break."""
    sample, q = stack.sample, stack.sample.q
    design = stack.factors @ sample.fit.root
    meat = (design.mT @ sandwich.estimate(stack) @ design).reshape(len(y), 2, q, q).sum(axis=1)
    precision = inverse(meat + sample.problem.resolution**2 * np.eye(q))
    runs, basis = Runs(np.diff(dates, prepend=0, append=sample.n)), sample.basis.T.copy()
    shares, axes = np.linalg.eigh(runs.gram(basis).cumsum(axis=0)[:-1])
    spread = shares * (1 - shares)
    roots = axes / np.sqrt(np.where(spread > 1e-12, spread, np.inf))[:, None] @ axes.mT
    sums = np.array([runs.sums(y * column).cumsum(axis=1)[:, :-1] for column in basis])
    scores = (roots @ sums.transpose(2, 0, 1)).transpose(2, 0, 1)
    return np.asarray((scores @ precision * scores).sum(axis=2).T)


def largest_score(sample: Sample, y: Floats, size: int) -> Floats:
    """Return Hansen's supLM: the largest score statistic of one split, with White's covariance."""
    splits = sample.cuts[(sample.cuts >= size) & (sample.cuts <= sample.n - size)]
    splits = splits[
        np.linspace(0, len(splits) - 1, min(len(splits), _MOST_AVERAGED_DATES), dtype=int)
    ]
    runs, basis = Runs(np.diff(splits, prepend=0, append=sample.n)), sample.basis.T.copy()
    shares, largest = runs.gram(basis).cumsum(axis=0)[:-1], []
    rest = np.eye(sample.q) - shares
    # Where a side does not identify a coefficient, its score and variance are only rounding.
    values, axes = np.linalg.eigh(shares)
    axes = axes * (values * (1 - values) > 1e-12)[:, None]
    below, above = axes.mT @ rest, axes.mT @ shares
    for errors in y:
        pulls = basis * errors
        meat, scores = runs.gram(pulls).cumsum(axis=0), runs.sums(pulls).cumsum(axis=1).T[:-1, None]
        variance = below @ meat[:-1] @ below.mT + above @ (meat[-1] - meat[:-1]) @ above.mT
        scores = scores @ axes
        largest.append((scores @ inverse(variance) @ scores.mT).max())
    return np.array(largest)


def _rows(sample: Sample, y: Floats) -> Rows:
    return Rows(sample.problem.x.copy(), y.T.copy(), sample.cuts.copy())


def _factors(rows: Rows) -> Factors:
    q = rows.x.shape[1]
    return Factors(np.zeros((q + 2, q)), np.zeros((q + 2, rows.y.shape[1])))


def _costs(rows: Rows, units: Ints) -> Floats:
    costs = np.empty((len(units), rows.y.shape[1]))
    running_costs(rows, units, _factors(rows), costs)
    return costs
