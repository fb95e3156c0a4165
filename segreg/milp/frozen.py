"""A finished fit as an expression in the variables of a user's model."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import linopy
import numpy as np
import xarray as xr

from segreg.errors import OptionError
from segreg.kernels.arrays import Floats
from segreg.milp.writer import Expression, Writer, extremes

_RAMP = 1e-5  # of the range: ten times what solvers let a binary be off by


class Affine(NamedTuple):
    """``constant + sum(slopes[name] * decisions[name])``, over the rows and ``regime``."""

    constant: xr.DataArray
    slopes: Mapping[str, xr.DataArray]


class Turns(NamedTuple):
    """The values of one decision at which a new regime starts.

    Attributes
    ----------
    room
        How far below each the last fitted value lies; None if the fit is continuous there.
    """

    name: str
    at: Floats
    room: Floats | None


def define(model: linopy.Model, name: str, value: Expression, factor: float = 1.0) -> Expression:
    """Return a variable that equals an expression; unlike that, it has no constant term.

    The row is multiplied by ``factor``, since solvers drop small coefficients.
    """
    coords = [value.data.get_index(dim) for dim in value.coord_dims]
    variable = model.add_variables(coords=coords, name=name)
    model.add_constraints((variable - value) * factor == 0, name=f"{name}_definition")
    return variable


def weighted(
    model: linopy.Model, values: Affine, shares: xr.DataArray, decisions: Mapping[str, Expression]
) -> Expression:
    """Return the sum of the regimes' values times their shares."""

    def mean(each: xr.DataArray) -> xr.DataArray:
        return (each * shares).where(shares != 0, 0).sum("_regime", skipna=False)

    parts = [decisions[name] * mean(slope) for name, slope in values.slopes.items()]
    return sum(parts, linopy.LinearExpression(mean(values.constant), model))


def piecewise(
    writer: Writer, values: Affine, turns: Turns, decisions: Mapping[str, Expression]
) -> Expression:
    """Return the value of the regime that a decision falls in.

    It is the first regime's value, plus at each turn what the next one adds: a hinge in the
    decision, and where the fit jumps, a binary and its products with the other decisions.
    The curves measure the decision as a share of its range, so that its unit does not matter.
    """
    along, constant = decisions[turns.name], values.constant
    coords = [constant.get_index(dim) for dim in constant.dims if dim != "_regime"]
    low, high = _limits(writer.model, turns.name, along)
    ends = np.array([*turns.at, low.min(), high.max()])
    span = float(np.ptp(ends)) or 1.0
    places = (turns.at - ends.min()) / span
    ramps = np.zeros(0) if turns.room is None else places - np.minimum(turns.room / span, _RAMP)
    points, share = np.unique([-0.01, *ramps, *places, 1.01]), writer.follower("share", coords)
    writer.require("share_of_range", (along - share * span - ends.min()) / min(span, 1.0) == 0)

    first = xr.DataArray(np.arange(constant.sizes["_regime"]) == 0, dims="_regime")
    total = weighted(writer.model, values, first.astype(float), decisions)
    curves = [(1 * share, points)]
    for j, (turn, place) in enumerate(zip(turns.at, places, strict=True)):
        changes = {name: _change(slope, j) for name, slope in values.slopes.items()}
        bend, hinge = changes.pop(turns.name), writer.follower(f"hinge_{j}", coords, lower=0)
        total = total + hinge * (bend * span)
        # Curves that rise throughout need only binaries, which every solver takes.
        curves.append((hinge + share, np.maximum(points - place, 0) + points))
        if turns.room is not None:
            beyond = writer.binary(f"beyond_{j}", coords)
            curves.append((beyond + share, (points >= place) + points))
            total = total + beyond * (_change(constant, j) + bend * turn)
            for name, change in changes.items():
                if (abs(change) > 1e-9 * abs(values.slopes[name]).max()).any():
                    product = writer.follower(f"{name}_beyond_{j}", coords)
                    _multiply(writer, product, beyond, name, decisions[name])
                    total = total + product * change
    pairs = [  # linopy links only expressions with equal numbers of terms
        (define(writer.model, f"{writer.prefix}curve_{j}", each), heights.tolist())
        for j, (each, heights) in enumerate(curves)
    ]
    with warnings.catch_warnings(action="ignore", category=linopy.EvolvingAPIWarning):
        writer.model.add_piecewise_formulation(
            *pairs, method="incremental", name=f"{writer.prefix}pieces"
        )
    return total


def _change(values: xr.DataArray, turn: int) -> xr.DataArray:
    return values.isel(_regime=turn + 1) - values.isel(_regime=turn)


def _limits(model: linopy.Model, name: str, decision: Expression) -> tuple[xr.DataArray, ...]:
    if (limits := extremes(model, decision)) is None:
        raise OptionError(
            f"The regime depends on a decision, which needs binaries and so finite bounds on "
            f"{name!r}. Give its variables a lower and an upper bound."
        )
    return limits


def _multiply(
    writer: Writer, product: Expression, switch: Expression, name: str, value: Expression
) -> None:
    """Make ``product`` equal ``value`` where the binary ``switch`` is 1, and 0 elsewhere."""
    (low, high), label = (
        _limits(writer.model, name, value),
        product.name.removeprefix(writer.prefix),
    )
    for side, sign, limit in (("above", 1, low), ("below", -1, high)):
        writer.require(f"{label}_{side}_if_on", sign * (product - switch * limit) >= 0)
        writer.require(
            f"{label}_{side}_if_off", sign * (value - product - (1 - switch) * limit) >= 0
        )
