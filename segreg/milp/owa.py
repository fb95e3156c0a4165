"""An ordered weighted average of any linopy expression."""

from collections.abc import Hashable

import linopy
import numpy as np
import xarray as xr

from segreg.errors import OptionError, suggest
from segreg.kernels.arrays import Floats
from segreg.milp.ordered import Term, check_size, ordered_terms, total
from segreg.milp.writer import Expression, Writer, labels_of
from segreg.problem.losses import split_into_bands


def write_owa(
    model: linopy.Model, expression: Expression, weights: Floats, dim: Hashable, name: str
) -> Expression:
    """Add the rows of ``segreg.add_owa``, and return its variable."""
    if not isinstance(expression, linopy.Variable | linopy.LinearExpression):
        raise OptionError(f"add_owa takes a linear expression, not {type(expression).__name__}.")
    values = 1 * expression
    if dim not in values.coord_dims:
        raise OptionError(
            f"The expression has no dimension {dim!r}. {suggest(dim, values.coord_dims)}"
        )
    if len(weights) != values.sizes[dim]:
        raise OptionError(
            f"There are {len(weights)} weights, but {dim!r} has {values.sizes[dim]} entries."
        )
    if values.isnull().any():
        raise OptionError(
            "The expression has masked entries, which have no rank. Select the others."
        )
    outer = [values.data.get_index(each) for each in values.coord_dims if each != dim]
    bands, size = split_into_bands(weights - weights.min()), values.const.size
    dropping = sum(band.dropped > 0 for band in bands)
    check_size(
        size * len(bands) * (values.nterm + 2), size * dropping, "Use fewer distinct weights."
    )
    low, high = _span(model, values, dim) if dropping else (-np.inf, np.inf)
    writer, coords = Writer(model, f"{name}_"), [*outer, values.data.get_index(dim)]
    terms, constant = ordered_terms(
        writer, values, coords, bands, (low, high), lambda _, each: each
    )
    terms.append(Term(float(weights.min()), values, True))
    owa = model.add_variables(coords=outer, name=name)
    writer.require("definition", owa - total([w * each for w, each, _ in terms], outer) == constant)
    return owa


def _span(
    model: linopy.Model, values: Expression, dim: Hashable
) -> tuple[xr.DataArray, xr.DataArray]:
    """Return a bound below all values along ``dim``, and one above each."""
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
        raise OptionError(
            "These weights fall somewhere, which needs binaries and so finite bounds on every "
            "variable in the expression. Give the variables bounds."
        )
    low, high = (
        values.vars.copy(data=each).sum("_term") + values.const for each in np.sort(ends, axis=0)
    )
    return low.min(dim), high
