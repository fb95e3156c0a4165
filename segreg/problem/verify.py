"""The check that every method's answer passes through."""

import numpy as np

from segreg.problem.problem import Candidate, Problem, Solution, Status


def verify(problem: Problem, candidate: Candidate) -> Solution:
    """Recompute the loss on all rows, check the structure, and decide the status."""
    labels, coef = candidate.labels, candidate.coef
    if not (np.isfinite(coef).all() and problem.structure.allows(labels, len(coef))):
        raise RuntimeError("A method returned a fit that is not allowed. This is a bug in segreg.")
    residuals = problem.residuals(labels, coef)
    objective = problem.loss.value(residuals, problem.weights)
    # The loss if every residual were one rounding error smaller.
    shrunk = np.sign(residuals) * np.maximum(np.abs(residuals) - problem.resolution, 0)
    rounded = problem.loss.value(shrunk, problem.weights)
    proven = rounded * (1 - candidate.tolerance) <= candidate.bound + problem.floor
    bound = objective if proven else max(candidate.bound, 0.0)
    status: Status = "optimal" if proven else "feasible"
    return Solution(labels, coef, residuals, objective, bound, status)
