"""Adds named parts to a linopy model, and notes what the model's matrices would not show."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import linopy
import numpy as np
import pandas as pd
import xarray as xr

from segreg.errors import OptionError
from segreg.kernels.arrays import Floats, Ints

Expression = Any
"""A linopy variable or expression."""

_TANGENT_POINTS = np.geomspace(0.15, 6, 8)


class Implication(NamedTuple):
    """Big-M rows, each of which binds only while its binary has the value ``on``."""

    rows: Ints
    switches: Ints
    on: int


class Curve(NamedTuple):
    """Variables with ``values >= arguments ** power``, of which the model holds a few tangents."""

    arguments: Ints
    values: Ints
    power: float


class Link(NamedTuple):
    """Rows that each define one variable, in the user's units, from inner ones."""

    rows: Ints
    variables: Ints


class Limits(NamedTuple):
    """Variables and the bounds that they were given, which if not 0 come from the box."""

    variables: Ints
    lower: Floats
    upper: Floats


@dataclass
class Ledger:
    """What segreg wrote into a model, by linopy's labels.

    Attributes
    ----------
    scaled
        Variables whose values are of order 1, as the solver sees them.
    """

    scaled: list[Ints] = field(default_factory=list)
    boxed: list[Limits] = field(default_factory=list)
    implications: list[Implication] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)


def labels_of(item: Any, like: Any = None) -> Ints:
    """Return the flat labels of a variable or constraint, broadcast to ``like`` if it is given."""
    labels = item.labels
    if like is not None:
        labels = labels.broadcast_like(like.labels).transpose(*like.labels.dims)
    return np.asarray(labels, dtype=np.int64).ravel()


def extremes(model: linopy.Model, values: Expression) -> tuple[xr.DataArray, ...] | None:
    """Return the least and the most of a linear expression, or None if a bound is infinite."""
    bounds = np.zeros((2, model._xCounter + 1))  # the last place is for label -1, an absent term
    for _, variable in model.variables.items():
        labels = labels_of(variable)
        for row, limit in zip(bounds, (variable.lower, variable.upper), strict=True):
            row[labels[labels >= 0]] = limit.to_numpy().ravel()[labels >= 0]
        if variable.attrs.get("semi_continuous"):
            bounds[0, labels] = 0
    factors = np.nan_to_num(values.coeffs.transpose(*values.vars.dims).to_numpy())
    ends = factors * np.where(factors != 0, bounds[:, values.vars.to_numpy()], 0)
    if not np.isfinite(ends).all():
        return None
    return tuple(
        values.vars.copy(data=each).sum("_term") + values.const for each in np.sort(ends, axis=0)
    )


def fresh_name(model: object, name: object, default: str, *variables: str) -> str:
    """Return a name for new parts of a user's model; ``variables`` are patterns that hold it."""
    if not isinstance(model, linopy.Model):
        raise OptionError(f"The first argument must be a linopy.Model, not {type(model).__name__}.")
    numbered = (f"{default}{number or ''}" for number in range(len(model.variables) + 1))
    for each in numbered if name is None else [name]:
        if (
            each
            and isinstance(each, str)
            and all(v.format(each) not in model.variables for v in variables)
        ):
            return each
    raise OptionError(f"name={name!r} is empty or already in the model. Give another name.")


@dataclass(frozen=True)
class Writer:
    """Writes into ``model`` under names that start with ``prefix``."""

    model: linopy.Model
    prefix: str
    ledger: Ledger = field(default_factory=Ledger)

    def index(self, name: str, size: int) -> pd.Index:
        """Return a numbered dimension of this writer's own."""
        return pd.RangeIndex(size, name=self.prefix + name)

    def variable(
        self, name: str, coords: list[pd.Index], lower: Any = -np.inf, upper: Any = np.inf
    ) -> Expression:
        """Add continuous variables. Finite bounds other than 0 must come from the box."""
        variable = self.model.add_variables(lower, upper, coords=coords, name=self.prefix + name)
        self.ledger.scaled.append(labels_of(variable))
        bounds = (each.to_numpy().flatten() for each in (variable.lower, variable.upper))
        self.ledger.boxed.append(Limits(labels_of(variable), *bounds))
        return variable

    def follower(self, name: str, coords: list[pd.Index], lower: float = -np.inf) -> Expression:
        """Add continuous variables that take their unit from the rows that they are in."""
        return self.model.add_variables(lower, coords=coords, name=self.prefix + name)

    def binary(self, name: str, coords: list[pd.Index]) -> Expression:
        """Add binary variables."""
        return self.model.add_variables(coords=coords, name=self.prefix + name, binary=True)

    def require(self, name: str, constraint: Any, scaling: Any = 1) -> Any:
        """Add a constraint."""
        return self.model.add_constraints(constraint, name=self.prefix + name, scaling=scaling)

    def imply(self, name: str, switch: Expression, on: int, surplus: Expression, most: Any) -> None:
        """Require ``surplus >= 0`` where ``switch`` is ``on``. It is never below ``-most``."""
        released = most * (1 - switch) if on else most * switch
        rows = self.require(name, surplus + released >= 0)
        self.ledger.implications.append(Implication(labels_of(rows), labels_of(switch, rows), on))

    def link(self, name: str, variable: Expression, value: Expression, scaling: Any) -> None:
        """Define a variable that the user sees."""
        rows = self.require(name, variable - value == 0, scaling)
        self.ledger.links.append(Link(labels_of(rows), labels_of(variable, rows)))

    def power(self, name: str, argument: Expression, power: float) -> Expression:
        """Return variables that are at least a power of non-negative ones."""
        if power == 1:
            return argument
        value = self.variable(name, [argument.indexes[dim] for dim in argument.dims], lower=0)
        points = _TANGENT_POINTS ** min(2 / (power - 1), 1)
        at = xr.DataArray(points, [self.index("tangent", len(points))])
        slope, intercept = power * at ** (power - 1), (1 - power) * at**power
        self.require(f"{name}_tangents", value - slope * argument >= intercept)
        self.ledger.curves.append(Curve(labels_of(argument), labels_of(value, argument), power))
        return value
