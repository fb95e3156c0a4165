"""One call made on many series: what a worker does, and how a result is built afterwards."""

import numbers
import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from segreg.api.model import Model
from segreg.api.request import Request, state
from segreg.data.batch import BAD_VALUES, batches, can_batch
from segreg.data.formula import read_formula
from segreg.data.segments import default_rows, read_count
from segreg.data.split import Block, Chunk, CubeSeries, FrameSeries
from segreg.errors import DataError, OptionError, SegregError
from segreg.inference.covariance import DEFAULT
from segreg.inference.criteria import PENALTIES, Choice
from segreg.kernels.arrays import Ints
from segreg.problem.verify import fault, verify
from segreg.results.base import Results
from segreg.results.records import SERIES, Records
from segreg.search.interrupts import INTERRUPT
from segreg.solve.methods import choose_method
from segreg.solve.options import Options
from segreg.solve.run import Outcome

_AMPLE_SECONDS = 1.0  # a time limit that no series of the kernel's comes near


@dataclass(frozen=True, eq=False)
class Call:
    """The arguments of ``fit``, without the data.

    Attributes
    ----------
    bootstraps
        Whether slow standard errors are computed with the fit, and not when they are asked for.
    """

    request: Request
    options: Options
    cov_type: Any
    cov_kwds: Any
    bootstraps: bool

    def fit(self, data: Any) -> Results:
        """Fit one series."""
        options = self.options
        return Model(**vars(replace(self.request, data=data))).fit(
            method=options.method,
            solver=options.solver,
            solver_options=options.solver_options,
            time_limit=options.time_limit,
            gap=options.gap,
            seed=options.seed,
            threads=options.threads,
            progress=options.progress,
            cov_type=self.cov_type,
            cov_kwds=self.cov_kwds,
        )

    def checked(self, examples: Iterator[Any]) -> "Call":
        """Raise what is wrong with the call whatever the series, and give its warnings once.

        The first of the ``examples`` must be the series with the most rows to fit.
        """
        errors = []
        for example in examples:
            try:
                statement = state(replace(self.request, data=example))
                statement.estimator(self.cov_type, self.cov_kwds)
                most = statement.most if isinstance(statement.k, str) else statement.k
                choose_method(statement.problem, most, self.options)
            except BAD_VALUES as error:
                errors.append(error)
                continue
            if self.request.structure is None and statement.problem.norm is None:
                return replace(self, request=replace(self.request, structure="segments"))
            return self
        first = errors[0]
        messages = [str(error) for error in errors if type(error) is type(first)]
        certain = isinstance(first, OptionError) or len(messages) > 1
        of_call = isinstance(first, SegregError) and not isinstance(first, DataError)
        if certain and of_call and len(set(messages)) == 1:
            raise first
        return self

    @cached_property
    def is_plain(self) -> bool:
        """Whether the kernel may take series: least-squares segments, with nothing added."""
        request, options = self.request, self.options
        texts = (request.structure, request.loss, request.distance, self.cov_type or DEFAULT)
        extras = (request.breaks, request.shared, request.group, request.coef_bounds)
        limit = options.time_limit
        return (
            texts == ("segments", "squares", "vertical", DEFAULT)
            and all(extra is None for extra in extras)
            and not (request.standardize or options.wants_solver or self.cov_kwds)
            and options.method in ("auto", "native")
            and (limit is None or limit >= _AMPLE_SECONDS)
            and (request.k in PENALTIES or not isinstance(request.k, str))
            and isinstance(request.min_size, numbers.Integral | float | None)
            and not isinstance(request.min_size, np.timedelta64)
            and can_batch(read_formula(request.formula, ["any column"]))
        )

    def least(self, sizes: Ints, q: int) -> Ints:
        """Return the ``min_size``, in rows, of series of these sizes."""
        size, (lengths, which) = self.request.min_size, np.unique(sizes, return_inverse=True)
        rows = [
            default_rows(n, q) if size is None else min(read_count(size, n), n + 1)
            for n in lengths.tolist()
        ]
        return np.array(rows, np.int64)[which]


