"""What a call of any solver takes and gives, and how Ctrl-C reaches it."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np

from segreg.errors import OptionError
from segreg.kernels.arrays import Floats, Ints
from segreg.milp.program import Rows
from segreg.search.budget import Budget

Hint = tuple[Ints, Floats]
"""Some columns, and values for them to start from."""


class Answer(NamedTuple):
    """A solver's best point, its lower bound (infinite if infeasible), and whether it finished.

    The bound is NaN if the solver knows only that the program is infeasible or unbounded.
    """

    x: Floats | None
    bound: float
    finished: bool


class Settings(NamedTuple):
    """One solve's limits, in segreg's terms, and the user's options in the solver's."""

    seconds: float
    gap: float
    seed: int
    options: Mapping[str, Any]
    budget: Budget

    @property
    def threads(self) -> int:
        """One without a time limit, since their number decides which of equal fits is found."""
        return self.budget.threads if self.budget.is_timed else 1


def run_apart(work: Callable[[], object], cancel: Callable[[], object], budget: Budget) -> None:
    """Run a solver on a thread of its own, so that Ctrl-C can stop it and keep its best point."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        while not future.done():
            try:
                wait([future], timeout=0.2)
                budget.show()
            except KeyboardInterrupt:
                budget.stopped = "Ctrl-C"
            if budget.stopped:
                cancel()
        future.result()


def refuse_option(solver: str, name: str, value: object) -> OptionError:
    """Return the error for an option that a solver does not know."""
    return OptionError(f"solver_options has {name}={value!r}, which {solver} does not accept.")


def one_sided(rows: Rows) -> list[tuple[Ints, Floats, float, int, int]]:
    """Return switched rows as (columns, factors, rhs, switch, on), for ``factors @ x <= rhs``."""
    matrix, listed = rows.matrix, []
    for row in np.flatnonzero(rows.switch >= 0):
        span = slice(matrix.indptr[row], matrix.indptr[row + 1])
        for sign, limit in ((1, rows.high[row]), (-1, -rows.low[row])):
            if limit < math.inf:
                listed.append(
                    (
                        matrix.indices[span],
                        sign * matrix.data[span],
                        limit,
                        rows.switch[row],
                        rows.on[row],
                    )
                )
    return listed
