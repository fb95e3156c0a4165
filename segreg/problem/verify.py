"""The check that every method's answer passes through."""

import numpy as np

from segreg.problem.continuous import Continuous
from segreg.problem.problem import Candidate, Problem, Solution, Status


def fault(problem: Problem, candidate: Candidate) -> str | None:
    """Return what a fit breaks, if anything."""
    labels, coef = candidate.labels, candidate.coef
    if not (np.isfinite(coef).all() and problem.structure.allows(labels, len(coef))):
        return "the structure"
    if isinstance(problem.structure, Continuous) and not problem.structure.joins(labels, coef):
        return "continuity"
    tolerance = 1e-8 if problem.edits is None else 1e-6  # a solver rounds more than a kernel
    if problem.restrictions is not None and not problem.restrictions.hold(coef, tolerance):
        return "the constraints on the coefficients"
    if problem.edits is not None and not problem.edits.hold(candidate):
        return "the model's constraints"
    if problem.needs_nearest:
        nearest = np.abs(problem.all_residuals(coef)).min(axis=1)
        if (np.abs(problem.residuals(labels, coef)) - nearest).max() > 1e-7 * nearest.max() + 1e-13:
            return "the rule that each row takes its nearest regime"
    return None


def verify(problem: Problem, candidate: Candidate) -> Solution:
    """Recompute the loss on all rows, check the structure and constraints, and give a status."""
    if broken := fault(problem, candidate):
        raise RuntimeError(
            f"A method returned a fit that breaks {broken}. This is a bug in segreg."
        )
    residuals = problem.residuals(candidate.labels, candidate.coef)
    objective = problem.loss.value(residuals, problem.weights)
    # The loss if every residual were one rounding error smaller.
    sizes = np.abs(candidate.coef).sum(axis=1) / problem.factors(candidate.coef)
    level = problem.resolution + 1e-15 * min(sizes.max(), 1e4)
    shrunk = np.sign(residuals) * np.maximum(np.abs(residuals) - level, 0)
    rounded = problem.loss.value(shrunk, problem.weights)
    # A bound above a loss that was reached is wrong, and so proves nothing.
    bound = (
        candidate.bound
        if candidate.bound <= objective * (1 + 1e-5) + _noise(problem, objective)
        else 0.0
    )
    if rounded * (1 - candidate.tolerance) > bound + problem.floor:
        return Solution(candidate, residuals, objective, max(bound, 0.0), "feasible")
    boxed = candidate.box is not None and rounded > problem.floor
    status: Status = "optimal_within_bounds" if boxed else "optimal"
    return Solution(candidate, residuals, objective, objective, status)


def _noise(problem: Problem, objective: float) -> float:
    """Return by how much rounding the residuals can move a loss of this size."""
    power, total = problem.loss.power, problem.loss.total_weight(problem.weights)
    typical = (max(objective, 0.0) / total) ** (1 / power)
    return float(total * (typical + 16 * problem.resolution) ** power - objective)
