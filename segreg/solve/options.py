"""How to search, as the user asked for it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numba

from segreg.errors import OptionError, between, whole
from segreg.search.budget import Budget


@dataclass(frozen=True)
class Options:
    """The arguments of ``Model.fit`` that steer the search.

    Attributes
    ----------
    loss_unit
        The size of an inner loss of 1 in the user's units.
    effort
        The share of the usual work to spend, for searches that only serve a statistic.
    """

    method: str = "auto"
    solver: str | None = None
    solver_options: Mapping[str, Any] | None = None
    time_limit: float | None = None
    gap: float | None = None
    seed: int = 0
    threads: int | None = None
    progress: bool | None = None
    loss_unit: float = 1.0
    effort: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.solver_options, Mapping | None):
            raise OptionError(f"solver_options={self.solver_options!r} must be a dict.")
        whole("seed", self.seed, 0)
        if self.time_limit is not None:
            between("time_limit", self.time_limit, 0, math.inf)
        if self.gap is not None and between("gap", self.gap, 0, 1) == 1:
            raise OptionError("gap=1 would accept any fit. Give a share, such as 0.01 for 1%.")
        if self.threads is not None:
            whole("threads", self.threads, 1)
        if self.progress not in (None, True, False):
            raise OptionError(f"progress={self.progress!r} must be True, False or None.")

    @property
    def cores(self) -> int:
        """The number of threads to work on."""
        return int(self.threads or numba.config.NUMBA_DEFAULT_NUM_THREADS)  # the usable cores

    @property
    def wants_solver(self) -> bool:
        """Whether the user named a solver or gave it options."""
        return self.solver is not None or bool(self.solver_options)

    def budget(self, work: float) -> Budget:
        """Start the clock; ``work`` is the effort allowed if there is no time limit."""
        return Budget(
            work * self.effort,
            self.time_limit,
            self.gap or 0.0,
            self.cores,
            self.progress,
            self.loss_unit,
        )
