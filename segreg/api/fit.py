"""``fit``: the main call."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from segreg.api.model import Bounds, Model
from segreg.data.reading import Data
from segreg.problem.catalogue import LossSpec
from segreg.problem.norms import Ball
from segreg.problem.spells import Recurring
from segreg.results.base import Results


def fit(
    data: Data,
    formula: str | None = None,
    k: int | str = "auto",
    *,
    structure: str | Recurring | None = None,
    loss: str | LossSpec = "squares",
    distance: str | Ball = "vertical",
    along: Hashable | list[Hashable] = None,
    breaks: Iterable[Any] | None = None,
    min_size: Any = None,
    max_k: int = 10,
    shared: str | Iterable[str] | None = None,
    weights: Hashable = None,
    group: Hashable | list[Hashable] = None,
    coef_bounds: Bounds | None = None,
    standardize: bool = False,
    method: str = "auto",
    solver: str | None = None,
    solver_options: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    gap: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
    cov_type: str | None = None,
    cov_kwds: Mapping[str, Any] | None = None,
) -> Results:
    """Split the rows into regimes, and fit one linear model to each, at the proven optimum.

    Parameters
    ----------
    data
        A DataFrame, Series, Dataset or DataArray. Rows with a missing value are dropped and
        counted. The input is never changed.
    formula
        Such as ``"y ~ x1 + lag(y) + C(season) + trend"``. It runs as Python, so never take
        it from an untrusted source. For a Series it defaults to a constant per regime.
    k
        The number of regimes, or the rule that chooses it: ``"auto"``, which allows for
        serial correlation and unequal variances, ``"bic"``, ``"lwz"``, or ``"sequential"``,
        which adds breaks while a 5% test asks for one. Clusters take the first two, which
        score a mixture.
    structure
        ``"segments"``, which follow each other and are the default, ``"clusters"``, which
        are any sets of rows, or ``Recurring(max_breaks)``, whose regimes may come back.
        ``"continuous"`` segments are lines in ``along`` that meet at knots, and share all
        other terms. Naming segments confirms the order of undated rows.
    loss
        ``"squares"``, ``"absolute"``, ``"max"``, ``"median"``, ``"range"``, or a ``Quantile``,
        ``KCentrum``, ``Centdian``, ``Trimmed``, ``Tube`` or ``OWA``.
    distance
        ``"vertical"``, or for clusters a norm in which regressors may be wrong too: ``"l1"``,
        ``"l2"``, ``"linf"``, an ``LpNorm`` or a ``BlockNorm``.
    along
        The column or index level along which regimes follow each other; the index by default.
        One that is not time gives threshold regression.
    breaks
        The first label of each new regime, if they are known.
    min_size
        The shortest regime: rows, a share of them, or a duration such as ``"90D"``. By
        default 15% of the rows, but no more than 30 rows or 5 per coefficient; 1 for clusters.
        In a panel it counts dates.
    max_k
        The most regimes that a rule may choose.
    shared
        The terms whose coefficient is the same in all regimes.
    weights
        The column that multiplies each row's term in a loss that is a plain sum.
    group
        One or several columns or index levels. The rows of a group stay in one cluster, and
        groups share the dates of their breaks. ``C(firm)`` in the formula then gives entity
        effects, which ``shared`` makes fixed effects.
    coef_bounds
        Such as ``{"x1": (0, None), "x2[1]": (0, 0)}``: a term in all regimes, or in one.
    standardize
        Whether distances and the objective are on z-scores. Coefficients stay in your units.
    method
        ``"auto"``, ``"native"``, ``"milp"``, ``"row_generation"``, ``"column_generation"``
        or ``"heuristic"``.
    solver, solver_options
        Any linopy solver, and its own options. Naming one restricts ``"auto"`` to the methods
        that use one. Otherwise they use HiGHS.
    time_limit
        Seconds to search for. Without it, effort is counted in work and answers repeat, but
        a solver gets 60 s.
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
        ``"prewhitened"``, allows for serial correlation and unequal variances. With ``group``
        it clusters by entity, and by date too if need be.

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
        shared=shared,
        weights=weights,
        group=group,
        coef_bounds=coef_bounds,
        standardize=standardize,
    )
    return model.fit(
        method=method,
        solver=solver,
        solver_options=solver_options,
        time_limit=time_limit,
        gap=gap,
        seed=seed,
        threads=threads,
        progress=progress,
        cov_type=cov_type,
        cov_kwds=cov_kwds,
    )
