"""When least-squares standard errors hold for regimes whose spells were chosen from y."""

import numpy as np

from segreg.inference.sample import whiten
from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Problem, Solution
from segreg.problem.spells import run_edges

LEAST_CONTRAST = 80.0


def contrasts(problem: Problem, solution: Solution, times: Ints) -> Floats:
    """Return how clearly each regime's spells differ from the regime that is most like it.

    It is the loss that a mean spell would add in that other regime, in long-run variances. Every
    break leans towards the noise next to it, so their bias grows with the root of their number,
    and more than five spells are asked for more in proportion.
    """
    labels, k, weights = solution.labels, solution.k, problem.weights
    errors = solution.residuals * np.sqrt(weights)
    sums = np.bincount(times, errors)
    slope = max(whiten(errors, times)[1], 0.0)
    shared = float(sums @ sums) / max(float(errors @ errors), 1e-300)
    inflation = max(shared, 1.0) * (1 + slope) / (1 - slope)
    spare = np.bincount(labels, weights > 0) - problem.x.shape[1]
    variances = np.bincount(labels, errors**2) / np.maximum(spare, 1)
    jumps = (
        weights[:, None] * (problem.all_residuals(solution.coef) - solution.residuals[:, None]) ** 2
    )
    added = np.column_stack([np.bincount(labels, column) for column in jumps.T])
    ratios = added / (inflation * np.maximum.outer(variances, variances) + problem.floor + 1e-300)
    np.fill_diagonal(ratios, np.inf)
    spells = np.bincount(labels[run_edges(labels)[:-1]], minlength=k)
    return ratios.min(axis=1) / spells / np.maximum(spells / 5, 1)
