"""From a statement to its answer: the search for a given k, or the rule that chooses one."""

from functools import partial

from segreg.api.gross import Found, resisting
from segreg.api.statement import Statement
from segreg.inference.cluster_count import choose_clusters
from segreg.inference.criteria import SEQUENTIAL, Choice
from segreg.inference.panel_selection import choose_panel_k, suits_panel
from segreg.inference.selection import choose_k
from segreg.inference.sequential import choose_by_tests
from segreg.problem.problem import Problem
from segreg.problem.structures import Clusters
from segreg.solve.fewest import fewest_regimes
from segreg.solve.options import Options
from segreg.solve.run import Outcome, solve


def search(
    statement: Statement, problem: Problem, options: Options
) -> tuple[Problem, Outcome, Choice | None]:
    """Solve a statement's problem, which may have edits. Return it at the precision it got."""
    k = statement.k
    if statement.epsilon is None:
        return resisting(partial(_find, statement), problem, k, options, statement.design.scaling)
    ks = list(range(1, statement.most + 1)) if isinstance(k, str) else [k]
    return problem, fewest_regimes(problem, ks, statement.epsilon, options), None


def _find(statement: Statement, problem: Problem, k: int | str, options: Options) -> Found:
    design, most = statement.design, statement.most
    if not isinstance(k, str):
        return solve(problem, k, options), None
    if isinstance(problem.structure, Clusters):
        return choose_clusters(problem, k, most, options)
    if suits_panel(problem, design, k):
        return choose_panel_k(problem, design, k, most, options)
    if k == SEQUENTIAL:
        return choose_by_tests(problem, most, design.times, options)
    if problem.loss.is_squares:
        return choose_k(problem, k, most, design.times, options)
    from segreg.inference.quantile_selection import choose_quantile_k

    return choose_quantile_k(problem, k, most, design.times, options)
