"""The effort, time and threads that one call may use."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Self, TypeVar

from segreg.search.interrupts import listening

Job = TypeVar("Job")
Result = TypeVar("Result")

SECOND = 1.6e9
"""Work is estimated from problem sizes, in nanoseconds of one core; this is a second of two."""

QUIET_SECONDS = 2.0


def wants_bar(progress: bool | None) -> bool:
    """Return whether to show progress: by default, in a terminal or a notebook."""
    watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    return watched if progress is None else progress


class Stopped(Exception):  # noqa: N818
    """The clock ran out or the user pressed Ctrl-C. Methods catch it and keep their best fit."""


class Budget(ExitStack):
    """What is left for the searches of one call; as a context, it owns threads and Ctrl-C.

    Without a time limit, only counted work ends a search, so the answer is the same on any
    machine and any number of threads. With one, only the clock does.

    Attributes
    ----------
    work
        The work that may still be spent.
    gap
        The relative gap at which a search may stop.
    cutoff
        A loss above which fits are of no use, so that a bound there is enough.
    unit
        The size of an inner loss of 1 in the user's units, for the progress bar.
    trail
        The bound and the best loss at each report.
    """

    def __init__(
        self,
        work: float,
        time_limit: float | None = None,
        gap: float = 0.0,
        threads: int = 1,
        progress: bool | None = False,
        unit: float = 1.0,
    ) -> None:
        super().__init__()
        self.work = work if time_limit is None else math.inf
        self.gap, self.threads = gap, threads
        self.cutoff, self.unit = math.inf, unit
        self._stopped: str | None = None
        self._interrupt: threading.Event | None = None
        self._started = time.monotonic()
        self._deadline = self._started + (math.inf if time_limit is None else time_limit)
        self._pool = self.enter_context(ThreadPoolExecutor(threads))  # starts threads on demand
        self._progress = wants_bar(progress)
        self._bar: Any = None
        self._status = ""
        self.trail: list[dict[str, float]] = []

    def __enter__(self) -> Self:
        self._interrupt = self.enter_context(listening())
        return self

    @property
    def stopped(self) -> str | None:
        """What cut the search short, in words, if anything did."""
        interrupted = self._interrupt is not None and self._interrupt.is_set()
        return self._stopped or ("Ctrl-C" if interrupted else None)

    @stopped.setter
    def stopped(self, cause: str) -> None:
        self._stopped = cause

    def heed_ctrl_c(self) -> None:
        """Raise the Ctrl-C that a search has caught, where its best fit so far is of no use."""
        if self.stopped == "Ctrl-C":
            raise KeyboardInterrupt

    def spend(self, work: float) -> None:
        """Count work that is about to be done, unless the time is up."""
        self.work -= work
        self.check()
        self.show()

    def check(self) -> None:
        """Raise ``Stopped`` if the time is up or the user has pressed Ctrl-C. Jobs may call it."""
        if self.stopped is None and time.monotonic() >= self._deadline:
            self.stopped = "the time limit"
        if self.stopped is not None:
            raise Stopped

    @property
    def is_timed(self) -> bool:
        """Whether the user set a time limit."""
        return math.isfinite(self._deadline)

    @property
    def left(self) -> float:
        """The work that may still be spent, or that fits in what is left of the time limit."""
        return min(self.work, self.seconds(math.inf) * SECOND)

    def seconds(self, default: float) -> float:
        """Return the time left for a solver, which gets ``default`` in all if there is no limit."""
        end = self._deadline if self.is_timed else self._started + default
        return 0.0 if self.stopped else max(end - time.monotonic(), 0.0)

    def report(self, objective: float, bound: float) -> None:
        """Record how far the proof has come, and tell the progress bar."""
        if 0 < objective < math.inf:
            self.trail.append({"bound": min(bound, objective), "objective": objective})
            self._status = f"best {objective * self.unit:.6g}, bound {bound * self.unit:.6g}"

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """Run short jobs on the threads, and return their results in order."""
        if self.threads == 1 or len(jobs) == 1:
            return [function(job) for job in jobs]
        return list(self._pool.map(function, jobs))

    def map_counted(
        self, function: Callable[[Job], Result], jobs: Sequence[Job], work: float
    ) -> list[Result]:
        """Run many jobs of about ``work`` each, and look at the clock between batches."""
        results, batch = [], self.threads * max(int(0.1 * SECOND / work), 1)
        for first in range(0, len(jobs), batch):
            part = jobs[first : first + batch]
            self.spend(work * len(part))
            results += self.map(function, part)
        return results

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """Leave the block quietly when the clock runs out or the user presses Ctrl-C."""
        try:
            yield
        except Stopped:
            pass
        except KeyboardInterrupt:
            self.stopped = "Ctrl-C"

    @contextmanager
    def at_most(self, work: float) -> Iterator[None]:
        """Let the block spend no more than ``work``."""
        total, share = self.work, min(work, self.work)
        self.work = share
        try:
            yield
        finally:
            self.work = total - (share - self.work) if math.isfinite(total) else total

    def show(self) -> None:
        """Update the progress bar, if the work has taken long enough for one."""
        elapsed = time.monotonic() - self._started
        if not self._progress or elapsed < QUIET_SECONDS:
            return
        if self._bar is None:
            from tqdm import tqdm

            limit = self._deadline - self._started
            layout = "segreg: {n:.0f} s {desc}" + (" |{bar}|" if math.isfinite(limit) else "")
            bar = tqdm(
                desc=self._status, total=limit, initial=elapsed, bar_format=layout, leave=False
            )
            self._bar = self.enter_context(bar)
        self._bar.set_description_str(self._status, refresh=False)
        self._bar.update(elapsed - self._bar.n)
