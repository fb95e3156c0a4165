"""``fit_many``: the same fit on each of many series."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from segreg.api.jobs import Builder, Call
from segreg.api.model import Bounds
from segreg.api.request import Request
from segreg.api.workers import Workers, fit_all
from segreg.data.reading import Data, default_formula
from segreg.data.split import read_series
from segreg.data.table import row_label
from segreg.errors import SegregError, SolverError
from segreg.problem.catalogue import LossSpec
from segreg.problem.norms import Ball
from segreg.problem.spells import Recurring
from segreg.results.many import ManyResults
from segreg.solve.options import Options


def fit_many(
    data: Data,
    formula: str | None = None,
    k: int | str = "auto",
    *,
    by: Hashable | list[Hashable],
    executor: Any = None,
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
) -> ManyResults:
    """Fit each series on its own, with the answers of a loop over ``segreg.fit``.

    A series that cannot be fitted goes into ``errors``, and does not stop the others. The
    arguments not listed here are those of ``fit``, and apply to each series, as ``time_limit``
    does. docs/many.md is the guide.

    Parameters
    ----------
    data
        A long DataFrame, or a Dataset. One that dask backs is loaded a chunk at a time.
    by
        The columns, index levels or dimensions that tell the series apart.
    executor
        Any ``concurrent.futures`` executor or ``dask.distributed.Client``. It is left open.
    threads
        Without an executor, the threads to use; all usable cores by default. With one, those
        of each fit; 1 by default.

    Examples
    --------
    >>> import segreg
    >>> from statsmodels.datasets import grunfeld
    >>> df = grunfeld.load_pandas().data
    >>> many = segreg.fit_many(df, "invest ~ value", k=2, by="firm", along="year")
    >>> many.coef.shape
    (22, 2)
    """
    options = Options(method, solver, solver_options, time_limit, gap, seed, threads, progress)
    formula = default_formula(data, formula)
    request = Request(
        data=None,
        formula=formula,
        k=k,
        structure=structure,
        loss=loss,
        distance=distance,
        along=along,
        breaks=_lasting(breaks),
        min_size=min_size,
        max_k=max_k,
        shared=_lasting(shared),
        weights=weights,
        group=group,
        coef_bounds=coef_bounds,
        standardize=standardize,
    )
    with Workers(executor, options.cores) as workers:
        source = read_series(
            data, formula, by, {"along": along, "weights": weights, "group": group}
        )
        keys = source.keys
        each = max(options.cores // len(keys), 1) if executor is None else threads or 1
        options = replace(options, threads=each, progress=False)
        remote = executor is not None or source.is_lazy  # workers and data may be gone later
        call = Call(request, options, cov_type, cov_kwds, remote).checked(source.examples())
        harvest = fit_all(call, source, workers, progress)
    if not harvest.records:
        error = harvest.errors[0]
        kind = type(error) if isinstance(error, SegregError) else SolverError
        raise kind(
            f"None of the {len(keys):,} series could be fitted. For {row_label(keys, 0)}: {error}"
        ) from error
    build = Builder(call, source, harvest.kept)
    return ManyResults(
        str(formula),
        keys,
        source.dimensions,
        harvest.records,
        harvest.errors,
        build,
        source.dropped,
    )


def _lasting(value: Any) -> Any:
    """Return an iterator's values, which the first series would use up."""
    return list(value) if hasattr(value, "__next__") else value
