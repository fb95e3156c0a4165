"""Handing parts of the data to threads, an executor or a dask cluster, a few at a time."""

import sys
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from segreg.api.jobs import Call, Harvest, fit_part
from segreg.data.split import Block, Chunk, CubeSeries, FrameSeries
from segreg.errors import OptionError, SolverError
from segreg.kernels.arrays import Ints
from segreg.search.budget import QUIET_SECONDS, wants_bar

_GRACE_SECONDS = 0.7  # after Ctrl-C, for the searches under way to hand in their best fits
_SLOW_SERIES = 32  # in one job, so that the work stays balanced and the bar moves
_FEWEST_PLAIN_SERIES = 64  # which pay for one evaluation of the formula


class Workers(ExitStack):
    """Where the jobs run; a context manager that ends those still running.

    Attributes
    ----------
    count
        How many jobs run at once.
    """

    def __init__(self, executor: Any, threads: int) -> None:
        super().__init__()
        distributed = sys.modules.get("distributed")
        self._client, self._stop, self.count = None, None, threads
        if executor is None:
            executor, self._stop = ThreadPoolExecutor(threads), threading.Event()
            self.callback(executor.shutdown, wait=False)
            self.callback(self.interrupt)
        elif distributed is not None and isinstance(executor, distributed.Client):
            self._client, self.count = executor, max(sum(executor.nthreads().values()), 1)
            executor = executor.get_executor(pure=False)
        elif isinstance(executor, Executor):
            self.count = getattr(executor, "_max_workers", None) or threads
        else:
            raise OptionError(
                f"executor={executor!r} must be a concurrent.futures executor or a "
                "dask.distributed Client. Leave it out for threads."
            )
        self._executor = executor

    def interrupt(self) -> None:
        """Have the jobs on its own threads return with what they have."""
        if self._stop is not None:
            self._stop.set()

    def submit(self, call: Call, numbers: Ints, part: Chunk | Block) -> "Future[Harvest]":
        """Start a job."""
        if not isinstance(part, Block):
            return self._executor.submit(fit_part, call, numbers, part, self._stop)
        dataset, scheduler = part.dataset, "synchronous"
        if any(each.chunks for each in dataset.variables.values()):
            import dask

            if self._client is not None:  # whose scheduler computes again what a worker loses
                dataset = self._client.compute(dataset)
            elif self._stop is not None:  # the data may be on the user's default cluster
                scheduler = dask.config.get("scheduler", None) or scheduler
        empty = replace(part, dataset=None)
        return self._executor.submit(
            _fit_block, call, numbers, empty, dataset, scheduler, self._stop
        )


def _fit_block(
    call: Call,
    numbers: Ints,
    block: Block,
    dataset: Any,
    scheduler: str,
    stop: threading.Event | None,
) -> Harvest:
    loaded = replace(block, dataset=dataset.compute(scheduler=scheduler))
    return fit_part(call, numbers, loaded, stop)


def fit_all(
    call: Call, source: FrameSeries | CubeSeries, workers: Workers, progress: bool | None
) -> Harvest:
    """Fit every series. Ctrl-C keeps the fits so far, if there are any."""
    total = len(source.keys)
    share = -(-total // (4 * workers.count))
    most = _SLOW_SERIES * (16 if source.is_lazy else 1)  # each job reads a whole chunk
    count = max(share, _FEWEST_PLAIN_SERIES) if call.is_plain else min(share, most)
    harvest, open_, bar = Harvest(), np.ones(total, bool), _Bar(total, progress)
    running: dict[Future[Harvest], Ints] = {}

    def settle(numbers: Ints, outcome: Harvest | BaseException) -> None:
        if isinstance(outcome, BaseException):
            outcome = Harvest(errors=dict.fromkeys(numbers.tolist(), outcome))
        harvest.add(outcome)
        open_[numbers] = False

    def collect(leave: int) -> None:
        while len(running) > leave:
            for future in wait(running, 0.2, FIRST_COMPLETED).done:
                lost = SolverError("The executor cancelled this series' job.")
                outcome = lost if future.cancelled() else future.exception() or future.result()
                settle(running.pop(future), outcome)
            bar.show(total - int(open_.sum()))

    try:
        for numbers, part in source.parts(count):
            try:
                running[workers.submit(call, numbers, part)] = numbers
            except RuntimeError as error:  # the executor is broken or shut down
                settle(numbers, error)
            collect(2 * workers.count)  # which bounds the data that is loaded at a time
        collect(0)
    except KeyboardInterrupt:
        workers.interrupt()
        for future in wait(running, _GRACE_SECONDS).done:
            if not future.cancelled() and future.exception() is None:
                settle(np.array(future.result().numbers(), np.int64), future.result())
        if not harvest.records:
            raise
        settle(np.flatnonzero(open_), SolverError("Ctrl-C stopped the work before this series."))
    finally:
        for future in running:
            future.cancel()
        bar.close()
    return harvest


class _Bar:
    """A count of the finished series, which appears once the work has taken a while."""

    def __init__(self, total: int, progress: bool | None) -> None:
        self._wanted = wants_bar(progress)
        self._total, self._due = total, time.monotonic() + QUIET_SECONDS
        self._bar: Any = None

    def show(self, done: int) -> None:
        if self._bar is None and self._wanted and time.monotonic() >= self._due:
            from tqdm import tqdm

            self._bar = tqdm(
                desc="segreg", total=self._total, initial=done, unit=" series", leave=False
            )
        if self._bar is not None:
            self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
