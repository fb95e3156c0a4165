"""``fit``: the main call."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from segreg.api.model import Model
from segreg.results.segments import SegmentResults


def fit(
    data: pd.DataFrame | pd.Series,
    formula: str | None = None,
    k: int | str = "auto",
    *,
    structure: str | None = None,
    loss: str = "squares",
    distance: str = "vertical",
    along: Hashable | list[Hashable] = None,
    breaks: Iterable[Any] | None = None,
    min_size: Any = None,
    max_k: int = 10,
    weights: Hashable = None,
    method: str = "auto",
    time_limit: float | None = None,
    gap: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
    cov_type: str | None = None,
    cov_kwds: Mapping[str, Any] | None = None,
) -> SegmentResults:
    """Split the rows into regimes, and fit one linear model to each, at the proven optimum.

    Parameters
    ----------
    data
        Rows with a missing value are dropped and counted. The input is never changed.
    formula
        Such as ``"y ~ x1 + lag(y) + C(season) + trend"``. It runs as Python, so never take
        it from an untrusted source. For a Series it defaults to a constant per regime.
    k
        The number of regimes, or the rule that chooses it: ``"auto"``, which allows for
        serial correlation and unequal variances, ``"bic"`` or ``"lwz"``.
    structure
        ``"segments"``: consecutive regimes. Naming it confirms the order of undated rows.
    loss, distance
        ``"squares"`` of ``"vertical"`` distances.
    along
        The column or index level along which regimes follow each other; the index by default.
    breaks
        The first label of each new regime, if they are known.
    min_size
        The shortest regime: rows, a share of them, or a duration such as ``"90D"``. By
        default 15% of the rows, but no more than 30 rows or 5 per coefficient.
    max_k
        The most regimes that a rule may choose.
    weights
        The column that multiplies each row's term in the loss.
    method
        ``"auto"`` or ``"native"``.
    time_limit
        Seconds to search for. Without it, effort is counted in work and answers repeat.
    gap
        The relative gap at which the search may stop. By default it seeks a proof.
    seed
        For methods that draw random numbers.
    threads
        All usable cores by default. The answer does not depend on it.
    progress
        Whether long work shows a bar; by default in terminals and notebooks.
    cov_type, cov_kwds
        ``"nonrobust"``, ``"HC0"`` to ``"HC3"`` or ``"HAC"``, as in statsmodels. The default,
        ``"prewhitened"``, allows for serial correlation and unequal variances.

    Examples
    --------
    >>> import segreg
    >>> from statsmodels.datasets import nile
    >>> flow = nile.load_pandas().data.astype({"year": int}).set_index("year")
    >>> segreg.fit(flow, "volume ~ 1")
    <SegmentResults: volume ~ 1, k=2, along year, breaks ['1899'], optimal>
    """
    model = Model(
        data,
        formula,
        k,
        structure=structure,
        loss=loss,
        distance=distance,
        along=along,
        breaks=breaks,
        min_size=min_size,
        max_k=max_k,
        weights=weights,
    )
    return model.fit(
        method=method,
        time_limit=time_limit,
        gap=gap,
        seed=seed,
        threads=threads,
        progress=progress,
        cov_type=cov_type,
        cov_kwds=cov_kwds,
    )
