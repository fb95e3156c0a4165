"""Breaks, the choice of k and standard errors for a batch of series, through one kernel call."""

import numpy as np

from segreg.data.batch import Batch
from segreg.inference import covariance, criteria, sample
from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.many import Fits, Tables, Task, Units, fit_series
from segreg.kernels.regimes import Constants, Split
from segreg.kernels.squares import LANES, Blocks
from segreg.search.programme import empty_lanes, empty_tiles

MOST_ROWS = 2000
"""Up to here a single fit is one exact programme too. Beyond, its refinement pays."""

_MOST_CELLS = 30_000
_TUNED = Constants(
    sample._MOST_CORRELATION,
    criteria.PERSISTENCE_PRICE,
    covariance._MOST_CORRELATION,
    covariance._POOLING_DATES,
    covariance._FEWEST_DATES,
)


def fit_batch(batch: Batch, least: Ints, k: int | str, max_k: int) -> tuple[Batch, Fits]:
    """Return the series that the kernel takes, and their fits; k is 0 where it then declines.

    ``least`` is each series' ``min_size``, and ``k`` a number or a rule with a penalty.
    """
    sizes, q = batch.sizes, len(batch.terms)
    room = (least >= q) & (sizes // least >= (1 if isinstance(k, str) else k))
    taken = room & (sizes <= min(MOST_ROWS, _MOST_CELLS // (q + 1)))
    batch, least = batch.keep(taken), least[taken]
    prices = _prices(batch.sizes, least, q, k, max_k)
    (count, most), n, width = prices.shape, int(batch.sizes.max(initial=1)), q + 1
    fits = Fits(
        np.zeros(count, np.int64),
        np.zeros((count, most + 1), np.int64),
        np.zeros((count, most)),
        np.zeros((count, most, q), bool),
        np.zeros((count, most, q)),
        np.zeros((count, most, q)),
        np.zeros((count, most)),
    )
    fit_series(
        Task(batch.blocks, batch.term_edges, least, prices, k == "auto", _TUNED),
        fits,
        Blocks(np.zeros((n, width)), np.zeros(n), np.arange(n + 1)),
        Units(np.zeros(width), np.zeros(width), np.zeros(width), np.zeros((q, q))),
        Tables(
            best=np.zeros((most, n + 1)),
            last=np.zeros(n),
            costs=np.zeros(n),
            tile=empty_tiles(LANES, width)[0],
            lanes=empty_lanes(width + 3),
            slopes=np.zeros((most + 3, q)),
        ),
        Split(
            edges=np.zeros(most + 1, np.int64),
            factors=np.zeros((most, width + 2, width)),
            coef=np.zeros((most, q)),
            ssr=np.zeros(most),
            residuals=np.zeros(n),
            basis=np.zeros((n, q)),
            leverage=np.zeros(n),
        ),
    )
    return batch, fits


def _prices(sizes: Ints, least: Ints, q: int, k: int | str, max_k: int) -> Floats:
    """Return each series' penalty for each number of regimes; infinite if that is not allowed."""
    capacity = sizes // least
    ks = np.arange(1, min(capacity.max(initial=1), max_k if isinstance(k, str) else k) + 1)
    if not isinstance(k, str):
        return np.tile(np.where(ks == k, 0.0, np.inf), (len(sizes), 1))
    lengths, which = np.unique(sizes, return_inverse=True)
    penalty = criteria.PENALTIES[k]
    table = np.array([[penalty(n, q, each) for each in ks.tolist()] for n in lengths.tolist()])
    return np.where(ks <= capacity[:, None], table.reshape(-1, len(ks))[which], np.inf)
