"""What is kept of many fits: a few numbers for each regime, and none for each row."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from segreg.kernels.arrays import Ints
from segreg.results.base import Results

if TYPE_CHECKING:
    from segreg.data.batch import Batch
    from segreg.kernels.many import Fits

SERIES = "series"
Columns = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Records:
    """The columns of four tables. In each, ``series`` holds the number of a row's series.

    Attributes
    ----------
    waiting
        Whether they are of one series, whose standard errors need a bootstrap that has not run.
    """

    fits: Columns
    regimes: Columns
    breaks: Columns
    coef: Columns
    waiting: bool = False

    @classmethod
    def of_result(cls, number: int, result: Results, *, bootstrap: bool) -> "Records":
        """Return the records of one fit."""
        shown = result._shown(bootstrap=bootstrap)
        regimes, table = result.regimes, shown._inference()
        k, terms = result.k, result.coef.columns
        breaks = getattr(result, "breaks", pd.Index([])).to_flat_index()
        facts = ("k", "nobs", "objective", "bound", "status")
        return cls(
            {SERIES: [number], **{name: [getattr(result, name)] for name in facts}},
            {
                SERIES: np.full(len(regimes), number),
                str(regimes.index.name): np.arange(len(regimes)),
                **{str(name): column.array for name, column in regimes.items()},
            },
            {
                SERIES: np.full(len(breaks), number),
                "break": np.arange(len(breaks)),
                "label": breaks.array,
            },
            {
                SERIES: np.full(k * len(terms), number),
                "regime": np.repeat(np.arange(k), len(terms)),
                "term": list(terms) * k,
                "estimate": table["estimate"],
                "std_error": table["std_error"],
                "df": shown._df,
            },
            waiting=shown is not result,
        )

    @classmethod
    def of_batch(cls, numbers: Ints, batch: "Batch", fits: "Fits") -> "Records":
        """Return the records of the series that the kernel fitted; ``numbers`` has all."""
        done, q = fits.k > 0, len(batch.terms)
        series, regime = np.nonzero(np.arange(fits.df.shape[1]) < fits.k[:, None])
        first, stop = (batch.blocks.edges[series] + fits.edges[series, regime + i] for i in (0, 1))
        start, end = (batch.labels.take(batch.rows[i]).to_flat_index() for i in (first, stop - 1))
        losses, later = fits.losses.sum(axis=1)[done], regime > 0
        known, df = fits.identified[series, regime].ravel(), fits.df[series, regime].repeat(q)
        return cls(
            {
                SERIES: numbers[done],
                "k": fits.k[done],
                "nobs": batch.sizes[done],
                "objective": losses,
                "bound": losses,
                "status": pd.Index(["optimal"]).repeat(len(losses)).array,
            },
            {
                SERIES: numbers[series],
                "regime": regime,
                "start": start.array,
                "end": end.array,
                "nobs": stop - first,
                "loss": fits.losses[series, regime],
            },
            {
                SERIES: numbers[series[later]],
                "break": regime[later] - 1,
                "label": start.array[later],
            },
            {
                SERIES: numbers[series].repeat(q),
                "regime": regime.repeat(q),
                "term": pd.Index(batch.terms).take(np.tile(np.arange(q), len(series))).array,
                "estimate": np.where(known, fits.coef[series, regime].ravel(), np.nan),
                "std_error": np.where(
                    known & (df > 0), fits.errors[series, regime].ravel(), np.nan
                ),
                "df": np.where(df > 0, df, np.nan),
            },
        )


def join(parts: Iterable[Columns]) -> pd.DataFrame:
    """Return the parts of one table together, in the order of the series."""
    parts = list(parts)
    filled = [part for part in parts if len(part[SERIES])] or parts[:1]
    table = pd.concat([pd.DataFrame(part, copy=False) for part in filled], ignore_index=True)
    return table.sort_values(SERIES, kind="stable", ignore_index=True)
