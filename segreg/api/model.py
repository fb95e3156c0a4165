"""``Model``: a problem stated in the user's terms."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from segreg.data.axis import date_columns
from segreg.data.design import build_design
from segreg.data.segments import (
    check_capacity,
    default_rows,
    free_segments,
    known_segments,
    read_min_size,
)
from segreg.data.table import read_frame
from segreg.errors import OptionError, RowOrderWarning, one_of, warn, whole
from segreg.inference.covariance import Estimator
from segreg.inference.selection import RULES, choose_k
from segreg.problem.losses import read_loss
from segreg.problem.problem import Problem
from segreg.results.segments import SegmentResults
from segreg.solve.options import Options
from segreg.solve.run import solve


class Model:
    """A regression with regimes, checked and ready to be fitted.

    It takes the arguments of ``segreg.fit`` that state the problem, and its ``fit`` method
    takes those that steer the search and the inference.

    Examples
    --------
    >>> import segreg
    >>> from statsmodels.datasets import nile
    >>> model = segreg.Model(nile.load_pandas().data, "volume ~ 1", k=2, along="year")
    >>> model.fit(cov_type="HC3").breaks.tolist()
    [1899.0]
    """

    def __init__(
        self,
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
    ) -> None:
        one_of("structure", "segments" if structure is None else structure, ["segments"])
        one_of("distance", distance, ["vertical"])
        chosen_loss, max_k = read_loss(loss), whole("max_k", max_k, 1)
        self._k = one_of("k", k, RULES) if isinstance(k, str) else whole("k", k, 1)
        frame = read_frame(data)
        if formula is None and isinstance(data, pd.Series):
            formula = f"`{frame.columns[0]}` ~ 1"
        self._design = design = build_design(frame, formula, along, weights)
        n, q = design.x.shape
        self._known = breaks is not None
        if breaks is None:
            self._min_size = read_min_size(min_size, design, default_rows(n, q))
            segments = free_segments(design, self._min_size)
            check_capacity(segments, 1 if isinstance(self._k, str) else self._k, self._min_size, q)
        else:
            self._min_size = read_min_size(min_size, design, q)
            segments = known_segments(design, breaks, self._min_size)
            if self._k not in ("auto", segments.units):
                raise OptionError(
                    f"k={k!r} does not go with breaks, which make {segments.units} regimes. "
                    "Leave k out."
                )
            self._k = segments.units
        self._most = segments.capacity(max_k)
        self._problem = Problem(
            design.x, design.y, design.weights, segments, chosen_loss, design.resolution
        )
        if design.axis.given and structure is None:
            example = next(iter(date_columns(frame)), "date")
            message = (
                "The index holds no dates, so regimes follow the rows as given, and a sorted "
                f"table will show false breaks. Name the order, as in along={example!r}, or "
                "confirm this one with structure='segments'."
            )
            warn(RowOrderWarning(message))

    def fit(
        self,
        *,
        method: str = "auto",
        time_limit: float | None = None,
        gap: float | None = None,
        seed: int = 0,
        threads: int | None = None,
        progress: bool | None = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
    ) -> SegmentResults:
        """Search for the best fit. ``segreg.fit`` describes the arguments."""
        design, problem = self._design, self._problem
        options = Options(method, time_limit, gap, seed, threads, progress)
        estimator = Estimator.read(cov_type, cov_kwds, design.times if design.timed else None)
        if isinstance(self._k, str):
            outcome, choice = choose_k(problem, self._k, self._most, design.times, options)
        else:
            outcome, choice = solve(problem, self._k, options), None
        return SegmentResults(
            design,
            problem,
            outcome,
            options,
            problem.structure,
            estimator,
            self._min_size,
            choice,
            self._known,
        )
