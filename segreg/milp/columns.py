"""Column generation for clusters: its limits, and its start."""

import math
from typing import TYPE_CHECKING

from segreg.errors import OptionError
from segreg.milp.pairs import BranchAndPrice
from segreg.problem.problem import Candidate, Problem
from segreg.search.budget import SECOND, Budget
from segreg.search.local import LocalSearch

if TYPE_CHECKING:
    from segreg.milp.solvers.named import Solver

MOST_UNITS = 500
MOST_ROWS = 5_000
MOST_RANKED = 5_000
MOST_PLANES = 1_000_000
MOST_SQUARED_TERMS = 5


def too_large(problem: Problem, *, native: bool) -> str | None:
    """Return which of its limits a problem is past, if any."""
    (n, q), loss = problem.x.shape, problem.loss
    views = 1 if problem.norm is None else len(problem.norm.faceted[0])
    sizes = [
        (n, MOST_ROWS, "rows"),
        (int(problem.clusters.units(n).max()) + 1, MOST_UNITS, "rows or groups to assign"),
        (n * len(loss.bands), MOST_RANKED, "rows times steps in the rank weights"),
    ]
    if native and n <= MOST_ROWS:
        sizes += [
            (q * (loss.power == 2), MOST_SQUARED_TERMS, "coefficients under squares"),
            (views * math.comb(n, q), MOST_PLANES, f"planes through {q} of the rows"),
        ]
    for size, most, what in sizes:
        if size > most:
            count = f"{size:,}" if size < 10**12 else "over a trillion"
            return f"at most {most:,} {what}, and there are {count}"
    return None


def generate_columns(
    problem: Problem,
    k: int,
    budget: Budget,
    seed: int,
    solver: "Solver | None" = None,
    seconds: float = math.inf,
) -> Candidate:
    """Return the best clusters and a bound. A ``solver`` prices, for ``seconds`` by default."""
    if limit := too_large(problem, native=solver is None):
        other = "" if too_large(problem, native=False) else ", or name a solver to price with"
        raise OptionError(f"method='column_generation' takes {limit}. Use method='auto'{other}.")
    clusters = problem.clusters
    if k > (units := int(clusters.units(len(problem.y)).max()) + 1):
        raise OptionError(f"k={k} clusters need {k} groups, but there are {units}. Use k<={units}.")
    search = LocalSearch(problem, k, budget, seed)
    start = search.run(min(budget.work / 8, 0.3 * SECOND), 5 * k)
    return BranchAndPrice(problem, clusters, search, start, budget, seed, solver, seconds).run()
