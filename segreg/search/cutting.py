"""Any convex loss, under any restrictions, by cutting planes.

The loss's tangent planes make a lower envelope, whose lowest point gives a bound. The next
tangent is taken between that point and the best fit so far, which keeps the steps short.
"""

import numpy as np
from scipy import linalg

from segreg.kernels.arrays import Floats
from segreg.problem.losses import Loss
from segreg.search.budget import Budget
from segreg.search.least_squares import LeastSquares
from segreg.search.linear import Envelope, Plane
from segreg.search.restricted import Polyhedron

Part = tuple[Floats, Floats, Floats]
"""One regime's x, y and weights."""


def minimise_convex(
    parts: list[Part],
    loss: Loss,
    start: Floats,
    allowed: Polyhedron | None,
    budget: Budget,
    gap: float,
    cutoff: float,
) -> Plane:
    """Return the (k, q) coefficients of all regimes, from a ``start`` that is allowed.

    It stops at a relative ``gap``, or once the bound reaches ``cutoff``.
    """
    fits = [LeastSquares.of(*part) for part in parts]
    residuals = np.concatenate([y - x @ coef for (x, y, _), coef in zip(parts, start, strict=True)])
    weights = np.concatenate([part[2] for part in parts])
    first = loss.value(residuals, weights)
    if first <= 0:
        return Plane(start, first, 0.0)
    # Steps are in units that move a regime's residuals by about their own size.
    size = (first / loss.total_weight(weights)) ** (1 / loss.power)
    frames = [
        np.hstack([fit.root * size * np.sqrt(part[2].sum()), fit.null_space * size])
        for fit, part in zip(fits, parts, strict=True)
    ]
    bases = [x @ frame for (x, _, _), frame in zip(parts, frames, strict=True)]
    for basis, fit in zip(bases, fits, strict=True):
        basis[:, fit.identified.sum() :] = 0
    frame, edges = linalg.block_diag(*frames), np.cumsum([len(basis) for basis in bases])[:-1]
    envelope = Envelope(start.size)
    if allowed is not None:
        matrix, rhs = allowed.restrictions.inequalities()
        slack, rows = np.minimum(rhs - matrix @ start.ravel(), 0), matrix @ frame
        lengths = np.maximum(np.linalg.norm(rows, axis=1), 1e-300)
        envelope.add(rows / lengths[:, None], 0.0, slack / lengths - 1e-12)

    def cut(point: Floats) -> float:
        moves = [
            basis @ move for basis, move in zip(bases, point.reshape(start.shape), strict=True)
        ]
        value, slopes = loss.tangent(residuals - np.concatenate(moves), weights)
        pulls = [each @ basis for each, basis in zip(np.split(slopes, edges), bases, strict=True)]
        pull = np.concatenate(pulls) / first
        length = max(float(np.linalg.norm(pull)), 1.0)
        envelope.add(
            pull[None] / length, 1 / length, np.array([value / first + pull @ point]) / length
        )
        return value / first

    best, bound = np.zeros(start.size), 0.0
    least, work = cut(best), 9e4 + len(weights) * (40 + 3 * start.shape[1]) + 20 * start.size**3
    for count in range(300 + 200 * start.size):
        budget.spend(work)
        lowest, height, _ = envelope.solve()
        bound = max(bound, height)
        if (
            bound >= min(least * (1 - gap), cutoff / first)
            or least < 1e-14
            or budget.work < -work * 2000
        ):
            break
        step = lowest - best
        # Now and then the lowest point itself, which is the answer if the loss has a corner there.
        share = 1.0 if count % 5 == 4 else 0.25
        point = best + step * min(
            share, (1 + np.linalg.norm(best)) / np.linalg.norm(step).clip(1e-300)
        )
        if (value := cut(point)) < least:
            best, least = point, value
    coef = start + (frame @ best).reshape(start.shape)
    return Plane(coef, least * first, min(bound, least) * first)
