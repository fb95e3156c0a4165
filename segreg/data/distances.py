"""From ``distance``, in the user's units, to a norm on the inner ones."""

import numpy as np

from segreg.data.design import Design
from segreg.errors import DataError, OptionError
from segreg.problem.norms import Ball, Norm

_WIDEST_RATIO = 1e9


def read_norm(design: Design, ball: Ball, k: int, *, standardize: bool) -> Norm:
    """Return the norm of a design, if its planes can be told from those that ignore y."""
    scaling, terms = design.scaling, design.encoder.terms
    remedy = "or use distance='vertical'."
    if terms[0] != "Intercept":
        raise OptionError(f"The distance {ball} needs an intercept. Add one, {remedy}")
    for name, (kind, _) in design.encoder.spec.rhs.encoder_state.items():
        if kind.value == "categorical":
            raise OptionError(
                f"The distance {ball} cannot go with the categorical term {name!r}: planes "
                f"through its dummies would fit exactly. Take it out, {remedy}"
            )
    for term, column in zip(terms[1:], design.x.T[1:], strict=True):
        if len(np.unique(column[: 100 * k])) <= k and (count := len(np.unique(column))) <= k:
            raise DataError(
                f"{term} has {count} distinct value{'s' * (count > 1)}, so with k={k} planes on "
                f"which it is constant would fit exactly in the distance {ball}. Take it out, "
                f"{remedy}"
            )
    if collinear := _first_collinear(design):
        raise DataError(
            f"{collinear} is a linear function of the terms before it, so a plane that ignores "
            f"{design.encoder.response} would fit exactly in the distance {ball}. Take it out, "
            f"{remedy}"
        )
    spreads = np.append(design.x[:, 1:].std(axis=0), design.y.std())
    units = 1 / spreads if standardize else np.append(scaling.x_scale[1:], scaling.y_scale)
    if units.max() > _WIDEST_RATIO * units.min():
        names = [*terms[1:], design.encoder.response]
        raise DataError(
            f"{names[units.argmax()]} varies {units.max() / units.min():.0e} times as much as "
            f"{names[units.argmin()]}, and the distance {ball} adds them up. Rescale one, or pass "
            "standardize=True."
        )
    ball.corners(len(units))  # a block norm checks its size
    return Norm(ball, units / units[-1])


def _first_collinear(design: Design) -> str | None:
    """Return the first term that the earlier ones leave nothing of, to rounding."""
    from segreg.kernels.squares import COLLINEAR

    left = np.abs(np.diagonal(np.linalg.qr(design.x, mode="r")))
    spanned = left <= COLLINEAR * np.linalg.norm(design.x, axis=0)
    return design.encoder.terms[int(spanned.argmax())] if spanned.any() else None