@dataclass(frozen=True, eq=False)
class Kept:
    """A search's answer, which may have been costly or stopped by a clock, without its rows."""

    outcome: Outcome
    labels: bytes
    options: Options
    choice: Choice | None
    resolution: float  # which a robust fit may have made finer than its statement's

    @classmethod
    def of(cls, result: Results) -> "Kept":
        """Keep what a result cannot be built again without."""
        solution, nothing = result._solution, np.zeros(0, np.int64)
        claim = replace(solution.claim, labels=nothing)
        bare = replace(solution, claim=claim, residuals=np.zeros(0))
        labels = zlib.compress(solution.labels.astype(np.int64).tobytes(), 1)
        choice = getattr(result, "_choice", None)
        outcome = replace(result._outcome, solution=bare)
        return cls(outcome, labels, result._options, choice, result._problem.resolution)

    def results(self, call: Call, data: Any) -> Results:
        """Check the answer against its series again, and return its results."""
        statement = state(replace(call.request, data=data))
        problem = replace(statement.problem, resolution=self.resolution)
        labels = np.frombuffer(zlib.decompress(self.labels), np.int64)
        claim = replace(self.outcome.solution.claim, labels=labels.copy())
        if len(labels) != len(problem.y) or fault(problem, claim):
            raise DataError("The data has changed since it was fitted. Fit it again.")
        outcome = replace(self.outcome, solution=verify(problem, claim))
        estimator = statement.estimator(call.cov_type, call.cov_kwds)
        return statement.results(problem, outcome, self.options, estimator, self.choice)


@dataclass(frozen=True, eq=False)
class Harvest:
    """What has come of some series, by their numbers."""

    records: list[Records] = field(default_factory=list)
    kept: dict[int, Kept] = field(default_factory=dict)
    errors: dict[int, BaseException] = field(default_factory=dict)

    def numbers(self) -> list[int]:
        """Return the series that have a fit or an error."""
        return [*self.errors, *(number for each in self.records for number in each.fits[SERIES])]

    def add(self, other: "Harvest") -> None:
        """Take in what has come of other series."""
        self.records.extend(other.records)
        self.kept.update(other.kept)
        self.errors.update(other.errors)


@dataclass(frozen=True, eq=False)
class Builder:
    """Builds one series' result. The kernel's series are so short that they are fitted anew."""

    call: Call
    source: FrameSeries | CubeSeries
    kept: dict[int, Kept]

    def __call__(self, number: int) -> Results:
        """Return the result of a series."""
        data = self.source.series(number)
        kept = self.kept.get(number)
        return self.call.fit(data) if kept is None else kept.results(self.call, data)


def fit_part(
    call: Call, numbers: Ints, part: Chunk | Block, stop: threading.Event | None = None
) -> Harvest:
    """Fit the series of a part, which have these ``numbers``, until ``stop`` is set."""
    harvest, first, failed = Harvest(), 0, None
    INTERRUPT.set(stop)
    for chunk in part.chunks():
        own, left = numbers[first : first + len(chunk)], np.ones(len(chunk), bool)
        first += len(chunk)
        for members, records in _in_kernel(call, own, chunk) if call.is_plain else ():
            left[members] = False
            harvest.records.append(records)
            if stop is not None and stop.is_set():
                return harvest
        for member, number in zip(np.flatnonzero(left).tolist(), own[left].tolist(), strict=True):
            if stop is not None and stop.is_set():
                return harvest
            series = chunk.series(member)
            if failed is not None and series.equals(failed[0]):  # as a grid's masked cells do
                harvest.errors[number] = failed[1]
                continue
            try:
                result = call.fit(series)
                if result._outcome.stopped == "Ctrl-C" and isinstance(call.request.k, str):
                    return harvest  # the tables could not show that its k is in doubt
                records = Records.of_result(number, result, bootstrap=call.bootstraps)
                kept = Kept.of(result)
            except KeyboardInterrupt:  # which ends work that has no best so far
                return harvest
            except Exception as error:  # whatever it is, it belongs to this series
                error.__cause__ = error.__context__ = None  # tracebacks would hold the data
                harvest.errors[number] = error.with_traceback(None)
                failed = (series, error) if isinstance(error, DataError) else failed
            else:
                harvest.records.append(records)
                harvest.kept[number] = kept
    return harvest


def _in_kernel(call: Call, numbers: Ints, chunk: Chunk) -> Iterator[tuple[Ints, Records]]:
    """Yield the series of a chunk that the kernel fits, and their records."""
    from segreg.inference.many import fit_batch

    request = call.request
    along = request.along if isinstance(request.along, list | tuple) else [request.along]
    spare = [str(name) for name in chunk.frame if name not in (*along, request.weights)]
    formula = read_formula(request.formula, spare)
    if not can_batch(formula):  # now that its dot is known
        return
    for whole in batches(chunk, formula, request.along, request.weights):
        least = call.least(whole.sizes, len(whole.terms))
        batch, fits = fit_batch(whole, least, request.k, request.max_k)
        if fits.k.any():
            yield batch.members[fits.k > 0], Records.of_batch(numbers[batch.members], batch, fits)
