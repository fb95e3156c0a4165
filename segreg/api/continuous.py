"""What a continuous fit takes, and what it refuses before any work."""

import numpy as np

from segreg.data.design import Design
from segreg.errors import OptionError
from segreg.inference.criteria import SEQUENTIAL
from segreg.kernels.arrays import Bools
from segreg.problem.continuous import Continuous
from segreg.problem.losses import Loss
from segreg.problem.restrictions import Restrictions
from segreg.search.least_squares import LeastSquares
from segreg.search.restricted import Polyhedron

MAX_REGIMES = 50


def check_request(loss: Loss, k: int | str, most: int, group: object) -> None:
    """Refuse the arguments that do not go with a continuous fit."""
    if not loss.is_squares:
        raise OptionError(
            f"structure='continuous' cannot go with the loss {loss.name}. Use loss='squares', or "
            "structure='segments', whose regimes need not meet."
        )
    if k == SEQUENTIAL:
        raise OptionError("k='sequential' cannot go with structure='continuous'. Use k='auto'.")
    name, count = ("max_k", most) if isinstance(k, str) else ("k", k)
    if count > MAX_REGIMES:
        raise OptionError(
            f"{name}={count} is more than the {MAX_REGIMES} regimes that a continuous fit can "
            "search for. Use fewer, give the knots in breaks=, or use structure='segments'."
        )
    if group is not None:
        raise OptionError(
            "group cannot go with structure='continuous'. For one curve with a level per group, "
            "add the groups to the formula, as in C(site)."
        )


def shared_terms(design: Design, structure: Continuous, named: Bools) -> Bools:
    """Return the shared columns: all but the line's, whichever of them the user ``named``."""
    shared = structure.shared(len(named))
    for column in np.flatnonzero(named & ~shared):
        raise OptionError(
            f"shared names {design.encoder.terms[column]!r}, which changes at every knot of a "
            "continuous fit. Leave shared out: all other terms are shared already."
        )
    return shared


def check_bounds(design: Design, structure: Continuous, bounds: Restrictions | None) -> None:
    """Refuse ``coef_bounds`` that contradict each other, or that some knots could not meet."""
    if bounds is None:
        return
    q = design.x.shape[1]
    blocks = bounds.matrix.reshape(len(bounds.rhs), -1, q)
    if np.count_nonzero(blocks[:, :, structure.intercept].any(axis=0)) > 1:
        raise OptionError(
            "coef_bounds can hold the intercept of only one regime of a continuous fit, as in "
            "'Intercept[0]'. The others follow from the knots and slopes."
        )
    if not LeastSquares.of(design.x, design.y, design.weights).identified.all():
        raise OptionError(
            "coef_bounds cannot go with collinear or constant terms in a continuous fit. Drop "
            "the terms that a fit without bounds shows as NaN."
        )
    tied = np.where(structure.shared(q), blocks.sum(axis=1, keepdims=True), blocks)
    Polyhedron(Restrictions(tied.reshape(len(blocks), -1), bounds.rhs, bounds.equal))
