"""Regimes that may come back: the structure between segments and clusters."""

from dataclasses import dataclass

import numpy as np

from segreg.errors import whole
from segreg.kernels.arrays import Floats, Ints
from segreg.problem.structures import Segments

_MOST_PRICES = 12


@dataclass(frozen=True)
class Recurring:
    """The structure in which regimes may come back, in spells of at least ``min_size``.

    Parameters
    ----------
    max_breaks
        The most switches from one regime to another. A fit uses fewer if that is better.

    Examples
    --------
    >>> import pandas as pd, segreg
    >>> y = pd.Series([1, 2, 1, 8, 9, 8, 2, 1, 2, 9, 8, 9.0], name="y").rename_axis("t")
    >>> res = segreg.fit(y, k=2, structure=segreg.Recurring(max_breaks=4))
    >>> res.breaks.tolist(), res.regimes["regime"].tolist()
    ([3, 6, 9], [0, 1, 0, 1])
    """

    max_breaks: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_breaks", whole("max_breaks", self.max_breaks, 0))


def run_edges(labels: Ints) -> Ints:
    """Return the row at which each run of equal labels starts, and then the number of rows."""
    return np.flatnonzero(np.concatenate(([True], labels[1:] != labels[:-1], [True])))


@dataclass(frozen=True, eq=False)
class Spells:
    """Regimes that each take one or more of at most ``most`` consecutive spells.

    Attributes
    ----------
    segments
        The units, and how long a spell must be. They have room for ``most`` spells.
    """

    segments: Segments
    most: int

    @property
    def is_unlimited(self) -> bool:
        """Whether each row may go to any regime, as in clusters."""
        return bool(self.most == self.segments.cuts[-1])

    def edges(self, labels: Ints) -> Ints:
        """Return the unit at which each spell starts, and then the number of units."""
        return np.searchsorted(self.segments.cuts, run_edges(labels))

    def labels(self, edges: Ints, regimes: Ints) -> Ints:
        """Return each row's regime, given the spells' edges and regimes."""
        return np.repeat(regimes, np.diff(self.segments.cuts[edges]))

    def allows(self, labels: Ints, k: int) -> bool:
        """Return whether these labels make exactly ``k`` allowed regimes."""
        rows = run_edges(labels)
        if len(rows) > self.most + 1 or not np.array_equal(np.unique(labels[rows[:-1]]), range(k)):
            return False
        return self.segments.allows(
            np.repeat(np.arange(len(rows) - 1), np.diff(rows)), len(rows) - 1
        )

    def counts(self, k: int) -> list[int]:
        """Return numbers of segments whose splits, between them, refine every allowed fit.

        A fit with few spells has one that is long enough to be cut in two.
        """
        reach, units = self.segments.reach, self.segments.units
        fewest, start = 0, 0
        while start < units and fewest < self.most:
            fewest, start = fewest + 1, reach[min(reach[start], units)] - 1
        return list(range(max(fewest, k), self.most + 1))

    def cheapest(self, costs: Floats) -> Ints:
        """Return the allowed labels with the least total of ``costs``, which are (n, k).

        If those leave out a regime, it gets a spell at little extra cost. With very many
        spells, the limit on their number is met by a price, and a few may be left unused.
        """
        totals = np.zeros((len(costs) + 1, costs.shape[1]))
        np.cumsum(costs, axis=0, out=totals[1:])
        if self.segments.units < len(costs):
            totals = totals[self.segments.cuts]
        edges = self._best_edges(totals, 0.0)
        if len(edges) > self.most + 1:
            small = self.most * len(totals) <= np.clip(32 * len(totals), 1e6, 3e7)
            edges = self._best_edges(totals, None) if small else self._priced(totals, edges)
        while len(edges) <= costs.shape[1]:
            longest = np.diff(edges).argmax()
            wanted = np.insert(edges, longest + 1, edges[longest : longest + 2].sum() // 2)
            edges = np.concatenate(([0], self.segments.nearest_split(wanted[1:-1]), edges[-1:]))
        return self.labels(edges, cover(np.diff(totals[edges], axis=0)))

    def _best_edges(self, totals: Floats, price: float | None) -> Ints:
        """Return the best edges at a price per spell, or without one for up to ``most`` spells."""
        from segreg.kernels.spells import Costs, add_spell, trace

        size, k = totals.shape
        costs = Costs(totals, self.segments.eligible, np.empty(k), np.empty(k, np.int64))
        starts = np.empty((self.most if price is None else 1, size), np.int64)
        before, least = np.append(0.0, np.full(size - 1, np.inf)), []
        for layer in starts:
            after = np.full(size, np.inf) if price is None else before
            add_spell(costs, before, price or 0.0, after, layer)
            before = after
            least.append(after[-1])
        edges = np.empty(size, np.int64)
        edges = edges[trace(starts, int(np.argmin(least)), edges) - 1 :: -1]
        return edges[run_edges(np.diff(totals[edges], axis=0).argmin(axis=1))]

    def _priced(self, totals: Floats, many: Ints) -> Ints:
        """Return the best edges at about the lowest price that keeps to ``most`` spells."""

        def cost(edges: Ints) -> float:
            return float(np.diff(totals[edges], axis=0).min(axis=1).sum())

        few = many[[0, -1]]
        for _ in range(_MOST_PRICES):
            edges = self._best_edges(totals, (cost(few) - cost(many)) / (len(many) - len(few)))
            if not len(few) < len(edges) < len(many):
                break
            few, many = (edges, many) if len(edges) <= self.most + 1 else (few, edges)
        return few


def cover(costs: Floats) -> Ints:
    """Return the cheapest regime of each spell, for (spells, k) costs, with every regime used."""
    regimes = costs.argmin(axis=1)
    if len(np.unique(regimes)) < costs.shape[1]:
        from scipy.optimize import linear_sum_assignment

        spells, taken = linear_sum_assignment(costs - costs.min(axis=1, keepdims=True))
        regimes[spells] = taken
    return regimes
